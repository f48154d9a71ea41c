"""A table, a Parquet file or JSON as one series of records, and the paths that reach into a record."""

import ast
import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Any

from msgspec import Struct
from pydantic_core import from_json

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io import parquet
from turnwise.storage.formats.io.json_values import JsonStream, open_json, whole_values
from turnwise.storage.formats.io.rows import Table, sample
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs.columns import IDS, chat_id_key, has_any
from turnwise.storage.formats.logs.layout import LogJob
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain
from turnwise.storage.jsontext import as_object, as_text, wrong

Record = dict[str, Any]
_MESSAGE_IDS = ("id", "sid", "Sid", "ts", "tweet_id")


class Entry(Struct, frozen=True, gc=False):
    """A record with its place in the file."""

    place: str
    record: Record | None  # None if it is of another kind than the log's
    key: str = ""  # in JSON, the key that it or its array stands under
    array: int = 0  # in JSON, the number of its array, if it is in one


@dataclass
class Log:
    """The records of a file or a sheet. While a reader loops over them, `entry` is the current one."""

    name: str
    source: Source
    job: LogJob
    entries: Callable[[], Iterator[Entry]]
    headers: Sequence[str] = ()  # in a table
    entry: Entry = Entry("", None)

    def __iter__(self) -> Iterator[Record]:
        for entry in self.entries():
            self.entry = entry
            if entry.record is None:
                self.job.survey.leave_out(Reason.FOREIGN, entry.place, entry.key)
            else:
                yield entry.record

    @cached_property
    def first(self) -> list[Record]:
        """The records by which a log is recognised. They are few, since each may be a long conversation."""
        return self.sample(20)

    def sample(self, size: int) -> list[Record]:
        return sample((entry.record for entry in self.entries() if entry.record is not None), size)

    @cached_property
    def sides(self) -> SpeakerSides:
        return SpeakerSides(self.job.layout)

    def conversation(self, record: Record, messages: Iterable[Message], *used: str) -> Excerpt:
        """A record that is a whole conversation. Its keys go to its meta, but for its id and those that were `used`."""
        given = self.job.layout.columns.get("id", "")
        key = given if value_at(record, given) is not None else chat_id_key(tuple(record))
        name = text_at(record, key) if key else ""
        meta = {each: value for each, value in record.items() if each != key and each not in used}
        own = meta.pop("meta") if isinstance(meta.get("meta"), dict) else {}
        return Excerpt(self.entry.place, name if name.strip() else "", list(messages), meta | own, split=self.entry.key)

    def row(self, name: str, message: Message, meta: Record | None = None, *, group: str = "") -> Excerpt:
        """A record that is one message of the conversation `name`, unless the user named another column of ids.

        With no id under a usual key either, and no `group`, it belongs with the others of its array.
        """
        record = self.entry.record or {}
        name = text_at(record, self.job.layout.columns.get("id", "")) or name
        if not (name or group):
            name = text_at(record, *(key for key in record if has_any([key], *IDS[:3])))
        group, own_id = group or name or f"{self.name}, list {self.entry.array}", text_at(record, *_MESSAGE_IDS)
        return Excerpt(self.entry.place, name, [message], meta or {}, group, {"time": message.time}, message_id=own_id)


@dataclass(frozen=True)
class RecordReader:
    """How to recognise and read one kind of log that is made of records."""

    name: str
    recognises: Callable[[Record], bool]
    read: Callable[[Log], Iterator[Excerpt]]
    # Its records name no conversation, so it works them out. It yields to a column that does name them.
    finds_conversations: bool = False
    # A conversation may run on over the files of a folder or an archive, such as an API's pages.
    spans_files: bool = False


def table_log(table: Table, source: Source, job: LogJob) -> Log:
    """Each row as a record. A blank or repeated header gets its column's number, so that it can be chosen."""
    times, start = Counter(table.header[1]), table.sheet.place(0).removesuffix("0")
    names = [
        (name if times[name] == 1 else f"{name} (column {number})") if name else f"column {number}"
        for number, name in enumerate(table.header[1], 1)
    ]

    def entries() -> Iterator[Entry]:
        return (Entry(f"{start}{number}", dict(zip(names, cells, strict=False))) for number, cells in table.body())

    return Log(table.sheet.name, source, job, entries, names)


def parquet_entries(source: Source) -> Iterator[Entry]:
    return (Entry(f"{source.name}, row {number}", record) for number, record in enumerate(parquet.records(source), 1))


