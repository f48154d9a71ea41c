"""Rows of text from CSV, TSV or an Excel workbook, a few at a time. No cell is trimmed, or taken for a number."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.sources import Source, encoding_of

DELIMITERS = ",;\t|"
FIRST_ROWS = 50  # within which the delimiter and the header must show
COLUMNS = 16_384  # as in Excel

_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")

csv.field_size_limit(max(csv.field_size_limit(), limits.DIALOG_CHARACTERS))


class Row(NamedTuple):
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
    """A sheet whose header is found. The header's cells are trimmed, and may be empty or repeat."""

    sheet: Sheet
    header: Row

    def body(self) -> Iterator[Row]:
        """The rows below the header, each at least as wide. Its repeats, as in joined files, are skipped."""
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
def open_sheets(source: Source, notes: list[str], *, encoding: str | None = None) -> Iterator[list[Sheet]]:
    """A workbook's visible sheets, or a text file as one sheet."""
    if workbooks.is_workbook(source):
        with workbooks.open_workbook(source) as titled:
            yield [
                Sheet(f"{source.name}, sheet {title!r}", partial(_filled, rows), title)
                for title, rows in titled.items()
            ]
    else:
        yield [text_sheet(source, notes, encoding_of(source, notes, encoding))]


def find_table(sheet: Sheet, notes: list[str], known: Callable[[Sequence[str]], int] = lambda _: 0) -> Table | None:
    """The header is the row with the most `known` names, if any has two, and else the first full one. None if empty."""
    rows: list[Row] = []
    try:
        for row in islice(sheet.rows(), FIRST_ROWS):
            rows.append(row)
    except BadInput:
        # Reading the body will say so, once the header has shown what kind of file this is.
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
class _Text:
    source: Source
    encoding: str | None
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

        with self.source.open_text(self.encoding, newline="") as stream:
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
        """Whether several of the first rows split into the same number of cells, their share, and that number."""
        try:
            widths = Counter(len(cells) for _, cells in islice(self.rows(strict=False), FIRST_ROWS))
        except BadInput:
            return False, 0, 0
        fits = ((rows > 1, rows / widths.total(), width) for width, rows in widths.items() if width > 1)
        return max(fits, default=(False, 0, 0))


class _BadQuotes(BadInput):
    pass


def text_sheet(source: Source, notes: list[str], encoding: str | None) -> Sheet:
    """CSV with whichever delimiter splits its first rows most evenly, in an encoding that is already settled."""
    with source.open_text(encoding) as stream:
        hint = _HINT.match(stream.readline(20))
    if hint and hint[1] in DELIMITERS:
        delimiter = hint[1]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _Text(source, encoding, each, padded=True).fit())
    text = _Text(source, encoding, delimiter)
    first = [cells for _, cells in islice(text.rows(strict=False), FIRST_ROWS) if len(cells) > 1]
    # Commas within quotes split a padded row wrongly here, so the row with the fewest cells speaks for all.
    if first and all(cell.startswith(" ") for cell in min(first, key=len)[1:]):
        text = _Text(source, encoding, delimiter, padded=True)
    elif delimiter in "\t|" and _is_unquoted(text):
        text = _Text(source, encoding, delimiter, quoted=False)
        notes.append(f"{source.name} does not quote its cells, so quotation marks were read as text.")
    return Sheet(source.name, text.rows, delimiter=delimiter)


def _is_unquoted(text: _Text) -> bool:
    """Databases write tabs with no quoting. Each line is a whole row, where CSV would fail or run rows together."""
    with suppress(_BadQuotes):
        if not any("\n" in cell and text.delimiter in cell for _, cells in text.rows() for cell in cells):
            return False
    plain = _Text(text.source, text.encoding, text.delimiter, quoted=False)
    width = plain.fit()[2]
    rows = (cells for _, cells in plain.rows())
    header = next((cells for cells in rows if len(cells) == width), ['"'])
    return not header[0].startswith('"') and all(len(cells) == width for cells in rows)
