"""Reading the CSV export back, also after a spreadsheet has sorted it, or saved it in its own way."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, get_args

from turnwise.storage import jsontext
from turnwise.storage.checks import check_dialog, check_length
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native, workbooks
from turnwise.storage.formats.jsonstream import at, check_items
from turnwise.storage.formats.rows import DELIMITERS, FIRST_ROWS, Sheet, Table, find_table, open_sheets
from turnwise.storage.formats.sources import Source
from turnwise.storage.formats.spreadsheet import COLUMNS, PROPOSAL_COLUMNS, unguard
from turnwise.storage.records import Dialog, Split, Stamp, Turn
from turnwise.storage.regrouping import regrouped

# The key of `Turn.extra` for the cells of columns that somebody added.
ADDED = "columns"

_TEXT = {"dialog_id", "turn", "user", "system"}
_HEAD_BYTES = 16 * 1024

# A row's number in its sheet, and its filled cells by column.
Cells = tuple[int, dict[str, str]]


def recognises(source: Source) -> bool:
    """A log of turns has the first four columns too, and its own meaning for a "state"."""
    if workbooks.is_workbook(source):
        with open_sheets(source, []) as sheets:
            return bool(_tables(sheets, []))
    # The names are ASCII, so they show in any encoding.
    head = source.head(_HEAD_BYTES).replace(b"\x00", b"").decode("ascii", "ignore")
    lines = [] if head.lstrip().startswith(("{", "[")) else head.splitlines()[:FIRST_ROWS]
    return any(_known(re.split(f"[{DELIMITERS}]", line.replace('"', ""))) for line in lines)


def _name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().casefold())


def _known(headings: Sequence[str]) -> int:
    """How many of the export's columns these are, or 0 if they are not its header."""
    names = set(map(_name, headings)).intersection(COLUMNS)
    is_header = names >= _TEXT and ("acts" in names or names >= {"state", "split"})
    return len(names) if is_header else 0


def _tables(sheets: Sequence[Sheet], notes: list[str]) -> list[Table]:
    tables = (find_table(sheet, notes, _known) for sheet in sheets)
    return [table for table in tables if table and _known(table.header.cells)]


def read(sources: Sequence[Source], notes: list[str]) -> Iterator[tuple[str, Dialog]]:
    for source in sources:
        with open_sheets(source, notes) as sheets:
            if not (tables := _tables(sheets, notes)):
                raise BadInput(f"{source.name} starts as an export does, but its rows do not split as its header does.")
            for table in tables:
                with regrouped(_rows(table), table.sheet.name) as groups:
                    for name, rows in groups.each:
                        yield table.sheet.place(rows[0][0]), _dialog(name, rows, table.sheet)


def _rows(table: Table) -> Iterator[tuple[str, Cells]]:
    top, headings = table.header
    names = [_name(each) if _name(each) in COLUMNS + PROPOSAL_COLUMNS else each for each in headings]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise BadInput(f"{table.sheet.place(top)}: the header names the column {twice[0][:60]!r} twice.")
    for number, cells in table.body():
        filled = {name: unguard(cell) for name, cell in zip(names, cells, strict=False) if name and cell}
        if not (dialog_id := filled.pop("dialog_id", "")).strip():
            raise BadInput(f"{table.sheet.place(number)}: the row has no dialog_id.")
        yield dialog_id, (number, filled)


def _dialog(name: str, rows: Sequence[Cells], sheet: Sheet) -> Dialog:
    place = f"{sheet.place(rows[0][0])}, dialog {name[:60]!r}"
    with at(place):
        check_length(len(rows))
    numbered: list[tuple[int, int, Turn]] = []
    for line, cells in rows:
        with at(sheet.place(line)):
            numbered.append((_turn_number(cells.get("turn", "")), line, _turn(cells)))
    numbered.sort(key=lambda row: row[:2])
    with at(place):
        # A state builds on the turns before it, so a filtered sheet cannot stand for its dialogs.
        if numbered[0][0] > 1:
            raise BadInput("turn 1 is missing")
        for (before, first, _), (after, second, _) in pairwise(numbered):
            if after == before:
                raise BadInput(f"turn {after} is on both {sheet.spot(first)} and {sheet.spot(second)}")
            if after > before + 1:
                raise BadInput(f"turn {before + 1} is missing")
        dialog = Dialog(name, tuple(turn for *_, turn in numbered), _split(rows))
        check_dialog(dialog)
    return dialog


def _turn_number(cell: str) -> int:
    if not (number := re.fullmatch(r"\s*(\d{1,9})(?:[.,]0{1,2})?\s*", cell)):
        raise BadInput(f"the turn must be a whole number, not {cell[:60]!r}")
    return int(number[1])


def _split(rows: Sequence[Cells]) -> Split | None:
    named: set[Any] = {cells.get("split", "").strip().casefold() for _, cells in rows} - {""}
    if unknown := named - {*get_args(Split)}:
        raise BadInput(f'the split must be "train", "dev" or "test", not {min(unknown)[:60]!r}')
    if len(named) > 1:
        raise BadInput(f"its rows are in different splits: {' and '.join(sorted(named))}")
    return next(iter(named), None)


def _turn(cells: Mapping[str, str]) -> Turn:
    state = None if (given := _json(cells, "state")) is None else native.state_from_json(given)
    acts = None if (given := _json(cells, "acts")) is None else native.acts_from_json(given)
    stamp = Stamp(cells.get("author", ""), cells.get("time", ""))
    is_stamped = (stamp.author or stamp.time) and (state is not None or acts is not None)
    added = {name: cell for name, cell in cells.items() if name not in COLUMNS + PROPOSAL_COLUMNS}
    extra = {ADDED: added} if added else {}
    return Turn(cells.get("user", ""), cells.get("system", ""), state, acts, None, stamp if is_stamped else None, extra)


def _json(cells: Mapping[str, str], column: str) -> Any:
    """An empty cell is no label."""
    if not (text := cells.get(column, "").strip()):
        return None
    check_items(text, f"the {column} cell")
    with at(f"the {column} cell"):
        try:
            return jsontext.DECODER.decode(text)
        except RecursionError:
            raise BadInput("its JSON is nested too deeply") from None
        except ValueError as error:
            raise BadInput(f"{text[:60]!r} is not valid JSON ({error})") from None
