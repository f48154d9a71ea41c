"""Entity tables, one a domain, from JSON or CSV. Every cell becomes the text that it was written as."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from turnwise.storage.checks import check_name
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import crosswoz
from turnwise.storage.formats.jsonstream import at, check_unwrapped, whole_values
from turnwise.storage.formats.shapes import as_object, as_text
from turnwise.storage.formats.sources import NotUnicode, Source
from turnwise.storage.schema import Entity

_SUFFIXES = {".json", ".jsonl", ".csv", ".tsv"}
_DELIMITERS = ",;\t|"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)

Row = tuple[int, list[str]]


def read_tables(path: Path, notes: list[str] | None = None) -> dict[str, list[Entity]]:
    """A file's table, or a folder's tables, by domain: `hotel_db.json` and `hotel.csv` are both `hotel`."""
    notes = [] if notes is None else notes
    tables: dict[str, list[Entity]] = {}
    origins: dict[str, Path] = {}
    for file in _files(path, notes) if path.is_dir() else [path]:
        # Under an ASCII locale, Python hands over a name's UTF-8 bytes undecoded.
        stem = file.stem.encode(errors="surrogateescape").decode(errors="surrogateescape")
        domain = re.sub(r"(?i)[_-]db$", "", stem)
        with at(str(file)):
            check_name(domain, "the domain's name")
        entities = read_table(Source.of_file(file), notes)
        domain, entities = crosswoz.named_table(entities) or (domain, entities)
        if domain in origins:
            raise BadInput(f"{origins[domain]} and {file} are both tables for {domain!r}. Keep one.")
        origins[domain] = file
        tables[domain] = entities
    return tables


def _files(folder: Path, notes: list[str]) -> list[Path]:
    try:
        files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith((".", "~$")))
    except OSError as error:
        raise BadInput(f"Cannot read {folder}: {error.strerror}.") from None
    tables = [file for file in files if file.suffix.lower() in _SUFFIXES]
    if not tables:
        raise BadInput(f"{folder} has no entity tables: no .json, .jsonl, .csv or .tsv files.")
    if others := [file.name for file in files if file not in tables]:
        notes.append(f"{folder}: left out {', '.join(others[:20])}; tables are JSON or CSV.")
    return tables


def read_table(source: Source, notes: list[str]) -> list[Entity]:
    if source.head().startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF")):
        raise BadInput(f"{source.name} is not a format I know. An entity table is JSON or CSV.")
    try:
        text = source.read_whole()
    except NotUnicode:
        text = source.read_whole("cp1252")
        notes.append(f"{source.name} is not UTF-8, so it was read as Windows-1252. If that is wrong, save it as UTF-8.")
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise BadInput(f"{source.name}, line {line}: the control character {control[0]!a} has no place in a table.")
    check_unwrapped(text, source.name)
    if not text.strip():
        raise BadInput(f"{source.name} is empty.")
    if not text.lstrip().startswith(("{", "[")):
        return _from_csv(text, source.name, notes)
    values = whole_values(text, source.name)
    entities: list[Entity] = []
    for number, record in enumerate(_records(values[0]) if len(values) == 1 else values, 1):
        with at(f"{source.name}, entity {number}"):
            if entity := dict(_cells(as_object(record, "an entity"))):
                entities.append(entity)
    return entities


def _records(value: Any) -> list[Any]:
    if isinstance(value, list):
        # CrossWOZ pairs each entity with its name.
        return [item[1] if isinstance(item, list) and list(map(type, item)) == [str, dict] else item for item in value]
    items = list(value.values())
    if all(isinstance(item, dict) for item in items):
        if all(item and all(map(str.isdecimal, item)) for item in items):
            # pandas writes each column as an object of cells by row number.
            numbers = dict.fromkeys(number for item in items for number in item)
            return [{column: cells.get(number) for column, cells in value.items()} for number in numbers]
        return [item if _has_name(item, key) else {"name": key, **item} for key, item in value.items()]
    lists = [item for item in items if isinstance(item, list) and item and all(isinstance(row, dict) for row in item)]
    if len(lists) == 1:
        return lists[0]
    if not all(isinstance(item, list) for item in items):
        return [value]
    if len(set(map(len, items))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*items, strict=True)]
    # Lists of different lengths, as in MultiWOZ's taxis, are each column's possible values and no rows.
    return [{column: cell} for column, cells in value.items() for cell in cells]


def _has_name(record: dict[str, Any], key: str) -> bool:
    return key in record.values() or "name" in map(str.lower, record)


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A nested object gives columns such as `price.single`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key.strip()}.")
        elif text := _cell(value):
            yield prefix + key.strip(), text


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ", ".join(f"{column}: {text}" for column, text in _cells(value))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_cell, value)))
    return _plain(as_text(value, "a cell"))


def _plain(cell: str) -> str:
    """Cells are matched against what people type, which has no no-break spaces."""
    return cell.replace("\xa0", " ").replace("\u202f", " ").strip()


def _rows(text: str, delimiter: str, name: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(cells := list(map(_plain, row))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{name}, line {line}: not valid CSV: {error}. Check its quotes.") from None


def _delimiter(text: str, name: str) -> str:
    """The one that splits the most of the first rows into the same number of cells."""

    def fit(delimiter: str) -> tuple[int, int]:
        try:
            widths = Counter(len(cells) for _, cells in islice(_rows(text, delimiter, name, strict=False), 50))
        except BadInput:
            return 0, 0
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    return max(_DELIMITERS, key=fit)


def _is_total(cells: list[str]) -> bool:
    label, *figures = filter(None, cells)
    numeric = figures and not any(character.isalpha() for figure in figures for character in figure)
    return bool(numeric) and label.casefold().rstrip(":") in ("total", "totals", "grand total")


def _from_csv(text: str, name: str, notes: list[str]) -> list[Entity]:
    hint = _HINT.match(text)
    delimiter = hint[1] if hint and hint[1] in _DELIMITERS else _delimiter(text, name)
    rows = list(_rows("\n" + text[hint.end() :] if hint else text, delimiter, name, strict=True))
    if not rows:
        raise BadInput(f"{name} has no header.")
    filled = [sum(map(bool, cells)) for _, cells in rows[:50]]
    # A title fills a cell or two, where the table's rows fill most of its columns.
    usual = sorted(filled)[len(filled) // 2]
    start = next(index for index, count in enumerate(filled) if count > usual / 2)
    (header_line, header), body = rows[start], rows[start + 1 :]
    if start:
        notes.append(f"{name}: took line {header_line} as the header, and what is above it as a title.")
    for column, count in Counter(column.casefold() for column in header if column).items():
        if count > 1:
            raise BadInput(f"{name}, line {header_line}: the header names the column {column!r} twice.")
    if body and _is_total(body[-1][1]):
        notes.append(f"{name}: left out line {body.pop()[0]}, which looks like a row of totals.")
    entities: list[Entity] = []
    for line, cells in body:
        if any(cells[len(header) :]):
            raise BadInput(
                f"{name}, line {line}: the row has more cells than the header on line {header_line}. "
                f"Put quotes around cells that hold {delimiter!r}."
            )
        if cells != header:
            pairs = enumerate(zip(header, cells, strict=False), 1)
            entities.append({column or f"column {index}": cell for index, (column, cell) in pairs if cell})
    return entities
