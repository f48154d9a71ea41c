"""Weighs a span tagger's values against the tracker's beliefs.

A tagger only quotes the user's message. So it has a say on the values that stand there, and may add some, while one
that the system offered or that another domain holds keeps the tracker's odds. The tagger has had to guess the state so
far, and the features here that read the labeled one correct it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from turnwise.engine.crf.belief_propagation import Floats
from turnwise.engine.crf.model import Examples, Feature, Node, Pair, Weights, infer, logit, scores, train
from turnwise.engine.sdm.candidates import EMPTY, identity
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.fusion.weighing import HeldOutTurn
from turnwise.engine.sdm.inference import FLOOR, Belief, TurnPrediction, decide
from turnwise.storage.records import Proposal, Slot, TurnHypotheses, changes_between, fold

PRIOR: Weights = {
    "quoted": 0.2,
    "quoted tracker": 0.7,
    "tagger": 0.3,
    "unquoted": -0.3,
    "unquoted tracker": 1.0,
    "unseen tracker": 1.0,
    "unseen": -0.5,
    "rival spans": -2.0,
}
TURN_PRIOR: Weights = {"tagged turn": -0.3, "tagged turn claim": 1.35}
L2, TURN_L2 = 10.0, 5.0
# Neither model's log-odds count below this.
LOWEST = -7.0
# A slot that fewer dialogs have set is rare.
FEW = 4
# Less likely values get no factors.
MIN_RIVAL = 0.03


@dataclass(frozen=True)
class _Choice:
    """A slot's values and their features. The first is the current value. The node has one more row, for None."""

    values: Sequence[str]
    node: Node


def fuse(prediction: TurnPrediction, context: TurnContext, source: SourceTurn, weights: Weights) -> TurnPrediction:
    if "tagger" in weights:
        choices = _choices(prediction.slots, context, source.hypotheses)
        relate = partial(_rivals, choices, context)
        field = infer([scores(choice.node, weights) for choice in choices.values()], weights, relate)
        fused = TurnPrediction.of({slot: choice.values for slot, choice in choices.items()}, field, prediction.acts)
        prediction = replace(prediction, slots=fused.slots, joint=fused.joint)
    if "tagged turn claim" in weights:
        claim = logit(_unscaled(prediction, context).turn_confidence, margin=FLOOR)
        prediction = replace(prediction, shift=float(scores([_claim_features(claim)], weights)[0]) - claim)
    return prediction


def fit(name: str, turns: Sequence[HeldOutTurn]) -> Weights:
    """The tagger's weights if it helps, and in any case those that scale a turn's confidence."""
    turns = [turn for turn in turns if turn.example.has_state and turn.source.hypotheses.slot_odds]
    if not turns:
        return {}
    weights, claims = _fit_slots(turns), Examples()
    for example, prediction, source in turns:
        proposal = _unscaled(fuse(prediction, example.context, source, weights), example.context)
        claim = _claim_features(logit(proposal.turn_confidence, margin=FLOOR))
        claims.add([[[], claim]], [int(not changes_between(proposal.state, example.outcome.state))])
    return {**weights, **train(claims, TURN_PRIOR, l1=0.0, l2=TURN_L2)}


def _fit_slots(turns: Sequence[HeldOutTurn]) -> Weights:
    data = Examples()
    for example, prediction, source in turns:
        choices = _choices(prediction.slots, example.context, source.hypotheses)
        truths = [_row_of(example.outcome.state.get(slot, EMPTY), choice.values) for slot, choice in choices.items()]
        nodes = [choice.node for choice in choices.values()]
        alone = infer([scores(node, PRIOR) for node in nodes], PRIOR).marginals
        data.relate(data.add(nodes, truths), _rivals(choices, example.context, alone))
    weights, gain = train(data, PRIOR, l1=0.0, l2=L2), 0.0
    for example, prediction, source in turns:
        context, state = example.context, example.outcome.state
        fused = fuse(prediction, context, source, weights)
        gain += _expected_edits(prediction.slots, context, state) - _expected_edits(fused.slots, context, state)
    return weights if gain > 0 else {}


def _unscaled(prediction: TurnPrediction, context: TurnContext) -> Proposal:
    return decide(replace(prediction, shift=0.0), context.last.state, "")


