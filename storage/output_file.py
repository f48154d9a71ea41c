"""Writing a file that the user named, so that it appears whole or not at all."""

import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.project import CHECKPOINTS, DATABASE, SETTINGS, Project
from turnwise.storage.text_index import FILE as INDEX

_OPEN_FILES = Path("/proc/self/fd")
_PARTS = {SETTINGS, CHECKPOINTS, *(name + end for name in (DATABASE, INDEX) for end in ("", "-wal", "-shm"))}


@contextmanager
def whole_file(path: Path) -> Iterator[TextIO]:
    """A stream whose text replaces the file once it is all written."""
    try:
        target = path.resolve()
        if target.is_dir():
            raise BadInput(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")
        if any(each.name in _PARTS and Project.exists(each.parent) for each in (target, *target.parents)):
            raise BadInput(f"Cannot write {path}: it is part of a project. Choose another name.")
        if path.exists() and not path.is_file():
            # A pipe or a device is written to, never replaced.
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            return
        with _replacing(target) as stream:
            yield stream
    except OSError as error:
        raise TurnwiseError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _replacing(target: Path) -> Iterator[TextIO]:
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    nameless = _open_nameless(target.parent)
    try:
        with open(partial if nameless is None else nameless, "x", encoding="utf-8", newline="") as stream:  # noqa: PTH123
            if target.exists():
                os.chmod(partial if nameless is None else nameless, stat.S_IMODE(target.stat().st_mode))  # noqa: PTH101
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if nameless is not None:
                # Python follows the link only when it is given a folder's descriptor, which absolute paths then ignore.
                os.link(_OPEN_FILES / str(nameless), partial, src_dir_fd=nameless)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> int | None:
    """A file that even a killed process leaves no part of, where Linux and the disk allow it."""
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