def json_levels(source: Source, size: int, is_record: Callable[[Record], bool]) -> dict[str, list[Record]]:
    """The objects in the first `size` characters, shallowest first, by their route: "{[" is in an array in an object.

    The search does not go into an object that `is_record`.
    """
    with source.open_text() as text:
        start = text.read(size)
    values = sample(map(JsonStream.value, repeat(JsonStream(io.StringIO(start), source.name))), 20)
    with suppress(ValueError):
        values = values or [from_json(start, allow_partial=True)]
    levels: dict[str, list[Record]] = {}
    waiting = [("", value) for value in values]
    for route, value in waiting:
        if isinstance(value, dict):
            levels.setdefault(route, []).append(value)
        if len(route) < 4 and isinstance(value, list):
            waiting += [(f"{route}[", item) for item in value[:20]]
        elif len(route) < 4 and isinstance(value, dict) and not is_record(value):
            waiting += [(f"{route}{{", item) for item in list(value.values())[:50]]
    return levels


def json_entries(source: Source, route: str, recognises: Callable[[Record], bool]) -> Iterator[Entry]:
    """The records at the end of a route, with one in memory at a time. Other keys may hold other kinds of record."""
    arrays, numbers = count(1), count(1)

    def walk(stream: JsonStream, rest: str, key: str, array: int) -> Iterator[tuple[str, str, int, Any]]:
        opening = stream.peek() if rest else ""
        if opening == "[":
            array = next(arrays)
            for _ in stream.entries("[", "]"):
                yield from walk(stream, rest[1:], key, array)
        elif opening == "{" == rest[0]:
            for _, inner in stream.each_key():
                yield from walk(stream, rest[1:], inner, 0)
        else:
            yield stream.place, key, array, stream.value()

    with open_json(source) as stream:
        accepted = ""
        while opening := stream.peek():
            for place, key, array, value in walk(stream, route or opening.strip("{"), "", 0):
                if value is None:
                    continue
                if key in ("", accepted) or (isinstance(value, dict) and recognises(value)):
                    accepted, place = key, f"{place}, record {next(numbers)}" if route else place
                    yield Entry(place, as_object(value, f"{place}: a record"), key, array)
                elif isinstance(value, dict | list) and (array or route.endswith("{")):
                    yield Entry(place, None, key)


def decoded(value: Any) -> Any:
    """The JSON in a cell, or the list that pandas wrote there in Python's notation. Anything else is unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(BadInput, ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            is_python = "'" in value[:4] and len(value) < limits.MEGABYTE
            [value] = whole_values(json.dumps(ast.literal_eval(value)) if is_python else value, "the cell")
    return value


def value_at(record: Any, path: str) -> Any:
    """The value at a path such as "author.role" or "choices.0.message", through any JSON in a cell. None if absent."""
    if isinstance(record, dict) and (path in record or "." not in path):
        return record.get(path)
    key, _, rest = path.partition(".")
    if isinstance(record, list) and key.isdecimal():
        record = {key: record[int(key)]} if int(key) < len(record) else {}
    value = record.get(key) if isinstance(record, dict) else None
    return value_at(decoded(value), rest) if rest else value


def text_of(value: Any) -> str:
    """A value as a cell would hold it. An object has no text, unless it boxes one, as MongoDB's {"$oid": …} does."""
    while isinstance(value, dict):
        value = next((value[key] for key in value if len(value) == 1 and (key == "id" or key[:1] == "$")), None)
    if isinstance(value, list):
        return "\n".join(item for item in value if isinstance(item, str))
    return str(value).lower() if isinstance(value, bool) else as_text(value, "a field")


def text_at(record: Any, *paths: str) -> str:
    """The first text at any of the paths."""
    for path in paths:
        value = record[path] if isinstance(record, dict) and path in record else value_at(record, path)
        if text := value if isinstance(value, str) else text_of(value):
            return text
    return ""


def kind_at(record: Any, *paths: str) -> str:
    """A code such as a message's type, without case or punctuation. pandas writes 1 as 1.0 in a column with gaps."""
    return plain(text_at(record, *paths).removesuffix(".0"))


def by_plain_keys(record: Record) -> Record:
    """A row by its headers without case or punctuation, as a table's may have been retyped."""
    return {plain(key): value for key, value in record.items()}


def list_at(record: Any, *paths: str) -> list[Record]:
    """The first list at any of the paths, which must hold objects. A null counts as an empty one."""
    for path in paths:
        if isinstance(items := decoded(value_at(record, path)), list):
            items = [{} if item is None else item for item in items]
            if odd := [item for item in items if not isinstance(item, dict)]:
                raise wrong(f'each of "{path}"', "an object", odd[0])
            return items
    return []


def fields(record: Record, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Each path to a value, also within objects and within cells that hold one."""
    for key, value in record.items():
        inner = decoded(value)
        if not isinstance(value, dict) or text_of(value):
            yield key, value
        if isinstance(inner, dict) and depth and not text_of(inner):
            yield from ((f"{key}.{path}", each) for path, each in fields(inner, depth - 1))
