"""Gathering each conversation's rows from all over a file, on disk, so that memory holds only one conversation."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, TurnwiseError

_RUN_ROWS = 16


@dataclass(frozen=True)
class Groups:
    count: int
    each: Iterator[tuple[str, list[Any]]]


@contextmanager
def regrouped(rows: Iterable[tuple[str, Any]], name: str) -> Iterator[Groups]:
    """Reads all the (id, row) pairs, and then gives each id's rows, in the order of first appearance.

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
            _check_size(size, key, name)
            yield key, packed


def _check_size(size: int, key: str, name: str) -> None:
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
            _check_size(size, key, name)
            rows += marshal.loads(run)
        yield key, rows
