"""Values that no list holds, made from a message in the shapes that a slot's labels have had.

A slot may take numbers in a fixed frame ("20-30 km" for "20 to 30 km"), or several of its values joined by a separator.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from turnwise.engine.text.typed.forms import form_of
from turnwise.engine.text.words import Word, content, key_of, kind_of
from turnwise.storage.records import DONTCARE, fold
from turnwise.storage.schema import SlotSpec

SEPARATORS = (", ", ",", "、", "|", " and ", " ")
MAX_STUDIED = 300  # shapes are found from this many of a slot's commonest values
MAX_FRAMES = 4
MAX_GAP = 3  # words between the two numbers of a range
# The other sorts of value, such as dates, are found whole as typed values.
_FRAMED = ("mixed", "amount", "title", "short", "medium")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Composed(NamedTuple):
    """A value made from the words from `first` up to `stop`."""

    first: int
    stop: int
    value: str
    how: str  # "frame" or "range"


@dataclass(frozen=True)
class Shapes:
    """The forms that a slot's labeled values have, from which new values can be composed."""

    frames: tuple[tuple[str, ...], ...] = ()  # the text before, between and after one or two numbers
    separator: str = ""

    @classmethod
    def of(cls, spec: SlotSpec, counts: Mapping[str, int], known: Collection[str]) -> "Shapes":
        """Find the shapes of a slot's labels. `known` has the keys of all its values."""
        values = [value for value, _ in Counter(counts).most_common(MAX_STUDIED) if fold(value) != DONTCARE]
        return cls(_frames(values), _separator(spec, values, known))

    def compose(self, found: Sequence[Word]) -> Iterator[Composed]:
        numbers = [index for index, word in enumerate(found) if kind_of(word.text) == "number"] if self.frames else []
        for frame in self.frames:
            yield from _fill(frame, found, numbers)


def _frames(values: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    numbered = (value for value in values if _NUMBER.search(value) and not kind_of(key_of(value)))
    frames = Counter(tuple(_NUMBER.split(value)) for value in numbered if form_of(value).sort in _FRAMED)
    shared = (frame for frame, count in frames.most_common() if count > 1 and len(frame) in (2, 3))
    return tuple(frame for frame in shared if len(frame) == 3 or content("".join(frame)))[:MAX_FRAMES]


def _separator(spec: SlotSpec, values: Sequence[str], known: Collection[str]) -> str:
    uses = Counter(
        separator
        for value in values
        for separator in SEPARATORS
        if separator in value and all(part == part.strip() and key_of(part) in known for part in value.split(separator))
    )
    separator, count = uses.most_common(1)[0] if uses else ("", 0)
    return separator if count >= max(2, 0.1 * len(values)) else ", " if spec.match == "includes" else ""


def _fill(frame: tuple[str, ...], found: Sequence[Word], numbers: Sequence[int]) -> Iterator[Composed]:
    """A number fills a frame if one of the frame's own words touches it. Two need only be close together."""
    before, after = content(frame[0])[-1:], content(frame[-1])[:1]
    groups = [(index,) for index in numbers] if len(frame) == 2 else list(pairwise(numbers))
    for group in groups:
        first, last = group[0], group[-1]
        opens = any(word.text in before for word in found[max(first - 1, 0) : first])
        unit = next((index for index in range(last + 1, min(last + 3, len(found))) if found[index].text in after), 0)
        if last - first <= MAX_GAP + 1 and (opens or unit or last - first == 2):
            value = "".join(part + found[index].text for part, index in zip(frame, group, strict=False)) + frame[-1]
            yield Composed(first - opens, max(last, unit) + 1, value, "frame" if len(group) == 1 else "range")
