"""The one place that tells the presets apart: by the settings for training, and by a checkpoint's own record."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from turnwise.engine.interfaces import InferenceModel
from turnwise.engine.vls.compact.bot import Bot
from turnwise.engine.vls.compact.inference import Inference
from turnwise.engine.vls.compact.learner import CompactLearner
from turnwise.engine.vls.learner import Learner
from turnwise.engine.vls.paper.bot import PaperBot
from turnwise.engine.vls.paper.inference import PaperInference
from turnwise.engine.vls.paper.learner import PaperLearner
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.serialization import reading
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import PRESETS, VlsSettings


def load_inference(folder: Path, *, precision: str = "auto") -> InferenceModel:
    if _preset_of(folder) == "paper":
        return PaperInference(PaperModel.load(folder, precision=precision))
    return Inference.load(folder, precision=precision)


def load_bot(folder: Path, *, precision: str = "auto") -> Bot | PaperBot:
    if _preset_of(folder) == "paper":
        return PaperBot(PaperModel.load(folder, precision=precision))
    return Bot.load(folder, precision=precision)


def make_learner(
    labeled: Sequence[Dialog],
    ontology: Ontology,
    settings: VlsSettings,
    *,
    device: torch.device,
    resume: Path | None = None,
    unlabeled: Sequence[Dialog] = (),
) -> Learner[Any]:
    """A checkpoint to `resume` is passed over if it is of the other preset. `unlabeled` adds shared wording."""
    if resume is not None and _preset_of(resume / "q") != settings.preset:
        resume = None
    learner = PaperLearner if settings.preset == "paper" else CompactLearner
    return learner(labeled, ontology, settings, device=device, resume=resume, unlabeled=unlabeled)


def _preset_of(folder: Path) -> str:
    with reading(folder) as described:
        preset = str(described.get("preset", "compact"))
    if preset not in PRESETS:
        raise TurnwiseError(f"The checkpoint {folder} has the preset {preset!r}, which needs a newer Turnwise.")
    return preset
