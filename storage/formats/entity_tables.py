"""Reading entity tables, one a domain, from JSON, CSV or Excel. Every cell becomes the text that was written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io import workbooks
from turnwise.storage.formats.io.archives import unpacked
from turnwise.storage.formats.io.json_values import at, check_unwrapped, whole_values
from turnwise.storage.formats.io.rows import Table, find_table, open_sheets, text_sheet
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_object, as_text
from turnwise.storage.records import check_name, check_text
from turnwise.storage.schema import Entity

CROSSWOZ_DOMAINS = ("景点", "餐馆", "酒店", "地铁", "出租")
_CROSSWOZ_DOMAIN_COLUMN = "领域"

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".xlsm")
_KINDS = "JSON, CSV or Excel"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_UNIT = re.compile(r"\D{1,15}")
_FIGURE = re.compile(r"[-+]?\d[\d.,:' ]*")
# What spreadsheets call a sheet that nobody has named.
_UNTITLED = re.compile(r"(sheet|tabelle|feuil(le)?|hoja|foglio|blad|planilha|arkusz|лист|工作表|シート) ?\d*", re.I)


class _NoEntities(BadInput):
    """A sound file that has no rows to give, as MultiWOZ's taxi_db.json. Among other tables, it stops nothing."""


def read_tables(path: Path, notes: list[str] | None = None, *, encoding: str | None = None) -> dict[str, list[Entity]]:
    """The tables of a file, a folder or an archive, by domain: `hotel_db.json` and `hotel.csv` are both `hotel`."""
    reader = _Reader([] if notes is None else notes)
    tables: dict[str, list[Entity]] = {}
    origins: dict[str, str] = {}
    with _files(path, reader.notes) as sources:
        for source in sources:
            try:
                found = reader.tables(replace(source, given_encoding=encoding))
            except _NoEntities as error:
                if len(sources) == 1:
                    raise
                reader.notes.append(f"Left out a table. {error}")
                continue
            for origin, name, entities in found:
                # Under an ASCII locale, Python hands over a name's UTF-8 bytes undecoded.
                domain = re.sub(
                    r"(?i)[_-]db$", "", name.encode(errors="surrogateescape").decode(errors="surrogateescape")
                )
                with at(origin):
                    check_name(domain, "the domain's name")
                domain, entities = _crosswoz_table(entities) or (domain, entities)
                if domain in origins:
                    raise BadInput(
                        f"{origins[domain]} and {origin} are both tables for {domain!r}. "
                        "Keep one, or name each for its domain."
                    )
                origins[domain] = origin
                tables[domain] = entities
    return tables


def bundled_tables(sources: Mapping[str, Source], notes: list[str]) -> dict[str, list[Entity]]:
    """The tables that came with a corpus, by domain. A bad one is left out with a note, and stops nothing."""
    reader, tables = _Reader(notes), {}
    for domain, source in sources.items():
        try:
            with at(source.name):
                check_name(domain, "the domain's name")
            _, _, tables[domain] = reader.tables(source)[0]
        except BadInput as error:
            notes.append(f"Left out a table. {error}")
    return tables


def _crosswoz_table(entities: list[Entity]) -> tuple[str, list[Entity]] | None:
    """The domain and entities of a CrossWOZ table. Its file has an English name, but each row names the domain."""
    column = _CROSSWOZ_DOMAIN_COLUMN
    domains = {entity.get(column, "") for entity in entities}
    if len(domains) != 1 or (domain := domains.pop()) not in CROSSWOZ_DOMAINS:
        return None
    return domain, [{key: cell for key, cell in entity.items() if key != column} for entity in entities]


@contextmanager
def _files(path: Path, notes: list[str]) -> Iterator[list[Source]]:
    if path.is_dir():
        try:
            files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith((".", "~$")))
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
        yield _only_tables(list(map(Source.of_file, files)), path, notes)
    else:
        with unpacked(path) as sources:
            yield sources if [source.name for source in sources] == [str(path)] else _only_tables(sources, path, notes)


