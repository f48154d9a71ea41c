"""Reading transcripts, with lines such as "User: …" and "Agent: …", from text files or from a table's cells."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.json_values import at
from turnwise.storage.formats.io.rows import Table
from turnwise.storage.formats.io.sources import Source, with_encoding
from turnwise.storage.formats.logs.columns import IDS, SPEAKERS, SURE_SPEAKERS, YES_MEANS, Chooser, has_turns
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.formats.logs.speakers import SpeakerSides, dialog_of, note_ignored, plain, turns_of
from turnwise.storage.formats.logs.transcript_lines import (
    RULE,
    Line,
    find_speakers,
    is_field,
    is_separator,
    lines_of,
    read_lines,
    topic_of,
)
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog

_FIRST_LINES = 60
# Among a folder's logs, such files have lines like "user: root".
_NO_TRANSCRIPT = re.compile(r"(?i)^readme|\.(?:ya?ml|ini|cfg|toml|py)$")
_CHARACTERS = 4 * limits.MEGABYTE  # of one conversation, whose short lines each cost far more to hold

_SAMPLE_ROWS = 30
_SAMPLE_CHARACTERS = 4000
_ROWS_A_REPORT = 500
_WHOLE = re.compile(
    r"(?:full|chat|call|conversation)?(?:transcript(?:ion)?|conversation|dialog(?:ue)?|chat|log)(?:text)?"
)
# Excel writes a carriage return as _x000D_.
_BREAK = re.compile(r"(?:_x000D_|\r)?\n|\r")

Sample = Sequence[Sequence[str]]


def recognises(source: Source, job: LogJob, lenient: bool) -> bool:
    sides = SpeakerSides(job)
    lines = [line for line in islice(read_lines(with_encoding(source, [])), _FIRST_LINES) if line.whole.strip()]
    if not lines or lines[0].whole.lstrip().startswith(("{", "[{", "```")):
        return False
    labels = Counter(line.label for line in lines if line.label and not is_field(line.label))
    if any(sides.knows(line.label) for line in lines[:15] if line.label):
        return lenient or (labels.total() > 1 and not _NO_TRANSCRIPT.search(source.filename))
    by_two = sum(count for _, count in labels.most_common(2))
    return lenient and len(labels) > 1 and 2 * by_two > sum(not is_field(line.label) for line in lines)


def read(source: Source, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    job.survey.open_to.add("blank_lines")
    lines = partial(read_lines, with_encoding(source, job.notes))
    sides, messages = find_speakers(_bounded(lines(), source.name), source.name, job)
    gap = _separating_gap(lines(), sides, source.name, job)
    silent = 0
    for block in _conversations(lines(), sides, gap, source.name):
        with at(place := f"{source.name}, line {block.start}"):
            dialog = block.dialog(sides)
        if dialog:
            yield place, dialog
        silent += not dialog
    note_ignored(job, source.name, Counter({who: messages[who] for who in sides if sides[who] == "ignore"}), silent)


def _bounded(lines: Iterator[Line], name: str) -> Iterator[Line]:
    """Pass the lines on, and refuse an overlong message or conversation at once, not after a whole pass."""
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
            is_headed = any(is_separator(each, True) for each in between)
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
        if is_separator(each, set_off, topics):
            cut = index
        elif each.whole.strip() and not (each.label and (is_headed or is_field(each.label))):
            break
    return _Opening(line, between[:cut], between[cut:], blanks)


def _separating_gap(lines: Iterator[Line], sides: Mapping[str, Side | None], name: str, job: LogJob) -> int | None:
    """How many blank lines separate two conversations, or None if blank lines never do."""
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
    # The smallest gap is ordinary spacing. So is a gap after each exchange, if there are wider ones too.
    separating = sizes[2:] if longest == 2 and sizes[2:] else sizes[1:]
    if not separating:
        return None
    if longest <= 2:
        job.notes.append(f"{name}: blank lines were taken to part conversations. {Remedy.KEEP_BLANK_LINES}")
    return separating[0]


@dataclass
class _Conversation:
    """One conversation as it is collected: its id, its meta, and each message's speaker and lines."""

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
        """The dialog, or None if neither side speaks."""
        said = [(who, "\n".join(parts).strip("\n")) for who, parts in self.messages]
        if ignored := [{"role": who, "content": text} for who, text in said if sides[who] == "ignore"]:
            self.meta["other_messages"] = ignored
        turns = turns_of((sides[who], text) for who, text in said if sides[who] != "ignore" and text.strip())
        return dialog_of(self.id, turns, self.meta) if turns else None


def _conversations(
    lines: Iterator[Line], sides: Mapping[str, Side | None], gap: int | None, name: str
) -> Iterator[_Conversation]:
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
                block = _Conversation(line.number)
                block.take_preface(preface)
            block.messages.append((line.label, [line.text]))


def holds_transcript(cell: str, sides: SpeakerSides) -> bool:
    """Whether both sides speak in the cell."""
    return {"user", "agent"} <= set(sides.of(filter(sides.knows, _labels(cell))).values())


