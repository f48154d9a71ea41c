"""Plain transcripts: lines such as "User: …" and "Agent: …", for one conversation or many."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.json_values import at
from turnwise.storage.formats.io.sources import Source, encoding_of
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.formats.logs.speakers import SpeakerSides, dialog_of, note_ignored, plain, turns_of
from turnwise.storage.formats.logs.transcript_lines import (
    RULE,
    Line,
    find_speakers,
    is_field,
    is_parting,
    read_lines,
    topic_of,
)
from turnwise.storage.records import Dialog

_FIRST_LINES = 60
# Among a folder's logs, such files have lines like "user: root".
_NO_TRANSCRIPT = re.compile(r"(?i)^readme|\.(?:ya?ml|ini|cfg|toml|py)$")
_CHARACTERS = 4 * limits.MEGABYTE  # of one conversation, whose short lines each cost far more to hold


def recognises(source: Source, job: LogJob, lenient: bool) -> bool:
    sides = SpeakerSides(job)
    lines = [line for line in islice(read_lines(source, encoding_of(source, [])), _FIRST_LINES) if line.whole.strip()]
    if not lines or lines[0].whole.lstrip().startswith(("{", "[{", "```")):
        return False
    labels = Counter(line.label for line in lines if line.label and not is_field(line.label))
    if any(sides.knows(line.label) for line in lines[:15] if line.label):
        return lenient or (labels.total() > 1 and not _NO_TRANSCRIPT.search(source.filename))
    by_two = sum(count for _, count in labels.most_common(2))
    return lenient and len(labels) > 1 and 2 * by_two > sum(not is_field(line.label) for line in lines)


def read(source: Source, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    job.survey.open_to.add("blank_lines")
    lines = partial(read_lines, source, encoding_of(source, job.notes))
    sides, messages = find_speakers(_bounded(lines(), source.name), source.name, job)
    gap = _parting_gap(lines(), sides, source.name, job)
    silent = 0
    for block in _blocks(lines(), sides, gap, source.name):
        with at(place := f"{source.name}, line {block.start}"):
            dialog = block.dialog(sides)
        if dialog:
            yield place, dialog
        silent += not dialog
    note_ignored(job, source.name, Counter({who: messages[who] for who in sides if sides[who] == "ignore"}), silent)


def _bounded(lines: Iterator[Line], name: str) -> Iterator[Line]:
    """An endless message or conversation is refused where it shows, and not after a pass over all the file."""
    for is_spoken, run in groupby(lines, lambda line: bool(line.label)):
        size = start = 0
        for line in run:
            start, size = start or line.number, size + len(line.whole) + 1
            if size > (_CHARACTERS if is_spoken else 2 * limits.MESSAGE_CHARACTERS):
                raise _long_conversation(name, start) if is_spoken else _long_message(name, start)
            yield line


def _long_message(name: str, start: int) -> BadInput:
    return BadInput(
        f"{name}, line {start}: the text from here to the next speaker is longer than a message's limit of "
        f"{limits.MESSAGE_CHARACTERS:,} characters."
    )


def _long_conversation(name: str, start: int) -> BadInput:
    return BadInput(
        f"{name}, line {start}: this conversation is longer than the limit of {_CHARACTERS:,} characters. "
        "Part conversations with a blank line or ---."
    )


class _Opening(NamedTuple):
    """A message's first line, with the lines between it and the message before."""

    line: Line | None  # None at the end of the file
    tail: list[Line]  # which continue the message before
    preface: list[Line]  # from a rule or a heading on
    blanks: int  # just above it


def _openings(lines: Iterator[Line], sides: Mapping[str, Side | None], name: str) -> Iterator[_Opening]:
    between: list[Line] = []
    size = 0
    is_headed = None  # whether the first conversation has a heading, as the others then will
    topics: set[str | None] = set()
    for line in lines:
        if line.label not in sides:
            between.append(line)
            size += len(line.whole) + 1
            if size > 2 * limits.MESSAGE_CHARACTERS:
                raise _long_message(name, between[0].number)
            continue
        if is_headed is None:
            is_headed = any(is_parting(each, True) for each in between)
            topics.update(map(topic_of, between))
            yield _Opening(line, [], between, 0)
        else:
            yield _opening(line, between, is_headed, topics) if between else _Opening(line, [], [], 0)
        between, size = [], 0
    yield _opening(None, between, False, topics)


