"""Reading rows of text from CSV, TSV or Excel, and grouping them by id on disk. Cells stay exactly as written."""

import csv
import marshal
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import IO, Any, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.sources import Source, with_encoding

DELIMITERS = ",;\t|"
FIRST_ROWS = 50  # the delimiter and the header are detected from this many
COLUMNS = 16_384  # as in Excel

_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")

csv.field_size_limit(max(csv.field_size_limit(), limits.DIALOG_CHARACTERS))

_RUN_ROWS = 16


class Row(NamedTuple):
    """One row of a sheet."""

    number: int  # the line that it starts on, or its number in the sheet
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A CSV file, or one sheet of a workbook."""

    name: str  # as messages give it
    rows: Callable[[], Iterator[Row]]  # from the top each time, without the blank ones
    title: str = ""  # only in a workbook
    delimiter: str = ""  # only in CSV

    def spot(self, number: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {number}"

    def place(self, number: int) -> str:
        return f"{self.name}, {self.spot(number)}"


@dataclass(frozen=True)
class Table:
    """A sheet with its header. The header's cells are trimmed, and may be empty or repeat."""

    sheet: Sheet
    header: Row

    def body(self) -> Iterator[Row]:
        """The rows below the header, padded to its width. Repeats of the header, as in joined files, are skipped."""
        sheet, (top, names) = self.sheet, self.header
        width, last = len(names), max(index for index, name in enumerate(names) if name)
        for row in sheet.rows():
            number, cells = row
            if number <= top:
                continue
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif sheet.delimiter and len(cells) > width and "".join(cells[width:]).strip():
                raise BadInput(
                    f"{sheet.place(number)}: the row has more cells than the header on line {top}. "
                    f"Put quotes around cells that hold {sheet.delimiter!r}."
                )
            if cells[last].strip() != names[last] or list(map(_heading, cells[:width])) != names:
                yield row


@contextmanager
def open_sheets(source: Source, notes: list[str]) -> Iterator[list[Sheet]]:
    """A workbook's visible sheets, or a text file as one sheet."""
    if workbooks.is_workbook(source):
        with workbooks.open_workbook(source) as titled:
            yield [
                Sheet(f"{source.name}, sheet {title!r}", partial(_filled, rows), title)
                for title, rows in titled.items()
            ]
    else:
        yield [text_sheet(with_encoding(source, notes), notes)]


def find_table(sheet: Sheet, notes: list[str], known: Callable[[Sequence[str]], int] = lambda _: 0) -> Table | None:
    """The sheet with its header, or None if it is empty.

    The header is the row with the most `known` names, if any has two, and else the first full row.
    """
    rows: list[Row] = []
    try:
        for row in islice(sheet.rows(), FIRST_ROWS):
            rows.append(row)
    except BadInput:
        # The same error comes again when the body is read, by which time the format is known.
        if not rows:
            raise
    if not rows:
        return None
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    # A title fills a cell or two, where the table's rows fill most of its columns.
    usual = sorted(filled)[len(filled) // 2]
    start = next(index for index, count in enumerate(filled) if count > usual / 2)
    scores = [known(cells) for _, cells in rows]
    if max(scores) > 1:
        start = scores.index(max(scores))
    number, cells = rows[start]
    if start:
        notes.append(f"{sheet.name}: took {sheet.spot(number)} as the header, and what is above it as a title.")
    return Table(sheet, Row(number, list(map(_heading, cells))))


def _heading(cell: str) -> str:
    return cell.lstrip("\ufeff").strip()


def _filled(rows: Callable[[], Iterator[tuple[int, list[str]]]]) -> Iterator[Row]:
    return (Row(number, cells) for number, cells in rows() if "".join(cells).strip())


@dataclass(frozen=True)
class _Csv:
    """A text file read in one CSV dialect."""

    source: Source
    delimiter: str
    padded: bool = False  # a space follows every delimiter
    quoted: bool = True

    def rows(self, *, strict: bool = True) -> Iterator[Row]:
        name, start = self.source.name, 1

        def lines(stream: IO[str]) -> Iterator[str]:
            size = cells = 0  # of the row so far, which quoted line breaks may spread over many lines
            for number, line in enumerate(iter(partial(stream.readline, limits.DIALOG_CHARACTERS + 1), ""), 1):
                if number != start:
                    size, cells = size + len(line), cells + line.count(self.delimiter)
                    self._check(size, cells, start)
                    yield line
                    continue
                size, cells = len(line), line.count(self.delimiter)
                if size > COLUMNS:
                    self._check(size, cells, start)
                if number == 1 and (control := _CONTROL.search(line)):
                    raise BadInput(f"{name}, line 1: the control character {control[0]!a} has no place in a table.")
                # DOS ends a file with Ctrl+Z, and joining files leaves their byte-order marks in the middle.
                if line == "\x1a" or (number == 1 and _HINT.match(line)):
                    yield "\n"
                else:
                    yield line.removeprefix("\ufeff")

        with self.source.open_text(newline="") as stream:
            reader = csv.reader(
                lines(stream),
                delimiter=self.delimiter,
                skipinitialspace=self.padded,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                strict=strict,
            )
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        yield Row(start, cells)
                    start = reader.line_num + 1
            except csv.Error as error:
                cause = "a quote opens and never closes" if "end of data" in str(error) else error
                raise _BadQuotes(f"{name}, line {start}: not valid CSV: {cause}. Check its quotes.") from None

    def _check(self, size: int, cells: int, line: int) -> None:
        if size > limits.DIALOG_CHARACTERS:
            raise BadInput(
                f"{self.source.name}, line {line}: the row is longer than the limit of {limits.DIALOG_CHARACTERS:,} "
                "characters, or a quote opens and never closes."
            )
        # Delimiters within quotes count too, so there is room for two messages of nothing else.
        if cells > COLUMNS + 2 * limits.MESSAGE_CHARACTERS:
            raise BadInput(
                f"{self.source.name}, line {line}: the row has more cells than the limit of {COLUMNS:,}, "
                "or a quote opens and never closes."
            )

    def fit(self) -> tuple[bool, float, int]:
        """How well the dialect fits: whether several first rows have the same width, their share, and that width."""
        try:
            widths = Counter(len(cells) for _, cells in islice(self.rows(strict=False), FIRST_ROWS))
        except BadInput:
            return False, 0, 0
        fits = ((rows > 1, rows / widths.total(), width) for width, rows in widths.items() if width > 1)
        return max(fits, default=(False, 0, 0))


class _BadQuotes(BadInput):
    pass


def text_sheet(source: Source, notes: list[str]) -> Sheet:
    """A CSV file, read with the delimiter that splits its first rows most evenly."""
    with source.open_text() as stream:
        hint = _HINT.match(stream.readline(20))
    if hint and hint[1] in DELIMITERS:
        delimiter = hint[1]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _Csv(source, each, padded=True).fit())
    text = _Csv(source, delimiter)
    first = [cells for _, cells in islice(text.rows(strict=False), FIRST_ROWS) if len(cells) > 1]
    # Commas within quotes split a padded row wrongly here, so the row with the fewest cells decides.
    if first and all(cell.startswith(" ") for cell in min(first, key=len)[1:]):
        text = _Csv(source, delimiter, padded=True)
    elif delimiter in "\t|" and _is_unquoted(text):
        text = _Csv(source, delimiter, quoted=False)
        notes.append(f"{source.name} does not quote its cells, so quotation marks were read as text.")
    return Sheet(source.name, text.rows, delimiter=delimiter)


