"""Splitting text into comparable words, with a language's number words and clock times in one spelling."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
_SPELLINGS = (
    {name: str(number) for number, name in enumerate(f"{_UNITS} {_TEENS}".split())}
    | {name: str(number) for number, name in enumerate("零一二三四五六七八九")}
    | {"两": "2", "noon": "12:00", "midday": "12:00", "midnight": "00:00"}
)

# Scripts written without spaces are split by character: kana, Han, Thai.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0e7f"
# `\w` leaves out combining marks, which belong to the word: Latin, Hebrew, Arabic, Indic.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(
    rf"""(?P<hour>[01]?\d|2[0-4])
         (?: (?:[:.](?P<minute>[0-5]\d))?\ ?(?P<half>[ap])(?:\.m\b\.?|m\b) | [:：](?P<exact>[0-5]\d)(?!\d) )
       | \d+(?:\.\d+)+
       | [{_UNSPACED}]
       | (?:[^\W_{_UNSPACED}]|[{_MARKS}])+
       | \S""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(r"\d\d:\d\d")
_NUMBER = re.compile(r"\d+(\.\d+)?")

ARTICLES = frozenset({"the", "a", "an"})
YES_NO = frozenset({"yes", "no", "true", "false", "是", "否"})
SUFFIXES = ("s", "es", "ly", "er", "est", "ern")


class Word(NamedTuple):
    text: str  # case-folded; "Three" is "3" and "7 pm" is "19:00"
    start: int
    end: int


@lru_cache(maxsize=32_768)
def words(text: str) -> tuple[Word, ...]:
    """The words and punctuation marks of `text`, with their offsets in code points."""
    return tuple(Word(_spell(match), *match.span()) for match in _WORD.finditer(text))


def _spell(match: re.Match[str]) -> str:
    if match["hour"] is None:
        folded = unicodedata.normalize("NFKC", match[0]).casefold()
        return _SPELLINGS.get(folded, folded)
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
    return f"{hour:02}:{int(match['minute'] or match['exact'] or 0):02}"


def is_punctuation(word: str) -> bool:
    return not word[0].isalnum()


def kind_of(word: str) -> str:
    """Whether a word from `words` is a "time", a "number" or neither (the empty string)."""
    if not word[:1].isdigit():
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
    return key


def is_code(word: str) -> bool:
    """Whether a word looks like a reference, a serial or a phone number."""
    return len(word) >= 6 and word.isascii() and word.isalnum() and not word.isalpha()
