"""Weighs the states that an outside source guesses against the tracker's beliefs.

Such a source gives no probabilities. What tells its good guesses from its bad is whether it has just changed its mind,
and whether anyone said the value. So each value's features are the tracker's log-odds and that case.
"""

import math
from collections.abc import Mapping, Sequence

from turnwise.engine.crf.model import Examples, Feature, Node, Weights, scores, train
from turnwise.engine.sdm.candidates import EMPTY, identity
from turnwise.engine.sdm.context import SourceTurn, TurnContext
from turnwise.engine.sdm.fusion.weighing import HeldOutTurn, with_slots
from turnwise.engine.sdm.inference import FLOOR, Belief, TurnPrediction
from turnwise.storage.records import Slot, apply_changes, fold

L2 = 0.7
# The tracker is seldom right to be surer than this, in log-odds.
MOST_ODDS = 6.0
# Until the tracker has made this many mistakes on the labeled guesses, a source need only be no worse.
FEW_MISTAKES = 8

# A source that is right about five times in six. "for" is its own value, and "against" any other change.
PRIOR: Weights = {
    "tracker": 0.6,
    "for new": 2.5,
    "for new said": 3.0,
    "for new said before": 1.0,
    "for new known": 0.5,
    "for new unsaid": -2.0,
    "for new empty": -0.5,
    "for old": -1.0,
    "for old said": 1.5,
    "against none": -2.5,
    "against new": 1.0,
    "against old": -0.5,
    "unseen": -1.0,
}


def fuse(prediction: TurnPrediction, context: TurnContext, source: SourceTurn, weights: Weights) -> TurnPrediction:
    if "tracker" not in weights:
        return prediction
    return with_slots(prediction, _nodes(prediction.slots, context, source), weights, shift=0.0)


def fit(name: str, turns: Sequence[HeldOutTurn]) -> Weights:
    """The source's weights, or none if it does not help."""
    data = Examples()
    choices: list[tuple[Node, int]] = []  # among the values that can be proposed, which None cannot
    for example, prediction, source in turns:
        for slot, (values, node) in (
            _nodes(prediction.slots, example.context, source).items() if example.has_state else ()
        ):
            wanted = fold(example.outcome.state.get(slot, EMPTY))
            truth = [*map(fold, values), wanted].index(wanted)
            data.add([node], [truth])
            choices.append((node[:-1], truth))
    weights = train(data, PRIOR, l1=0.0, l2=L2, tolerance=1e-4)
    return weights if choices and _helps(choices, weights) else {}


def _helps(choices: Sequence[tuple[Node, int]], weights: Weights) -> bool:
    """A sign test on the choices that the weights change. So many weights would mend a few by chance alone."""
    alone, weighed = (
        [int(scores(node, own).argmax()) == truth for node, truth in choices] for own in ({"tracker": 1.0}, weights)
    )
    mended = sum(after > before for before, after in zip(alone, weighed, strict=True))
    broken = sum(after < before for before, after in zip(alone, weighed, strict=True))
    return mended - broken >= (0 if alone.count(False) < FEW_MISTAKES else 2 * math.sqrt(mended + broken + 1))


def _nodes(
    beliefs: Mapping[Slot, Belief], context: TurnContext, source: SourceTurn
) -> dict[Slot, tuple[list[str], Node]]:
    """Each slot's values and their features, also where the schema lacks the slot. The last row is for None."""
    guessed, current = apply_changes(source.before, source.hypotheses.changes), context.last.state
    disputed = (
        slot for slot in (*guessed, *current) if fold(guessed.get(slot, EMPTY)) != fold(current.get(slot, EMPTY))
    )
    return {
        slot: _node(
            slot,
            beliefs.get(slot) or {current.get(slot, EMPTY): 1 - FLOOR},
            guessed.get(slot, EMPTY),
            context,
            is_new=slot in source.hypotheses.changes,
        )
        for slot in dict.fromkeys((*beliefs, *disputed))
    }


def _node(slot: Slot, belief: Belief, guess: str, context: TurnContext, *, is_new: bool) -> tuple[list[str], Node]:
    kept, *others = belief
    stay, unseen = max(belief[kept], FLOOR), max(1 - sum(belief.values()), FLOOR)
    odds = {fold(value): belief[value] for value in others}
    age, case = "new" if is_new else "old", _case(slot, guess, context)
    if agrees := fold(guess) == fold(kept):
        against: list[Feature] = ["against none"]
    else:
        against = [f"against {age}", f"against {age} {case}"]
        others += [] if fold(guess) in odds else [guess]

    def tracker(probability: float) -> Feature:
        return "tracker", max(-MOST_ODDS, min(math.log(max(probability, 1e-9) / stay), MOST_ODDS))

    def row(value: str) -> list[Feature]:
        if agrees or fold(value) != fold(guess):
            return [tracker(odds[fold(value)]), *against]
        features = [tracker(odds.get(fold(value), unseen / 2)), f"for {age}", f"for {age} {case}"]
        features.append(f"for {age}|{slot.domain}|{slot.name}")
        if fold(value) not in odds:
            features.append("for respelled" if identity(value) in map(identity, belief) else "for unseen")
        return features if slot in context.lexicon.slots else [*features, "for unknown slot"]

    return [kept, *others], [[], *map(row, others), [tracker(unseen), "unseen", *against]]


def _case(slot: Slot, value: str, context: TurnContext) -> str:
    """Where a guessed value may have come from."""
    if not value:
        return "empty"
    if any(message.says(value) for message in context.messages):
        return "said"
    if context.says(value):
        return "said before"
    return "known" if slot in context.lexicon.slots and context.lexicon.may_offer(slot, value) else "unsaid"
