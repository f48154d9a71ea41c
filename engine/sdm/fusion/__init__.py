"""Weighs the hypotheses of other models, the sources, against the tracker's and the tagger's beliefs.

Only a few dozen dialogs have both labels and hypotheses that a source made without training on them. So for each label
layer, a source has a small CRF over its own log-odds and those of the prediction so far, which stays close to a prior
that trusts both. A source has weights only for the layers where it helps. Sources are applied one after another, so one
that has nothing for a dialog is simply skipped.
"""

from collections.abc import Mapping, Sequence

from turnwise.engine.crf.model import Weights
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.examples import TrainingExample
from turnwise.engine.sdm.fusion import acts, slots
from turnwise.engine.sdm.fusion.weighing import HeldOutTurn, Q
from turnwise.engine.sdm.inference import TurnPrediction

# Each has `fit` and `fuse`. Their features' names differ, so one mapping holds all of a source's weights.
LAYERS = (slots, acts)


def fuse(
    prediction: TurnPrediction, context: TurnContext, sources: Mapping[str, SourceTurn], weights: Mapping[str, Weights]
) -> TurnPrediction:
    """The prediction after each source that has both weights and hypotheses for this turn."""
    for name, own in weights.items():
        if name in sources:
            for layer in LAYERS:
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
        if weights := {feature: weight for layer in LAYERS for feature, weight in layer.fit(name, so_far).items()}:
            fitted[name] = weights
    return fitted
