"""What an import would read, with nothing stored."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turnwise.storage.errors import BadInput
from turnwise.storage.formats import Findings, read_placed, together
from turnwise.storage.formats.entity_tables import read_tables
from turnwise.storage.formats.logs.layout import Layout, Survey
from turnwise.storage.formats.schemas import read_any_schema
from turnwise.storage.importing import abridged
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Entity, Schema

SHOWN = 3
# A person is waiting, and may change a choice again. The import itself checks everything.
MOST_ROWS = 20_000
SECONDS = 2.0


@dataclass(frozen=True)
class Preview:
    problem: str = ""  # the refusal that an import would meet
    notes: Sequence[str] = ()
    formats: Sequence[str] = ()
    survey: Survey = field(default_factory=Survey)
    first: Sequence[Dialog] = ()
    dialogs: int = 0
    labeled: int = 0
    is_whole: bool = True  # whether those counts cover all of the files
    tables: Mapping[str, tuple[int, Sequence[Entity]]] = field(default_factory=dict)  # each one's size and first rows
    schema: Schema | None = None


def preview_dialogs(paths: Sequence[Path], layout: Layout) -> Preview:
    found, first = Findings(), []
    dialogs = labeled = 0
    problem, deadline = "", None
    arrivals = (
        dialog
        for path, along in together(paths)
        for _, dialog in read_placed(path, found, along=along, layout=layout, most_rows=MOST_ROWS)
    )
    try:
        for dialog in arrivals:
            dialogs += 1
            labeled += dialog.labeled
            deadline = deadline or time.monotonic() + SECONDS
            if dialogs <= SHOWN:
                first.append(dialog)
            elif time.monotonic() > deadline:
                found.survey.cut_short = True
                break
    except BadInput as error:
        problem = str(error)
    finally:
        arrivals.close()
    is_whole = not (found.survey.cut_short or problem)
    return Preview(problem, abridged(found.notes), found.formats, found.survey, first, dialogs, labeled, is_whole)


def preview_tables(path: Path, layout: Layout) -> Preview:
    notes: list[str] = []
    try:
        tables = read_tables(path, notes, encoding=layout.encoding)
    except BadInput as error:
        return Preview(str(error), notes)
    return Preview(notes=notes, tables={domain: (len(table), table[:SHOWN]) for domain, table in tables.items()})


def preview_schema(path: Path) -> Preview:
    notes: list[str] = []
    try:
        return Preview(schema=read_any_schema(path, notes), notes=notes)
    except BadInput as error:
        return Preview(str(error), notes)
