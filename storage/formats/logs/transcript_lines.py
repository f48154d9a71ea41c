"""Splitting a transcript's lines into a speaker and a text, in each of the styles that programs write."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from turnwise.storage.formats.logs.columns import IDS
from turnwise.storage.formats.logs.speakers import plain, usual_side

_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[AaPp]\.?\s?[Mm]\.?)?(?:Z|[+-]\d\d:?\d\d)?"
_BRACKETED = r"[\[(][^\[\]()]{0,30}\d:\d\d[^\[\]()]{0,20}[\])]"
_DATE = r"\d{1,4}\u200f?[./-] ?\d\d?\u200f?[./-] ?\d{1,4}\.?"
_DAY = rf"{_DATE}|(?:[A-Z][a-z]{{2,8}}\.? \d\d?,?|\d\d? [A-Z][a-z]{{2,8}}\.?) \d{{4}}"
_STAMP = rf"{_BRACKETED}|(?:(?:{_DAY})[,T]? ?)?{_CLOCK}"
_NAME = r"[^\W\d_][\w .'’@#-]{0,39}?(?:(?:, [\w .'’-]{1,30}?)? ?\([^():]{1,30}\))?|\+\d[\d ()-]{6,20}"
_SPOKEN = re.compile(
    rf"\s{{0,8}}(?:[->•] |>> |\d{{1,4}}[.)] |#{{1,4}} )?(?:({_STAMP})\s{{0,4}}(?:[-–|] )?)?(?:\*+|__|\[)?"
    rf"({_NAME})(?:__|\])? ?({_BRACKETED})?(?:\*\*)?\s?[:：](?!(?<= \d:)\d\d|(?<= \d\d:)\d\d)(?:\*\*(?=\s))?(?!//)\s*"
)
# After a time that plainly starts a line, any name may follow, and a line with none is a notice.
_ANY_NAME = r"(?:([^:：\"“]{1,60}?)[:：](?:\s|$))?"
_TIMED = re.compile(rf"(?:{_BRACKETED}\s+(?:[-–|] )?|(?:(?:{_DAY})[,T]? ?)?{_CLOCK} [-–|] (?!\d\d?:)){_ANY_NAME}")
_WHATSAPP = re.compile(
    rf"\[?{_DATE}[,،]?\s\D{{0,8}}\d\d?[:.]\d\d(?:[:.]\d\d)?[^\d\]–-]{{0,16}}(?:\]|\s[-–])\s{_ANY_NAME}"
)
# What a phone writes for a file or a deleted message, and after an edited one. iPhones set U+200E before it.
_PLACEHOLDER = re.compile(
    r"(?i)^(?:<[\w ]{0,20}(?:m[eéí]di|меди)[\w ]{0,30}>|[A-Z]{3}-\d{8}-WA\d+\.\w+ \([\w ]+\))$"
    r"|^(?:This message was deleted|You deleted this message)$"
    r"| ?(?:\u200e<[^<>]*>|\u200e\w+ omitted|<This message was edited>)$"
)
_HEADED = re.compile(
    rf"\[?(?P<name>[^\W\d_][\w .,'’()-]{{0,50}}?)\]?(?P<gap>\s+[-–|] |,?\s+)[\[(]?(?:{_STAMP})[\])]?:?\s*"
)
_TIME_FIRST = re.compile(rf"^({_STAMP})\s+([^:]+)$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SLASH = re.compile(r" / (?=(\w{1,20}): )")
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_CUE_TIMES = re.compile(r"\s*[\d:]+:\d\d[.,]\d+\s*-->\s*\d")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]+)>")
_TAG = re.compile(r"</?(?:[a-z]+(?:[. ][^<>]*)?|[\d:.]+)>|\{\\an\d\}")

HEADING = re.compile(
    r"(?i)#{1,6} \S.*|[-=*#]{2,} ?[^-=*#\s].* ?[-=*#]{2,}"
    r"|\[?(?:conversation|dialog|dialogue|chat|session|transcript|call|ticket)"
    r" ?(?:id|no\.?)?[ :#]{0,3}[\w-]*\d[\w-]*\]?:?"
)
_FIELDS = frozenset({"date", "time", "subject", "title", "channel", "topic", "duration", "started"}).union(*IDS)
# The label of a line such as "[09:00] Sam has joined". No speaker's can look like this.
NOTICE = "(notice)"


class Line(NamedTuple):
    """One line of a transcript, split at its speaker's colon if it has one."""

    number: int
    whole: str
    label: str = ""  # the words before a colon
    text: str = ""
    is_stamped: bool = False  # it has a time or a voice tag, so its label is surely a speaker


Numbered = Iterable[tuple[int, str]]
Style = Callable[[Numbered], Iterator[Line]]


def is_field(label: str) -> bool:
    """Whether the label names a field, such as "Date", and not a speaker."""
    return plain(label) in _FIELDS or label.endswith("'s name") or bool(HEADING.fullmatch(label))


