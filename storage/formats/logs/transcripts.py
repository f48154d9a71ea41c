"""Reading transcripts, from text files or from a table's cells: who the speakers are, and where conversations end."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.rows import sample
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs.columns import IDS, has_any
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.speakers import MOST_SPEAKERS, SpeakerSides, is_system, plain, usual_side
from turnwise.storage.formats.logs.transcript_lines import HEADING, NOTICE, Line, is_field, style_of

_CHARACTERS = 4 * limits.MEGABYTE  # of one conversation, whose short lines each cost far more to hold
# Among a folder's logs, such files have lines like "user: root".
_NO_TRANSCRIPT = re.compile(r"(?i)^readme|\.(?:ya?ml|ini|cfg|toml|py)$")
# Excel writes a carriage return as _x000D_.
_BREAK = re.compile(r"(?:_x000D_|\r)?\n|\r")
_LISTED = re.compile(r"\s*(?:[->•]|\d{1,4}[.)]) ")
_RULE = re.compile(r"\s*(?:[-=*_~#—]\s?){3,}\s*|\s*\f\s*")
# These words head a conversation in some files, and in others are only what it is about.
_TOPIC = re.compile(r"(?i)[\s\[]*(ticket|case|call|room|id)")
# Usual names of speakers that can also be fields inside a message, as in "Model: XPS 13".
_ALSO_FIELDS = {"contact", "model", "support", "guest", "member", "patient", "buyer", "inbound", "outbound", "business"}


def recognise(source: Source, job: LogJob, *, is_alone: bool) -> str | None:
    """The name of the transcript's style, or None if the file is no transcript."""
    first = sample(_numbered(source), 60)
    name, style = style_of(first)
    lines = [line for line in style(first) if line.whole.strip()]
    labels = Counter(line.label for line in lines if line.label and not is_field(line.label))
    if name != "transcript":
        # Subtitles in which nobody speaks must not refuse the files beside them.
        return name if is_alone or labels else None
    if _NO_TRANSCRIPT.search(source.filename) and not is_alone:
        return None
    if any(map(SpeakerSides(job.layout).knows, (line.label for line in lines[:15]))):
        return name if is_alone or labels.total() > 1 else None
    # With no known speaker, most lines must start with a time, or with one of two names.
    stamped, by_two = sum(line.is_stamped for line in lines), sum(number for _, number in labels.most_common(2))
    has_two = 2 * by_two > sum(not is_field(line.label) for line in lines) and (is_alone or by_two > 2)
    return name if len(labels) > 1 and (has_two or 3 * stamped > len(lines)) else None


def read(source: Source, job: LogJob) -> Iterator[Excerpt]:
    name, style = style_of(sample(_numbered(source), 60))

    def lines() -> Iterator[Line]:
        return _without_rosters(style(_numbered(source)))

    # A phone's own export opens with a notice. Other programs write such times too, and may list many chats.
    is_one = name in ("WebVTT", "SRT") or (name == "WhatsApp" and next(lines()).label == NOTICE)
    if is_one and source.size > 4 * _CHARACTERS:
        raise _too_long(source.name, 1, _CHARACTERS)
    speakers = find_speakers(_bounded(lines(), source.name), source.name, job)
    if is_one:
        if len(speakers) < 2 and name != "WhatsApp" and any(lines()):
            raise BadInput(f"{source.name}: its cues name no speakers, so the sides cannot be told apart.")
        yield conversation(lines(), speakers, source.name, job)
        return
    job.survey.open_to.add("blank_lines")
    gap, block = _separating_gap(lines(), speakers, source.name, job), list[Line]()
    size = 0
    for tail, preface, blanks, line in _openings(lines(), speakers):
        block += tail
        if block and (not line or preface or blanks >= gap):
            yield conversation(block, speakers, source.name, job)
            block, size = [], 0
        block += [*preface, line] if line else []
        if line and (size := size + sum(len(each.whole) + 4 for each in (*tail, line))) > _CHARACTERS:
            raise _too_long(source.name, block[0].number, _CHARACTERS)


