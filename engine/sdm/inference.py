"""From one turn's evidence to its distributions, and from those to a proposal."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from turnwise.engine.crf.belief_propagation import Floats
from turnwise.engine.crf.model import Feature, Field, Node, Weights, infer, marginals, scores
from turnwise.engine.crf.top_states import top_states
from turnwise.engine.sdm import act_tagger, fusion
from turnwise.engine.sdm.act_tagger import act_nodes
from turnwise.engine.sdm.candidates import Evidence, Hypothesis, hypotheses, identity
from turnwise.engine.sdm.context import TurnContext
from turnwise.engine.sdm.features import observation
from turnwise.engine.sdm.features.observation import node_features
from turnwise.engine.sdm.features.relational import related
from turnwise.engine.sdm.fusion import Belief, SourceScores
from turnwise.engine.sdm.interactions import Scorer
from turnwise.engine.sdm.spoken.model import Tracked
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Act, ActKey, Changes, Proposal, Slot, State, apply_changes

# One set of nodes for a turn, however many windows its messages have.
#
# Each hypothesis takes its features from the window that speaks most for it. So a value counts the same at the end of a
# long e-mail as in a chat message, and the rest of the text neither drowns it nor adds up against it.

MAX_POOLED = 64  # of one slot's new values, the likeliest


def active_slots(windows: Sequence[Evidence]) -> list[Slot]:
    active = {slot for window in windows for slot in window.active}
    return [slot for slot in windows[0].scene.lexicon.slots if slot in active]


def slot_node(slot: Slot, windows: Sequence[Evidence], tracker: Scorer) -> tuple[list[Hypothesis], Node]:
    """The hypotheses and their features. The first is the value held so far, and the last is None."""
    own = [window for window in windows if slot in window.active]
    best: dict[str | None, tuple[float, Hypothesis, Sequence[Feature]]] = {}
    for window in own:
        node = hypotheses(slot, window)
        rows = node_features(slot, node, window)
        if len(own) == 1:
            return node, rows
        for each in zip(tracker.scores(rows).tolist(), node, rows, strict=True):
            key = each[1].value and identity(each[1].value)
            if key not in best or each[0] >= best[key][0]:
                best[key] = each
    none = best.pop(None)
    held, *changes = best.values()
    kept = [held, *sorted(changes, key=lambda each: -each[0])[:MAX_POOLED], none]
    return [hypothesis for _, hypothesis, _ in kept], [row for _, _, row in kept]


def tag_nodes(windows: Sequence[Evidence], known: Collection[ActKey], tagger: Scorer) -> dict[ActKey, Node]:
    if len(windows) == 1:
        return act_nodes(windows[0], known)
    best: dict[ActKey, tuple[float, Node]] = {}
    for window in windows:
        nodes = act_nodes(window, known)
        for (act, node), score in zip(nodes.items(), tagger.scores([yes for _, yes in nodes.values()]), strict=True):
            if act not in best or score > best[act][0]:
                best[act] = score, node
    return {act: node for act, (_, node) in best.items()}


MAX_ALTERNATIVES = 4
TOP_STATES = 5
MIN_ALTERNATIVE = 0.02
LONG_SHOT = 0.1


@dataclass(frozen=True)
class TurnPrediction:
    slots: Mapping[Slot, Belief]  # a slot that is absent stays as it was
    acts: Mapping[ActKey, float]
    # The likeliest joint values of those slots, best first.
    joint: Sequence[tuple[Changes, float]] = ()
    shift: float = 0.0  # of the log-odds that the state needs no edit


class ScoredNode(NamedTuple):
    state_read: Hashable
    hypotheses: Sequence[Hypothesis]
    scores: Floats


@dataclass(frozen=True)
class ScoredTurn:
    """A turn's slots before their relations count, and its acts, each with what it took from the state so far."""

    nodes: Mapping[Slot, ScoredNode]
    acts: Mapping[ActKey, float]
    acts_read: Hashable


UNSCORED = ScoredTurn({}, {}, None)


def score_turn(
    windows: Sequence[Evidence],
    known: Collection[ActKey],
    tracker: Scorer,
    tagger: Scorer,
    *,
    unused: Collection[ActKey] = (),
    earlier: ScoredTurn = UNSCORED,
) -> ScoredTurn:
    """`earlier` is the same turn after another state. Whatever that difference cannot reach is taken from it."""
    nodes = {}
    for slot in active_slots(windows):
        node, read = earlier.nodes.get(slot), observation.state_read(slot, windows)
        if node is None or node.state_read != read:
            hypotheses, rows = slot_node(slot, windows, tracker)
            node = ScoredNode(read, hypotheses, tracker.scores(rows))
        nodes[slot] = node
    if act_tagger.state_read(windows, earlier.acts) == earlier.acts_read:
        return replace(earlier, nodes=nodes)
    tags = tag_nodes(windows, known, tagger)
    tagged = {act: float(odds[1]) for act, odds in zip(tags, tagger.marginals(list(tags.values())), strict=True)}
    tagged |= act_tagger.suggest(unused, windows)
    return ScoredTurn(nodes, tagged, act_tagger.state_read(windows, tagged))


