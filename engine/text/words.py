"""Splitting text into comparable words, with a language's number words and clock times in one spelling."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_ENGLISH = {name: n for n, name in enumerate(_UNITS + _TEENS)} | {name: 10 * n for n, name in enumerate(_TENS, 2)}
_SMALL = f"(?:{'|'.join(_ENGLISH)})"
_HAN_DIGITS = {name: n for n, name in enumerate("零一二三四五六七八九")} | {"两": 2}
_HAN_POWERS = {"十": 10, "百": 100, "千": 1000}
_SPELLINGS = {name: str(n) for name, n in (_ENGLISH | _HAN_DIGITS).items()}
_SPELLINGS |= {"noon": "12:00", "midday": "12:00", "midnight": "00:00"}
_HAN = "[一二两三四五六七八九]"

# Scripts written without spaces are split by character: kana, Han, Thai.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0e7f"
# `\w` leaves out combining marks, which belong to the word: Latin, Hebrew, Arabic, Indic.
MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(
    rf"""(?P<hour>[01]?\d|2[0-4])
         (?: (?:[:.](?P<minute>[0-5]\d))?\ ?(?P<half>[ap])(?:\.m\b\.?|m\b) | [:：](?P<exact>[0-5]\d)(?!\d) )
       | (?P<grouped>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?)(?!\d)
       | (?<![^\s(])-\d+(?:\.\d+)?(?![\w:])
       | \d+(?:\.\d+)+
       | (?P<large>(?:a\ |(?:{_SMALL}[\ -]){{1,2}})(?:hundred|thousand)\b
                   (?:[\ -](?:and\ )?(?:{_SMALL}|hundred|thousand)\b){{0,7}})
       | (?P<tens>{"|".join(_TENS)})[\ -](?P<units>{"|".join(_UNITS[1:])})\b
       | (?<![周期])(?P<han>(?:{_HAN}[千百]零?)*{_HAN}?十{_HAN}?|(?:{_HAN}[千百]零?)+{_HAN}?)  # not a weekday's digit
       | [a-z](?:\+\+|[+\#-])(?![\w+])  # grades and the like: A-, C\#
       | [{UNSPACED}]
       | (?:[^\W_{UNSPACED}]|[{MARKS}])+
       | \S""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(r"\d\d:\d\d")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

ARTICLES = frozenset({"the", "a", "an"})
YES, NO = ("yes", "true", "是"), ("no", "false", "否")
YES_NO = frozenset({*YES, *NO})
SUFFIXES = ("s", "es", "ly", "er", "est", "ern")


class Word(NamedTuple):
    """A word or punctuation mark, with its offsets in the text."""

    text: str  # case-folded; "Three" is "3" and "7 pm" is "19:00"
    start: int
    end: int


def words(text: str) -> tuple[Word, ...]:
    """The words and punctuation marks of `text`, with their offsets in code points."""
    return (_split_short if len(text) <= 1_000 else _split_long)(text)


def _split(text: str) -> tuple[Word, ...]:
    return tuple(Word(_spell(match), *match.span()) for match in _WORD.finditer(text))


# A long message's words take megabytes, so few of those are remembered.
_split_short, _split_long = lru_cache(maxsize=32_768)(_split), lru_cache(maxsize=16)(_split)


def _spell(match: re.Match[str]) -> str:
    if match["grouped"]:
        return match["grouped"].replace(",", "")
    if match["large"]:
        return str(_add_up(re.split("[ -]", match["large"].casefold())))
    if match["tens"]:
        return str(sum(_ENGLISH.get(match[part].casefold(), 0) for part in ("tens", "units")))
    if match["han"]:
        terms = re.findall(f"({_HAN}?)([十百千]?)", match["han"])
        return str(
            sum(_HAN_DIGITS.get(digit, 1) * _HAN_POWERS.get(power, 1) for digit, power in terms if digit or power)
        )
    if match["hour"] is None:
        folded = unicodedata.normalize("NFKC", match[0]).casefold()
        return _SPELLINGS.get(folded, folded)
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
    return f"{hour:02}:{int(match['minute'] or match['exact'] or 0):02}"


def _add_up(parts: list[str]) -> int:
    thousands = rest = 0
    for part in parts:
        if part == "thousand":
            thousands, rest = 1000 * (rest or 1), 0
        else:
            rest = 100 * (rest or 1) if part == "hundred" else rest + _ENGLISH.get(part, 0)
    return thousands + rest


def is_punctuation(word: str) -> bool:
    """Whether a word is punctuation. Currency signs, percent and emoji are not, as they can be part of a value."""
    return not (word[0].isalnum() or word[-1].isalnum() or word == "%" or unicodedata.category(word[0]) in ("Sc", "So"))


def kind_of(word: str) -> str:
    """Whether a word from `words` is a "time", a "number" or neither (the empty string)."""
    if not word[-1:].isdigit():
        return ""
    return "time" if _CLOCK.fullmatch(word) else "number" if _NUMBER.fullmatch(word) else ""


def join(key: str, word: str) -> str:
    """Extend a matching key by a word. Only numbers stay apart, so that "1 2" is not "12"."""
    return f"{key} {word}" if key[-1:].isdigit() and word[0].isdigit() else key + word


def content(text: str) -> list[str]:
    """The words that identify a value: no punctuation, and no opening article."""
    kept = [word.text for word in words(text) if not is_punctuation(word.text)]
    return kept[1:] if len(kept) > 1 and kept[0] in ARTICLES else kept


@lru_cache(maxsize=32_768)
def key_of(text: str) -> str:
    """What spellings of one value share: "The King's Head" and "kingshead" have the same key."""
    key = ""
    for word in content(text):
        key = join(key, word)
    return key or text.strip()


def is_code(word: str) -> bool:
    """Whether a word looks like a reference, a serial or a phone number."""
    return len(word) >= 6 and word.isascii() and word.isalnum() and not word.isalpha()
