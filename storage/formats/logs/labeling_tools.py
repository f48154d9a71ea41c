"""Readers of other labeling tools' exports: Label Studio, Argilla and Prodigy.

Each wraps what was shown to its annotators, which the general reader reads. Their annotations go to `meta`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from turnwise.storage.formats.logs import general
from turnwise.storage.formats.logs.messages import Excerpt
from turnwise.storage.formats.logs.records import Entry, Log, Record, RecordReader
from turnwise.storage.jsontext import as_object


def _read(tool: str, shown: Callable[[Record], Record], log: Log) -> Iterator[Excerpt]:
    current: Record = {}

    def entries() -> Iterator[Entry]:
        nonlocal current
        for entry in log.entries():
            current = entry.record or {}
            yield Entry(entry.place, entry.record and shown(current), entry.key, entry.array)

    _, excerpts = general.read(replace(log, entries=entries))
    for excerpt in excerpts:
        used = {*shown(current), "data", "fields"}
        excerpt.meta[tool] = {key: value for key, value in current.items() if key not in used}
        yield excerpt


def _wraps(key: str, signs: set[str], record: Record) -> bool:
    return isinstance(record.get(key), dict) and not signs.isdisjoint(record)


def _within(key: str, record: Record) -> Record:
    return {"id": record.get("id")} | as_object(record.get(key), f'"{key}"')


def _prodigy_task(record: Record) -> Record:
    """The task without its answer and its keys that start with an underscore, whose session is the annotator's."""
    return {key: value for key, value in record.items() if key[:1] != "_" and key not in ("answer", "tokens", "spans")}


READERS = (
    RecordReader(
        "Label Studio",
        partial(_wraps, "data", {"annotations", "predictions"}),
        partial(_read, "label_studio", partial(_within, "data")),
    ),
    RecordReader(
        "Argilla",
        partial(_wraps, "fields", {"responses", "suggestions", "_server_id"}),
        partial(_read, "argilla", partial(_within, "fields")),
    ),
    RecordReader("Prodigy", lambda record: "_input_hash" in record, partial(_read, "prodigy", _prodigy_task)),
)
