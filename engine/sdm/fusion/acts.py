"""Weighs a source's odds for the system's acts against the tagger's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from turnwise.engine.crf.model import Examples, Node, Weights, infer, logit, scores, train
from turnwise.engine.sdm import prior
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.fusion.weighing import ENCODER, HeldOutTurn, helps, tail
from turnwise.engine.sdm.inference import TurnPrediction
from turnwise.engine.sdm.suggestions import Guess
from turnwise.storage.records import ActKey, TurnHypotheses

# A source's probabilities are kept this far from 0 and 1. What lies below is a feature of its own.
MARGIN = 0.03
L2 = 20.0


def fuse(prediction: TurnPrediction, context: TurnContext, source: SourceTurn, weights: Weights) -> TurnPrediction:
    if "act tagger" not in weights or _is_silent(source.hypotheses):
        return prediction
    nodes = _nodes(prediction.acts, source.hypotheses)
    marginals = infer([scores(node, weights) for node in nodes.values()], weights).marginals
    return replace(prediction, acts={act: float(odds[1]) for act, odds in zip(nodes, marginals, strict=True)})


def fit(name: str, turns: Sequence[HeldOutTurn]) -> Weights:
    """The source's weights, or none if it does not help."""
    data = Examples()
    choices: list[tuple[Node, int]] = []
    for example, prediction, source in turns:
        if example.has_acts and not _is_silent(source.hypotheses):
            nodes = _nodes(prediction.acts, source.hypotheses)
            truths = [int(act in example.outcome.acts) for act in nodes]
            data.add(list(nodes.values()), truths)
            choices += zip(nodes.values(), truths, strict=True)
    weights = train(data, prior.ENCODER_ACT_FUSION if name == ENCODER else prior.ACT_FUSION, l1=0.0, l2=L2)
    return weights if helps(name, choices, weights) else {}


def _is_silent(hypotheses: TurnHypotheses) -> bool:
    """Whether a model has not considered any act. An outside guess with no acts does say that there are none."""
    return not (hypotheses.acts or hypotheses.act_odds or isinstance(hypotheses, Guess))


def _nodes(tagged: Mapping[ActKey, float], hypotheses: TurnHypotheses) -> dict[ActKey, Node]:
    """A node for each act that either side considers. Its values are no, then yes."""
    odds = dict.fromkeys(hypotheses.acts, 1.0) | dict(hypotheses.act_odds)
    return {
        act: [
            [],
            [
                "act",
                ("act tagger", logit(tagged.get(act, 0.0))),
                ("act guess", logit(odds.get(act, 0.0), margin=MARGIN)),
                ("act ruled out", tail(odds.get(act, 0.0), MARGIN)),
                *(["act chosen"] if act in hypotheses.acts else []),
            ],
        ]
        for act in dict.fromkeys((*tagged, *odds))
    }
