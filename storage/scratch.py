"""Private temporary folders for copies of users' data, and the sweep that removes those whose process has died.

A folder's process holds a file lock in it, which the system frees however the process ends. So whoever can take the
lock knows that the folder is abandoned, with no clock or process id to trust.
"""

import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "turnwise-scratch-"
LOCK = "lock"
FILES = "files"

# The last release's folders have no lock. They are known by their names, and by holding only one of these two kinds.
_UNLOCKED = re.compile(r"turnwise-[a-z0-9_]{8}")
_TRANSFER = re.compile(r"[0-9a-f]{48}|[0-9a-f]{64}|tmp[a-z0-9_]{8}")
_DATABASE_COPY = re.compile(r"turnwise\.db(-wal|-shm|-journal)?|\w+\.lock")
_LONGEST_READ_SECONDS = 24 * 3600


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that only this user can read. It is removed with the block, or after a kill by the next sweep."""
    sweep_scratch()
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, LOCK), thread_local=False),
    ):
        # A sweep passes over a folder without this, so it cannot take one that is about to be locked.
        files = Path(folder, FILES).resolve()
        files.mkdir()
        yield files


def sweep_scratch() -> None:
    """Remove what this user's dead processes left in the system's temporary folder."""
    with suppress(OSError):
        for folder in Path(tempfile.gettempdir()).glob("turnwise-*"):
            # A lock that is held raises `filelock.Timeout`, which is an OSError.
            with suppress(OSError):
                if _is_own(folder):
                    _sweep(folder)


def _is_own(folder: Path) -> bool:
    """Whether it is this user's private folder, as `tempfile` makes them, and no link to one."""
    found = folder.lstat()
    is_private = os.name != "posix" or (found.st_uid, stat.S_IMODE(found.st_mode)) == (os.getuid(), 0o700)
    return stat.S_ISDIR(found.st_mode) and is_private


def _sweep(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()}
    if folder.name.startswith(PREFIX) and FILES in names and names <= {FILES, LOCK}:
        with FileLock(folder / LOCK, timeout=0):
            shutil.rmtree(folder / FILES)
        shutil.rmtree(folder)
    elif _UNLOCKED.fullmatch(folder.name):
        _sweep_unlocked(folder, names)


def _sweep_unlocked(folder: Path, names: set[str]) -> None:
    is_old = time.time() - folder.stat().st_mtime > _LONGEST_READ_SECONDS
    if all(map(_TRANSFER.fullmatch, names)):
        # The folder itself stays, since its studio may still be running.
        for path in map(folder.joinpath, names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    elif is_old and "turnwise.db" in names and all(map(_DATABASE_COPY.fullmatch, names)):
        shutil.rmtree(folder)
