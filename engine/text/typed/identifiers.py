"""E-mail addresses, phone numbers, account numbers and codes."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from phonenumbers import PhoneNumberMatcher

from turnwise.engine.text.typed.reading import ORDINAL, Passage, Reading, stretches

MIN_DIGITS = 4
MIN_PHONE_DIGITS = 7
MAX_GROUP = 6  # digits. A longer group is a whole number, whatever stands beside it.
MAX_CODE_LETTERS = 4  # in a group of their own, as in "ABCD 123"
# A number with no country code is a phone number if it is valid in one of these, and is grouped as one.
REGIONS = ("US", "GB", "IN")

_EMAIL = re.compile(
    r"""(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*
      | (?<![\w.+-])[\w.+-]+(?:\ dot\ \w+){0,3}\ at\ [\w-]+(?:(?:\ dot\ [a-z]+){1,3}|\.(?:com|net|org)\b)  # dictated
      # With its punctuation lost, an address is known by its ending.
      | \b(?:[a-z]+\ \d+\ )?
        (?:\w{0,40}(?:mail|yahoo|outlook|icloud|aol)\ ?(?:com|net|org|co\ ?[a-z]{2})|\w{7,40}com)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_GROUPS = re.compile("[dg](?:-[dg])+|g+|d")
# Of two groups of letters in a row, the outer one is a word beside the code. An a may be either.
_CODE = re.compile("[lmd](?:-[lmd])+|(?:l|a(?=d[la]))?[md](?:[la]?[md])*l?")


def emails(passage: Passage) -> Iterator[Reading]:
    for match in _EMAIL.finditer(passage.text):
        yield _reading("email", passage, *match.span())


def digits(passage: Passage) -> Iterator[Reading]:
    """Runs of four digits or more, in one group, in several or spelled out. Some are also read as phone numbers."""
    marks = "".join(map(_group_mark, passage.sorts, passage.said))
    count = 0
    for first, stop in stretches(_GROUPS, marks):
        groups = [index for index in range(first, stop) if marks[index] != "-"]
        count += (length := sum(len(passage.said[index]) for index in groups))
        if length >= MIN_DIGITS:
            yield Reading("digits", first, stop)
        if len(groups) > 1 and "-" not in marks[first:stop]:
            whole = (index for index in groups if len(passage.said[index]) >= MIN_DIGITS)
            yield from (Reading("digits", index, index + 1, False) for index in whole)
    if count >= MIN_PHONE_DIGITS:
        found = {(each.start, each.end) for region in REGIONS for each in PhoneNumberMatcher(passage.text, region)}
        yield from (_reading("phone", passage, *at) for at in sorted(found) if not passage.text[slice(*at)].isdecimal())


def _group_mark(sort: str, word: str) -> str:
    """g for digits that may be one group of a longer number, and d for those that are too many."""
    if sort == "d" or (sort == "s" and len(word) == 1):
        return "g" if len(word) <= MAX_GROUP else "d"
    return "-" if sort == "-" else " "


def codes(passage: Passage) -> Iterator[Reading]:
    """Letters mixed with digits, as in "X7K2PQ", "AB-1234" and "kyf 176"."""
    marks = "".join(_code_mark(passage, index) for index in range(len(passage.words)))
    for first, stop in stretches(_CODE, marks):
        own, text = marks[first:stop], passage.quote(first, stop)
        if ("m" in own or ("l" in own and "d" in own)) and sum(map(str.isalnum, text)) >= MIN_DIGITS:
            # A long number after an abbreviation, as in "acct 2598", is more often a value by itself.
            yield Reading("code", first, stop, own != "ld" or len(passage.said[stop - 1]) < MIN_DIGITS)
            if len(own) > 1 and "-" not in own:
                yield from (Reading("code", at, at + 1) for at in range(first, stop) if marks[at] == "m")


def _code_mark(passage: Passage, index: int) -> str:
    """l for a few letters that are no word, and otherwise the word's sort."""
    sort, word = passage.sorts[index], passage.said[index]
    if sort == "i":
        return " " if passage.sorts[index - 1 : index] == "'" else "l"
    if word in ("a", "i"):
        return "a"
    if (
        sort in "cnkr"
        and len(word) <= MAX_CODE_LETTERS
        and not ORDINAL.fullmatch("".join(passage.said[max(index - 1, 0) : index + 1]))
    ):
        unusual = sort == "r" or (sort != "c" and len(word) < MAX_CODE_LETTERS)
        shouted = passage.quote(index, index + 1).isupper() and passage.sorts[index + 1 : index + 2] == "-"
        return "l" if unusual or shouted else " "
    return sort if sort in "md-" and len(word) < 40 else " "


def _reading(kind: str, passage: Passage, start: int, end: int) -> Reading:
    """A stretch of characters as the words that it touches."""
    first = bisect_left(passage.words, start + 1, key=lambda word: word.end)
    return Reading(kind, first, bisect_left(passage.words, end, key=lambda word: word.start))
