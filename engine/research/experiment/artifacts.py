"""An experiment's folder, and its artifacts: checkpoints and scorings, each a folder that appears whole or not at all.

An artifact records what it was made from, so no table mixes different data, budgets, settings or releases.
"""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock, Timeout

from turnwise.engine.research.experiment.grid import PRETRAINED, Cell, Grid
from turnwise.storage.atomic import atomic_dir
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.settings import VlsSettings

Scoring = Literal["responses", "edits"]
SCORINGS: tuple[Scoring, ...] = ("responses", "edits")
RECORD = "record.json"
VERSION = "the version of Turnwise"
# Supervised training reads none of these, so its checkpoints serve whatever they are.
SEMI_SUPERVISED = ("self_training", "semi_share", "kl_weight", "kl_pull", "guide_weight")


class Record(NamedTuple):
    """An artifact's record.json: what it was made from, and its result."""

    id: str
    parent: str  # the id of the checkpoint that it was made from, if any
    given: Mapping[str, Any]
    result: Mapping[str, Any]


@dataclass(frozen=True)
class Artifact:
    """A checkpoint or a scoring, which may be yet to make. `given` is what it must be made from."""

    path: Path
    given: Mapping[str, Any]
    parent: "Artifact | None" = None

    def read(self) -> Record | None:
        """Its record, or None if it is not finished. One that was made from anything else is refused."""
        if not self.path.exists():
            return None
        try:
            record = Record(**json.loads((self.path / RECORD).read_text(encoding="utf-8")))
            # A setting that is newer than the record was at its default. Release 0.2.0 did not name itself.
            given = _named(VlsSettings()) | {VERSION: "0.2.0"} | dict(record.given)
        except (OSError, ValueError, TypeError) as error:
            raise BadInput(f"{self.path / RECORD} is damaged ({error}). Delete {self.path} to redo it.") from None
        if changed := [key for key, value in self.given.items() if given.get(key) != value]:
            causes = "; ".join(f"{key} was {_shown(given.get(key))}, not {_shown(self.given[key])}" for key in changed)
            raise BadInput(f"{self.path} was made otherwise: {causes}. {Remedy.CHOOSE_OUTPUT_FOLDER}")
        if self.parent and record.parent != self.parent_id():
            raise BadInput(
                f"{self.path} was made from a checkpoint that {self.parent.path} no longer holds. Delete it to redo it."
            )
        return record

    def make(self, work: Callable[[Path], Mapping[str, Any]]) -> bool:
        """Have `work` fill it and return its result. False if it is finished, not ready or another process's."""
        if self.read() or (self.parent and not self.parent.read()):
            return False
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return False
        try:
            if self.read():
                return False
            with atomic_dir(self.path) as draft:
                record = Record(uuid.uuid4().hex, self.parent_id(), self.given, work(draft))
                (draft / RECORD).write_text(json.dumps(record._asdict(), indent=1), encoding="utf-8")
            return True
        finally:
            lock.release()

    def parent_id(self) -> str:
        record = self.parent and self.parent.read()
        return record.id if record else ""


@dataclass(frozen=True)
class Folder:
    """Says where each of a grid's artifacts lies, and what it is made from."""

    path: Path
    grid: Grid
    version: str  # Turnwise's, since another release may train or score otherwise

    def checkpoint(self, cell: Cell) -> Artifact:
        if cell.arm.name == PRETRAINED:
            length, prefix, parent = self.grid.pretraining, "--pretrain-", None
        else:
            length, prefix, parent = self.grid.second_stage, "--", self.checkpoint(self.start_of(cell))
        given = {
            VERSION: self.version,
            "the digest of the pool, schema and tables": cell.material.fingerprint,
            **{f"{prefix}{unit}": amount for unit, amount in asdict(length).items()},
            **_named(cell.arm.settings),
        }
        return Artifact(self.path / cell.name / "checkpoint", given, parent)

    def scoring(self, cell: Cell, kind: Scoring) -> Artifact:
        """A cell's scoring. Its name has the number of test dialogs, so a small and a full one can both be kept."""
        given = {VERSION: self.version, "the digest of the test dialogs": self.grid.test_fingerprint}
        return Artifact(self.path / cell.name / f"{kind}-{len(self.grid.test)}", given, self.checkpoint(cell))

    def start_of(self, cell: Cell) -> Cell:
        """The pretrained cell whose checkpoint this one starts from."""
        return cell._replace(arm=self.grid.pretrained)

    def check(self) -> None:
        """Raise now for any artifact that was made from something else, and not hours into the run."""
        for cell in self.grid.cells():
            scorings = (self.scoring(cell, kind) for kind in SCORINGS)
            for artifact in (self.checkpoint(self.start_of(cell)), self.checkpoint(cell), *scorings):
                artifact.read()


def _named(settings: VlsSettings) -> dict[str, Any]:
    unread = SEMI_SUPERVISED if settings.method == "sup-only" else ()
    return {f"vls.{name}": value for name, value in asdict(settings).items() if name not in unread}


def _shown(value: object) -> str:
    return "unset" if value is None else str(value)
