"""Readers of other labeling tools' exports: Label Studio, Argilla and Prodigy.

Each wraps what was shown to its annotators, which the general reader reads. Their annotations go to `meta`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from turnwise.storage.formats.logs import general
from turnwise.storage.formats.logs.messages import Excerpt
from turnwise.storage.formats.logs.records import Entry, Log, Record, RecordReader, value_at


def _read(tool: str, shown: Callable[[Record], Record], log: Log) -> Iterator[Excerpt]:
    rest: Record = {}

    def entries() -> Iterator[Entry]:
        nonlocal rest
        for entry in log.entries():
            record = entry.record and shown(entry.record)
            rest = {
                key: value
                for key, value in (entry.record or {}).items()
                if key not in (*(record or ()), "data", "fields")
            }
            yield Entry(entry.place, record, entry.key, entry.array)

    for excerpt in general.read(replace(log, entries=entries))[1]:
        excerpt.meta[tool] = rest
        yield excerpt


def _within(key: str, record: Record) -> Record:
    inner = value_at(record, key)
    return {"id": record.get("id")} | (inner if isinstance(inner, dict) else {})


def _prodigy_task(record: Record) -> Record:
    """The task without its answer and its keys that start with an underscore, whose session is the annotator's."""
    return {key: value for key, value in record.items() if key[:1] != "_" and key not in ("answer", "tokens", "spans")}


READERS = (
    RecordReader(
        "Label Studio",
        lambda record: (
            isinstance(record.get("data"), dict) and not record.keys().isdisjoint(("annotations", "predictions"))
        ),
        partial(_read, "label_studio", partial(_within, "data")),
    ),
    RecordReader(
        "Argilla",
        lambda record: (
            isinstance(record.get("fields"), dict)
            and not record.keys().isdisjoint(("responses", "suggestions", "_server_id"))
        ),
        partial(_read, "argilla", partial(_within, "fields")),
    ),
    RecordReader(
        "Prodigy",
        lambda record: "_input_hash" in record or "_task_hash" in record,
        partial(_read, "prodigy", _prodigy_task),
    ),
)
