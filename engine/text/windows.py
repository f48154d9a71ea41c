"""Cutting a long message into windows, so that all of it is read at a cost in step with its length."""

import re
from collections.abc import Iterator
from typing import NamedTuple

WINDOW_CHARACTERS = 400
# Where a window must end within a sentence, it and the next see this much of each other.
MARGIN = 120
# A full stop after a short word may close an abbreviation, as in "St. John".
_SENTENCE_END = re.compile(r"(?:(?:[^\W\d]{4}|\d)\.|[?!])\s+|[。？！]|\n\s*\n")
_SPACE = re.compile(r"\s+")


class Window(NamedTuple):
    """A part of a message, with some of the text around it."""

    text: str
    # Offsets in `text`. A value belongs to the one window in whose core it starts, and the rest is only context.
    core: range


def windows(text: str) -> list[Window]:
    """The text's windows, at least one. Their cores, joined, are the whole text."""
    if len(text) <= WINDOW_CHARACTERS:
        return [Window(text, range(len(text)))]
    found, start, before = [], 0, 0
    for stop, is_clean in _cuts(text):
        after = 0 if is_clean else MARGIN
        first = _after_last(_SPACE, text, start - before, start - before // 2) or start - before
        last = _after_last(_SPACE, text, stop + after // 2, stop + after) or stop + after
        found.append(Window(text[first:last], range(start - first, stop - first)))
        start, before = stop, after
    return found


def _cuts(text: str) -> Iterator[tuple[int, bool]]:
    """Where each core ends, and whether a sentence ends there too."""
    start = 0
    while len(text) - start > WINDOW_CHARACTERS:
        low, high = start + MARGIN, start + WINDOW_CHARACTERS
        sentence = _after_last(_SENTENCE_END, text, low, high)
        start = sentence or _after_last(_SPACE, text, low, high) or high
        yield start, bool(sentence)
    yield len(text), True


def _after_last(pattern: re.Pattern[str], text: str, low: int, high: int) -> int:
    """The end of the last match between two offsets, or 0."""
    return max((match.end() for match in pattern.finditer(text, low, high)), default=0)
