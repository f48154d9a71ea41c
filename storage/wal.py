"""Telling whether the write-ahead log beside a database was written for another file.

A killed process leaves its log behind. If a backup is then copied over the database, SQLite replays that log onto the
backup, and corrupts it. So every transaction replaces a random mark in the database, and records the mark before it.
The log that belongs to a file therefore holds that file's mark, and any other log holds only other marks.
"""

import re
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

FIRST_MARKED_FORMAT = 8
UNMARKED = f"turnwise-write-{0:032}"
_MARK = re.compile(rb"turnwise-write-[0-9a-f]{32}")


def new_mark() -> str:
    return f"turnwise-write-{secrets.token_hex(16)}"


def has_foreign_log(database: Path) -> bool:
    """False wherever there is doubt, as a log holds confirmed saves. Only with writers kept out is True certain."""
    try:
        # An immutable connection reads the file alone, without its log.
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro&immutable=1", uri=True)) as file:
            # A file that is unsound alone may need its log. SQLite 3.40's quick_check finds faults that are not there.
            return _is_foreign(database, file) and file.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except (sqlite3.DatabaseError, OSError):
        return False


def discard_log(database: Path) -> None:
    for suffix in ("-shm", "-wal"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)


def _is_foreign(database: Path, file: sqlite3.Connection) -> bool:
    own = UNMARKED
    if file.execute("PRAGMA user_version").fetchone()[0] >= FIRST_MARKED_FORMAT:
        own = str(file.execute("SELECT max(current) FROM writemark").fetchone()[0])
    has_pages = has_marks = False
    for page in _logged_pages(database):
        marks = _MARK.findall(page)
        if own.encode() in marks:
            return False
        has_pages, has_marks = True, has_marks or bool(marks)
    if has_marks:
        return _MARK.fullmatch(own.encode()) is not None
    # A log from before the marks is foreign at least to a fresh backup, whose header says that it uses none.
    return has_pages and own == UNMARKED and not _uses_log(database)


def _logged_pages(database: Path) -> Iterator[bytes]:
    """The pages written since the log last began again, which gave it a new salt."""
    with suppress(FileNotFoundError), Path(f"{database}-wal").open("rb") as log:
        header = log.read(32)
        size, salt = int.from_bytes(header[8:12]), header[16:24]
        while 0 < size <= 65536 and log.read(24)[8:16] == salt:
            yield log.read(size)


def _uses_log(database: Path) -> bool:
    with database.open("rb") as file:
        return file.read(20)[18:] == b"\2\2"