def judge(scored: ScoredTurn, lexicon: Lexicon, tracker: Scorer) -> TurnPrediction:
    nodes = {slot: node.hypotheses for slot, node in scored.nodes.items()}
    field = infer([node.scores for node in scored.nodes.values()], tracker.weights, partial(related, nodes, lexicon))
    values = {slot: [each.value for each in node if each.value is not None] for slot, node in nodes.items()}
    return _verdict(values, field, scored.acts)


def fuse(verdict: TurnPrediction, scene: TurnContext, opinion: SourceScores, weights: Weights) -> TurnPrediction:
    slots = fusion.slot_nodes(verdict.slots, scene, opinion)
    tagged = fusion.act_nodes(verdict.acts, opinion.guess)
    act_odds = marginals(list(tagged.values()), weights)
    fused = _verdict(
        {slot: values for slot, (values, _) in slots.items()},
        infer([scores(node, weights) for _, node in slots.values()], weights),
        {act: float(odds[1]) for act, odds in zip(tagged, act_odds, strict=True)},
    )
    return replace(fused, shift=weights.get("turn", 0.0))


def _verdict(values: Mapping[Slot, Sequence[str]], field: Field, tagged: Mapping[ActKey, float]) -> TurnPrediction:
    """Each node's last row is None, which has no value, so a joint state that holds it cannot be proposed."""
    beliefs = {
        slot: dict(zip(own, odds[:-1].tolist(), strict=True))
        for (slot, own), odds in zip(values.items(), field.marginals, strict=True)
    }
    joint = [
        ({slot: own[row] for (slot, own), row in zip(values.items(), rows, strict=True)}, probability)
        for rows, probability in top_states(field.unary, field.pairs, m=2 * TOP_STATES, k=MAX_ALTERNATIVES + 1)
        if all(row < len(own) for own, row in zip(values.values(), rows, strict=True))
    ]
    return TurnPrediction(beliefs, tagged, joint[:TOP_STATES])


def _choose(belief: Belief) -> str:
    """When the true value is probably unobserved, a long shot would save no edit and only mislead."""
    kept, unseen = next(iter(belief)), 1 - sum(belief.values())
    return max(belief, key=lambda value: belief[value] + (LONG_SHOT * unseen if value == kept else 0))


def decide(verdict: TurnPrediction, held: State, model: str) -> Proposal:
    """Each slot takes its likeliest value and each act above one half is made, which minimises the expected edits."""
    chosen = {slot: _choose(belief) for slot, belief in verdict.slots.items()}
    states = tuple((apply_changes(held, changes), probability) for changes, probability in verdict.joint)
    right = math.prod(verdict.slots[slot][value] for slot, value in chosen.items())
    confidence = right / (right + max(1 - right, 0.0) * math.exp(-verdict.shift))
    return _proposal(apply_changes(held, chosen), confidence, states, verdict, model)


def adopt(tracked: Tracked, tagged: Mapping[ActKey, float], model: str) -> Proposal:
    """The spoken tracker's likeliest joint state, with the tagger's acts."""
    return _proposal(*tracked.states[0], tracked.states, TurnPrediction(tracked.slots, tagged), model)


def _proposal(
    state: State, confidence: float, states: tuple[tuple[State, float], ...], verdict: TurnPrediction, model: str
) -> Proposal:
    others = {
        slot: [item for item in belief.items() if item[0] != state.get(slot, "") and item[1] >= MIN_ALTERNATIVE]
        for slot, belief in verdict.slots.items()
    }
    return Proposal(
        state=state,
        acts=tuple(Act(*act) for act in sorted(verdict.acts) if verdict.acts[act] > 0.5),
        model=model,
        turn_confidence=confidence,
        slot_confidence={slot: verdict.slots.get(slot, {}).get(state[slot], 1 - fusion.FLOOR) for slot in state},
        act_confidence={act: odds for act, odds in verdict.acts.items() if odds >= MIN_ALTERNATIVE},
        alternatives={
            slot: tuple(sorted(values, key=lambda item: -item[1])[:MAX_ALTERNATIVES])
            for slot, values in others.items()
            if values
        },
        states=states,
    )
