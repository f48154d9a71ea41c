"""Deleting dialogs, and saying where their words may still be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from turnwise.engine.jobs.checkpoints import NAME, Checkpoints
from turnwise.engine.jobs.locks import is_training
from turnwise.storage.backups import Copy
from turnwise.storage.erasing import Doomed
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.plurals import count
from turnwise.storage.project import Project


@dataclass(frozen=True)
class Deletion:
    dialogs: int
    checkpoints: tuple[Path, ...]  # that may have learned from them
    training: bool  # whether a run that may have read them is going on
    backups: tuple[Copy, ...]
    traces: str  # why the database's file may still hold traces, if it may

    def document(self) -> dict[str, Any]:
        """As `delete --json` prints it."""
        return {
            "deleted": self.dialogs,
            "checkpoints": [str(path) for path in self.checkpoints],
            "training": self.training,
            "backups": [{"path": str(copy.path), "dialogs": copy.dialogs} for copy in self.backups],
            "traces": self.traces or None,
        }

    def summary(self) -> str:
        lines = [f"Deleted {count(self.dialogs, 'dialog')}, with all labels, revisions and index entries."]
        if self.traces:
            lines.append(f"The database's file may hold traces until the project is next opened. {self.traces}")
        if self.checkpoints:
            lines.append("These checkpoints may hold their words, and pass them on to later ones:")
            lines += [f"  {path}" for path in self.checkpoints]
        if self.training:
            lines.append("A training run is going on, and may have read them.")
        if self.checkpoints or self.training:
            lines.append("To clear the models, stop the studio, delete the folder checkpoints/, and train again.")
        if self.backups:
            lines.append("These backups may still hold them:")
        for copy in self.backups:
            held = "could not be read" if copy.dialogs is None else f"holds {count(copy.dialogs, 'dialog')}"
            lines.append(f"  {copy.path} {held}")
        if not (self.checkpoints or self.training or self.backups):
            lines.append("No checkpoint or backup holds them.")
        lines.append("The files that you imported or exported, and exported bots, are as they were.")
        return "\n".join(lines)


def question(dialogs: Sequence[Doomed]) -> str:
    labeled, saved = sum(each.has_labels for each in dialogs), sum(each.saved for each in dialogs)
    labels = f" With labels: {labeled:,}. Saved by annotators here: {saved:,}." if labeled or saved else ""
    is_read = any(each.split == "train" for each in dialogs)
    models = " It may also remove the models kept for roll-back." if is_read else ""
    return f"This deletes {count(len(dialogs), 'dialog')} for good.{labels}{models}"


def delete(project: Project, dialogs: Sequence[Doomed]) -> Deletion:
    traces = project.store.erase(dialogs)
    # Only training dialogs reach a model: SDM takes those with labels, and VLS-GPT the others too.
    read = [dialog for dialog in dialogs if dialog.split == "train"]
    since = {"sdm": _earliest([dialog for dialog in read if dialog.has_labels]), "vls": _earliest(read)}
    training = any(since[learner] and is_training(project.checkpoints, learner) for learner in ("sdm", "vls"))
    holders = [path for path, learner in _models(project) if 0 < since[learner] <= _written(path)]
    _end_roll_back(Checkpoints(project.checkpoints), holders)
    left = tuple(filter(Path.exists, holders))
    return Deletion(len(dialogs), left, training, tuple(project.store.copies_of(dialogs)), traces)


def _end_roll_back(checkpoints: Checkpoints, holders: Sequence[Path]) -> None:
    """Rolling back to one of these would propose the deleted words again. What cannot be removed is reported."""
    with suppress(TurnwiseError, OSError):
        serving = checkpoints.serving()
        earlier = {name for lineup in serving.earlier for name in lineup.names} - {*serving.lineup.names}
        if earlier & {path.name for path in holders}:
            checkpoints.forget_earlier()


def _earliest(dialogs: Sequence[Doomed]) -> float:
    """When the first of them arrived, or 0."""
    return datetime.fromisoformat(min(dialog.imported for dialog in dialogs)).timestamp() if dialogs else 0.0


def _models(project: Project) -> list[tuple[Path, str]]:
    folder = project.checkpoints
    kept = [(path, match[1]) for path in sorted(folder.glob("*")) if (match := NAME.fullmatch(path.name))]
    points = Checkpoints(folder).resume_points
    return kept + ([(points.folder, "vls")] if points.exists() else [])


def _written(folder: Path) -> float:
    """Copying may make a folder seem newer, which errs on the side of naming it."""
    try:
        return folder.stat().st_mtime
    except FileNotFoundError:
        return 0.0
