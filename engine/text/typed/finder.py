"""Finding the typed values in a text, with no schema and no labels."""

from functools import lru_cache
from typing import NamedTuple

from turnwise.engine.text.typed import identifiers, names
from turnwise.engine.text.typed.quantities import quantities
from turnwise.engine.text.typed.reading import Passage, Reading
from turnwise.engine.text.words import words

# Of two readings of the same words, the earlier kind wins.
KINDS = (
    "email", "date", "weekday", "time", "amount", "address", "phone", "digits", "code",
    "place", "name", "title", "number",
)  # fmt: skip
_PATTERNS = (
    quantities, identifiers.emails, identifiers.digits, identifiers.codes,
    names.addresses, names.titles, names.people, names.places,
)  # fmt: skip
MAX_CACHED_LENGTH = 1_000


class TypedSpan(NamedTuple):
    """The characters from `start` up to `end`, which are a value of one of the KINDS."""

    kind: str
    start: int
    end: int
    sure: bool  # false where the words as often mean something else: "the 2nd", or a rare word that may be a name


def typed_spans(text: str) -> list[TypedSpan]:
    """The typed values in a text, in order and without overlaps. Sure readings win, and then longer ones.

    "digits" is an account or card number, a PIN, or a phone number that is not written as one. "title" is any other
    capitalised name, and "number" any other number.
    """
    found = words(text)
    taken: set[int] = set()
    kept = []
    for kind, first, stop, sure in readings(text):
        if taken.isdisjoint(range(first, stop)):
            taken.update(range(first, stop))
            kept.append(TypedSpan(kind, found[first].start, found[stop - 1].end, sure))
    return sorted(kept, key=lambda span: span.start)


def readings(text: str, ordinary: frozenset[str] = frozenset()) -> tuple[Reading, ...]:
    """Every reading of the text's `words` as a typed value, overlapping ones too, the most convincing first.

    The `ordinary` words, such as those of the slots' names, are taken for no part of a name or a code.
    """
    return (_cached if len(text) <= MAX_CACHED_LENGTH else _read)(text, ordinary)


def _read(text: str, ordinary: frozenset[str]) -> tuple[Reading, ...]:
    passage = Passage(text, words(text), ordinary)
    found = [reading for pattern in _PATTERNS for reading in pattern(passage)]
    found += [Reading("number", index, index + 1, False) for index, sort in enumerate(passage.sorts) if sort in "ds"]
    best: dict[tuple[str, int, int], Reading] = {}
    for each in sorted(found, key=lambda each: (not each.sure, each.first - each.stop, KINDS.index(each.kind))):
        best.setdefault(each[:3], each)
    return tuple(best.values())


_cached = lru_cache(maxsize=16_384)(_read)
