"""Turn-level scores for a corpus without MultiWOZ's goals: BLEU, and the VLS-GPT paper's Match and Request Success.

Match: of the turns in which the human put a new entity forward, those in which the system names one too, and all that
its own state finds meet the labeled state. Request Success: of the slots whose values the human's acts give, those
that the system's response has a placeholder for. The human's turns set both denominators, so silence scores nothing.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from turnwise.engine.evaluation.end_to_end.outputs import Output, padded
from turnwise.engine.evaluation.end_to_end.tallies import Tally, count_ngrams
from turnwise.engine.evaluation.labels import is_right
from turnwise.engine.text.entities import Entities
from turnwise.engine.text.templates import PLACEHOLDER
from turnwise.engine.text.words import YES_NO, content, key_of
from turnwise.storage.formats.corpora.crosswoz import IMPLIED
from turnwise.storage.records import DONTCARE, Act, Dialog, Slot, State, Turn, fold
from turnwise.storage.schema import Entity, Ontology

# A column can name its table's entities if this share of the rows have a cell of their own in it.
DISTINCT = 0.9
_HAN = re.compile("[\u3400-\u9fff]")
# Between two letters or digits of a script that puts spaces between its words.
_LETTER = r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_INSIDE_WORD = re.compile(f"(?<={_LETTER})(?={_LETTER})")

# CrossWOZ's column of names, and its words and slots for ranges.
NAME = "名称"
RANGED = {slot for slot, spec in IMPLIED.slots.items() if spec.match in ("at_least", "at_most")}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
FREE, OR_MORE, OR_LESS = "免费", "以上", "以下"


class AnswerScorer:
    """BLEU of the replies that a user would read, against the answers as they were written."""

    reads_templates = False

    def __init__(self, dialogs: Sequence[Dialog]) -> None:
        self._dialogs = dialogs

    def tally(self, outputs: Sequence[Sequence[Output]]) -> list[Tally]:
        return [
            _tally(dialog, turns, [turn.system for turn in dialog.turns])
            for dialog, turns in zip(self._dialogs, outputs, strict=True)
        ]


class TurnScorer:
    """Match, Request Success and BLEU, for dialogs whose acts have values.

    `naming` is the column that names the entities, by domain.
    """

    reads_templates = True

    def __init__(self, dialogs: Sequence[Dialog], entities: Entities, naming: Mapping[str, str]) -> None:
        self._dialogs, self._entities, self._naming = dialogs, entities, naming

    def tally(self, outputs: Sequence[Sequence[Output]]) -> list[Tally]:
        return [self._tally(*pair) for pair in zip(self._dialogs, outputs, strict=True)]

    def reference(self, turn: Turn) -> str:
        """The human's answer, with a placeholder wherever it spells out the value of one of its acts."""
        stretches = [turn.system]  # text and placeholders by turns
        for act in sorted(informative(turn), key=lambda act: -len(act.value)):
            for at in reversed(range(0, len(stretches), 2)):
                stretches[at : at + 1] = _replace(stretches[at], act.value.strip(), f"[{self._placeholder(act)}]")
        return "".join(stretches)

    def _tally(self, dialog: Dialog, outputs: Sequence[Output]) -> Tally:
        references = [self.reference(turn) for turn in dialog.turns]
        counts: Counter[str] = Counter()
        said = ""
        for turn, reference, output in zip(dialog.turns, references, padded(outputs, dialog), strict=True):
            said += f"\n{fold(turn.user)}"
            written = [key_of(name) for name in PLACEHOLDER.findall(output.response)]
            due = set(map(self._placeholder, informative(turn)))
            counts.update(due_slots=len(due), given_slots=len(due.intersection(written)))
            if wanted := self._wanted(turn, said):
                right = (self._offers(output.state, written, domain, names) for domain, names in wanted.items())
                counts.update(offers=1, right_offers=int(all(right)))
            if turn.system:
                expected = len(PLACEHOLDER.findall(reference))
                counts.update(responses=1, placeholders=len(written), reference_placeholders=expected)
            said += f"\n{fold(turn.system)}"
        return {**counts, **_tally(dialog, outputs, references)}

    def _wanted(self, turn: Turn, said: str) -> dict[str, set[str]]:
        """The entities that would be right, in each constrained domain where the human names one not `said` before."""
        state = turn.state or {}
        offered = {
            act.domain
            for act in informative(turn)
            if self._placeholder(act) == key_of(self._naming.get(act.domain, "")) and fold(act.value) not in said
        }
        constrained = offered & {slot.domain for slot in state}
        return {domain: names for domain in constrained if (names := self._found(domain, state))}

    def _offers(self, state: State, written: Sequence[str], domain: str, right: set[str]) -> bool:
        return key_of(self._naming[domain]) in written and set() < self._found(domain, state) <= right

    def _found(self, domain: str, state: State) -> set[str]:
        return {entity.get(self._naming[domain], "") for entity in self._entities.query(domain, state)}

    def _placeholder(self, act: Act) -> str:
        return key_of(self._entities.column(Slot(act.domain, act.slot)) or act.slot)


