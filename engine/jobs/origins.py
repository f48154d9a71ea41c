"""Where a VLS-GPT run starts: a run that was stopped, a checkpoint, or the pretrained model."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from turnwise.engine.jobs import rules
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.storage.settings import VlsSettings


@dataclass(frozen=True)
class Origin:
    folder: Path
    manifest: Manifest
    checkpoint: str | None  # the one in `folder`, or the one that the stopped run began from
    stopped_seed: int | None = None  # only a stopped run has one


def origins(checkpoints: Checkpoints, settings: VlsSettings, *, deleted_at: int = 0) -> Iterator[Origin]:
    """What there is to go on from, best first. What is damaged, or of another architecture, is passed over.

    `deleted_at` is the store's version when a training dialog was last deleted.
    """
    log = logging.getLogger("turnwise")
    if point := checkpoints.resume_points.latest():
        try:
            manifest = Manifest(**point.notes["manifest"])
            stopped = Origin(point.folder, manifest, point.notes["checkpoint"], int(point.notes["seed"]))
        except (KeyError, TypeError, ValueError) as error:
            log.warning("The resume point %s is damaged (%s), and unused.", point.folder, error)
        else:
            if manifest.version < deleted_at:
                # Its run saved it after the deletion, and was killed before it noticed.
                checkpoints.resume_points.clear()
            elif _fits(manifest, settings):
                yield stopped
            else:
                log.warning("The run that was stopped had another preset, backbone or layers, so it is not resumed.")
    for name in rules.resume_order(checkpoints.serving()):
        try:
            if _fits(manifest := checkpoints.manifest(name), settings):
                yield Origin(checkpoints.verify(name), manifest, name)
        except DamagedCheckpoint as error:
            log.warning("Training does not resume from %s. %s", name, error)


def point_notes(manifest: Manifest, checkpoint: str | None, seed: int) -> dict[str, Any]:
    """What a resume point must hold for `origins`."""
    return {"manifest": asdict(manifest), "checkpoint": checkpoint, "seed": seed}


def _fits(manifest: Manifest, settings: VlsSettings) -> bool:
    made_with = (manifest.preset, manifest.backbone, manifest.layers)
    return made_with == (settings.preset, settings.backbone, settings.layers)
