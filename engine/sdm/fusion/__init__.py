"""Weighs the hypotheses of other models, the sources, against the tracker's and the tagger's beliefs.

Only a few dozen dialogs have both labels and hypotheses that a source made without training on them. So for each label
layer, a source has a small CRF over its own log-odds and those of the prediction so far, which stays close to a prior
that trusts both. A source has weights only for the layers where it helps. Sources are applied one after another, so one
that has nothing for a dialog is simply skipped.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType

from turnwise.engine.crf.model import Weights
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.examples import TrainingExample
from turnwise.engine.sdm.fusion import acts, guessed_slots, slots, tagged_slots
from turnwise.engine.sdm.fusion.weighing import ENCODER, HeldOutTurn, Q
from turnwise.engine.sdm.inference import TurnPrediction
from turnwise.engine.sdm.suggestions import Guess

# Each has `fit` and `fuse`. A source's own differ in their features' names, so one mapping holds all of its weights.
LAYERS = (slots, tagged_slots, guessed_slots, acts)


def fuse(
    prediction: TurnPrediction, context: TurnContext, sources: Mapping[str, SourceTurn], weights: Mapping[str, Weights]
) -> TurnPrediction:
    """The prediction after each source that has both weights and hypotheses for this turn."""
    for name, own in weights.items():
        if name in sources:
            for layer in _layers(name, sources[name]):
                prediction = layer.fuse(prediction, context, sources[name], own)
    return prediction


def fit(turns: Sequence[tuple[TrainingExample, TurnPrediction]]) -> dict[str, Weights]:
    """The weights of each source that helps, in the order in which they apply. Each is fitted after those before it."""
    fitted: dict[str, Weights] = {}
    for name in sorted({Q}.union(*(example.sources for example, _ in turns)), key=lambda name: (name != Q, name)):
        so_far = [
            HeldOutTurn(example, fuse(prediction, example.context, example.sources, fitted), example.sources[name])
            for example, prediction in turns
            if name in example.sources
        ]
        weights: dict[str, float] = {}
        for layer in LAYERS:
            weights |= layer.fit(name, [turn for turn in so_far if layer in _layers(name, turn.source)])
        if weights:
            fitted[name] = weights
    return fitted


def _layers(role: str, source: SourceTurn) -> list[ModuleType]:
    """Those that weigh what a source says of one turn."""
    if not isinstance(guess := source.hypotheses, Guess):
        return [tagged_slots if role == ENCODER else slots, acts]
    return [layer for name, layer in (("state", guessed_slots), ("acts", acts)) if name not in guess.silent]
