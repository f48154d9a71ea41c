"""The shapes in which JSON holds a table of entities, and their cells as text."""

from collections.abc import Iterable, Iterator
from typing import Any

from turnwise.storage import limits
from turnwise.storage.checks import check_text
from turnwise.storage.formats.shapes import as_text


def records(value: Any) -> Iterable[Any]:
    """One for each entity."""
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
    if not all(isinstance(item, list) for item in items):
        return [value]
    if len(set(map(len, items))) == 1:
        return (dict(zip(value, row, strict=True)) for row in zip(*items, strict=True))
    # Lists of different lengths, as in MultiWOZ's taxis, are each column's possible values and no rows.
    return ({column: cell} for column, listed in value.items() for cell in listed)


def _has_name(record: dict[str, Any], key: str) -> bool:
    return key in record.values() or "name" in map(str.lower, record)


def cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A nested object gives columns such as `price.single`."""
    for key, value in record.items():
        check_text(column := prefix + key.strip(), "a column's name", limits.NAME_CHARACTERS)
        if isinstance(value, dict):
            yield from cells(value, f"{column}.")
        elif text := _cell(value):
            yield column, text


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ", ".join(f"{key.strip()}: {text}" for key, item in value.items() if (text := _cell(item)))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_cell, value)))
    return plain(as_text(value, "a cell"))


def plain(cell: str) -> str:
    """Cells are matched against what people type, which has no no-break spaces."""
    return cell.replace("\xa0", " ").replace("\u202f", " ").strip()