def conversation(lines: Iterable[Line], speakers: Mapping[str, Side | None], place: str, job: LogJob) -> Excerpt:
    """These lines as one conversation. Those above its first speaker give its id and its meta."""
    said: list[tuple[Line, list[str]]] = []
    name, meta, titles = "", dict[str, Any](), []
    for line in lines:
        if line.label in speakers:
            said.append((line, [line.text]))
        elif said:
            said[-1][1].append(line.whole)
        elif plain(line.label).endswith("id") and is_field(line.label) and not name:
            name = line.text.strip()
        elif line.label and line.text.strip() and line.label not in meta:
            meta[line.label] = line.text.strip()
        elif line.whole.strip() and not _RULE.fullmatch(line.whole):
            titles.append(line.whole.strip(" \t#=*-"))
            job.survey.leave_out(Reason.PREFACE, place, line.whole)
    messages = []
    for first, texts in said:
        text, reason = "\n".join(texts).strip("\n"), Reason.EVENT if first.label == NOTICE else None
        messages.append(Message(first.label, text, speakers[first.label], reason=reason, line=first.number))
    return Excerpt(place, name, messages, meta | ({"title": "\n".join(titles)} if titles else {}))


def cell_lines(cell: str) -> Iterator[Line]:
    numbered = [(0, line) for line in _BREAK.split(cell)]
    return _without_rosters(style_of(numbered[:8])[1](numbered))


def labels_in(cell: str) -> set[str]:
    return {line.label for line in cell_lines(cell[:4000]) if line.label and not is_field(line.label)}


def holds_both_sides(sides: SpeakerSides, cell: str) -> bool:
    return (":" in cell or "：" in cell) and sides.has_both(labels_in(cell))


def find_speakers(lines: Iterable[Line], name: str, job: LogJob) -> dict[str, Side | None]:
    """The speakers, with the side of a "system". Once both sides are found, a label such as "Address:" is text."""
    sides, labels = SpeakerSides(job.layout), Counter[str]()
    stamped, unlisted = set(), set()
    for line in lines:
        if line.label and (
            line.label in labels or len(labels) < MOST_SPEAKERS or line.is_stamped or sides.knows(line.label)
        ):
            labels[line.label] += 1
            if line.is_stamped:
                stamped.add(line.label)
            if line.label not in unlisted and not _LISTED.match(line.whole):
                unlisted.add(line.label)
    candidates = [label for label in labels if sides.knows(label) or not is_field(label)]
    known = list(filter(sides.knows, candidates))
    # An unsure label is no speaker if its side speaks as often under other names. "System" may be a prompt, once.
    unsure = {label for label in known if plain(label) in _ALSO_FIELDS or label not in unlisted} - stamped
    spoken: Counter[str | None] = Counter()
    for label in set(known) - unsure:
        spoken[sides.named(label) or "agent"] += labels[label] - (not sides.named(label))
    speakers = {
        each for each in known if each not in unsure or sides.given(each) or labels[each] > spoken[sides.named(each)]
    }
    takes_all = not stamped and (sides.rest or not sides.has_both(speakers))
    speakers.update(label for label in candidates if label in stamped or takes_all)
    if words := [label for label in candidates if label not in speakers]:
        job.survey.messages.update({label: labels[label] for label in words})
        job.survey.sides.update(dict.fromkeys(words, "text"))
        listed = ", ".join(repr(f"{word}:") for word in words[:8])
        job.notes.append(f"{name}: lines that start with {listed} were taken as text. {Remedy.NAME_SPEAKER}")
    return {label: side if is_system(label) else None for label, side in sides.of(speakers - {NOTICE}).items()} | {
        NOTICE: None
    }


def _numbered(source: Source) -> Iterator[tuple[int, str]]:
    return ((number, line.removeprefix("\ufeff").rstrip("\n\x1a")) for number, line in source.lines())


def _without_rosters(lines: Iterator[Line]) -> Iterator[Line]:
    """Relabel fields such as "Customer: Ann" above timed messages, which give a name and are not speech."""
    run: list[Line] = []
    for line in lines:
        if len(run) < 30 and (not line.is_stamped if line.label else not line.whole.strip()):
            run.append(line)
            continue
        labels = [each.label for each in run if each.label] if line.is_stamped else []
        if any(map(is_field, labels)) and len(set(labels)) == len(labels):
            run = [each._replace(label=f"{each.label}'s name") if usual_side(each.label) else each for each in run]
        yield from (*run, line)
        run = []
    yield from run


