"""Uploads and downloads, with no page."""

import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.exporting import FORMATS, Proposing, export
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.studio.page.wording import count

Content = Literal["dialogs", "tables", "schema"]

DOWNLOAD_MINUTES = 10

# An export with proposals loads models of its own, so several at once could exhaust the server's memory.
_PROPOSING = threading.Lock()


@dataclass(frozen=True)
class Download:
    path: Path
    summary: str


def take_upload(project: Project, files: Sequence[Path], content: Content) -> str:
    """Import uploaded files, all or none, and say how it went. Messages call a file by the user's name for it."""
    if not files:
        raise BadInput("Choose a file first.")
    if content == "schema" and len(files) > 1:
        raise BadInput("Upload one schema at a time.")
    with tempfile.TemporaryDirectory(dir=files[0].parent) as gathered:

        def plain(message: str) -> str:
            """The importer's words, without the server's folders and the command line's flags."""
            for folder in (gathered, *(file.parent for file in files)):
                message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), "The upload")
            return re.sub(r"after --(schema|tables)\b", lambda flag: f'under "{flag[1].title()}"', message)

        try:
            if content == "tables":
                report = import_files(project, [], tables=_gather(files, Path(gathered)))
            elif content == "schema":
                report = import_files(project, [], schema=files[0])
            else:
                report = import_files(project, files)
        except TurnwiseError as error:
            raise type(error)(plain(str(error))) from error
        lines = report.summary().splitlines()
        if content != "dialogs":
            lines[0] = f"Read {', '.join(file.name for file in files)}."
        return plain("\n".join([*lines, *report.notes]))


def _gather(files: Sequence[Path], folder: Path) -> Path:
    """Several tables are imported as one folder."""
    if len(files) == 1:
        return files[0]
    for file in files:
        if (folder / file.name).exists():
            raise BadInput(f"Two of the files are called {file.name}. A table's name is its domain, so keep one.")
        shutil.copyfile(file, folder / file.name)
    return folder


def prepare_download(
    project: Project,
    format: str,
    scratch: Path,
    *,
    proposing: Proposing | None = None,
    progress: Callable[[], object] | None = None,
    seconds: float = 60 * DOWNLOAD_MINUTES,
) -> Download:
    """Anyone logged in can fetch a file whose address they know, so the address is unguessable and soon dead."""
    folder = scratch / secrets.token_hex(24)
    folder.mkdir()
    path = folder / f"dialogs{FORMATS[format].suffix}"
    allowed = proposing is None or _PROPOSING.acquire(blocking=False)
    try:
        if not allowed:
            raise Busy("Another export with proposals is running. Try again when it is done.")
        report = export(project, format, path, progress=progress, proposing=proposing)
    finally:
        if proposing and allowed:
            _PROPOSING.release()
        expiry = threading.Timer(seconds, shutil.rmtree, [folder], {"ignore_errors": True})
        expiry.daemon = True
        expiry.start()
    summary = f"{count(report.dialogs, 'dialog')}. The link works for {DOWNLOAD_MINUTES} minutes."
    return Download(path, "\n".join([summary, *([report.proposals_summary()] if proposing else []), *report.notes]))
