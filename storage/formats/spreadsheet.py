"""Reading and writing the CSV export: one turn a row, and no cell that a spreadsheet would run as a formula."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import IO, Any, get_args

from turnwise.storage import jsontext
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.json_values import at, check_items
from turnwise.storage.formats.io.rows import DELIMITERS, FIRST_ROWS, Sheet, Table, find_table, open_sheets, regrouped
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.native import Proposed, confidences
from turnwise.storage.layers import ACTS, STATE, check_dialog
from turnwise.storage.records import (
    Act,
    Dialog,
    Proposal,
    Provenance,
    Split,
    State,
    Turn,
    check_length,
    nest,
)

COLUMNS = ("dialog_id", "turn", "user", "system", "state", "acts", "split", "author", "time")
PROPOSAL_COLUMNS = ("proposed_state", "proposed_acts", "proposal_confidence", "proposal_model")

# Some spreadsheets skip leading space, and some take the full-width signs too. Cells that already look guarded get
# another apostrophe, so that removing one from whatever matches always gives the text back.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠])")
_EXCEL_CELL_CHARACTERS = 32_767

# The key of `Turn.extra` for the cells of columns that somebody added.
ADDED = "columns"

_TEXT = {"dialog_id", "turn", "user", "system"}
_HEAD_BYTES = 16 * 1024

# A row's number in its sheet, and its filled cells by column.
Cells = tuple[int, dict[str, str]]


def guard(cell: str) -> str:
    """Put an apostrophe before a cell that looks like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    return _write(((dialog, [None] * len(dialog.turns)) for dialog in dialogs), output, COLUMNS)


def write_proposed(proposed: Iterable[Proposed], output: IO[str]) -> Counter[str]:
    return _write(proposed, output, COLUMNS + PROPOSAL_COLUMNS)


def _write(proposed: Iterable[Proposed], output: IO[str], columns: Sequence[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
    output.write("\ufeff")
    csv.writer(output).writerow(columns)
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    for dialog, proposals in proposed:
        guarded = too_long = False
        rows = zip(dialog.turns, proposals, confidences(dialog, proposals), strict=True)
        for number, (turn, proposal, confidence) in enumerate(rows, 1):
            stamp = (turn.stamp.author, turn.stamp.time) if turn.stamp else ("", "")
            cells = [dialog.id, str(number), turn.user, turn.system, *_labels(turn.state, turn.acts)]
            cells += [dialog.split or "", *stamp, *(_proposal(turn, proposal, confidence) if proposal else ())]
            cells += [""] * (len(columns) - len(cells))
            safe = list(map(guard, cells))
            too_long |= max(map(len, safe)) > _EXCEL_CELL_CHARACTERS
            guarded |= safe != cells
            writer.writerow(safe)
        lost["cells that look like formulas, so they start with an apostrophe, which import removes"] += guarded
        lost[f"every cell within the {_EXCEL_CELL_CHARACTERS:,} characters that Excel takes"] += too_long
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        lost["meta"] += bool(dialog.meta)
        lost["the mark of having come from the chat tester"] += dialog.origin == "chat"
        lost["extra keys from the imported files"] += bool(dialog.extra or any(turn.extra for turn in dialog.turns))
    return +lost


def _labels(state: State | None, acts: tuple[Act, ...] | None) -> tuple[str, str]:
    return (
        "" if state is None else jsontext.dumps(nest(state)),
        "" if acts is None else jsontext.dumps(ACTS.to_json(acts)),
    )


def _proposal(turn: Turn, proposal: Proposal, confidence: float) -> tuple[str, ...]:
    lacking = _labels(proposal.state if turn.state is None else None, proposal.acts if turn.acts is None else None)
    return *lacking, f"{confidence:.4f}", proposal.model


def recognises(source: Source) -> bool:
    """Whether the header is the export's. A raw log can have its first four columns too, and a "state" of its own."""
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


def read(sources: Sequence[Source], notes: list[str], *, proposals: bool = False) -> Iterator[tuple[str, Dialog]]:
    for source in sources:
        with open_sheets(source, notes) as sheets:
            if not (tables := _tables(sheets, notes)):
                raise BadInput(f"{source.name} starts as an export does, but its rows do not split as its header does.")
            for table in tables:
                with regrouped(_rows(table, proposals), table.sheet.name) as groups:
                    for name, rows in groups.each:
                        yield table.sheet.place(rows[0][0]), _dialog(name, rows, table.sheet)


def _rows(table: Table, proposals: bool) -> Iterator[tuple[str, Cells]]:
    top, headings = table.header
    names = [_name(each) if _name(each) in COLUMNS + PROPOSAL_COLUMNS else each for each in headings]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise BadInput(f"{table.sheet.place(top)}: the header names the column {twice[0][:60]!r} twice.")
    for number, cells in table.body():
        filled = {name: unguard(cell) for name, cell in zip(names, cells, strict=False) if name and cell}
        if not (dialog_id := filled.pop("dialog_id", "")).strip():
            raise BadInput(f"{table.sheet.place(number)}: the row has no dialog_id.")
        if proposals:
            proposed = {name.removeprefix("proposed_"): filled[name] for name in PROPOSAL_COLUMNS if name in filled}
            filled = proposed | filled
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
        # A state builds on the turns before it, so a sheet with rows filtered out is refused.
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
    state = None if (given := _json(cells, "state")) is None else STATE.from_json(given)
    acts = None if (given := _json(cells, "acts")) is None else ACTS.from_json(given)
    stamp = Provenance(cells.get("author", ""), cells.get("time", ""))
    is_stamped = (stamp.author or stamp.time) and (state is not None or acts is not None)
    added = {name: cell for name, cell in cells.items() if name not in COLUMNS + PROPOSAL_COLUMNS}
    extra = {ADDED: added} if added else {}
    return Turn(cells.get("user", ""), cells.get("system", ""), state, acts, None, stamp if is_stamped else None, extra)


def _json(cells: Mapping[str, str], column: str) -> Any:
    """The cell's JSON, or None if it is empty, which means unlabeled."""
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