def _claim_features(claim: float) -> list[Feature]:
    """Platt scaling of the log-odds that a turn needs no edit, since its slots' errors are not independent."""
    return ["tagged turn", ("tagged turn claim", claim)]


def _row_of(value: str, values: Sequence[str]) -> int:
    wanted = identity(value)
    return [*map(identity, values), wanted].index(wanted)


def _expected_edits(beliefs: Mapping[Slot, Belief], context: TurnContext, state: Mapping[Slot, str]) -> float:
    """Half the Brier score, which is the count of edits where beliefs are sure, and less noisy than that count."""
    total = 0.0
    for slot in {*beliefs, *changes_between(context.last.state, state)}:
        belief, wanted = (
            beliefs.get(slot) or {context.last.state.get(slot, EMPTY): 1.0},
            identity(state.get(slot, EMPTY)),
        )
        right = sum(odds for value, odds in belief.items() if identity(value) == wanted)
        total += (1 - 2 * right + sum(odds**2 for odds in belief.values())) / 2
    return total


def _choices(beliefs: Mapping[Slot, Belief], context: TurnContext, tagged: TurnHypotheses) -> dict[Slot, _Choice]:
    return {
        slot: _choice(slot, beliefs.get(slot) or {context.last.state.get(slot, EMPTY): 1 - FLOOR}, context, tagged)
        for slot in context.lexicon.slots
        if slot in beliefs or slot in tagged.changes
    }


def _choice(slot: Slot, belief: Belief, context: TurnContext, tagged: TurnHypotheses) -> _Choice:
    lexicon, state, said = context.lexicon, context.last.state, fold(context.messages[0].text)
    values = {identity(value): value for value in belief}
    changing, odds = tagged.slot_odds.get(slot, 0.0), dict[str, float]()
    for quote, share in tagged.value_odds.get(slot, {}).items():
        value = lexicon.recase(slot, quote)
        values.setdefault(identity(value), value)
        odds[identity(value)] = odds.get(identity(value), 0.0) + changing * share
    kept, *others = values
    stay, unseen = max(belief[values[kept]], FLOOR), max(1 - sum(belief.values()), FLOOR / 4)
    tagger_stay = max(1 - changing + odds.get(kept, 0.0), FLOOR)
    is_rare = sum(lexicon.counts.get(slot, {}).values()) < FEW
    held = {identity(value) for other, value in state.items() if other.domain == slot.domain}

    rows: list[list[Feature]] = [[]]
    for key in others:
        value = values[key]
        tracker = math.log(max(belief.get(value, unseen), 1e-9) / stay)
        if slot not in tagged.slot_odds or not (key in odds or (key and fold(value) in said)):
            rows.append(["unquoted", ("unquoted tracker", tracker)])
            continue
        tracker, tagger = max(tracker, LOWEST), max(math.log(max(odds.get(key, 0.0), 1e-9) / tagger_stay), LOWEST)
        fill = "set" if slot in state else "unset"
        row: list[Feature] = ["quoted", ("quoted tracker", tracker), ("tagger", tagger)]
        row += [f"quoted {fill}", f"quoted {fill}|{slot.domain}|{slot.name}"]
        if is_rare:
            row += ["quoted rare", ("tracker ahead, rare", tracker - tagger)]
        if value not in belief:
            row += ["only tagged", ("only tagged, tracker", tracker)]
        if key in held:
            row.append("quoted again")
        rows.append(row)
    rows.append(["unseen", ("unseen tracker", math.log(unseen / stay))])
    return _Choice(list(values.values()), rows)


def _rivals(choices: Mapping[Slot, _Choice], context: TurnContext, alone: Sequence[Floats]) -> list[Pair]:
    """The pairs of new values for two slots that rest on the same words, which seldom mean two things."""
    said = fold(context.messages[0].text)
    likely = [
        ((number, row), range(start, start + len(fold(value))))
        for number, choice in enumerate(choices.values())
        for row, value in enumerate(choice.values)
        if row and alone[number][row] > MIN_RIVAL and value and said.count(fold(value)) == 1
        for start in [said.index(fold(value))]
    ]
    return [
        (first, second, ["rival spans"])
        for (first, here), (second, there) in combinations(likely, 2)
        if first[0] != second[0] and here.start < there.stop and there.start < here.stop
    ]
