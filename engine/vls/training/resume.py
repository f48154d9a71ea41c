"""Resume points: all that a run needs to go on after it was killed, saved now and then. This loads no torch.

folder/3/{point.json, q/, p/, loop.json, q-adam.safetensors, p-adam.safetensors}
"""

import json
import logging
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnwise.storage.atomic import atomic_dir, check_files, checksums_of

if TYPE_CHECKING:
    from turnwise.engine.vls.training.trainer import Progress, Trainer

FORMAT = 1
TIME_SHARE = 0.03  # of training, the most that saving takes
LEAST_SECONDS = 120.0  # between points, however cheap they are
BYTES_A_SECOND = 100e6  # until a save has been timed
# A run with less time left than this many saves would take is not worth another.
LAST_SAVES = 10
# Left free on the disk, for the labels and for the run's own checkpoint.
SPARE_BYTES = 1e9


@dataclass(frozen=True)
class ResumePoint:
    """A saved point whose checksums were found right."""

    folder: Path  # for `Trainer(resume=...)`
    notes: Mapping[str, Any]  # whatever its writer asked to have kept


class ResumePoints:
    """A folder that keeps one run's newest point. Only one process writes to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def exists(self) -> bool:
        return bool(self._numbers())

    def latest(self) -> ResumePoint | None:
        """The newest point, if its files prove to be what was written."""
        if not (numbers := self._numbers()):
            return None
        folder = self.folder / str(numbers[-1])
        try:
            described = json.loads((folder / "point.json").read_text(encoding="utf-8"))
            if described["format"] != FORMAT:
                raise ValueError("another release of Turnwise wrote it")
            check_files(folder, dict(described["checksums"]))
            return ResumePoint(folder, dict(described["notes"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            logging.getLogger("turnwise").warning("The resume point %s is damaged (%s), and unused.", folder, error)
            return None

    def save_during(
        self, trainer: "Trainer", steps: Iterator["Progress"], notes: Mapping[str, Any] | None = None
    ) -> Iterator["Progress"]:
        """Pass on the trainer's steps, saving between some. A step is saved only once its reader asks for the next."""
        last, cost = time.monotonic(), 0.0
        for progress in steps:
            yield progress
            now = time.monotonic()
            if now - last < LEAST_SECONDS or not trainer.can_pause:
                continue
            cost = cost or trainer.point_bytes / BYTES_A_SECOND
            left = trainer.place.seconds_left
            if cost > TIME_SHARE * (now - last) or (left is not None and left < LAST_SAVES * cost):
                continue
            try:
                self.save(trainer, notes)
                cost = time.monotonic() - now
            except OSError as error:
                logging.getLogger("turnwise").warning("Training goes on without a new resume point: %s", error)
            last = time.monotonic()

    def save(self, trainer: "Trainer", notes: Mapping[str, Any] | None = None) -> None:
        """Save a new point. The last one stays until this one is all on disk."""
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = self._numbers()
        with atomic_dir(self.folder / str(max(earlier, default=0) + 1)) as draft:
            if shutil.disk_usage(draft).free < (needed := trainer.point_bytes + SPARE_BYTES):
                raise OSError(f"the disk of {self.folder} has under {needed / 1e9:.1f} GB free")
            trainer.save_point(draft)
            described = {"format": FORMAT, "notes": notes or {}, "checksums": checksums_of(draft)}
            (draft / "point.json").write_text(json.dumps(described), encoding="utf-8")
        for number in earlier:
            shutil.rmtree(self.folder / str(number), ignore_errors=True)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _numbers(self) -> list[int]:
        try:
            return sorted(int(path.name) for path in self.folder.iterdir() if path.name.isdecimal())
        except OSError:
            return []
