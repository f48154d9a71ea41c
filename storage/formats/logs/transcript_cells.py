"""Tables with a conversation a row: its whole transcript in one cell, and its id and meta in the others."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.json_values import at
from turnwise.storage.formats.io.rows import Table
from turnwise.storage.formats.logs.columns import IDS, SPEAKERS, SURE_SPEAKERS, YES_MEANS, Chooser, has_turns
from turnwise.storage.formats.logs.layout import LogJob, Side
from turnwise.storage.formats.logs.speakers import SpeakerSides, note_ignored, plain
from turnwise.storage.formats.logs.transcript_lines import Line, find_speakers, is_field, lines_of
from turnwise.storage.formats.logs.transcripts import Block
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog

_SAMPLE_ROWS = 30
_SAMPLE_CHARACTERS = 4000
_ROWS_A_REPORT = 500
_WHOLE = re.compile(
    r"(?:full|chat|call|conversation)?(?:transcript(?:ion)?|conversation|dialog(?:ue)?|chat|log)(?:text)?"
)
# Excel writes a carriage return as _x000D_.
_BREAK = re.compile(r"(?:_x000D_|\r)?\n|\r")

Sample = Sequence[Sequence[str]]


def holds_transcript(cell: str, sides: SpeakerSides) -> bool:
    """Whether both sides speak in it."""
    return {"user", "agent"} <= set(sides.of(filter(sides.knows, _labels(cell))).values())


def transcript_columns(table: Table, job: LogJob) -> list[int]:
    """Those in which most cells hold a conversation. There are none in a table of messages or of turns."""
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
        is_called_so = index == named or bool(_WHOLE.fullmatch(names[index]))
        # Beside "customer" and "agent" may stand each turn's history, as well as the transcript of those two people.
        if index != named and has_turns(headers) and not (is_called_so and _is_one_a_row(index, names, sample)):
            return False
        if is_called_so and SURE_SPEAKERS.isdisjoint(names):
            # Speakers with unknown names are then asked about.
            return 2 * sum(len(_labels(cell)) > 1 for cell in cells) > len(cells)
        return 2 * sum(holds_transcript(cell, sides) for cell in cells) > len(cells)

    return list(filter(fits, range(len(headers)) if named is None else [named]))


def _is_plain_transcript(headers: Sequence[str], sample: Sample, sides: SpeakerSides) -> bool:
    """One with commas passes for CSV. But its lines start with speakers, and no cell has several lines."""
    if any("\n" in cell for row in sample for cell in row):
        return False
    starts = (row[0] for row in (headers, *sample))
    return not (headers[1:] and _WHOLE.fullmatch(plain(headers[0]))) and any(
        sides.knows(label) for start in starts for label in _labels(start)
    )


def _sample(table: Table) -> Sample:
    rows = []
    # Reading the body will say what is wrong with it.
    with suppress(BadInput):
        for _, cells in islice(table.body(), _SAMPLE_ROWS):
            rows.append(cells)
    return rows


def _has_speakers(names: Sequence[str], sample: Sample, sides: SpeakerSides) -> bool:
    """A cell such as "Visitor 8812" under "name" is who had the conversation, unless both sides stand there."""
    for index, name in enumerate(names):
        if name in SPEAKERS and {"user", "agent"} <= {sides.named(row[index]) for row in sample}:
            return True
    return not YES_MEANS.keys().isdisjoint(names) and not any(map(_WHOLE.fullmatch, names))


def _is_one_a_row(column: int, names: Sequence[str], sample: Sample) -> bool:
    ids = [index for index, name in enumerate(names) if name in IDS[0] | IDS[1]]
    columns = ([row[index] for row in sample if row[index].strip()] for index in (column, *ids))
    return all(len(set(cells)) == len(cells) for cells in columns)


def _labels(cell: str) -> set[str]:
    lines = _lines(0, cell[:_SAMPLE_CHARACTERS]) if ":" in cell or "：" in cell else ()
    return {line.label for line in lines if line.label and not is_field(line.label)}


def _lines(row: int, cell: str) -> Iterator[Line]:
    return lines_of((row, line) for line in _BREAK.split(cell))


def read(table: Table, columns: Sequence[int], job: LogJob) -> Iterator[tuple[str, Dialog]]:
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

    every_line = (line for number, cells in rows("Reading rows") for line in _lines(number, cells[text]))
    sides, messages = find_speakers(every_line, sheet.name, job, sheet.spot)
    job.notes.append(f"{sheet.name}: each row was read as a conversation, with its transcript in {headers[text]!r}.")
    others = [index for index, header in enumerate(headers) if header and index not in (text, key)]
    silent = first_silent = first_titled = 0
    for number, cells in rows("Importing"):
        block = _block(number, cells[text], sides)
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


def _block(row: int, cell: str, sides: Mapping[str, Side | None]) -> Block:
    """Nothing parts a cell in two, so a rule or a heading after its first speaker is part of a message."""
    block, preface = Block(row), []
    for line in _lines(row, cell):
        if line.label in sides:
            block.messages.append((line.label, [line.text]))
        elif block.messages:
            block.messages[-1][1].append(line.whole)
        else:
            preface.append(line)
    block.take_preface(preface)
    return block
