"""One project's SQLite file: its connections, its transactions, and its failures in plain words."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import peewee
from filelock import FileLock

from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.migrations import migrate
from turnwise.storage.tables import CounterRow

DATABASE = "turnwise.db"
WAIT_SECONDS = 30
# Few enough values for one statement in any SQLite, and few enough dialogs to hold in memory.
PAGE = 250


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Database:
    """Each thread gets a connection of its own, so one instance serves them all."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._db = peewee.SqliteDatabase(
            str(self.path), timeout=WAIT_SECONDS, pragmas={"synchronous": "full", "fullfsync": 1, "foreign_keys": 1}
        )
        try:
            with self._explained():
                self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        if self._db.pragma("journal_mode") == "wal":
            migrate(self._db)
            return
        # SQLite does not wait for its lock when it changes the journal mode, so first openers take turns.
        with FileLock(self.path.with_name("create.lock")):
            migrate(self._db)
            self._db.pragma("journal_mode", "wal")

    def close(self) -> None:
        """Close this thread's connection. Other threads' close when they end."""
        self._db.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A consistent view, which holds up no writer."""
        with self._explained(), self._db.atomic():
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Takes the write lock at once: a transaction that reads first cannot wait for it later."""
        with self._explained(), self._db.atomic("IMMEDIATE"):
            yield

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
        return int(self._db.execute(query).rowcount)

    def insert(self, query: Any) -> int:
        """Insert one row, and give its id."""
        return int(self._db.execute(query).lastrowid)

    def insert_all(self, fields: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
        """Insert many rows with one prepared statement, which spares building SQL for each value."""
        table, columns = fields[0].model._meta.table_name, ", ".join(field.column_name for field in fields)
        self._db.cursor().executemany(f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(fields))})", rows)

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """A statement that peewee cannot build, or has too many values for it to build quickly."""
        with self._explained():
            return list(self._db.execute_sql(sql, values))

    def count(self, counter: str) -> int:
        return int(self.value(CounterRow.select(CounterRow.value).where(CounterRow.name == counter)))

    def bump(self, *counters: str) -> None:
        self.change(CounterRow.update(value=CounterRow.value + 1).where(CounterRow.name.in_(counters)))

    def mark(self, counter: str) -> None:
        """Set a counter to the data's version."""
        self.change(CounterRow.update(value=self.count("data")).where(CounterRow.name == counter))

    def copy_to(self, file: Path) -> None:
        """Write the database as it is at one moment, without its free space. It holds up no writer."""
        with self._explained(file):
            self._db.execute_sql("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(file),))

    def rewrite(self) -> None:
        """Rebuild the file and empty its log, so that neither holds anything that was deleted. Writers wait."""
        with self._explained():
            self._db.execute_sql("VACUUM")
            if self._db.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Busy(f"Another program kept reading {self.path} for {WAIT_SECONDS} s.")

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
                raise Busy(f"{self.path} stayed locked by another program for {WAIT_SECONDS} s. Try again.") from error
            if code not in _ADVICE:
                raise
            raise TurnwiseError(f"{path or self.path}: {cause}. {_ADVICE[code]}") from error
        except UnicodeEncodeError:
            raise BadInput("The text holds half a character (a lone surrogate), so it cannot be stored.") from None
        except OSError as error:
            raise TurnwiseError(f"{error.filename or self.path}: {error.strerror}.") from error


_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some space and try again. Everything saved before is safe.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and try again.",
    sqlite3.SQLITE_READONLY: "Turnwise needs to write to the project's folder. Allow that, or use a copy.",
    sqlite3.SQLITE_CANTOPEN: "Check that the project's folder exists and can be written to.",
    sqlite3.SQLITE_NOTADB: "The file is damaged or is not Turnwise's. Restore it from a backup.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
}
