"""Dates, times of day and sums of money that take several words, in English and Chinese."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turnwise.engine.text.words import kind_of

# The patterns read words with a space after each, where # is any number, @ a clock time and & an ordinal such as 7th.
_MONTH = "(?:january|february|march|april|may|june|july|august|september|october|november|december) "
_WEEKDAY = "(?:monday|tuesday|wednesday|thursday|friday|saturday|sunday) "
_NTH = "(?:# (?:- )?)?(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]+teen|[a-z]+tie)th) "
_WHICH = "(?:this|next|last|coming|this coming) "
_PART = "(?:morning|afternoon|evening|night) "
_HOUR = "(?:o ['’\"] clock |oclock )"
_DURING = f"(?:(?:in the|at) {_PART})"
_PATTERNS = {
    "date": (
        "(?:the )?day after tomorrow ",
        "(?:later )?today |tomorrow |tonight |yesterday ",
        f"{_WHICH}{_WEEKDAY}|{_WEEKDAY}(?:(?:of )?{_WHICH}week )?",
        f"{_MONTH}(?:the )?(?:{_NTH}|[&#] )|(?:the )?{_NTH}of {_MONTH}",
        "# - # - # |# / # / # ",
        f"(?:the )?& (?:of )?(?:{_MONTH}|{_WHICH}month )|# {_MONTH}|(?:the )?& ",
        "(?:# 月 )?# [日号] |(?:大 )?[今明后] 天 |(?:[下这本] )?(?:周|星 期) [#日天] ",
    ),
    "time": (
        f"(?:quarter|half) (?:past|to) [#@] {_DURING}?",
        f"{_PART}[#@] |[#@] {_HOUR}?{_DURING}|# {_HOUR}|@ ",
        "(?:[上中下] 午 |[早晚] 上 )?# 点 (?:半 |# 分 )?",
    ),
    "amount": (
        "[$£€¥] # ",
        "(?:a |# )(?:(?:hundred|thousand|million) )?(?:dollars?|bucks|pounds?|euros?|yuan|元|块) ",
    ),
}
KINDS = tuple(_PATTERNS)
_PHRASE = re.compile("(?<![^ ])(?:" + "|".join(f"(?P<{kind}>{'|'.join(_PATTERNS[kind])})" for kind in KINDS) + ")")
_VAGUE = re.compile(f"(?:the )?& |today |{_WEEKDAY}|# 号 ")
_ORDINAL = re.compile(r"\d\d?(st|nd|rd|th)")


class Phrase(NamedTuple):
    """A date, time or amount, in the words from `first` up to `stop`."""

    kind: str
    first: int
    stop: int


def phrases(said: Sequence[str]) -> list[Phrase]:
    """The phrases among a message's `words`, in order and without overlaps."""
    line = _line(said)
    return [
        Phrase(str(match.lastgroup), line.count(" ", 0, match.start()), line.count(" ", 0, match.end()))
        for match in _PHRASE.finditer(line)
    ]


def is_vague(phrase: Sequence[str]) -> bool:
    """Whether a phrase often means something other than a date, as "the 2nd", "today" and a bare weekday do."""
    return bool(_VAGUE.fullmatch(_line(phrase)))


def _line(said: Sequence[str]) -> str:
    return "".join(f"{_symbol(word)} " for word in said)


def _symbol(word: str) -> str:
    if word in ("#", "@", "&") or " " in word:
        return "_"
    return {"number": "#", "time": "@"}.get(kind_of(word)) or ("&" if _ORDINAL.fullmatch(word) else word)