def style_of(first: Numbered) -> tuple[str, Style]:
    """The name and the style of a transcript that has these first lines."""
    filled = [(number, text) for number, text in first if text.strip()]
    if not filled or (usual_side((top := _line(*filled[0])).label) and top.text and not _WHATSAPP.match(top.whole)):
        return "transcript", _typed
    if (is_webvtt := top.whole.startswith("WEBVTT")) or any(_CUE_TIMES.match(text) for _, text in filled[:3]):
        return "WebVTT" if is_webvtt else "SRT", _subtitles
    typed = list(_typed(filled))
    known = sum(bool(usual_side(line.label)) and not line.is_stamped for line in typed)
    if (stamped := [line.is_stamped for line in _whatsapp(filled)]) and stamped[0] and sum(stamped) > 2 * known:
        return "WhatsApp", _whatsapp
    spoken = sum(bool(line.text and (line.is_stamped or usual_side(line.label))) for line in typed)
    return "transcript", _headed if sum(line.is_stamped for line in _headed(filled)) > max(spoken, 1) else _typed


def _line(number: int, text: str) -> Line:
    # "### Human:" is a speaker, and "### Monday: sales" a heading.
    if (spoken := _SPOKEN.match(text)) and (text[0] != "#" or usual_side(spoken[2])):
        return Line(number, text, spoken[2].strip(), text[spoken.end() :], bool(spoken[1] or spoken[3]))
    return Line(number, text)


def _typed(numbered: Numbered) -> Iterator[Line]:
    """Lines such as "Agent: Hello", with or without times, and "User: Hi / Agent: Hello"."""
    is_timed = False
    for number, whole in numbered:
        # A transcript saved from a terminal colours its speakers.
        parts = [_COLOUR.sub("", whole) if "\x1b" in whole else whole]
        if " / " in whole:
            cuts = [slash.end() for slash in _SLASH.finditer(parts[0]) if usual_side(slash[1])]
            parts = [parts[0][start : end - 3] for start, end in pairwise([0, *cuts, len(parts[0]) + 3])]
        for part in parts:
            line = _line(number, part)
            if not line.label and (timed := _TIMED.match(part.lstrip(_DIRECTION_MARKS))) and (is_timed or timed[1]):
                line = Line(number, part, timed[1] or NOTICE, timed.string[timed.end() :], True)
            is_timed = is_timed or (line.is_stamped and bool(_TIMED.match(part)))
            yield line


def _whatsapp(numbered: Numbered) -> Iterator[Line]:
    """Each entry starts with a date and a time, in the phone's language. iPhones mark their own words with U+200E."""
    for number, whole in numbered:
        line = _line(number, whole)
        if entry := _WHATSAPP.match(whole.lstrip(_DIRECTION_MARKS)):
            name, text = (entry[1] or "").strip(_DIRECTION_MARKS + " "), entry.string[entry.end() :]
            name, text = (line.label, line.text) if usual_side(line.label) else (name, text)
            text = _PLACEHOLDER.sub("", text)
            yield Line(number, whole, name if name and text[:1] != "\u200e" else NOTICE, text, True)
        else:
            yield line if is_field(line.label) else Line(number, whole)


def _headed(numbered: Numbered) -> Iterator[Line]:
    """A name and a time on one line and the words below, as meeting recorders write them."""
    is_head = False
    for number, whole in numbered:
        head = None if is_head else _HEADED.fullmatch(_TIME_FIRST.sub(r"\2 \1", whole))
        is_head = bool(head and (head["gap"] != " " or head["name"].istitle() or usual_side(head["name"])))
        if head and is_head and not is_field(head["name"]):
            yield Line(number, whole, head["name"], "", True)
        else:
            yield line if is_field((line := _line(number, whole)).label) else Line(number, whole)


def _subtitles(numbered: Numbered) -> Iterator[Line]:
    """The text of WebVTT's and SRT's cues. A cue has a voice tag or a name, or else continues the one before."""
    is_comment, has_begun, after_blank = False, False, True
    # While every cue opens with a name, as a meeting's do, an unknown one is a speaker too.
    all_named, is_first = True, False
    for (number, whole), (_, below) in pairwise(chain(numbered, [(0, "")])):
        if _CUE_TIMES.match(whole):
            is_comment, has_begun, is_first = False, True, True
        elif after_blank and whole.partition(" ")[0] in ("NOTE", "STYLE", "REGION"):
            is_comment = True
        # What stands just above a cue's times is its identifier.
        elif has_begun and not is_comment and not (_CUE_TIMES.match(below) and (after_blank or whole.isdigit())):
            unnamed, *voiced = (html.unescape(_TAG.sub("", part)).strip() for part in _VOICE.split(whole))
            line = _line(number, re.sub(r"^\[([\w ]+)\] (?=\S)", r"\1: ", unnamed))
            # A dash only marks a change of speaker here, and starts no list.
            line = _line(number, unnamed.lstrip("-> ")) if line.label and unnamed[0] in "->" else line
            if is_first and (all_named := all_named and bool(line.label)):
                line = line._replace(is_stamped=True)
            is_first = False
            yield from [line] if unnamed else ()
            yield from (
                Line(number, text, name, text, True) for name, text in zip(voiced[::2], voiced[1::2], strict=True)
            )
        after_blank = not whole.strip()
