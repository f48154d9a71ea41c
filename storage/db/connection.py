"""One project's SQLite file: its connections, its transactions, its soundness, and its failures in plain words.

A killed process leaves its write-ahead log behind. If a backup is then copied over the database, SQLite replays that
log onto the backup, and corrupts it. So every transaction replaces a random mark in the database, and records the mark
before it. The log that belongs to a file therefore holds that file's mark, and any other log holds only other marks.
"""

import errno
import json
import os
import re
import secrets
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import peewee
from filelock import FileLock, Timeout
from peewee import SqliteDatabase

from turnwise.storage.db.migrations import is_current, migrate
from turnwise.storage.db.tables import CounterRow, DocumentRow, WriteMarkRow
from turnwise.storage.errors import BadInput, Busy, DamagedDatabase, Remedy, TurnwiseError
from turnwise.storage.people import fold

DATABASE = "turnwise.db"
WRITE_LOCK = "write.lock"
# A commit returns only once it is on the disk itself.
PRAGMAS = {"synchronous": "full", "fullfsync": 1, "foreign_keys": 1}
WAIT_SECONDS = 30
POLL_SECONDS = 0.002
# How long one attempt to empty the log waits for readers, while it keeps writers out.
READERS_MILLISECONDS = 200
# Few enough values for one statement in any SQLite, and few enough dialogs to hold in memory.
PAGE = 250
# SQLite before 3.32 takes no more values in one statement.
MOST_VALUES = 999

_NEXT_MARK = "UPDATE writemark SET previous = current, current = ?"
FIRST_MARKED_FORMAT = 8
UNMARKED = f"turnwise-write-{0:032}"
_MARK = re.compile(rb"turnwise-write-[0-9a-f]{32}")
PASSED = "checked.json"
# A smaller file is checked at every opening, as that takes too little time to notice.
TRUSTED_BYTES = 8_000_000