def informative(turn: Turn) -> Iterator[Act]:
    """The acts that give a slot's value. A yes or a no is given in words, which no placeholder stands for."""
    for act in turn.acts or ():
        if act.slot and content(act.value) and fold(act.value) not in (*YES_NO, DONTCARE):
            yield act


def naming_columns(dialogs: Sequence[Dialog], entities: Entities) -> dict[str, str]:
    """Of each table's columns that tell its rows apart, the one whose values the acts give most often."""
    acts = (act for dialog in dialogs for turn in dialog.turns for act in informative(turn))
    naming: dict[str, str] = {}
    for slot, _ in Counter(Slot(act.domain, act.slot) for act in acts).most_common():
        column, rows = entities.column(slot), entities.ontology.tables.get(slot.domain, ())
        if column and len(entities.cells(slot)) >= DISTINCT * len(rows):
            naming.setdefault(slot.domain, column)
    return naming


def _replace(text: str, value: str, placeholder: str) -> list[str]:
    """The stretches of text around the value, with the placeholder between them."""
    stretches, done = [], 0
    for found in re.finditer(re.escape(value), text, re.IGNORECASE):
        if not any(_INSIDE_WORD.match(text, edge) for edge in found.span()):
            stretches += [text[done : found.start()], placeholder]
            done = found.end()
    return [*stretches, text[done:]]


def _tally(dialog: Dialog, outputs: Sequence[Output], references: Sequence[str]) -> Tally:
    """The counts of BLEU, over the turns that have an answer, and of joint goal accuracy."""
    turns = list(zip(dialog.turns, padded(outputs, dialog), references, strict=True))
    right = [is_right(output.state, turn) for turn, output, _ in turns if turn.state is not None]
    responses = [_for_bleu(output.response) if reference else "" for _, output, reference in turns]
    return {
        "states": len(right),
        "right_states": sum(right),
        "missing_turns": len(turns) - len(outputs),
        **count_ngrams(responses, [_for_bleu(reference) for reference in references], by_character=_is_chinese(dialog)),
    }


def _for_bleu(text: str) -> str:
    """Lower case, with each placeholder as one word that no tokenizer splits."""
    return PLACEHOLDER.sub(lambda found: f" SLOT{key_of(found[1]).encode().hex()} ", text.lower())


def _is_chinese(dialog: Dialog) -> bool:
    return any(_HAN.search(turn.system) for turn in dialog.turns)


def is_crosswoz(dialogs: Sequence[Dialog]) -> bool:
    slots = {slot for dialog in dialogs for turn in dialog.turns for slot in turn.state or ()}
    return 2 * len(slots & IMPLIED.slots.keys()) > len(slots)


def crosswoz_scorer(dialogs: Sequence[Dialog], ontology: Ontology) -> TurnScorer:
    entities = RangedEntities(Ontology(IMPLIED, ontology.tables))
    return TurnScorer(dialogs, entities, {name: NAME for name in ontology.tables if NAME in entities.columns(name)})


class RangedEntities(Entities):
    """CrossWOZ's tables, which hold plain numbers where users ask for "50-100元" or "4.5分以上"."""

    def query(self, domain: str, state: State) -> list[Entity]:
        rows = super().query(domain, {slot: value for slot, value in state.items() if slot not in RANGED})
        for slot, value in state.items():
            if slot.domain == domain and slot in RANGED and fold(value) != DONTCARE:
                low, high = _range(value)
                rows = [row for row in rows if low <= _range(row.get(slot.name, ""))[0] <= high]
        return rows


def _range(value: str) -> tuple[float, float]:
    """Text with no number gives NaN, which nothing is within."""
    numbers = [float(number) for number in _NUMBER.findall(value)] or [0.0 if FREE in value else math.nan]
    return -math.inf if OR_LESS in value else numbers[0], math.inf if OR_MORE in value else numbers[-1]