def _only_tables(sources: list[Source], path: Path, notes: list[str]) -> list[Source]:
    tables = [source for source in sources if source.filename.lower().endswith(_SUFFIXES)]
    if not tables:
        raise BadInput(f"{path} has no entity tables: no {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]} files.")
    if others := [source.filename for source in sources if not source.filename.lower().endswith(_SUFFIXES)]:
        notes.append(f"{path}: left out {', '.join(others[:20])}; tables are {_KINDS}.")
    return tables


class _Reader:
    """Reads the tables of one import. They are all held in memory at once, so they share the limits."""

    def __init__(self, notes: list[str]) -> None:
        self.notes = notes
        self._rows = self._cells = self._characters = 0

    def tables(self, source: Source) -> list[tuple[str, str, list[Entity]]]:
        """Each table's origin, name and entities. Only a workbook has several, which its sheets' titles name."""
        stem = PurePath(source.filename).stem
        if not workbooks.is_workbook(source):
            return [(source.name, stem, self._from_text(source))]
        with open_sheets(source) as sheets:
            found = [table for sheet in sheets if (table := find_table(sheet, self.notes))]
            if not found:
                raise BadInput(f"{source.name} is empty.")
            titles = [table.sheet.title.strip() for table in found]
            names = [stem if len(found) == 1 or _UNTITLED.fullmatch(title) else title for title in titles]
            return [(table.sheet.name, name, self._from_rows(table)) for table, name in zip(found, names, strict=True)]

    def _from_text(self, source: Source) -> list[Entity]:
        if source.head().startswith((b"PK\x03\x04", b"%PDF")):
            raise BadInput(f"{source.name} is not a format I know. An entity table is {_KINDS}.")
        source.note_encoding(self.notes)
        text = source.read_whole()
        if control := _CONTROL.search(text):
            line = text.count("\n", 0, control.start()) + 1
            raise BadInput(f"{source.name}, line {line}: the control character {control[0]!a} has no place in a table.")
        check_unwrapped(text, source.name)
        if not text.strip():
            raise BadInput(f"{source.name} is empty.")
        if text.lstrip().startswith(("{", "[")):
            return self._from_json(text, source.name)
        if not (table := find_table(text_sheet(source), self.notes)):
            raise BadInput(f"{source.name} has no header.")
        return self._from_rows(table)

    def _from_json(self, text: str, name: str) -> list[Entity]:
        values = whole_values(text, name)
        entities = []
        records = list(_json_records(values[0]) if len(values) == 1 else values)
        match records:
            case [dict(only)] if only and all(isinstance(cell, list) for cell in only.values()):
                raise _NoEntities(f"{name} lists each column's possible values, and is not a table of entities.")
        for number, record in enumerate(records, 1):
            with at(f"{name}, entity {number}"):
                entities.append(self._entity(_json_cells(as_object(record, "an entity"))))
        return list(filter(None, entities))

    def _from_rows(self, table: Table) -> list[Entity]:
        sheet, (top, header) = table.sheet, table.header
        header = list(map(_cell, header))
        for column, count in Counter(column.casefold() for column in header if column).items():
            if count > 1:
                raise BadInput(f"{sheet.place(top)}: the header names the column {column[:60]!r} twice.")
        entities, last = [], top
        first = None
        for last, cells in table.body():
            first = first or last
            filled = ((index, _cell(cell)) for index, cell in enumerate(cells) if cell.strip())
            with at(sheet.place(last)):
                entities.append(self._entity((_column(header, index), cell) for index, cell in filled))
        if entities and _is_total(list(entities[-1].values())):
            self.notes.append(f"{sheet.name}: left out {sheet.spot(last)}, which looks like a row of totals.")
            entities.pop()
        if first and entities[1:] and _is_units(entities[0], entities[1:]):
            self.notes.append(f"{sheet.name}: left out {sheet.spot(first)}, which looks like a row of units.")
            del entities[0]
        return entities

    def _entity(self, cells: Iterable[tuple[str, str]]) -> Entity:
        self._rows += 1
        if self._rows > limits.TABLE_ROWS:
            raise BadInput(f"the entity tables have more rows than the limit of {limits.TABLE_ROWS:,}")
        entity = {}
        for column, cell in cells:
            entity[column] = cell
            self._cells += 1
            self._characters += len(column) + len(cell)
            if self._cells > limits.TABLE_CELLS:
                raise BadInput(f"the entity tables have more cells than the limit of {limits.TABLE_CELLS:,}")
            if self._characters > limits.TABLE_CHARACTERS:
                raise BadInput(f"the entity tables are longer than the limit of {limits.TABLE_CHARACTERS:,} characters")
        return entity


