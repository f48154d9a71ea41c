"""Weighs a source's changes to the state against the tracker's beliefs."""

import math
from collections.abc import Mapping, Sequence

from turnwise.engine.crf.model import Examples, Feature, Node, Weights, logit, train
from turnwise.engine.sdm import prior
from turnwise.engine.sdm.candidates import EMPTY, identity
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.fusion.weighing import HeldOutTurn, helps, tail, with_slots
from turnwise.engine.sdm.inference import FLOOR, Belief, TurnPrediction, decide
from turnwise.storage.records import Slot, TurnHypotheses, changes_between

# A source's probabilities are kept this far from 0 and 1. What lies below is a feature of its own.
MARGIN = 0.01
L2, TURN_L2 = 20.0, 60.0


def fuse(prediction: TurnPrediction, context: TurnContext, source: SourceTurn, weights: Weights) -> TurnPrediction:
    if "tracker" not in weights:
        return prediction
    return with_slots(
        prediction, _slot_nodes(prediction.slots, context, source), weights, shift=weights.get("turn", 0.0)
    )


def fit(name: str, turns: Sequence[HeldOutTurn]) -> Weights:
    """The source's weights, or none if it does not help."""
    turns, data = [turn for turn in turns if turn.example.has_state], Examples()
    choices: list[tuple[Node, int]] = []  # among the values that can be proposed, which None cannot
    for example, prediction, source in turns:
        for slot, (values, node) in _slot_nodes(prediction.slots, example.context, source).items():
            wanted = identity(example.outcome.state.get(slot, EMPTY))
            truth = [*map(identity, values), wanted].index(wanted)
            data.add([node], [truth])
            choices.append((node[:-1], truth))
    weights = train(data, prior.FUSION, l1=0.0, l2=L2)
    return weights | {"turn": weights["turn"] + _turn_shift(turns, weights)} if helps(name, choices, weights) else {}


def _turn_shift(turns: Sequence[HeldOutTurn], weights: Weights) -> float:
    """One Newton step on the log-odds that a turn needs no edit, which also counts the errors that no node sees."""
    slope, curvature = 0.0, TURN_L2
    for example, prediction, source in turns:
        proposal = decide(fuse(prediction, example.context, source, weights), example.context.last.state, "")
        slope += (not changes_between(proposal.state, example.outcome.state)) - proposal.turn_confidence
        curvature += proposal.turn_confidence * (1 - proposal.turn_confidence)
    return slope / curvature


def _slot_nodes(
    beliefs: Mapping[Slot, Belief], context: TurnContext, source: SourceTurn
) -> dict[Slot, tuple[list[str], Node]]:
    """Each slot's values and their features. A node has one more row than values: the last, for None."""
    nodes = {}
    for slot in context.lexicon.slots:
        if slot in beliefs or slot in source.hypotheses.changes:
            belief = beliefs.get(slot) or {context.last.state.get(slot, EMPTY): 1 - FLOOR}
            nodes[slot] = _slot_node(belief, slot, source, _offered(belief, slot, context, source.hypotheses))
    return nodes


def _offered(belief: Belief, slot: Slot, context: TurnContext, hypotheses: TurnHypotheses) -> list[tuple[str, float]]:
    """The source's values for a slot, but for those that it may remember from another customer's dialog."""
    proposed = hypotheses.value_odds.get(slot) or (
        {hypotheses.changes[slot]: 1.0} if slot in hypotheses.changes else {}
    )
    observed, lexicon = set(map(identity, belief)), context.lexicon
    return [
        (lexicon.recase(slot, value), probability)
        for value, probability in proposed.items()
        if identity(value) in observed or lexicon.may_offer(slot, value) or context.says(value)
    ]


def _slot_node(
    belief: Belief, slot: Slot, source: SourceTurn, offered: Sequence[tuple[str, float]]
) -> tuple[list[str], Node]:
    hypotheses = source.hypotheses
    changing = hypotheses.slot_odds.get(slot, float(slot in hypotheses.changes))
    odds: dict[str, float] = {}
    values = {identity(value): value for value in belief}
    for value, probability in offered:
        values.setdefault(identity(value), value)
        odds[identity(value)] = odds.get(identity(value), 0.0) + changing * probability
    kept, *others = values
    stay = max(belief[values[kept]], FLOOR)
    unseen = max(1 - sum(belief.values()), FLOOR / 4)
    earlier = identity(source.before.get(slot, EMPTY))
    rows: list[list[Feature]] = [[]]
    for key in others:
        probability = max(belief.get(values[key], unseen), 1e-5)
        # Where the source named no value, its doubt about the slot goes to the values that the tracker favours.
        share = odds.get(key, 0.0) if offered else changing * probability / max(1 - stay, probability)
        row: list[Feature] = ["change", ("tracker", math.log(probability / stay))]
        if key == earlier and slot not in hypotheses.changes:
            # The source has this value already, so its silence is no vote against it.
            row.append("guessed earlier" if key else "never guessed")
            row.append(("guess", 0.0 if key else logit(0.0, margin=MARGIN)))
        else:
            row += [("guess", logit(share, margin=MARGIN)), ("guess ruled out", tail(share, MARGIN))]
            if earlier != kept:
                row.append("astray")
        if values[key] not in belief:
            row.append("only guessed")
        rows.append(row)
    rows.append(["none", ("tracker", math.log(unseen / stay))])
    return list(values.values()), rows
