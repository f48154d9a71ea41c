"""What one line of a transcript is: a speaker's, a heading, a rule, or more of a message."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs.columns import IDS
from turnwise.storage.formats.logs.sides import (
    plain,
    usual_side,
)
from turnwise.storage.formats.sources import Source

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?(?:Z|[+-]\d\d:?\d\d)?"
_BRACKETED = r"[\[(][^\[\]()]{0,30}\d:\d\d[^\[\]()]{0,20}[\])]"
_STAMP = rf"{_BRACKETED}|(?:\d{{1,4}}[./-]\d\d?[./-]\d{{1,4}}[,T]? ?)?{_CLOCK}"
_SPOKEN = re.compile(
    rf"\s{{0,8}}(?:[->•] |\d{{1,4}}[.)] )?(?:({_STAMP})\s{{0,4}}(?:[-–|] )?)?\**"
    rf"([^\W\d_][\w .'’@#-]{{0,39}}?(?: ?\([^():]{{1,30}}\))?) ?({_BRACKETED})?"
    r"(?:\*\*)?\s?[:：](?:\*\*(?=\s))?(?!//)\s*"
)
RULE = re.compile(r"\s*(?:[-=*_~#—]\s?){3,}\s*|\s*\f\s*")
_HEADING = re.compile(
    r"(?i)#{1,6} \S.*|[-=*#]{2,} ?[^-=*#\s].* ?[-=*#]{2,}"
    r"|\[?(?:conversation|dialog|dialogue|chat|session|transcript|call|ticket)"
    r" ?(?:id|no\.?)?[ :#]{0,3}[\w-]*\d[\w-]*\]?:?"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SLASH = re.compile(r" / (?=(\w{1,20}): )")
_FIELDS = frozenset({"date", "time", "subject", "title", "channel", "topic", "duration", "started"}).union(*IDS)


class Line(NamedTuple):
    number: int
    whole: str
    label: str = ""  # the words before a colon
    text: str = ""
    is_stamped: bool = False


def read_lines(source: Source, encoding: str | None) -> Iterator[Line]:
    with source.open_text(encoding) as text:
        for number, whole in enumerate(iter(partial(text.readline, limits.DIALOG_CHARACTERS + 1), ""), 1):
            if len(whole) > limits.DIALOG_CHARACTERS:
                raise BadInput(
                    f"{source.name}, line {number} is longer than the limit of {limits.DIALOG_CHARACTERS:,} characters."
                )
            whole = whole.removesuffix("\n").removeprefix("\ufeff").removesuffix("\x1a")
            # A transcript saved from a terminal colours its speakers.
            whole = _COLOUR.sub("", whole) if "\x1b" in whole else whole
            for part in _parts(whole) if " / " in whole else (whole,):
                if spoken := _SPOKEN.match(part):
                    yield Line(number, part, spoken[2].strip(), part[spoken.end() :], bool(spoken[1] or spoken[3]))
                else:
                    yield Line(number, part)


def _parts(line: str) -> Iterator[str]:
    """The messages of "User: … / Agent: …"."""
    start = 0
    for slash in _SLASH.finditer(line):
        if usual_side(slash[1]):
            yield line[start : slash.start()]
            start = slash.end()
    yield line[start:]


def is_field(label: str) -> bool:
    return plain(label) in _FIELDS or bool(_HEADING.fullmatch(label))


def is_parting(line: Line, set_off: bool) -> bool:
    """A rule or a heading. Unless it is `set_off`, only a heading between rules counts."""
    if len(line.whole) > 200:
        return False
    is_named = bool(line.label) and any(plain(line.label) in rank for rank in IDS)
    heading = _HEADING.fullmatch(line.whole.strip())
    return bool(
        RULE.fullmatch(line.whole) or (set_off and is_named) or (heading and (set_off or heading[0][0] in "-="))
    )