def _is_unquoted(text: _Csv) -> bool:
    """Whether quotation marks are plain text, as in database dumps: CSV fails, but each line is a whole row."""
    with suppress(_BadQuotes):
        if not any("\n" in cell and text.delimiter in cell for _, cells in text.rows() for cell in cells):
            return False
    plain = _Csv(text.source, text.delimiter, quoted=False)
    width = plain.fit()[2]
    rows = (cells for _, cells in plain.rows())
    header = next((cells for cells in rows if len(cells) == width), ['"'])
    return not header[0].startswith('"') and all(len(cells) == width for cells in rows)


@dataclass(frozen=True)
class Groups:
    """Rows grouped by id: the number of ids, and each id with its rows."""

    count: int
    each: Iterator[tuple[str, list[Any]]]


@contextmanager
def regrouped(rows: Iterable[tuple[str, Any]], name: str) -> Iterator[Groups]:
    """Group (id, row) pairs by id, in order of first appearance, with only one group in memory at a time.

    A row is made of tuples, lists, strings and numbers.
    """
    try:
        # With no name, SQLite keeps the database in a temporary file that no crash can leave behind.
        with closing(sqlite3.connect("", check_same_thread=False)) as spool:
            spool.executescript("PRAGMA journal_mode = OFF; CREATE TABLE run (id TEXT, rows BLOB)")
            spool.executemany("INSERT INTO run VALUES (?, ?)", _runs(rows, name))
            spool.execute("CREATE INDEX run_by_id ON run (id)")
            [count] = spool.execute("SELECT count(DISTINCT id) FROM run").fetchone()
            yield Groups(count, _groups(spool, name))
    except sqlite3.OperationalError as error:
        raise TurnwiseError(
            f"Cannot sort the rows of {name} in a temporary file: {error}. Free some space, or set TMPDIR."
        ) from None


def _runs(rows: Iterable[tuple[str, Any]], name: str) -> Iterator[tuple[str, bytes]]:
    for key, run in groupby(rows, itemgetter(0)):
        size = 0
        while part := [row for _, row in islice(run, _RUN_ROWS)]:  # noqa: B031 (each pass takes the next rows)
            size += len(packed := marshal.dumps(part))
            _check_group_size(size, key, name)
            yield key, packed


def _check_group_size(size: int, key: str, name: str) -> None:
    if size > limits.DIALOG_CHARACTERS:
        raise BadInput(
            f"{name}: the rows of the conversation {key[:60]!r} take more than the limit of "
            f"{limits.DIALOG_CHARACTERS // limits.MEGABYTE} MB. Check the column of ids."
        )


def _groups(spool: sqlite3.Connection, name: str) -> Iterator[tuple[str, list[Any]]]:
    for (key,) in spool.execute("SELECT id FROM run GROUP BY id ORDER BY min(rowid)"):
        rows, size = [], 0
        for (run,) in spool.execute("SELECT rows FROM run WHERE id = ? ORDER BY rowid", [key]):
            size += len(run)
            _check_group_size(size, key, name)
            rows += marshal.loads(run)
        yield key, rows