# What SQLite cannot know must hold. Each query gives a row if it does not.
_RULES = {
    "its totals differ from its dialogs": """
        WITH counted AS (
            SELECT batch, split, status, saved, count(*), sum(turns) FROM dialog GROUP BY batch, split, status, saved),
        kept AS (SELECT * FROM tally WHERE dialogs OR turns)
        SELECT * FROM (SELECT * FROM counted EXCEPT SELECT * FROM kept)
        UNION ALL SELECT * FROM (SELECT * FROM kept EXCEPT SELECT * FROM counted)""",
    "a dialog has lost its text": "SELECT id FROM dialog WHERE id NOT IN (SELECT dialog FROM content)",
    "a dialog has lost its labels": """
        SELECT id FROM dialog WHERE head AND batch IN (SELECT id FROM batch WHERE complete)
        AND NOT EXISTS (SELECT 1 FROM revision WHERE revision.id = head AND revision.dialog = dialog.id)""",
}
_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some space and try again. Everything saved before is safe.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and try again.",
    sqlite3.SQLITE_READONLY: "Turnwise needs to write to the project's folder. Allow that, or use a copy.",
    sqlite3.SQLITE_CANTOPEN: "Check that the project's folder exists and can be written to.",
}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def compact(value: Any) -> str:
    """JSON without spaces."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def checksum(text: str) -> int:
    """Stored beside text, since SQLite does not notice a changed byte in it."""
    return zlib.crc32(text.encode())


class Database:
    """The SQLite file. Each thread gets a connection of its own, so one instance serves them all."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._db = peewee.SqliteDatabase(str(self.path), timeout=WAIT_SECONDS, pragmas=PRAGMAS)
        self._db.register_function(fold, "fold", 1, deterministic=True)
        self._thread_lock, self._process_lock = threading.RLock(), FileLock(self.path.with_name(WRITE_LOCK))
        self._has_written = False
        try:
            with self._explained():
                self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        if has_foreign_log(self.path):
            with self.sole_writer():
                if has_foreign_log(self.path):
                    discard_log(self.path)
        is_ready = is_current(self._db) and self._db.pragma("journal_mode") == "wal"
        self.verify(trusting=True)
        if not is_ready:
            with self.sole_writer():
                migrate(self._db)
                self._db.pragma("journal_mode", "wal")
                self._mark_file()

    def verify(self, *, trusting: bool = False) -> None:
        """Raise `DamagedDatabase` unless the file is sound. `trusting` skips a large one unchanged since it passed."""
        with self._explained():
            if fault := find_fault(self._db, trusting=trusting):
                raise self.damaged(fault)

    def damaged(self, fault: str, path: Path | None = None) -> DamagedDatabase:
        return DamagedDatabase(f"{path or self.path} is damaged ({fault}). {Remedy.RESTORE_BACKUP}")

    def close(self) -> None:
        """Close this thread's connection. Other threads' close when they end."""
        self._db.close()

    @property
    def is_in_transaction(self) -> bool:
        return bool(self._db.in_transaction())

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A consistent view, which holds up no writer."""
        with self._explained(), self._db.atomic():
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """As `reading`, around work whose own failures, such as a closed pipe, are not the database's."""
        with ExitStack() as stack:
            with self._explained():
                stack.enter_context(self._db.atomic())
                self.count("data")  # SQLite fixes the moment at the first read.
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that takes the write lock at once, since one that reads first cannot wait for it later."""
        is_nested = self.is_in_transaction and self._process_lock.is_locked
        with self._explained(), self.sole_writer():
            if not (self._has_written or self.is_in_transaction):
                self._mark_file()
            with self._db.atomic("IMMEDIATE"):
                if not is_nested:
                    self._db.execute_sql(_NEXT_MARK, (new_mark(),))
                yield

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Keep every other thread and process from writing or checkpointing.

        SQLite before 3.51.3 can corrupt the file if one connection commits while another begins a checkpoint. Its own
        write lock ends before the checkpoint that follows a commit, and this one lasts through it.
        """
        with ExitStack() as stack:
            if not self._thread_lock.acquire(timeout=WAIT_SECONDS):
                raise self._busy()
            stack.callback(self._thread_lock.release)
            try:
                stack.enter_context(self._process_lock.acquire(timeout=WAIT_SECONDS, poll_interval=POLL_SECONDS))
            except Timeout:
                raise self._busy() from None
            except OSError as error:
                advice = _ADVICE[sqlite3.SQLITE_FULL if error.errno == errno.ENOSPC else sqlite3.SQLITE_READONLY]
                raise TurnwiseError(f"{self.path}: {error.strerror}. {advice}") from error
            yield

    def _mark_file(self) -> None:
        """Put a new mark in the file itself, so that the log from here on fits no copy that was made before."""
        self._db.execute_sql(_NEXT_MARK, (new_mark(),))
        self._db.execute_sql("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        self._has_written = True

    def rows(self, query: Any) -> list[Any]:
        """A query's rows as tuples, read to the end, since an open cursor would block this thread's writes."""
        with self._explained():
            return list(self._db.execute(query))

    def column(self, query: Any) -> list[Any]:
        return [cell for (cell,) in self.rows(query)]

    def value(self, query: Any) -> Any:
        rows = self.rows(query.limit(1))
        return rows[0][0] if rows else None

    def total(self, query: Any) -> int:
        return int(self.value(query.select(peewee.fn.COUNT(peewee.SQL("*")))))

    def change(self, query: Any) -> int:
        """Run an update or a delete, and count the rows that it touched."""
        assert self._process_lock.is_locked, "write inside `writing`"
        return int(self._db.execute(query).rowcount)

    def insert(self, query: Any) -> int:
        """Insert one row, and give its id."""
        assert self._process_lock.is_locked, "write inside `writing`"
        return int(self._db.execute(query).lastrowid)

    def insert_all(self, fields: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
        """Insert many rows a statement, which is twice as fast as `executemany`. OR FAIL spares a journal."""
        table, columns = fields[0].model._meta.table_name, ", ".join(field.column_name for field in fields)
        row = f"({', '.join('?' * len(fields))})"
        for page in peewee.chunked(rows, MOST_VALUES // len(fields)):
            statement = f"INSERT OR FAIL INTO {table} ({columns}) VALUES {', '.join([row] * len(page))}"
            self.execute(statement, list(chain.from_iterable(page)))

    def document(self, kind: str, name: str) -> Any:
        """The parsed JSON that is stored under this kind and name, or None."""
        rows = self.execute("SELECT body FROM document WHERE kind = ? AND name = ?", (kind, name))
        return json.loads(rows[0][0]) if rows else None

    def put_document(self, kind: str, name: str, value: Any) -> None:
        self.insert(DocumentRow.replace(kind=kind, name=name, body=compact(value)))

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """A statement that peewee cannot build, or has too many values for it to build quickly."""
        with self._explained():
            return list(self._db.execute_sql(sql, values))

    def count(self, counter: str) -> int:
        # Every poll of every page asks, and building the query would cost more than running it.
        return int(self.execute("SELECT value FROM counter WHERE name = ?", (counter,))[0][0])

    def bump(self, *counters: str) -> None:
        self.change(CounterRow.update(value=CounterRow.value + 1).where(CounterRow.name.in_(counters)))

    def mark(self, counter: str) -> None:
        """Set a counter to the data's version."""
        self.change(CounterRow.update(value=self.count("data")).where(CounterRow.name == counter))

    def copy_to(self, file: Path) -> None:
        """Write the database as it is at one moment, without its free space. It holds up no writer."""
        self.verify()
        with self._explained(file):
            self._db.execute_sql("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(file),))
            # The copy's pages lie differently, so this file's log must not pass for its own.
            with closing(sqlite3.connect(file)) as copy, copy:
                copy.execute(_NEXT_MARK, (new_mark(),))

    def replace_with(self, source: "Database") -> None:
        """Take all of another database's contents, in one transaction that every open connection then sees."""
        with self._explained(), self.sole_writer():
            own = self.value(WriteMarkRow.select(WriteMarkRow.current))
            with source.writing():
                source.change(WriteMarkRow.update(previous=own))
            source._db.connection().backup(self._db.connection(), progress=self._stop_if_busy)

    def _stop_if_busy(self, status: int, *_: int) -> None:
        if status == sqlite3.SQLITE_BUSY:
            raise self._busy()

    def rewrite(self) -> None:
        """Rebuild the file and empty its log, so that neither holds anything that was deleted.

        Writers wait for the rebuilding, but not for the readers that keep the log from being emptied.
        """
        with self._explained():
            with self.sole_writer():
                self._db.execute_sql("VACUUM")
            deadline = time.monotonic() + WAIT_SECONDS
            while not self._empty_log():
                if time.monotonic() > deadline:
                    raise Busy(f"Another program kept reading {self.path} for {WAIT_SECONDS} s.")
                time.sleep(READERS_MILLISECONDS / 1000)

    def _empty_log(self) -> bool:
        with self.sole_writer():
            self._db.pragma("busy_timeout", READERS_MILLISECONDS)
            try:
                return not self._db.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._db.pragma("busy_timeout", int(1000 * WAIT_SECONDS))

    def _busy(self) -> Busy:
        return Busy(f"{self.path} stayed locked by another program for {WAIT_SECONDS} s. Try again.")

    @contextmanager
    def _explained(self, path: Path | None = None) -> Iterator[None]:
        try:
            yield
        except (peewee.DatabaseError, sqlite3.DatabaseError) as error:
            # After a full disk SQLite rolls back by itself, and peewee's own rollback then fails over the cause.
            cause: BaseException = error
            while isinstance(cause.__context__, peewee.DatabaseError | sqlite3.DatabaseError):
                cause = cause.__context__
            code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise self._busy() from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(str(cause), path) from error
            if code not in _ADVICE:
                raise
            raise TurnwiseError(f"{path or self.path}: {cause}. {_ADVICE[code]}") from error
        except UnicodeEncodeError:
            raise BadInput("The text holds half a character (a lone surrogate), so it cannot be stored.") from None
        except OSError as error:
            raise TurnwiseError(f"{error.filename or self.path}: {error.strerror}.") from error


def new_mark() -> str:
    return f"turnwise-write-{secrets.token_hex(16)}"


def has_foreign_log(database: Path) -> bool:
    """Whether the log beside a database was written for another file.

    It is False wherever there is doubt, as a log holds confirmed saves. Only with writers kept out is True certain.
    """
    try:
        # An immutable connection reads the file alone, without its log.
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro&immutable=1", uri=True)) as file:
            # A file that is unsound alone may need its log. SQLite 3.40's quick_check finds faults that are not there.
            return _is_foreign(database, file) and file.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except (sqlite3.DatabaseError, OSError):
        return False


def log_header(database: Path) -> bytes:
    """The header of the write-ahead log, which changes whenever the log starts again. Empty if there is no log."""
    with suppress(FileNotFoundError), Path(f"{database}-wal").open("rb") as log:
        return log.read(32)
    return b""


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


def find_fault(db: SqliteDatabase, *, trusting: bool) -> str:
    """The first fault, or "". `trusting` skips a large file that has passed, if nothing has touched it since."""
    path = Path(db.database)
    stat, record = path.stat(), path.with_name(PASSED)
    is_large = stat.st_size >= TRUSTED_BYTES
    signature = json.dumps([stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]).encode()
    with suppress(OSError):
        if trusting and is_large and record.read_bytes() == signature:
            return ""
    fault = _first_fault(db)
    # Without the record, the next opening only takes longer.
    with suppress(OSError):
        if fault:
            record.unlink(missing_ok=True)
        elif is_large:
            record.write_bytes(signature)
    return fault


def _first_fault(db: SqliteDatabase) -> str:
    [(verdict,)] = db.execute_sql("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        return str(verdict.splitlines()[-1])
    if db.pragma("user_version") == 0:
        return ""
    return next((fault for fault, query in _RULES.items() if db.execute_sql(query).fetchall()), "")