def _json_records(value: Any) -> Iterable[Any]:
    """One record for each entity, from any of the usual ways to write a table as JSON."""
    if isinstance(value, list):
        # CrossWOZ pairs each entity with its name.
        return [item[1] if isinstance(item, list) and list(map(type, item)) == [str, dict] else item for item in value]
    items = list(value.values())
    if all(isinstance(item, dict) for item in items):
        if all(item and all(map(str.isdecimal, item)) for item in items):
            # pandas writes each column as an object of cells by row number.
            rows: dict[str, dict[str, Any]] = {}
            for column, numbered in value.items():
                for number, cell in numbered.items():
                    rows.setdefault(number, {})[column] = cell
            return rows.values()
        return (item if _has_name(item, key) else {"name": key, **item} for key, item in value.items())
    lists = [item for item in items if isinstance(item, list) and item and all(isinstance(row, dict) for row in item)]
    if len(lists) == 1:
        return lists[0]
    if all(isinstance(item, list) for item in items) and len(set(map(len, items))) == 1:
        return (dict(zip(value, row, strict=True)) for row in zip(*items, strict=True))
    return [value]


def _has_name(record: dict[str, Any], key: str) -> bool:
    return key in record.values() or "name" in map(str.lower, record)


def _json_cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A record's filled cells by column. A nested object gives columns such as `price.single`."""
    for key, value in record.items():
        check_text(column := prefix + key.strip(), "a column's name", limits.NAME_CHARACTERS)
        if isinstance(value, dict):
            yield from _json_cells(value, f"{column}.")
        elif text := _json_cell(value):
            yield column, text


def _json_cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ", ".join(f"{key.strip()}: {text}" for key, item in value.items() if (text := _json_cell(item)))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_json_cell, value)))
    return _plain(as_text(value, "a cell"))


def _plain(cell: str) -> str:
    """The cell, trimmed and without no-break spaces, since it is matched against what people type."""
    return cell.replace("\xa0", " ").replace("\u202f", " ").strip()


def _column(header: list[str], index: int) -> str:
    return (header[index] if index < len(header) else "") or f"column {index + 1}"


def _cell(text: str) -> str:
    return _plain(text).replace("\r\n", "\n")


def _is_units(row: Entity, below: list[Entity]) -> bool:
    """Whether the row gives units: short words over columns of numbers, with the other cells empty or a dash."""
    units = {column: cell for column, cell in row.items() if cell not in ("", "-", "–")}

    def is_unit(column: str) -> bool:
        cells = [cell for entity in below if (cell := entity.get(column))]
        return bool(_UNIT.fullmatch(units[column]) and cells and all(map(_FIGURE.fullmatch, cells)))

    return bool(units) and any(column not in units for column in below[0]) and all(map(is_unit, units))


def _is_total(cells: list[str]) -> bool:
    label, *figures = filter(None, cells)
    numeric = figures and not any(character.isalpha() for figure in figures for character in figure)
    return bool(numeric) and label.casefold().rstrip(":") in ("total", "totals", "grand total")
