"""What the label layers share in learning how far to trust a source."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnwise.engine.crf.model import Node, Weights, infer, logit, scores
from turnwise.engine.sdm import prior
from turnwise.engine.sdm.context import SourceTurn
from turnwise.engine.sdm.examples import TrainingExample
from turnwise.engine.sdm.inference import TurnPrediction
from turnwise.storage.records import Slot

# VLS-GPT's q_φ. The prior was set for it, so it is the one source that counts before labels have shown that it helps.
Q = "q"
# The pretrained encoder, whose values are all spans of the user's message.
ENCODER = "encoder"


class HeldOutTurn(NamedTuple):
    """A labeled turn that neither the source nor the tracker trained on, with the prediction for it so far."""

    example: TrainingExample
    prediction: TurnPrediction
    source: SourceTurn


def helps(name: str, choices: Sequence[tuple[Node, int]], weights: Weights) -> bool:
    """Whether the weights choose the true row of more nodes than ignoring the source does.

    The fit alone would not tell, since a few dialogs cannot undo a prior that trusts the source.
    """

    def mistakes(weights: Weights) -> int:
        return sum(int(scores(node, weights).argmax()) != truth for node, truth in choices)

    gain = mistakes(prior.UNFUSED) - mistakes(weights)
    return gain > 0 or (gain == 0 and name == Q)


def tail(probability: float, margin: float) -> float:
    """How far below the margin a probability is, in log-odds."""
    return min(0.0, logit(probability, margin=margin / 30) - logit(margin))


def with_slots(
    prediction: TurnPrediction, nodes: Mapping[Slot, tuple[list[str], Node]], weights: Weights, *, shift: float
) -> TurnPrediction:
    """The prediction with its slots inferred anew, from each one's values and their features."""
    field = infer([scores(node, weights) for _, node in nodes.values()], weights)
    fused = TurnPrediction.of({slot: values for slot, (values, _) in nodes.items()}, field, prediction.acts)
    return replace(prediction, slots=fused.slots, joint=fused.joint, shift=shift)