def _opening(line: Line | None, between: list[Line], is_headed: bool, topics: Collection[str | None]) -> _Opening:
    blanks = next((count for count, each in enumerate(reversed(between)) if each.whole.strip(" \t\xa0")), len(between))
    between = between[: len(between) - blanks]
    cut = len(between)
    # From the end, since a rule or a heading with prose below it belongs to a message that is written in Markdown.
    for index in reversed(range(cut)):
        each = between[index]
        set_off = bool(line) and (is_headed or (index > 0 and not between[index - 1].whole.strip()))
        if is_parting(each, set_off, topics):
            cut = index
        elif each.whole.strip() and not (each.label and (is_headed or is_field(each.label))):
            break
    return _Opening(line, between[:cut], between[cut:], blanks)


def _parting_gap(lines: Iterator[Line], sides: Mapping[str, Side | None], name: str, job: LogJob) -> int | None:
    """How many blank lines part two conversations. None if blank lines never do."""
    if job.layout.blank_lines:
        return 1 if job.layout.blank_lines == "split" else None
    gaps: Counter[int] = Counter()
    run = longest = 1
    for opening in islice(_openings(lines, sides, name), 1, None):
        if not opening.line:
            break
        if opening.preface:
            return None
        gaps[opening.blanks] += 1
        run = 1 if opening.blanks else run + 1
        longest = max(longest, run)
    sizes = sorted(gaps)
    # The usual spacing parts nothing, and nor does a blank line after each exchange if there are wider gaps too.
    parting = sizes[2:] if longest == 2 and sizes[2:] else sizes[1:]
    if not parting:
        return None
    if longest <= 2:
        job.notes.append(f"{name}: blank lines were taken to part conversations. {Remedy.KEEP_BLANK_LINES}")
    return parting[0]


@dataclass
class Block:
    """One conversation: each message's speaker and lines."""

    start: int
    id: str = ""
    meta: dict[str, Any] = field(default_factory=dict)
    messages: list[tuple[str, list[str]]] = field(default_factory=list)
    size: int = 0

    def take_preface(self, lines: list[Line]) -> None:
        titles = []
        for line in lines:
            if plain(line.label).endswith("id") and is_field(line.label) and not self.id:
                self.id = line.text.strip()
            elif line.label and line.text.strip() and line.label not in self.meta:
                self.meta[line.label] = line.text.strip()
            elif line.whole.strip() and not RULE.fullmatch(line.whole):
                titles.append(line.whole.strip(" \t#=*-"))
        if titles:
            self.meta["title"] = "\n".join(titles)

    def dialog(self, sides: Mapping[str, Side | None]) -> Dialog | None:
        """None if neither side speaks."""
        said = [(who, "\n".join(parts).strip("\n")) for who, parts in self.messages]
        if ignored := [{"role": who, "content": text} for who, text in said if sides[who] == "ignore"]:
            self.meta["other_messages"] = ignored
        turns = turns_of((sides[who], text) for who, text in said if sides[who] != "ignore" and text.strip())
        return dialog_of(self.id, turns, self.meta) if turns else None


def _blocks(lines: Iterator[Line], sides: Mapping[str, Side | None], gap: int | None, name: str) -> Iterator[Block]:
    block = None
    for line, tail, preface, blanks in _openings(lines, sides, name):
        if block:
            block.messages[-1][1].extend(each.whole for each in tail)
            block.size += sum(len(part) + 4 for part in block.messages[-1][1])
            if block.size > _CHARACTERS:
                raise _long_conversation(name, block.start)
            if not line or preface or (gap and blanks >= gap):
                yield block
                block = None
        if line:
            if not block:
                block = Block(line.number)
                block.take_preface(preface)
            block.messages.append((line.label, [line.text]))
