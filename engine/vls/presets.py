"""Loading and making models. Only this module tells the presets apart, by the settings or by a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from turnwise.engine.interfaces import InferenceModel
from turnwise.engine.vls.common.learner import Learner
from turnwise.engine.vls.common.model import preset_of
from turnwise.engine.vls.compact.bot import CompactBot
from turnwise.engine.vls.compact.decoding import CompactInference
from turnwise.engine.vls.compact.learner import CompactLearner
from turnwise.engine.vls.compact.model import CompactModel
from turnwise.engine.vls.paper.bot import PaperBot
from turnwise.engine.vls.paper.decoding import PaperInference
from turnwise.engine.vls.paper.learner import PaperLearner
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings


def load_inference(folder: Path, *, precision: str = "auto") -> InferenceModel:
    """The q_φ in a checkpoint's q folder."""
    if preset_of(folder) == "paper":
        return PaperInference(PaperModel.load(folder, precision=precision))
    return CompactInference(CompactModel.load(folder, precision=precision))


def load_bot(folder: Path, *, precision: str = "auto") -> CompactBot | PaperBot:
    """The p_θ in a checkpoint's or an exported bot's p folder."""
    if preset_of(folder) == "paper":
        return PaperBot(PaperModel.load(folder, precision=precision))
    return CompactBot(CompactModel.load(folder, precision=precision))


def make_learner(
    labeled: Sequence[Dialog],
    ontology: Ontology,
    settings: VlsSettings,
    *,
    device: torch.device,
    resume: Path | None = None,
    unlabeled: Sequence[Dialog] = (),
) -> Learner[Any, Any]:
    """The learner of the settings' preset. A checkpoint to `resume` is passed over if it is of the other one."""
    if resume is not None and preset_of(resume / "q") != settings.preset:
        resume = None
    learner: type[Learner[Any, Any]] = PaperLearner if settings.preset == "paper" else CompactLearner
    return learner(labeled, ontology, settings, device=device, resume=resume, unlabeled=unlabeled)
