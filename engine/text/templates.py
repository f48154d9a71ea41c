"""Delexicalising a reply into a template, and filling one in.

Only entity tables, known values and patterns are used, never a reply's own labels, so that unlabeled
dialogs are treated exactly as labeled ones. A placeholder is `[name]`, after a slot or a table's column.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.words import YES_NO, Word, is_code, key_of, kind_of, words
from turnwise.storage.records import DONTCARE, Dialog, Slot, State, changes_between, fold
from turnwise.storage.schema import Entity

# These three have a space, so that no slot or column can give the same name.
COUNT = "match count"  # how many entities match
NUMBER = "a number"  # any other number that is no slot's
CODE = "a code"  # a reference that no table holds
MAX_TEXT = 2_000  # characters read of a message
MAX_REACH = 7  # words between a time and the verb that says which time it is
PLACEHOLDER = re.compile(r"\[([^\[\]]+)\]")

# For a neighbouring word ("<from", ">nights"), how often each name's value stood beside it.
Cues = Mapping[str, Mapping[str, int]]


class _Stretch(NamedTuple):
    start: int
    end: int
    names: tuple[str, ...]


def placeholder_name(lexicon: Lexicon, slot: Slot) -> str:
    return key_of(lexicon.entities.column(slot) or slot.name)


def learn_cues(dialogs: Iterable[Dialog], lexicon: Lexicon) -> Cues:
    """Which words stand around each slot's values when users set them, and around the system's counts of matches."""
    cues: dict[str, Counter[str]] = defaultdict(Counter)
    for dialog in dialogs:
        before: State = {}
        for turn in dialog.turns:
            if turn.state is None:
                continue
            user, system = turn.user[:MAX_TEXT], turn.system[:MAX_TEXT]
            changes, before = changes_between(before, turn.state), turn.state
            for mention in lexicon.mentions(user):
                if fold(changes.get(mention.slot, "")) == fold(mention.value):
                    for cue in _neighbours(user, mention.start, mention.end):
                        cues[cue][placeholder_name(lexicon, mention.slot)] += 1
            counts = {str(len(lexicon.entities.query(slot.domain, turn.state))) for slot in changes}
            for word in words(system):
                if kind_of(word.text) == "number":
                    for cue in _neighbours(system, word.start, word.end):
                        cues[f"system{cue}"][COUNT if word.text in counts else NUMBER] += 1
    return dict(cues)


class Delexicaliser:
    def __init__(self, lexicon: Lexicon, cues: Cues) -> None:
        self._lexicon = lexicon
        self._cues = cues
        # "A hotel" is not a value, even where a table has a column that says "hotel".
        self._plain = YES_NO | {key_of(slot.domain) for slot in lexicon.slots}

    def template(self, reply: str) -> str:
        reply = reply[:MAX_TEXT]
        taken: list[tuple[int, int, str]] = []
        for stretch in sorted(self._stretches(reply), key=lambda stretch: stretch.start - stretch.end):
            if all(stretch.end <= start or end <= stretch.start for start, end, _ in taken):
                taken.append((stretch.start, stretch.end, self._name(reply, stretch)))
        for start, end, name in sorted(taken, reverse=True):
            reply = f"{reply[:start]}[{name}]{reply[end:]}"
        return reply

    def _stretches(self, reply: str) -> Iterator[_Stretch]:
        """What could be replaced. Between stretches of one length, the earlier kind here wins."""
        for cell in self._lexicon.entities.mentioned(reply):
            if cell.key not in self._plain and (is_code(cell.key) or (len(cell.key) > 1 and not kind_of(cell.key))):
                yield _Stretch(cell.start, cell.end, tuple(key_of(column.name) for column in cell.columns))
        readings = defaultdict(list)
        for mention in self._lexicon.mentions(reply):
            if not mention.borrowed and mention.how != "partial" and key_of(mention.value) not in self._plain:
                readings[mention.start, mention.end].append(placeholder_name(self._lexicon, mention.slot))
        for word in words(reply):
            if is_code(word.text):
                yield _Stretch(word.start, word.end, (CODE,))
            elif kind_of(word.text) == "number":
                unit = [cue for cue in _neighbours(reply, word.start, word.end) if cue[0] == ">"]
                names = [name for name in readings.pop((word.start, word.end), ()) if self._fit(name, unit) > 0.7]
                if names or word.text != "1":  # "one" is mostly a pronoun
                    yield _Stretch(word.start, word.end, tuple(names) or (self._plain_number(reply, word),))
        yield from (_Stretch(start, end, tuple(names)) for (start, end), names in readings.items())

    def _name(self, reply: str, stretch: _Stretch) -> str:
        """Any time could fill any time slot, so there the entity's own row counts first, and then the verb."""
        key = key_of(reply[stretch.start : stretch.end])
        if kind_of(key) == "time":
            entities = self._lexicon.entities
            serials = (cell for cell in entities.mentioned(reply) if is_code(cell.key))
            rows = (row for cell in serials for column in cell.columns for row in entities.holding(*column, cell.key))
            in_row = (key_of(column) for row in rows for column, cell in row.items() if key_of(cell) == key)
            earlier = [word.text for word in words(reply) if word.end <= stretch.start][-MAX_REACH:]
            by_verb = (name for word in reversed(earlier) for name in stretch.names if _resembles(word, name))
            if name := next(in_row, None) or next(by_verb, None):
                return name
        cues = _neighbours(reply, stretch.start, stretch.end)
        return max(stretch.names, key=lambda name: self._fit(name, cues))

    def _plain_number(self, reply: str, word: Word) -> str:
        """Counts in real replies are often loose ("about 20"), so a cue need not be right very often."""
        cues = [f"system{cue}" for cue in _neighbours(reply, word.start, word.end)]
        return COUNT if 3 * self._fit(COUNT, cues) >= self._fit(NUMBER, cues) else NUMBER

    def _fit(self, name: str, cues: Sequence[str]) -> float:
        """How strongly the neighbours point to a name: as labels showed, or by resembling it ("leaves", `leaveat`)."""
        fit = 0.0
        for cue in cues:
            counts = self._cues.get(cue, {})
            fit += counts.get(name, 0) / (sum(counts.values()) + 1)
            fit += _resembles(cue[1:], name)
        return fit


def fill(template: str, lexicon: Lexicon, state: State, domain: str, matches: Sequence[Entity] | None) -> str:
    """Put in values from the matching entities, else from the state. What neither has stays a placeholder.

    A placeholder that repeats takes the next distinct value, as in "[name] or [name]".
    """
    used: Counter[str] = Counter()

    def value_for(match: re.Match[str]) -> str:
        name = match[1]
        if name == COUNT and matches is not None:
            return str(len(matches))
        cells = [cell for row in matches or () for column, cell in row.items() if key_of(column) == name]
        held = [
            value
            for slot, value in state.items()
            if slot.domain == domain and placeholder_name(lexicon, slot) == name and fold(value) != DONTCARE
        ]
        values = list(dict.fromkeys(cells)) or held[:1] or [match[0]]
        used[name] += 1
        return values[(used[name] - 1) % len(values)]

    return PLACEHOLDER.sub(value_for, template)


def _resembles(word: str, name: str) -> bool:
    return len(word) >= 4 and name.startswith(word[:4])


def _neighbours(text: str, start: int, end: int) -> list[str]:
    before = [f"<{word.text}" for word in words(text) if word.end <= start and word.text[0].isalpha()]
    after = [f">{word.text}" for word in words(text) if word.start >= end and word.text[0].isalpha()]
    return before[-2:] + after[:1]
