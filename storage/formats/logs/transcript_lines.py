"""Classifying a transcript's lines (speaker, heading, rule or more of a message), and finding its speakers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs.columns import IDS
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.formats.logs.speakers import MOST_SPEAKERS, SpeakerSides, plain, unknown_speakers, usual_side

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?(?:Z|[+-]\d\d:?\d\d)?"
_BRACKETED = r"[\[(][^\[\]()]{0,30}\d:\d\d[^\[\]()]{0,20}[\])]"
_DAY = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:[A-Z][a-z]{2,8}\.? \d\d?,?|\d\d? [A-Z][a-z]{2,8}\.?) \d{4}"
_STAMP = rf"{_BRACKETED}|(?:(?:{_DAY})[,T]? ?)?{_CLOCK}"
_SPOKEN = re.compile(
    rf"\s{{0,8}}(?:[->•] |\d{{1,4}}[.)] |#{{1,4}} )?(?:({_STAMP})\s{{0,4}}(?:[-–|] )?)?(?:\*+|__|\[)?"
    rf"([^\W\d_][\w .'’@#-]{{0,39}}?(?: ?\([^():]{{1,30}}\))?)(?:__|\])? ?({_BRACKETED})?"
    r"(?:\*\*)?\s?[:：](?:\*\*(?=\s))?(?!//)\s*"
)
_LISTED = re.compile(r"\s*(?:[->•]|\d{1,4}[.)]) ")
_TIMED = re.compile(rf"{_BRACKETED}\s+(?=\S)")
# The label of a line such as "[09:00] Sam has joined". No speaker's can look like this.
_NOTICE = "(notice)"
RULE = re.compile(r"\s*(?:[-=*_~#—]\s?){3,}\s*|\s*\f\s*")
_HEADING = re.compile(
    r"(?i)#{1,6} \S.*|[-=*#]{2,} ?[^-=*#\s].* ?[-=*#]{2,}"
    r"|\[?(?:conversation|dialog|dialogue|chat|session|transcript|call|ticket)"
    r" ?(?:id|no\.?)?[ :#]{0,3}[\w-]*\d[\w-]*\]?:?"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SLASH = re.compile(r" / (?=(\w{1,20}): )")
# These words head a conversation in some files, and in others are only what it is about.
_TOPICS = frozenset({"ticket", "case", "call", "room", "id"})
_SURE_HEADINGS = ("-", "=", "conversation", "dialog")
_ROSTER_LINES = 30
_NAME = "'s name"
_FIELDS = frozenset({"date", "time", "subject", "title", "channel", "topic", "duration", "started"}).union(*IDS)
# Usual names of speakers that can also be fields inside a message, as in "Model: XPS 13".
_ALSO_FIELDS = frozenset({"contact", "model", "support", "guest", "member", "patient", "buyer", "inbound", "outbound"})


class Line(NamedTuple):
    """One line of a transcript, split at its speaker's colon if it has one."""

    number: int
    whole: str
    label: str = ""  # the words before a colon
    text: str = ""
    is_stamped: bool = False


def read_lines(source: Source) -> Iterator[Line]:
    return lines_of(_numbered(source))


def lines_of(numbered: Iterable[tuple[int, str]]) -> Iterator[Line]:
    return _without_rosters(_with_notices(_lines(numbered)))


def _with_notices(lines: Iterator[Line]) -> Iterator[Line]:
    """Label notices: lines with a bracketed time and no speaker, in a file whose messages start with such times."""
    is_timed = False
    for line in lines:
        if line.is_stamped:
            is_timed = is_timed or bool(_TIMED.match(line.whole))
        elif is_timed and not line.label and (timed := _TIMED.match(line.whole)):
            line = Line(line.number, line.whole, _NOTICE, line.whole[timed.end() :], True)
        yield line


def _without_rosters(lines: Iterator[Line]) -> Iterator[Line]:
    """Relabel fields such as "Customer: Ann" above timed messages, which give a name and are not speech."""
    run: list[Line] = []
    for line in lines:
        if len(run) < _ROSTER_LINES and (not line.is_stamped if line.label else not line.whole.strip()):
            run.append(line)
            continue
        labels = [each.label for each in run if each.label] if line.is_stamped else []
        if any(map(is_field, labels)) and len(set(labels)) == len(labels):
            run = [each._replace(label=each.label + _NAME) if usual_side(each.label) else each for each in run]
        yield from run
        run = []
        yield line
    yield from run


def _numbered(source: Source) -> Iterator[tuple[int, str]]:
    with source.open_text() as text:
        for number, whole in enumerate(iter(partial(text.readline, limits.DIALOG_CHARACTERS + 1), ""), 1):
            if len(whole) > limits.DIALOG_CHARACTERS:
                raise BadInput(
                    f"{source.name}, line {number} is longer than the limit of {limits.DIALOG_CHARACTERS:,} characters."
                )
            yield number, whole.removesuffix("\n").removeprefix("\ufeff").removesuffix("\x1a")


