"""The one place that tells the presets apart: by the settings for training, and by a checkpoint's own record."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from turnwise.engine.vls.bot import Bot
from turnwise.engine.vls.compact import CompactLearner
from turnwise.engine.vls.inference import Inference
from turnwise.engine.vls.learner import Learner
from turnwise.engine.vls.roles import Chatting, Labeling
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings


def load_inference(folder: Path, *, precision: str = "auto") -> Labeling:
    return Inference.load(folder, precision=precision)


def load_bot(folder: Path, *, precision: str = "auto") -> Chatting:
    return Bot.load(folder, precision=precision)


def make_learner(
    labeled: Sequence[Dialog],
    ontology: Ontology,
    settings: VlsSettings,
    *,
    device: torch.device,
    resume: Path | None = None,
) -> Learner[Any]:
    return CompactLearner(labeled, ontology, settings, device=device, resume=resume)
