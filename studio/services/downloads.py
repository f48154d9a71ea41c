"""Downloads, with no page."""

import secrets
import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from turnwise.storage.errors import Busy
from turnwise.storage.exporting import FORMATS, Proposing, export
from turnwise.storage.plurals import count
from turnwise.storage.project import Project

DOWNLOAD_MINUTES = 10

# An export with proposals loads models of its own, so several at once could exhaust the server's memory.
_PROPOSING = threading.Lock()


@dataclass(frozen=True)
class Download:
    path: Path
    summary: str

    def discard(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)


def is_withdrawn(path: Path, epoch: int) -> bool:
    """Whether this is an export from before the last deletion or restore. Its folder's name ends in its epoch."""
    _, dash, made_in = path.parent.name.partition("-")
    return bool(dash) and made_in != str(epoch)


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
    folder = scratch / f"{secrets.token_hex(24)}-{project.store.epoch()}"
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
