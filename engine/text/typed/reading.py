"""A text as the patterns read it, and what they find in it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from turnwise.engine.text.signals import STOPS
from turnwise.engine.text.typed.vocabulary import standing
from turnwise.engine.text.words import Word, kind_of

ORDINAL = re.compile(r"\d\d?(st|nd|rd|th)")
_LATIN = re.compile("[a-zà-ɏ]+")


class Reading(NamedTuple):
    """The words from `first` up to `stop`, read as a value of some kind."""

    kind: str
    first: int
    stop: int
    sure: bool = True


@dataclass(frozen=True)
class Passage:
    """A text with its words."""

    text: str
    words: Sequence[Word]
    ordinary: Collection[str]  # words that are no part of a name or a code, however rare

    def quote(self, first: int, stop: int) -> str:
        return self.text[self.words[first].start : self.words[stop - 1].end]

    def touches(self, index: int) -> bool:
        """Whether a word has no space on either side."""
        if not 0 < index < len(self.words) - 1:
            return False
        before, word, after = self.words[index - 1 : index + 2]
        return before.end == word.start and word.end == after.start

    def opens_sentence(self, index: int) -> bool:
        gap = self.text[self.words[index - 1].end : self.words[index].start] if index else "\n"
        return "\n" in gap or self.said[index - 1] in STOPS or self.said[index - 1] in ':"“'

    @cached_property
    def said(self) -> list[str]:
        return [word.text for word in self.words]

    @cached_property
    def sorts(self) -> str:
        """One character for each word, so that a pattern of words is a regular expression.

        Words are f(unction), c(ommon), n(ame), k(nown) or r(are), or i for a single letter. d is digits, s any other
        number, o an ordinal and m a mix of letters and digits. The marks - ' & , . stand for themselves, the first two
        only within a word. All else is a space.
        """
        return "".join(map(self._sort, range(len(self.words))))

    def _sort(self, index: int) -> str:
        word = self.said[index]
        if _LATIN.fullmatch(word):
            if len(word) == 1 and word not in "ai":
                return "i"
            sort = standing(word)[0]
            return "f" if sort != "c" and word in self.ordinary else sort
        if kind := kind_of(word):
            return " " if kind == "time" else "d" if self.quote(index, index + 1).isdecimal() else "s"
        if word.isascii() and word.isalnum():
            return "o" if ORDINAL.fullmatch(word) else "m"
        if word in "-'’":
            return word.replace("’", "'") if self.touches(index) else " "
        return word if word in ("&", ",", ".") else " "


def stretches(pattern: re.Pattern[str], sorts: str) -> Iterator[tuple[int, int]]:
    """Where a pattern matches a string that has one character for each word."""
    return (match.span() for match in pattern.finditer(sorts))
