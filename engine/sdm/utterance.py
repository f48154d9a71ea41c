"""One side of a turn as the models read it: its words, and the slot values that it may mention."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from turnwise.engine.sdm.spans import Span
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.words import key_of, kind_of, words
from turnwise.storage.records import Slot

# Only this much of a message is read, so that a pasted document costs no more than a long message.
MAX_CHARACTERS = 1_000
STOPS = frozenset(".?!;。")
MAX_SIGHTINGS = 12  # of one slot in one message


class Sighting(NamedTuple):
    """The words from `first` up to `stop`, read as a slot's value."""

    first: int
    stop: int
    value: str
    how: str  # a mention's, or "span" for words that only look like a value
    borrowed: bool = False
    inside: bool = False  # part of a longer mention of something else
    likeness: float = 0.0  # the span finder's score

    @property
    def key(self) -> str:
        return key_of(self.value)


@dataclass(frozen=True)
class Utterance:
    words: Sequence[str]
    sightings: Mapping[Slot, Sequence[Sighting]]
    # The words with each value replaced by a placeholder, such as "<area>".
    outline: Sequence[str]
    # The slots and table columns whose values occur.
    sorts: Sequence[Slot]

    def word(self, index: int) -> str:
        """The word at an index that may be out of range, with all times alike and all numbers alike."""
        return (kind_of(self.words[index]) or self.words[index]) if 0 <= index < len(self.words) else "$"

    def sentence(self, index: int) -> frozenset[str]:
        """The stems of the sentence that holds a word."""
        first = max((i + 1 for i in range(index) if self.words[i] in STOPS), default=0)
        return frozenset(map(stem, takewhile(lambda word: word not in STOPS, self.words[first:])))

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(map(stem, self.words))

    @cached_property
    def keywords(self) -> list[str]:
        return list(dict.fromkeys(term if term[0] == "<" else stem(term) for term in self.outline[:60]))

    @cached_property
    def terms(self) -> list[str]:
        pairs = map(" ".join, pairwise(("^", *self.outline, "$")))
        sorts = (f"<{name}>" for slot in self.sorts for name in (slot.name, f"{slot.domain}.{slot.name}"))
        return list(dict.fromkeys((*map(stem, self.words), *self.outline, *pairs, *sorts)))


SILENCE = Utterance((), {}, (), ())


@lru_cache(maxsize=32_768)
def stem(word: str) -> str:
    return kind_of(word) or word[:5]


def read(text: str, lexicon: Lexicon, spans: Iterable[Span] = ()) -> Utterance:
    found = words(text)
    starts = [word.start for word in found]
    mentions = [(bisect_left(starts, m.start), bisect_left(starts, m.end), m) for m in lexicon.mentions(text)]
    sorts: dict[tuple[int, int], list[Slot]] = defaultdict(list)
    for first, stop, mention in mentions:
        if not mention.borrowed and mention.how != "pattern":
            sorts[first, stop].append(mention.slot)
    for cell in lexicon.entities.mentioned(text):
        stretch = bisect_left(starts, cell.start), bisect_left(starts, cell.end)
        sorts[stretch] += [Slot(column.domain, column.name.lower()) for column in cell.columns]
    longest = _longest(sorts)

    sightings: dict[Slot, dict[tuple[int, int, str], Sighting]] = defaultdict(dict)
    for first, stop, mention in mentions:
        inside = any(a <= first and stop <= b and b - a > stop - first for a, b in longest)
        sighting = Sighting(first, stop, mention.value, mention.how, mention.borrowed, inside)
        sightings[mention.slot][first, stop, sighting.key] = sighting
    for span in spans:
        value = text[found[span.first].start : found[span.stop - 1].end]
        for slot in lexicon.slots:
            if slot.name == span.name and key_of(value):
                place = span.first, span.stop, key_of(value)
                sighting = sightings[slot].get(place) or Sighting(span.first, span.stop, value, "span")
                spelled = value if span.literal else sighting.value
                sightings[slot][place] = sighting._replace(value=spelled, likeness=span.likeness)

    outline = [kind_of(word.text) or word.text for word in found]
    named = [stretch for stretch in longest if not _is_short_number(found[stretch[0]].text, stretch)]
    for first, stop in sorted(named, reverse=True):
        outline[first:stop] = [f"<{min(slot.name for slot in sorts[first, stop])}>"]
    return Utterance(
        [word.text for word in found],
        {
            slot: sorted(seen.values(), key=lambda each: -each.likeness)[:MAX_SIGHTINGS]
            for slot, seen in sightings.items()
        },
        outline,
        list(dict.fromkeys(slot for stretch in named for slot in sorts[stretch])),
    )


def _longest(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    kept: list[tuple[int, int]] = []
    for first, stop in sorted(stretches, key=lambda stretch: stretch[0] - stretch[1]):
        if all(stop <= a or b <= first for a, b in kept):
            kept.append((first, stop))
    return kept


def _is_short_number(word: str, stretch: tuple[int, int]) -> bool:
    """A time or a count fits so many columns that matching one says nothing."""
    return stretch[1] - stretch[0] == 1 and bool(kind_of(word)) and len(word) <= 5
