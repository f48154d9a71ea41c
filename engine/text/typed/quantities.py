"""Dates, times of day and sums of money, in English and Chinese."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from turnwise.engine.text.typed.reading import Passage, Reading
from turnwise.engine.text.typed.vocabulary import standing

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

# The patterns read a text's words with a space after each. Numbers are in digits there, and clock times are 16:00.
_NUMBER = r"(?:\d+(?:\.\d+)? )"
_MONTH = f"(?:(?:{'|'.join(MONTHS)}) |(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec) (?:\\. (?=\\d))?)"
_WEEKDAY = f"(?:(?:{'|'.join(WEEKDAYS)}) )"
_NTH = r"(?:[0-3]?\d ?(?:st|nd|rd|th) )"
_RANKS = "first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]+teen|[a-z]+tie)th"
_NTH_WORD = f"(?:(?:[23]0 (?:- )?)?(?:{_RANKS}) )"
_DAY = r"(?:(?:[0-2]?\d|3[01]) )"
_YEAR = r"(?:(?:19|20)\d\d )"
_ON_WEEKDAY = f"(?:{_WEEKDAY}(?:, )?)"
_IN_YEAR = f"(?:(?:[,-] )?{_YEAR})"
_WHICH = "(?:(?:this coming|this|next|last|coming) )"
_PART = "(?:(?:morning|afternoon|evening|night) )"
_HOUR = r"(?:(?:[01]?\d|2[0-4])(?:[:.][0-5]\d)? )"
_OCLOCK = "(?:o ['’\"] clock |o clock |oclock )"
_DURING = f"(?:(?:in the|at) {_PART})"
_SCALE = "(?:(?:hundred|thousand|million|k) )"
_CURRENCY = "(?:[$£€¥₹]|usd|eur|gbp|inr|rs)"
_PATTERNS = {
    "date": (
        "(?:the )?day (?:after tomorrow|before yesterday) ",
        "(?:later )?today |tomorrow |tonight |yesterday ",
        f"{_ON_WEEKDAY}?{_MONTH}(?:the )?(?:{_NTH}|{_NTH_WORD}|{_DAY}){_IN_YEAR}?",
        f"{_ON_WEEKDAY}?(?:the )?(?:{_NTH}(?:of )?|{_NTH_WORD}of |{_DAY}(?:of |- )?){_MONTH}{_IN_YEAR}?",
        rf"{_MONTH}(?:, )?[0-3]?\d?{_YEAR}",
        f"{_WHICH}{_WEEKDAY}|{_WEEKDAY}(?:of )?{_WHICH}week ",
        rf"{_YEAR}(?:- {_DAY}- |/ {_DAY}/ ){_DAY}|{_DAY}(?:- {_DAY}- |/ {_DAY}/ )(?:{_YEAR}|\d\d )|{_DAY}{_DAY}{_YEAR}",
        r"[0-3]?\d\.[0-3]?\d\.(?:19|20)?\d\d ",
        f"(?:the )?(?:{_NTH}|{_NTH_WORD})(?:of )?{_WHICH}month |(?:the )?{_NTH}|{_DAY}/ {_DAY}",
        r"(?:\d+ 年 )?(?:\d+ 月 )?\d+ [日号] |(?:大 )?[今明后] 天 |[下这本] (?:周|星 期) [\d日天] ",
    ),
    "weekday": (_WEEKDAY, r"(?:周|星 期) [\d日天] "),
    "time": (
        f"(?:quarter|half) (?:past|to) {_HOUR}{_DURING}?",
        f"{_PART}{_HOUR}|{_HOUR}{_OCLOCK}?{_DURING}|{_HOUR}{_OCLOCK}",
        r"[01]?\d(?:[0-5]\d)? [ap]m |\d\d:\d\d ",
        r"(?:[上中下] 午 |[早晚] 上 )?\d+ 点 (?:半 |\d+ 分 )?",
    ),
    "amount": (
        rf"{_CURRENCY} (?:\. )?{_NUMBER}{_SCALE}?",
        f"(?:a |{_NUMBER}){_SCALE}?(?:dollars?|bucks|pounds?|euros?|rupees|cents|yuan|元|块|{_CURRENCY}(?! \\d)) ",
    ),
}
_ANY = re.compile("(?<![^ ])(?:" + "|".join(f"(?P<{kind}>{'|'.join(own)})" for kind, own in _PATTERNS.items()) + ")")
# These as often mean something else: "the 2nd one", "that is all for today", "1/2" and "2 may come".
_VAGUE = re.compile(rf"(?:the )?{_NTH}|today |tonight |{_DAY}/ {_DAY}|{_DAY}may |\d+ 号 ")


def quantities(passage: Passage) -> Iterator[Reading]:
    """The dates, weekdays, times and sums, in order and without overlaps."""
    line = "".join(f"{corrected(word)} " for word in passage.said)
    place = first = 0
    for match in _ANY.finditer(line):
        first, place = first + line.count(" ", place, match.start()), match.start()
        stop = first + match[0].count(" ")
        # "On the 2nd" is a date, unless it goes on as "on the 2nd floor" does.
        dated = passage.said[first - 1 : first + 1] == ["on", "the"] and passage.sorts[stop : stop + 1] in ("", *"f., ")
        yield Reading(str(match.lastgroup), first, stop, dated or not _VAGUE.fullmatch(match[0]))


@lru_cache(maxsize=32_768)
def corrected(word: str) -> str:
    """A word with no space in it, and spelled right if it is one slip away from a month or a weekday."""
    if len(word) > 5 and standing(word) == "rare":
        near = process.extractOne(word, (*MONTHS, *WEEKDAYS, "tomorrow"), scorer=OSA.distance, score_cutoff=1)
        word = near[0] if near else word
    return word.replace(" ", "_")