def _bounded(lines: Iterator[Line], name: str) -> Iterator[Line]:
    """Pass the lines on, and refuse an endless message or conversation at once, not after a whole pass."""
    size, start, is_spoken = 0, 1, False
    for line in lines:
        if bool(line.label) != is_spoken:
            size, start, is_spoken = 0, line.number, not is_spoken
        if (size := size + len(line.whole) + 1) > (
            limit := _CHARACTERS if is_spoken else 2 * limits.MESSAGE_CHARACTERS
        ):
            raise _too_long(name, start, limit)
        yield line


def _too_long(name: str, start: int, limit: int) -> BadInput:
    what = "this conversation" if limit == _CHARACTERS else "the text from here to the next speaker"
    return BadInput(f"{name}, line {start}: {what} is longer than the limit of {limit:,} characters.")


def _openings(
    lines: Iterator[Line], speakers: Collection[str]
) -> Iterator[tuple[list[Line], list[Line], int, Line | None]]:
    """For each message and the file's end: the rest of the message before, any heading, the blank lines, and itself."""
    between: list[Line] = []
    top: list[Line] | None = None  # what stands above the first conversation, as it then will above the others
    for line in chain(lines, [None]):
        if line and line.label not in speakers:
            between.append(line)
            continue
        if top is None:
            top = between
            yield [], between, 0, line
        elif not between:
            yield [], [], 0, line
        else:
            blanks = next((n for n, each in enumerate(reversed(between)) if each.whole.strip(" \t\xa0")), len(between))
            del between[len(between) - blanks :]
            cut = _heading_start(between, top, is_last=not line)
            yield between[:cut], between[cut:], blanks, line
        between = []


def _heading_start(between: list[Line], top: list[Line], *, is_last: bool) -> int:
    """Where the next conversation's rules, headings and fields begin, among the lines after a message."""

    def topic(line: Line) -> str:
        return found[1].lower() if (found := _TOPIC.match(line.whole)) else ""

    def separates(line: Line, is_set_off: bool) -> bool:
        # Unless a blank line sets it off, a heading must be between rules or like "Dialog 2".
        if len(line.whole) > 200 or (topic(line) and topic(line) not in map(topic, top)):
            return False
        heading = HEADING.fullmatch(line.whole.strip())
        is_sure = heading and heading[0].lower().startswith(("-", "=", "conversation", "dialog"))
        return bool(_RULE.fullmatch(line.whole) or is_sure or (is_set_off and (heading or has_any([line.label], *IDS))))

    cut = len(between)
    is_headed = bool(between) and not is_last and any(separates(each, True) for each in top)
    # From the end, since a rule or a heading with prose below it belongs to a message that is written in Markdown.
    for index, line in reversed(list(enumerate(between))):
        if separates(line, is_headed or (not is_last and index > 0 and not between[index - 1].whole.strip())):
            cut = index
        elif line.whole.strip() and not (line.label and (is_headed or is_field(line.label))):
            break
    return cut


def _separating_gap(lines: Iterator[Line], speakers: Collection[str], name: str, job: LogJob) -> float:
    """How many blank lines separate two conversations: infinitely many, if the file has headings or even spacing."""
    if job.layout.blank_lines:
        return 1 if job.layout.blank_lines == "split" else float("inf")
    gaps, run, longest = set(), 1, 1
    for _, preface, blanks, line in islice(_openings(lines, speakers), 1, None):
        if line and preface:
            return float("inf")
        if line:
            gaps.add(blanks)
            run = 1 if blanks else run + 1
            longest = max(longest, run)
    # The smallest gap is ordinary spacing. So is a gap after each exchange, if there are wider ones too.
    separating = sorted(gaps)[2 if longest == 2 and len(gaps) > 2 else 1 :]
    if separating and longest <= 2:
        job.notes.append(f"{name}: blank lines were taken to part conversations. {Remedy.KEEP_BLANK_LINES}")
    return separating[0] if separating else float("inf")
