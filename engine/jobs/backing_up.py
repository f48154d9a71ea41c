"""Copying a project while it is in use. The copy is a project like any other."""

import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from turnwise.engine.durable import sync, sync_tree
from turnwise.engine.jobs.checkpoints import NAME
from turnwise.storage.database import DATABASE, now
from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.migrations import BACKUPS
from turnwise.storage.project import SETTINGS, Project, make_folder


@dataclass(frozen=True)
class Backup:
    path: Path
    checkpoints: tuple[str, ...]
    bytes: int

    def summary(self) -> str:
        models = f"the checkpoints {', '.join(self.checkpoints)}" if self.checkpoints else "no checkpoints"
        return (
            f"Backed up to {self.path} ({self.bytes / 1e6:,.1f} MB, with {models}).\n"
            "It is a project: open it with --project, or copy it into place."
        )


def back_up(project: Project, target: Path | None = None, *, models: bool = True) -> Backup:
    """Write the copy whole or not at all, by default to a new folder in the project's `backups/`."""
    target = (target or _dated(project.path / BACKUPS)).absolute()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} already exists. A backup replaces nothing, so name a new or empty folder.")
    if target.resolve().is_relative_to(project.checkpoints.resolve()):
        raise BadInput(f"{target} is among the project's checkpoints. Name another folder.")
    make_folder(target.parent)
    # A folder that exists may be a mount point or someone's current folder, so it is filled and not replaced.
    fills = target.exists()
    draft = (target if fills else target.parent) / f"{target.name}.{secrets.token_hex(4)}.partial"
    try:
        (draft / project.checkpoints.name).mkdir(parents=True)
        # Models first: each is named after a run, which the copy of the database must know.
        names = _copy_checkpoints(project.checkpoints, draft / project.checkpoints.name) if models else []
        if (project.path / SETTINGS).exists():
            shutil.copy2(project.path / SETTINGS, draft)
        project.store.copy_database(draft)
        sync_tree(draft)
        size = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
        if fills:
            for path in sorted(draft.iterdir(), key=lambda path: path.name == DATABASE):
                path.rename(target / path.name)
        else:
            draft.rename(target)
        sync(draft.parent)
    except OSError as error:
        raise TurnwiseError(f"Cannot write the backup {target}: {error.strerror}. Nothing was kept of it.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    project.store.note_backup(target)
    return Backup(target, tuple(names), size)


def _dated(folder: Path) -> Path:
    name = now().replace(":", "")
    taken = len(list(folder.glob(f"{name}*")))
    return folder / (f"{name}-{taken + 1}" if taken else name)


def _copy_checkpoints(source: Path, target: Path) -> list[str]:
    if not source.is_dir():
        return []
    # While this lock is held, no checkpoint appears, is promoted or is pruned.
    with FileLock(source / "serving.lock"):
        names = sorted(path.name for path in source.iterdir() if NAME.fullmatch(path.name))
        files = [*source.glob("*.json"), *(path for name in names for path in (source / name).rglob("*"))]
        for file in filter(Path.is_file, files):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
    return names