def _lines(numbered: Iterable[tuple[int, str]]) -> Iterator[Line]:
    for number, whole in numbered:
        # A transcript saved from a terminal colours its speakers.
        whole = _COLOUR.sub("", whole) if "\x1b" in whole else whole
        for part in _parts(whole) if " / " in whole else (whole,):
            # "### Human:" is a speaker, and "### Monday: sales" a heading.
            if (spoken := _SPOKEN.match(part)) and (part[0] != "#" or usual_side(spoken[2])):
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
    """Whether the label names a field, such as "Date", and not a speaker."""
    return plain(label) in _FIELDS or label.endswith(_NAME) or bool(_HEADING.fullmatch(label))


def topic_of(line: Line) -> str | None:
    """Which of the ambiguous words, such as "ticket" or "room", the line starts with."""
    word = re.match(r"[\s\[]*([a-z]*)", line.whole[:20].lower())
    return next((topic for topic in _TOPICS if word and word[1].startswith(topic)), None)


def is_separator(line: Line, set_off: bool, topics: Collection[str | None] = _TOPICS) -> bool:
    """Whether the line is a rule or a heading that separates conversations.

    Unless it is `set_off` by a blank line, a heading must be between rules or like "Dialog 2". "Ticket 4411" and
    "Room: 12" count only if the file's headings are known to have these `topics`.
    """
    if len(line.whole) > 200 or ((topic := topic_of(line)) and topic not in topics):
        return False
    is_named = bool(line.label) and any(plain(line.label) in rank for rank in IDS)
    heading = _HEADING.fullmatch(line.whole.strip())
    return bool(
        RULE.fullmatch(line.whole)
        or (set_off and is_named)
        or (heading and (set_off or heading[0].lower().startswith(_SURE_HEADINGS)))
    )


def find_speakers(
    lines: Iterator[Line], name: str, job: LogJob, spot: Callable[[int], str] = "line {}".format
) -> tuple[dict[str, Side | None], Counter[str]]:
    """Each speaker's side, and the number of lines with each label.

    Once both sides are found, any other word before a colon is part of a message, as in "Address: 5 High St".
    """
    labels: Counter[str] = Counter()
    first_lines: dict[str, int] = {}
    stamped, unlisted = set(), set()
    speakers = SpeakerSides(job)
    for line in lines:
        if line.label and (line.label in labels or len(labels) < MOST_SPEAKERS or speakers.knows(line.label)):
            labels[line.label] += 1
            first_lines.setdefault(line.label, line.number)
            if line.is_stamped:
                stamped.add(line.label)
            if line.label not in unlisted and not _LISTED.match(line.whole):
                unlisted.add(line.label)
    candidates = [label for label in labels if label != _NOTICE and (speakers.knows(label) or not is_field(label))]
    known = {label: labels[label] for label in candidates if speakers.knows(label)}
    unsure = {label for label in known if plain(label) in _ALSO_FIELDS or label not in unlisted} - stamped
    named = speakers.of(_likely(known, unsure, speakers))
    has_both = {"user", "agent"} <= set(named.values())
    names = [label for label in candidates if label in named or label in stamped or not (has_both or stamped)]
    sides = speakers.of(candidates if "*" in job.layout.speakers and not stamped else names)
    words = [label for label in candidates if label not in sides]
    speakers.record({label: labels[label] for label in candidates}, sides | dict.fromkeys(words, "text"))
    if unknown := [label for label in sides if not sides[label]]:
        raise unknown_speakers(f"{name}, {spot(first_lines[unknown[0]])}", unknown)
    if words:
        job.notes.append(
            f"{name}: lines that start with {', '.join(repr(f'{word}:') for word in words[:8])} have no speaker, "
            f"the first being {spot(first_lines[words[0]])}. {Remedy.NAME_SPEAKER}"
        )
    if _NOTICE in labels:
        sides[_NOTICE] = "ignore"
    return sides, labels


def _likely(counts: Mapping[str, int], unsure: Collection[str], speakers: SpeakerSides) -> list[str]:
    """The labels that are speakers. An `unsure` one is dropped if its side speaks as often under other names."""
    spoken: Counter[Side | None] = Counter()
    for label, count in counts.items():
        if label not in unsure:
            # "System" may be the agent, or a prompt, which comes no more often than the answers.
            side = speakers.named(label)
            spoken[side or "agent"] += count if side else count - 1
    return [
        label
        for label, count in counts.items()
        if label not in unsure or speakers.given(label) or count > spoken[speakers.named(label)]
    ]
