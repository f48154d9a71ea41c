"""Private folders in the system's temporary folder, for copies of users' data, and their removal after a kill."""

import os
import re
import shutil
import stat
import tempfile
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from turnwise.storage.atomic import draft_folder, is_own_folder, sweep_drafts

# Release 0.2's folders have no lock. They are known by their names, and by holding only one of these two kinds of file.
_UNLOCKED = re.compile(r"turnwise-[a-z0-9_]{8}")
_TRANSFER = re.compile(r"[0-9a-f]{48}|[0-9a-f]{64}|tmp[a-z0-9_]{8}")
_DATABASE_COPY = re.compile(r"turnwise\.db(-wal|-shm|-journal)?|\w+\.lock")
_LONGEST_READ_SECONDS = 24 * 3600


def scratch_folder() -> AbstractContextManager[Path]:
    """An empty folder that only this user can read. It is removed with the block, or after a kill by the next sweep."""
    sweep_scratch()
    return draft_folder(Path(tempfile.gettempdir()).resolve())


def sweep_scratch() -> None:
    """Remove what this user's dead processes left in the system's temporary folder."""
    with suppress(OSError):
        parent = Path(tempfile.gettempdir())
        sweep_drafts(parent)
        for folder in parent.glob("turnwise-*"):
            with suppress(OSError):
                if _UNLOCKED.fullmatch(folder.name) and is_own_folder(folder):
                    _sweep_unlocked(folder)


def _sweep_unlocked(folder: Path) -> None:
    found, names = folder.stat(), {path.name for path in folder.iterdir()}
    if os.name == "posix" and stat.S_IMODE(found.st_mode) != 0o700:
        return
    is_old = time.time() - found.st_mtime > _LONGEST_READ_SECONDS
    if all(map(_TRANSFER.fullmatch, names)):
        # The folder itself stays, since its studio may still be running.
        for path in map(folder.joinpath, names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    elif is_old and "turnwise.db" in names and all(map(_DATABASE_COPY.fullmatch, names)):
        shutil.rmtree(folder)
