"""Reading a database that cannot be opened where it lies, as on a read-only or full disk.

Opening one takes writes: the log's index, an upgrade, sweeping up a dead import. So a temporary copy is opened instead,
which needs no promise that the original will stay as it is.
"""

import filecmp
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from turnwise.storage.database import WAIT_SECONDS
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.scratch import scratch_folder
from turnwise.storage.wal import has_foreign_log

# The log holds confirmed saves, and the journal what undoes half of one.
_PARTS = ("", "-wal", "-journal")


@contextmanager
def spare_copy(database: Path) -> Iterator[Path]:
    """The database as it was at one moment, in a folder that only this user can read."""
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(scratch_folder()) / database.name
            if not _copied_under_lock(database, copy):
                _copy_files(database, copy)
        except OSError as error:
            raise TurnwiseError(
                f"Cannot open {database} where it is, nor copy it to a temporary folder: {error.strerror}. "
                "It must be readable, and TMPDIR needs room for it."
            ) from None
        yield copy


def _copied_under_lock(database: Path, copy: Path) -> bool:
    """While a program has the database open, even a reader who may not write can share its locks."""
    if not Path(f"{database}-shm").exists() or has_foreign_log(database):
        return False
    try:
        with (
            closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=WAIT_SECONDS)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            # Unlike the copying, this gives up on a lock.
            source.execute("BEGIN").execute("SELECT count(*) FROM sqlite_master").fetchall()
            # Page by page, since rebuilding a damaged database could hide the damage.
            source.backup(target)
    except sqlite3.DatabaseError:
        copy.unlink(missing_ok=True)
        return False
    return True


def _copy_files(database: Path, copy: Path) -> None:
    """No lock keeps a writer out, so the copy counts only if the files are still the same afterwards."""

    def pairs() -> list[tuple[str, str]]:
        return [(f"{database}{part}", f"{copy}{part}") for part in _PARTS if Path(f"{database}{part}").exists()]

    before = pairs()
    try:
        for pair in before:
            shutil.copyfile(*pair)
        is_whole = all(filecmp.cmp(*pair, shallow=False) for pair in before) and pairs() == before
    except FileNotFoundError:
        is_whole = False
    if not is_whole:
        raise Busy(f"Another program changed {database} while it was being read. Try again.")
