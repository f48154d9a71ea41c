"""Writing a project's dialogs, in import order, with their current labels."""

import os
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.formats import convlab, multiwoz, native, spreadsheet
from turnwise.storage.project import DATABASE, SETTINGS, Project
from turnwise.storage.records import Dialog


@dataclass(frozen=True)
class Writer:
    suffix: str
    # Returns what the format could not hold, with the number of dialogs that had it.
    write: Callable[[Iterable[Dialog], IO[str]], Counter[str]]


FORMATS = {
    "jsonl": Writer(".jsonl", native.write),
    "convlab": Writer(".json", convlab.write),
    "multiwoz": Writer(".json", multiwoz.write),
    "csv": Writer(".csv", spreadsheet.write),
}


@dataclass(frozen=True)
class ExportReport:
    dialogs: int
    notes: tuple[str, ...]  # what the format could not hold


def export(
    project: Project, format: str, output: Path | str | IO[str], *, progress: Callable[[], object] | None = None
) -> ExportReport:
    """Write to an open stream, or to a file, which appears whole or not at all."""
    if format not in FORMATS:
        raise BadInput(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
    count = 0

    def dialogs() -> Iterator[Dialog]:
        nonlocal count
        for dialog in project.store.dialogs():
            count += 1
            if progress:
                progress()
            yield dialog

    if isinstance(output, Path | str):
        with _whole_file(Path(output)) as stream:
            lost = FORMATS[format].write(dialogs(), stream)
    else:
        lost = FORMATS[format].write(dialogs(), output)
    notes = (f"In {n:,} of {count:,} dialogs, {format} could not hold {what}." for what, n in lost.items())
    return ExportReport(count, tuple(notes))


@contextmanager
def _whole_file(path: Path) -> Iterator[IO[str]]:
    try:
        target = path.resolve()
        if target.is_dir():
            raise BadInput(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")
        if Project.exists(target.parent) and target.name in (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", SETTINGS):
            raise BadInput(f"Cannot write {path}: it is part of a project. Choose another name.")
        if path.exists() and not path.is_file():
            # A pipe or a device is written to, never replaced.
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            return
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("x", encoding="utf-8", newline="") as stream:
                if target.exists():
                    shutil.copymode(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise TurnwiseError(f"Cannot write {path}: {error.strerror}.") from None