def transcript_columns(table: Table, job: LogJob) -> list[int]:
    """The columns in which most cells hold a whole conversation. A table of messages or turns has none."""
    given, headers, sides = job.layout.columns, table.header.cells, SpeakerSides(job)
    names, sample = list(map(plain, headers)), _sample(table)
    if table.sheet.delimiter and "text" not in given and _is_plain_transcript(headers, sample, sides):
        return []
    if given.keys() & {"speaker", "user", "agent"} or _has_speakers(names, sample, sides):
        return []
    try:
        named = Chooser(headers, sample, table.sheet.name, job).given("text")
    except BadInput:
        # It may be another sheet's column. If not, reading this as a table of messages will say so.
        return []

    def fits(index: int) -> bool:
        cells = [row[index] for row in sample if row[index].strip()]
        is_named_transcript = index == named or bool(_WHOLE.fullmatch(names[index]))
        # With "customer" and "agent" columns, this may be each turn's history, or else a transcript beside two names.
        if index != named and has_turns(headers) and not (is_named_transcript and _is_one_a_row(index, names, sample)):
            return False
        if is_named_transcript and SURE_SPEAKERS.isdisjoint(names):
            # Speakers with unknown names are then asked about.
            return 2 * sum(len(_labels(cell)) > 1 for cell in cells) > len(cells)
        return 2 * sum(holds_transcript(cell, sides) for cell in cells) > len(cells)

    return list(filter(fits, range(len(headers)) if named is None else [named]))


def _is_plain_transcript(headers: Sequence[str], sample: Sample, sides: SpeakerSides) -> bool:
    """Whether a supposed CSV file is a transcript with commas: lines start with speakers, and no cell has several."""
    if any("\n" in cell for row in sample for cell in row):
        return False
    starts = (row[0] for row in (headers, *sample))
    return not (headers[1:] and _WHOLE.fullmatch(plain(headers[0]))) and any(
        sides.knows(label) for start in starts for label in _labels(start)
    )


def _sample(table: Table) -> Sample:
    rows = []
    # The same error comes again when the body is read.
    with suppress(BadInput):
        for _, cells in islice(table.body(), _SAMPLE_ROWS):
            rows.append(cells)
    return rows


def _has_speakers(names: Sequence[str], sample: Sample, sides: SpeakerSides) -> bool:
    """Whether a column names speakers. It must show both sides, since "Visitor 8812" alone may be the customer."""
    for index, name in enumerate(names):
        if name in SPEAKERS and {"user", "agent"} <= {sides.named(row[index]) for row in sample}:
            return True
    return not YES_MEANS.keys().isdisjoint(names) and not any(map(_WHOLE.fullmatch, names))


def _is_one_a_row(column: int, names: Sequence[str], sample: Sample) -> bool:
    ids = [index for index, name in enumerate(names) if name in IDS[0] | IDS[1]]
    columns = ([row[index] for row in sample if row[index].strip()] for index in (column, *ids))
    return all(len(set(cells)) == len(cells) for cells in columns)


def _labels(cell: str) -> set[str]:
    lines = _cell_lines(0, cell[:_SAMPLE_CHARACTERS]) if ":" in cell or "：" in cell else ()
    return {line.label for line in lines if line.label and not is_field(line.label)}


def _cell_lines(row: int, cell: str) -> Iterator[Line]:
    return lines_of((row, line) for line in _BREAK.split(cell))


def read_cells(table: Table, columns: Sequence[int], job: LogJob) -> Iterator[tuple[str, Dialog]]:
    """One dialog a row, with its transcript in one of `columns` and its id and meta in the other cells."""
    sheet, headers = table.sheet, table.header.cells
    text, key = Chooser(headers, _sample(table), sheet.name, job).choose_for_transcripts(columns)

    def rows(stage: str) -> Iterator[tuple[int, list[str]]]:
        for done, row in enumerate(table.body()):
            if done == job.most_rows:
                job.survey.cut_short = True
                return
            if not done % _ROWS_A_REPORT:
                job.tell(stage, None)
            yield row

    every_line = (line for number, cells in rows("Reading rows") for line in _cell_lines(number, cells[text]))
    sides, messages = find_speakers(every_line, sheet.name, job, sheet.spot)
    job.notes.append(f"{sheet.name}: each row was read as a conversation, with its transcript in {headers[text]!r}.")
    others = [index for index, header in enumerate(headers) if header and index not in (text, key)]
    silent = first_silent = first_titled = 0
    for number, cells in rows("Importing"):
        block = _cell_conversation(number, cells[text], sides)
        if block.messages and "title" in block.meta:
            first_titled = first_titled or number
        block.id = ("" if key is None else cells[key].strip()) or block.id
        block.meta |= {headers[index]: cells[index] for index in others if cells[index]}
        with at(place := sheet.place(number)):
            dialog = block.dialog(sides)
        if dialog:
            yield place, dialog
        else:
            silent, first_silent = silent + 1, first_silent or number
    note_ignored(job, sheet.name, Counter({who: messages[who] for who in sides if sides[who] == "ignore"}), 0)
    if first_titled:
        job.notes.append(
            f"{sheet.name}: text above a cell's first speaker went to meta.title, first in {sheet.spot(first_titled)}."
        )
    if silent:
        job.notes.append(
            f"{sheet.name}: left out {count(silent, 'row')} in which neither side speaks, "
            f"the first being {sheet.spot(first_silent)}."
        )


def _cell_conversation(row: int, cell: str, sides: Mapping[str, Side | None]) -> _Conversation:
    """A cell as one conversation. A rule or a heading after the first speaker is part of a message."""
    block, preface = _Conversation(row), []
    for line in _cell_lines(row, cell):
        if line.label in sides:
            block.messages.append((line.label, [line.text]))
        elif block.messages:
            block.messages[-1][1].append(line.whole)
        else:
            preface.append(line)
    block.take_preface(preface)
    return block
