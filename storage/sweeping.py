"""Removing what dead imports left.

Imports take turns through a file lock, which the system frees when its holder dies. So whoever holds the lock knows
that any unfinished batch is dead, with no clock or process id to trust.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from turnwise.storage.database import PAGE, Database
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.tables import ActRow, BatchRow, DialogRow, RevisionRow, SlotRow

LOCK = "import.lock"
WAIT_SECONDS = 600


@contextmanager
def import_lock(folder: Path, *, wait: float = WAIT_SECONDS) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK, timeout=wait))
        except Timeout:
            raise Busy(f"Another import into {folder} is still running. Try again when it ends.") from None
        except OSError as error:
            raise TurnwiseError(f"Cannot write to {folder}: {error.strerror}.") from None
        yield


def sweep(database: Database) -> None:
    """The caller holds the import lock."""
    for batch in _unfinished(database):
        for table in (DialogRow, RevisionRow):
            page = table.select(table.id).where(table.batch == batch).limit(PAGE)
            while True:
                with database.writing():
                    if database.change(table.delete().where(table.id.in_(page))) < PAGE:
                        break
                # SQLite's lock is not fair: without a pause, a waiting save might never get it.
                time.sleep(0.005)
        with database.writing():
            for names in (SlotRow, ActRow):
                database.change(names.delete().where(names.batch == batch))
            database.change(BatchRow.delete().where(BatchRow.id == batch))


def sweep_if_dead(database: Database) -> None:
    if _unfinished(database):
        with suppress(Busy), import_lock(database.path.parent, wait=0):
            sweep(database)


def _unfinished(database: Database) -> list[int]:
    return database.column(BatchRow.select(BatchRow.id).where(~BatchRow.complete))
