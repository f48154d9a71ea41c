"""From one turn's evidence to its distributions, and from those to a proposal."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from turnwise.engine.sdm import acts, fusion
from turnwise.engine.sdm.crf import Weights, marginals
from turnwise.engine.sdm.features import node_features
from turnwise.engine.sdm.fusion import Belief, Opinion
from turnwise.engine.sdm.hypotheses import Evidence, hypotheses
from turnwise.engine.sdm.relations import related
from turnwise.engine.sdm.scene import Scene
from turnwise.storage.records import Act, ActKey, Proposal, Slot, State, apply_changes

MAX_ALTERNATIVES = 4
MIN_ALTERNATIVE = 0.02
LONG_SHOT = 0.1


@dataclass(frozen=True)
class Verdict:
    slots: Mapping[Slot, Belief]  # a slot that is absent stays as it was
    acts: Mapping[ActKey, float]


def track(evidence: Evidence, weights: Weights) -> dict[Slot, Belief]:
    nodes = hypotheses(evidence)
    features = [node_features(slot, node, evidence) for slot, node in nodes.items()]
    found = marginals(features, weights, partial(related, nodes, evidence.scene.lexicon))
    return {
        slot: {each.value: p for each, p in zip(node, odds.tolist(), strict=True) if each.value is not None}
        for (slot, node), odds in zip(nodes.items(), found, strict=True)
    }


def tag(evidence: Evidence, known: Iterable[ActKey], weights: Weights) -> dict[ActKey, float]:
    nodes = acts.act_nodes(evidence, known)
    return {act: float(odds[1]) for act, odds in zip(nodes, marginals(list(nodes.values()), weights), strict=True)}


def fuse(verdict: Verdict, scene: Scene, opinion: Opinion, weights: Weights) -> Verdict:
    slots = fusion.slot_nodes(verdict.slots, scene.last.state, opinion, scene.lexicon.slots)
    tagged = fusion.act_nodes(verdict.acts, opinion.guess)
    slot_odds = marginals([node for _, node in slots.values()], weights)
    act_odds = marginals(list(tagged.values()), weights)
    return Verdict(
        {
            slot: dict(zip(values, odds[:-1].tolist(), strict=True))
            for (slot, (values, _)), odds in zip(slots.items(), slot_odds, strict=True)
        },
        {act: float(odds[1]) for act, odds in zip(tagged, act_odds, strict=True)},
    )


def _rank(belief: Belief) -> list[tuple[str, float]]:
    """When the true value is probably unobserved, a long shot would save no edit and only mislead."""
    kept, unseen = next(iter(belief)), 1 - sum(belief.values())
    return sorted(belief.items(), key=lambda item: -item[1] - (LONG_SHOT * unseen if item[0] == kept else 0))


def decide(verdict: Verdict, held: State, model: str) -> Proposal:
    """Each slot takes its likeliest value and each act above one half is made, which minimises the expected edits."""
    ranked = {slot: _rank(belief) for slot, belief in verdict.slots.items()}
    state = apply_changes(held, {slot: values[0][0] for slot, values in ranked.items()})
    others = {
        slot: tuple(item for item in values[1 : MAX_ALTERNATIVES + 1] if item[1] >= MIN_ALTERNATIVE)
        for slot, values in ranked.items()
    }
    return Proposal(
        state=state,
        acts=tuple(Act(*act) for act in sorted(verdict.acts) if verdict.acts[act] > 0.5),
        model=model,
        turn_confidence=math.prod(values[0][1] for values in ranked.values()),
        slot_confidence={slot: ranked[slot][0][1] if slot in ranked else 1 - fusion.FLOOR for slot in state},
        act_confidence={act: odds for act, odds in verdict.acts.items() if odds >= MIN_ALTERNATIVE},
        alternatives={slot: values for slot, values in others.items() if values},
    )
