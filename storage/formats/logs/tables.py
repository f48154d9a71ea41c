"""Logs with a message, a turn or a conversation in each row: finding them in CSV, TSV and Excel files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs import transcript_cells
from turnwise.storage.formats.logs.columns import is_log, known_headers
from turnwise.storage.formats.logs.layout import Job
from turnwise.storage.formats.logs.sides import (
    Sides,
    plain,
)
from turnwise.storage.formats.logs.table_log import TableLog
from turnwise.storage.formats.rows import Row, Sheet, Table, find_table, open_sheets
from turnwise.storage.formats.sources import Source
from turnwise.storage.records import Dialog

_JSON = re.compile(rb'[\s\xef\xbb\xbf\xff\xfe]*(?:\{|\[\s*[\[{"])')


def recognises(source: Source, job: Job, lenient: bool) -> bool:
    if _JSON.match(source.head(200).replace(b"\x00", b"")):
        return False
    with open_sheets(source, []) as sheets:
        if lenient and any(sheet.title for sheet in sheets):
            return True
        tables = [table for sheet in sheets if (table := _table(sheet, replace(job, notes=[])))]
        return any(_is_meant(table, job) or (lenient and _is_even(table)) for table in tables)


def read(source: Source, job: Job) -> Iterator[tuple[str, Dialog]]:
    with open_sheets(source, job.notes) as sheets:
        job.survey.sheets += [sheet.title for sheet in sheets if sheet.title and sheet.title not in job.survey.sheets]
        for sheet in _chosen(sheets, source, job):
            if not (table := _table(sheet, job)):
                raise BadInput(f"{sheet.name} is empty.")
            yield from read_table(table, job)


def read_table(table: Table, job: Job) -> Iterator[tuple[str, Dialog]]:
    columns = transcript_cells.transcript_columns(table, job)
    return transcript_cells.read(table, columns, job) if columns else TableLog(table, job).dialogs()


def _table(sheet: Sheet, job: Job) -> Table | None:
    given = set(map(plain, job.layout.columns.values())) - {""}

    def known(cells: Sequence[str]) -> int:
        # A message such as "agent" or "time" must not make its row look like the header.
        return known_headers(cells) * is_log(cells) + sum(
            name in given and not name.isdigit() for name in map(plain, cells)
        )

    table = find_table(sheet, job.notes, known)
    speaker = job.layout.columns.get("speaker", "")
    if table and speaker.isdecimal() and speaker not in table.header.cells:
        top, cells = table.header
        if any(map(Sides(job).knows, cells[int(speaker) - 1 : int(speaker)])):
            return Table(sheet, Row(top - 1, [f"column {number}" for number in range(1, len(cells) + 1)]))
    return table


def _is_meant(table: Table, job: Job) -> bool:
    given = [name for part, name in job.layout.columns.items() if part not in ("id", "order")]
    is_named = any(plain(name) in map(plain, table.header.cells) for name in given)
    return is_log(table.header.cells) or is_named or bool(transcript_cells.transcript_columns(table, job))


def _is_even(table: Table) -> bool:
    """Whether this is a table at all, and not prose with commas."""
    top, headers = table.header
    widths = [len(cells) for number, cells in islice(table.sheet.rows(), 20) if number > top]
    return len(headers) > 1 and 2 * widths.count(len(headers)) > len(widths)


def _chosen(sheets: Sequence[Sheet], source: Source, job: Job) -> Sequence[Sheet]:
    """The sheet that the layout names, or else all those that hold a log."""
    if not sheets:
        raise BadInput(f"{source.name} has no visible sheet.")
    if job.layout.sheet is not None and sheets[0].title:
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == job.layout.sheet.strip().casefold()]
        if not named:
            titles = ", ".join(repr(sheet.title) for sheet in sheets[:30])
            raise BadInput(f"{source.name} has no sheet {job.layout.sheet!r} for --sheet. It has {titles}.")
        return named
    if len(sheets) == 1:
        return sheets
    filled = [table for sheet in sheets if (table := _table(sheet, replace(job, notes=[])))]
    widest = sorted(filled, key=lambda table: -len(table.header.cells))[:1]
    logs = [table.sheet for table in [table for table in filled if _is_meant(table, job)] or widest]
    if others := [repr(table.sheet.title) for table in filled if table.sheet not in logs]:
        job.notes.append(f"{source.name}: found no log in the sheet {', '.join(others[:20])}. --sheet chooses one.")
    return logs or sheets[:1]
