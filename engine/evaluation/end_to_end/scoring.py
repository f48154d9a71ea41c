"""End-to-end evaluation: a bot answers the users' messages from its own beliefs, and the dialogs choose the scorer."""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from turnwise.engine.evaluation.end_to_end.multiwoz import MultiwozScorer, is_multiwoz
from turnwise.engine.evaluation.end_to_end.outputs import Output, read_outputs
from turnwise.engine.evaluation.end_to_end.tallies import Scorer, Tally, figures, total
from turnwise.engine.evaluation.end_to_end.turns import AnswerScorer, TurnScorer, informative, naming_columns
from turnwise.engine.interfaces import GenerativeModel
from turnwise.engine.text.entities import Entities
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import drop_labels
from turnwise.storage.formats.corpora.crosswoz import IMPLIED
from turnwise.storage.records import DONTCARE, Dialog, State, fold
from turnwise.storage.schema import Entity, Ontology

NAME = "名称"
FREE, OR_MORE, OR_LESS = "免费", "以上", "以下"
RANGED = {slot for slot, spec in IMPLIED.slots.items() if spec.match in ("at_least", "at_most")}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def is_crosswoz(dialogs: Sequence[Dialog]) -> bool:
    slots = {slot for dialog in dialogs for turn in dialog.turns for slot in turn.state or ()}
    return 2 * len(slots & IMPLIED.slots.keys()) > len(slots)


def crosswoz_scorer(dialogs: Sequence[Dialog], ontology: Ontology) -> TurnScorer:
    entities = RangedEntities(Ontology(IMPLIED, ontology.tables))
    return TurnScorer(dialogs, entities, {name: NAME for name in ontology.tables if NAME in entities.columns(name)})


class RangedEntities(Entities):
    """Prices and ratings are asked for as "50-100元" or "4.5分以上", and the tables hold plain numbers."""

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


log = logging.getLogger("turnwise")

# Dialogs decoded between two reports of progress. The last of each batch decode in thin company, which is slow.
BATCH = 192


def score_outputs(dialogs: Sequence[Dialog], ontology: Ontology, path: Path) -> Mapping[str, float]:
    """Score a file of outputs. Here nothing else is scored, so MultiWOZ without its goals or tables is refused."""
    if not dialogs:
        raise BadInput("there are no dialogs to score the outputs against")
    scorer = MultiwozScorer(dialogs, ontology) if is_multiwoz(dialogs) else choose_scorer(dialogs, ontology)
    counts = total(scorer.tally(read_outputs(path, dialogs)))
    return figures(counts) | {"missing_turns": counts["missing_turns"]}


def choose_scorer(dialogs: Sequence[Dialog], ontology: Ontology) -> Scorer:
    """The scorer that gives the most figures. A warning names any that missing goals or tables cost."""
    if is_multiwoz(dialogs):
        try:
            return MultiwozScorer(dialogs, ontology)
        except BadInput as error:
            log.warning("Inform, Success and Combined are left out, and BLEU is of the filled replies: %s.", error)
            return AnswerScorer(dialogs)
    valued = sum(any(act for turn in dialog.turns for act in informative(turn)) for dialog in dialogs)
    if 2 * valued <= len(dialogs):
        return AnswerScorer(dialogs)
    if not ontology.tables:
        log.warning("Match and Combined are left out: they need entity tables, which --tables gives.")
    if is_crosswoz(dialogs):
        return crosswoz_scorer(dialogs, ontology)
    entities = Entities(ontology)
    return TurnScorer(dialogs, entities, naming_columns(dialogs, entities))


def generate(
    bot: GenerativeModel,
    dialogs: Sequence[Dialog],
    ontology: Ontology,
    *,
    templates: bool,
    progress: Callable[[float], None],
) -> list[list[Output]]:
    """The bot's states, with its templates or else its filled replies."""
    outputs: list[list[Output]] = []
    for first in range(0, len(dialogs), BATCH):
        progress(first / len(dialogs))
        for exchanges in bot.converse([drop_labels(dialog) for dialog in dialogs[first : first + BATCH]], ontology):
            outputs.append([Output(each.template if templates else each.reply, each.state) for each in exchanges])
    return outputs


def bot_figures(counts: Tally) -> dict[str, float]:
    """`figures`, under names that can stand beside a proposer's."""
    return {f"bot_{name}" if name == "joint_goal_accuracy" else name: value for name, value in figures(counts).items()}
