"""Writing files and folders that appear whole or not at all, outlast a power cut, and show any later damage.

Everything is assembled in a draft folder beside its target. The writer holds a file lock there, which the system frees
however the process ends. So whoever can take the lock knows that the draft is abandoned, and removes it.
"""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from filelock import FileLock

_PREFIX, _SUFFIX = "turnwise-", ".partial"
_LOCK, _FILES = "lock", "files"


@contextmanager
def atomic_file(target: Path) -> Iterator[TextIO]:
    """A UTF-8 stream whose text replaces `target` when the block ends without an error."""
    # The text has no name until it is complete, so a process that is killed while writing leaves none of it.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=target.parent) as stream:
        yield stream
        stream.seek(0)
        with draft_folder(target.parent) as draft:
            with (draft / target.name).open("wb") as file:
                shutil.copyfileobj(cast(BinaryIO, stream.buffer), file)
            publish(draft / target.name, target)


@contextmanager
def atomic_dir(target: Path) -> Iterator[Path]:
    """An empty folder that becomes `target` when the block ends without an error. `target` must be new or empty."""
    with draft_folder(target.parent) as draft:
        yield draft
        publish(draft, target)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """An empty, private folder under `parent`. It is removed with the block, or after a kill by the next sweep."""
    sweep_drafts(parent)
    with (
        tempfile.TemporaryDirectory(_SUFFIX, _PREFIX, parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, _LOCK), thread_local=False),
    ):
        # A sweep passes over a draft without this folder, so it cannot take one that is about to be locked.
        files = Path(folder, _FILES)
        files.mkdir()
        yield files


def publish(draft: Path, target: Path) -> None:
    """Flush a file or folder to disk and give it its final name, with the permissions of what it replaces."""
    sync_tree(draft)
    if target.exists():
        shutil.copymode(target, draft)
        if target.is_dir():
            target.rmdir()
    draft.replace(target)
    # A folder that may be written to but not listed cannot be opened.
    with suppress(PermissionError):
        sync(target.parent)


def sweep_drafts(parent: Path) -> None:
    """Remove the drafts that this user's dead processes left under `parent`."""
    for folder in parent.glob(f"{_PREFIX}{'?' * 8}{_SUFFIX}"):
        # A lock that is held raises `filelock.Timeout`, which is an OSError.
        with suppress(OSError):
            if is_own_folder(folder) and {path.name for path in folder.iterdir()} - {_LOCK} == {_FILES}:
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder / _FILES)
                shutil.rmtree(folder)


def is_own_folder(path: Path) -> bool:
    """Whether it is a folder of this user's, and no link to one."""
    return not path.is_symlink() and path.is_dir() and (os.name != "posix" or path.stat().st_uid == os.getuid())


def sync_tree(path: Path) -> None:
    """Flush a file, or a folder with all that it holds, to disk."""
    for each in [*path.rglob("*"), path]:
        sync(each)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksums_of(folder: Path) -> dict[str, int]:
    """The CRC-32 of every file under the folder, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): _checksum(path) for path in files}


def check_files(folder: Path, checksums: Mapping[str, int]) -> None:
    """Raise `ValueError` if a file no longer has its checksum."""
    for file, checksum in checksums.items():
        if _checksum(folder / file) != checksum:
            raise ValueError(f"{file} is not the file that was saved")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
