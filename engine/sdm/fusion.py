"""Weighs the hypotheses of other models, the sources, against the tracker's and the tagger's beliefs.

Only a few dozen dialogs have both labels and hypotheses that a source made without training on them. So each source has
a small CRF over two log-odds, its own and those of the prediction so far, which stays close to a prior that trusts
both. Sources are applied one after another, so one that has nothing for a dialog is simply skipped.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from turnwise.engine.crf.model import Examples, Feature, Node, Weights, infer, logit, scores, train
from turnwise.engine.sdm import prior
from turnwise.engine.sdm.candidates import EMPTY, identity
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.examples import TrainingExample
from turnwise.engine.sdm.inference import FLOOR, Belief, TurnPrediction, decide
from turnwise.storage.records import ActKey, Slot, TurnHypotheses, changes_between

# VLS-GPT's q_φ. The prior was set for it, so it is the one source that counts before labels have shown that it helps.
Q = "q"

# A source's probabilities are kept this far from 0 and 1. What lies below is a feature of its own.
SLOT_MARGIN, ACT_MARGIN = 0.01, 0.03
L2, TURN_L2 = 20.0, 60.0

# A turn that neither the sources nor the tracker trained on, with the prediction for it so far.
HeldOutTurn = tuple[TrainingExample, TurnPrediction]


def fuse(
    prediction: TurnPrediction, context: TurnContext, sources: Mapping[str, SourceTurn], weights: Mapping[str, Weights]
) -> TurnPrediction:
    """The prediction after each source that has both weights and hypotheses for this turn."""
    for name, own in weights.items():
        if name in sources:
            slots = _slot_nodes(prediction.slots, context, sources[name])
            acts = _act_nodes(prediction.acts, sources[name].hypotheses)
            act_odds = infer([scores(node, own) for node in acts.values()], own).marginals
            prediction = TurnPrediction.of(
                {slot: values for slot, (values, _) in slots.items()},
                infer([scores(node, own) for _, node in slots.values()], own),
                {act: float(odds[1]) for act, odds in zip(acts, act_odds, strict=True)},
            )
            prediction = replace(prediction, shift=own.get("turn", 0.0))
    return prediction


def fit(turns: Sequence[HeldOutTurn]) -> dict[str, Weights]:
    """The weights of each source that helps, in the order in which they apply. Each is fitted after those before it."""
    fitted: dict[str, Weights] = {}
    for name in (Q, *sorted({name for example, _ in turns for name in example.sources} - {Q})):
        covered = [(each, prediction) for each, prediction in turns if name in each.sources]
        so_far = [(each, fuse(prediction, each.context, each.sources, fitted)) for each, prediction in covered]
        if weights := _fit_source(name, so_far):
            fitted[name] = weights
    return fitted


def _fit_source(name: str, turns: Sequence[HeldOutTurn]) -> Weights | None:
    """One source's weights, or None if it does not help: a few dialogs cannot undo a prior that trusts it."""
    data = Examples()
    choices: list[tuple[Node, int]] = []  # among the values that can be proposed, which None cannot
    for example, prediction in turns:
        outcome, source = example.outcome, example.sources[name]
        if example.has_state:
            for slot, (values, node) in _slot_nodes(prediction.slots, example.context, source).items():
                wanted = identity(outcome.state.get(slot, EMPTY))
                truth = [*map(identity, values), wanted].index(wanted)
                data.add([node], [truth])
                choices.append((node[:-1], truth))
        if example.has_acts:
            nodes = _act_nodes(prediction.acts, source.hypotheses)
            truths = [int(act in outcome.acts) for act in nodes]
            data.add(list(nodes.values()), truths)
            choices += zip(nodes.values(), truths, strict=True)

    def mistakes(weights: Weights) -> int:
        return sum(int(scores(node, weights).argmax()) != truth for node, truth in choices)

    weights = train(data, prior.FUSION, l1=0.0, l2=L2)
    gain = mistakes(prior.UNFUSED) - mistakes(weights)
    if gain < 0 or (gain == 0 and name != Q):
        return None
    return weights | {"turn": weights["turn"] + _turn_shift(turns, {name: weights})}


def _turn_shift(turns: Sequence[HeldOutTurn], weights: Mapping[str, Weights]) -> float:
    """One Newton step on the log-odds that a turn needs no edit, which also counts the errors that no node sees."""
    slope, curvature = 0.0, TURN_L2
    for example, prediction in turns:
        if example.has_state:
            fused = fuse(prediction, example.context, example.sources, weights)
            proposal = decide(fused, example.context.last.state, "")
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
            row.append(("guess", 0.0 if key else logit(0.0, margin=SLOT_MARGIN)))
        else:
            row += [("guess", logit(share, margin=SLOT_MARGIN)), ("guess ruled out", _tail(share, SLOT_MARGIN))]
            if earlier != kept:
                row.append("astray")
        if values[key] not in belief:
            row.append("only guessed")
        rows.append(row)
    rows.append(["none", ("tracker", math.log(unseen / stay))])
    return list(values.values()), rows


def _act_nodes(tagged: Mapping[ActKey, float], hypotheses: TurnHypotheses) -> dict[ActKey, Node]:
    """A node for each act that either side considers. Its values are no, then yes."""
    odds = dict.fromkeys(hypotheses.acts, 1.0) | dict(hypotheses.act_odds)
    return {
        act: [
            [],
            [
                "act",
                ("act tagger", logit(tagged.get(act, 0.0))),
                ("act guess", logit(odds.get(act, 0.0), margin=ACT_MARGIN)),
                ("act ruled out", _tail(odds.get(act, 0.0), ACT_MARGIN)),
                *(["act chosen"] if act in hypotheses.acts else []),
            ],
        ]
        for act in dict.fromkeys((*tagged, *odds))
    }


def _tail(probability: float, margin: float) -> float:
    """How far below the margin a probability is, in log-odds."""
    return min(0.0, logit(probability, margin=margin / 30) - logit(margin))
