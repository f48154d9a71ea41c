"""Loading and making models. Only this module tells the presets apart, by the settings or by a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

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

LEARNERS: Mapping[str, type[Learner[Any, Any]]] = {"compact": CompactLearner, "paper": PaperLearner}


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
