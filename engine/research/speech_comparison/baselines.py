"""Two trackers that learn nothing."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from turnwise.engine.crf.top_states import top_states
from turnwise.engine.sdm.spoken.model import TOP_STATES, TOP_VALUES
from turnwise.engine.sdm.spoken.observations import Item, Observation
from turnwise.storage.records import Slot

# Whole states, best first, with their probabilities.
Ranking = list[tuple[list[Item], float]]


def top_hypothesis(observations: Iterable[Observation]) -> Iterator[Ranking]:
    """The paper's baseline: each slot's best-scored value among the turns' top hypotheses, at their mean score."""
    best: dict[Slot, tuple[float, Item]] = {}
    for now in observations:
        for heard in now.nbest[:1]:
            for item in now.assertions(heard):
                if item.slot not in best or heard.score >= best[item.slot][0]:
                    best[item.slot] = heard.score, item
        confidence = sum(score for score, _ in best.values()) / len(best) if best else 1.0
        yield [([item for _, item in best.values()], confidence)]


def focus(observations: Iterable[Observation]) -> Iterator[Ranking]:
    """DSTC2's: each turn scales a slot's belief by the chance that it went unmentioned, and adds its own scores."""
    beliefs: dict[Slot, Mapping[str, float]] = {}
    for now in observations:
        for slot in dict.fromkeys(item.slot for item in now.asserted):
            scores = {item.value: score for item, score in now.asserted.items() if item.slot == slot}
            total = sum(scores.values())
            belief = {value: odds * max(1 - total, 0.0) for value, odds in beliefs.get(slot, {"": 1.0}).items()}
            beliefs[slot] = belief | {v: belief.get(v, 0.0) + score / max(total, 1.0) for v, score in scores.items()}
        items = [[Item(slot, value) for value in belief] for slot, belief in beliefs.items()]
        unary = [np.log(np.maximum(list(belief.values()), 1e-12)) for belief in beliefs.values()]
        yield [
            ([own[index] for own, index in zip(items, state, strict=True) if index], odds)
            for state, odds in top_states(unary, {}, m=TOP_STATES, k=TOP_VALUES)
        ]
