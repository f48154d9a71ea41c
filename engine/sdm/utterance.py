"""One side of a turn as the models read it: its words, and the slot values that it may mention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from turnwise.engine.text.signals import Signal, clause, signals
from turnwise.engine.text.words import key_of, kind_of
from turnwise.storage.records import Slot

# Only this much of a message is read, so that a pasted document costs no more than a long message.
MAX_CHARACTERS = 1_000
STOPS = frozenset(".?!;。")
NEGATION_REACH = 4  # words


class Sighting(NamedTuple):
    """The words from `first` up to `stop`, read as a slot's value."""

    first: int
    stop: int
    value: str
    how: str  # a mention's, a composed value's, "joined", or "span" for words that only look like a value
    borrowed: bool = False
    inside: bool = False  # part of a longer mention of something else
    likeness: float = 0.0  # the span finder's score

    @property
    def key(self) -> str:
        return key_of(self.value)

    @property
    def sure(self) -> bool:
        return self.how != "span" or self.likeness > 0.3


@dataclass(frozen=True)
class Utterance:
    words: Sequence[str]
    sightings: Mapping[Slot, Sequence[Sighting]]
    # The words with each value replaced by a placeholder, such as "<area>".
    outline: Sequence[str]
    # The slots and table columns whose values occur.
    sorts: Sequence[Slot]
    capitals: Sequence[bool] = ()  # [words]

    def word(self, index: int) -> str:
        """The word at an index that may be out of range, with all times alike and all numbers alike."""
        return (kind_of(self.words[index]) or self.words[index]) if 0 <= index < len(self.words) else "$"

    def sentence(self, index: int) -> frozenset[str]:
        """The stems of the sentence that holds a word."""
        first = max((i + 1 for i in range(index) if self.words[i] in STOPS), default=0)
        return frozenset(map(stem, takewhile(lambda word: word not in STOPS, self.words[first:])))

    def clause_stems(self, index: int) -> frozenset[str]:
        return frozenset(stem(self.words[each]) for each in clause(self.words, index))

    def capital(self, index: int) -> bool:
        """Whether a word has a capital that does not merely open its sentence."""
        return 0 < index < len(self.words) and self.capitals[index] and self.words[index - 1] not in STOPS

    def is_question(self, index: int) -> bool:
        return next((word for word in self.words[index:] if word in STOPS), "") == "?"

    def negates(self, index: int) -> bool:
        """Whether a negation comes shortly before a word, in its clause."""
        return any(
            each.kind == "not" and 0 <= index - each.stop < NEGATION_REACH and each.first in clause(self.words, index)
            for each in self.signals
        )

    def refuses(self, index: int) -> bool:
        """Whether a word is negated, or its clause takes something back."""
        own = clause(self.words, index)
        return self.negates(index) or any(each.kind == "withdraw" and each.first in own for each in self.signals)

    @cached_property
    def questioned(self) -> frozenset[str]:
        """The stems of its questions."""
        ends = (index for index, word in enumerate(self.words) if word == "?" and index)
        return frozenset().union(*(self.sentence(index - 1) for index in ends))

    @cached_property
    def signals(self) -> list[Signal]:
        return signals(self.words)

    @cached_property
    def tones(self) -> list[str]:
        """The kinds of signal that it has."""
        return list(dict.fromkeys(each.kind for each in self.signals))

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
