"""The trackers that SDM is compared with: two rules that learn nothing, and a generative tracker.

The last is the paper's partition-based model, PBM (Young et al. 2010, Williams 2010):

    b'(g') ∝ Σ_a P(o | a) P(a | g', prompt) Σ_g P(g' | g, prompt) b(g)

Goals that nothing has told apart share a partition. Each slot starts as two, unset and "any other value", and a value
splits off the second when it is mentioned. The belief is over their product, and is exact until that grows too large.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from turnwise.engine.crf.belief_propagation import Floats
from turnwise.engine.crf.top_states import top_states
from turnwise.engine.sdm.candidates import identity
from turnwise.engine.sdm.spoken.model import TOP_STATES, TOP_VALUES
from turnwise.engine.sdm.spoken.observations import NBestEntry, Observation, Prompt, SlotValue
from turnwise.storage.records import Slot, State

# Whole states, best first, with their probabilities.
Ranking = list[tuple[list[SlotValue], float]]

# What a user can do about a slot. "right" informs the goal's value, and "wrong" another.
OUTCOMES = ("silent", "yes", "no", "right", "wrong")
SMOOTHING = 0.1
# How many values share the prior probability of those that no label has.
UNSEEN_VALUES = 1_000
# Past this many, the slots that were mentioned longest ago are tracked apart from the rest.
MAX_PARTITIONS = 20_000


def top_hypothesis(observations: Iterable[Observation]) -> Iterator[Ranking]:
    """The paper's baseline: each slot's best-scored value among the turns' top hypotheses, at their mean score."""
    best: dict[Slot, tuple[float, SlotValue]] = {}
    for now in observations:
        for entry in now.nbest[:1]:
            for item in now.assertions(entry):
                if item.slot not in best or entry.score >= best[item.slot][0]:
                    best[item.slot] = entry.score, item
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
        items = [[SlotValue(slot, value) for value in belief] for slot, belief in beliefs.items()]
        unary = [np.log(np.maximum(list(belief.values()), 1e-12)) for belief in beliefs.values()]
        yield [
            ([own[index] for own, index in zip(items, state, strict=True) if index], odds)
            for state, odds in top_states(unary, {}, m=TOP_STATES, k=TOP_VALUES)
        ]


class Move(NamedTuple):
    """What one entry of an N-best list does about one slot."""

    kind: str  # "silent", "yes", "no" or "inform"
    value: str = ""


SILENT = Move("silent")


def move(slot: Slot, entry: NBestEntry, prompt: Prompt) -> Move:
    for item in entry.informed:
        if item.slot == slot:
            return Move("inform", item.value)
    for item in (*prompt.confirmed, *prompt.implied):
        if item.slot == slot and ("negate" in entry.roles or item in entry.denied):
            return Move("no")
        if item.slot == slot and "affirm" in entry.roles:
            return Move("yes")
    return SILENT


def moves(slots: Sequence[Slot], now: Observation) -> dict[tuple[Move, ...], float]:
    """The N-best list as moves about these slots. What its scores lack of 1 goes to silence."""
    scores = {(SILENT,) * len(slots): max(1 - sum(entry.score for entry in now.nbest), 0.0)}
    for entry in now.nbest:
        made = tuple(move(slot, entry, now.prompt) for slot in slots)
        scores[made] = scores.get(made, 0.0) + entry.score
    return {made: score for made, score in scores.items() if score}


def _standing(slot: Slot, goal: str | None, prompt: Prompt) -> str:
    if goal == "":
        return "empty"
    return "confirmed" if goal and SlotValue(slot, goal) in (*prompt.confirmed, *prompt.implied) else "set"


def _outcome(made: Move, goal: str | None) -> str:
    return made.kind if made.kind != "inform" else "right" if made.value == goal else "wrong"


@dataclass(frozen=True)
class UserModel:
    """How goals change, and what users then do about a slot.

    It is estimated by counting. No label says what the user did, so each entry of an N-best list counts by its score.
    A goal is a value, "" when unset, or None for any value that the dialog has not mentioned.
    """

    values: Mapping[Slot, Counter[str]]  # those that goals changed to
    changes: Mapping[tuple[Slot, str, bool], Counter[bool]]  # by the prompt's cue, and whether the slot was unset
    outcomes: Mapping[tuple[str, bool, str], Mapping[str, float]]  # by cue, whether it changed, and its standing
    kinds: Mapping[str, float]  # the moves' shares, whatever the goal

    @classmethod
    def fit(cls, dialogs: Iterable[Iterable[tuple[Observation, State | None]]], slots: Sequence[Slot]) -> "UserModel":
        values: dict[Slot, Counter[str]] = defaultdict(Counter)
        changes: dict[tuple[Slot, str, bool], Counter[bool]] = defaultdict(Counter)
        outcomes: dict[tuple[str, bool, str], dict[str, float]] = defaultdict(
            lambda: dict.fromkeys(OUTCOMES, SMOOTHING)
        )
        kinds = dict.fromkeys(("silent", "yes", "no", "inform"), SMOOTHING)
        for turns in dialogs:
            before: State | None = {}
            for now, state in turns:
                if before is not None and state is not None and now.nbest:
                    for slot in slots:
                        old, new = identity(before.get(slot, "")), identity(state.get(slot, ""))
                        cue = now.prompt.cue(slot)
                        changes[slot, cue, not old][old != new] += 1
                        values[slot][new] += old != new
                        for (made,), score in moves([slot], now).items():
                            outcomes[cue, old != new, _standing(slot, new, now.prompt)][_outcome(made, new)] += score
                            kinds[made.kind] += score
                before = state
        shares = {key: _shares(counts) for key, counts in outcomes.items()}
        return cls({slot: +counts for slot, counts in values.items()}, dict(changes), shares, _shares(kinds))

    def prior(self, slot: Slot, value: str) -> float:
        """P(a goal that changes takes this value), with Good-Turing's share for unseen values."""
        counts = self.values.get(slot) or Counter()
        unseen = 1 + list(counts.values()).count(1)
        return (counts[value] or unseen / UNSEEN_VALUES) / (counts.total() + unseen)

    def change(self, slot: Slot, goal: str | None, prompt: Prompt) -> float:
        """P(the goal is drawn anew from the prior)."""
        counts = self.changes.get((slot, prompt.cue(slot), goal == "")) or Counter()
        return (counts[True] + SMOOTHING) / (counts.total() + 1)

    def evidence(self, slot: Slot, made: Move, goal: str | None, prompt: Prompt, *, changed: bool) -> float:
        """P(move | goal) ÷ P(move). A recognizer's score is a posterior, so this is what it must be multiplied by."""
        shares = self.outcomes.get((prompt.cue(slot), changed, _standing(slot, goal, prompt)))
        outcome = _outcome(made, goal)
        ratio = (shares[outcome] if shares else 1 / len(OUTCOMES)) / self.kinds[made.kind]
        return ratio / self.prior(slot, made.value) if outcome == "right" else ratio


def _shares(counts: Mapping[str, float]) -> dict[str, float]:
    return {key: count / sum(counts.values()) for key, count in counts.items()}


class Partitions:
    """PBM's belief over partitions of the joint goal."""

    def __init__(self, user: UserModel, slots: Sequence[Slot]) -> None:
        self._user = user
        # The last of a slot's goals is None, for any other value.
        self._goals: dict[Slot, list[str | None]] = {slot: ["", None] for slot in slots}
        # Beliefs over groups of slots that are independent of each other, with an axis for each slot.
        self._beliefs: dict[tuple[Slot, ...], Floats] = {(slot,): np.array([1.0, 0.0]) for slot in slots}
        self._recent: list[Slot] = []

    def update(self, now: Observation) -> None:
        mentioned = (*now.informed, *now.prompt.confirmed, *now.prompt.implied)
        for item in mentioned:
            if item.slot in self._goals:
                self._split(item)
                self._recent = [item.slot, *(slot for slot in self._recent if slot != item.slot)]
        if mentioned:
            self._regroup()
        if now.nbest:
            self._beliefs = {slots: self._filter(slots, belief, now) for slots, belief in self._beliefs.items()}

    def ranking(self) -> Ranking:
        """The likeliest partitions that are single goals."""
        groups = {slots: belief[(slice(-1),) * len(slots)] for slots, belief in self._beliefs.items()}
        single = math.prod(float(belief.sum()) for belief in groups.values())
        unary = [np.log(np.maximum(belief.ravel(), 1e-300)) for belief in groups.values()]
        ranking = []
        for state, odds in top_states(unary, {}, m=TOP_STATES, k=TOP_STATES):
            items = []
            for (slots, belief), flat in zip(groups.items(), state, strict=True):
                for slot, index in zip(slots, np.unravel_index(flat, belief.shape) if flat else (), strict=False):
                    if value := self._goals[slot][index]:
                        items.append(SlotValue(slot, value))
            ranking.append((items, odds * single))
        return ranking

    def _priors(self, slot: Slot) -> Floats:
        priors = [self._user.prior(slot, goal) for goal in self._goals[slot] if goal is not None]
        return np.array([*priors, max(1 - sum(priors), 1e-9)])

    def _split(self, item: SlotValue) -> None:
        slot, goals = item.slot, self._goals[item.slot]
        if item.value not in goals:
            share = min(self._user.prior(*item) / self._priors(slot)[-1], 1.0)
            goals.insert(-1, item.value)
            group = next(slots for slots in self._beliefs if slot in slots)
            kept, rest = np.split(self._beliefs[group], [-1], axis=group.index(slot))
            self._beliefs[group] = np.concatenate([kept, rest * share, rest * (1 - share)], axis=group.index(slot))

    def _regroup(self) -> None:
        """Join the recently mentioned slots, as one entry of a list may speak of several."""
        sizes = np.cumprod([float(len(self._goals[slot])) for slot in self._recent])
        joined = {slot for slot, size in zip(self._recent, sizes, strict=True) if size <= MAX_PARTITIONS}
        beliefs: dict[tuple[Slot, ...], Floats] = {}
        group: tuple[Slot, ...] = ()
        joint = np.array(1.0)
        for slots, belief in self._beliefs.items():
            apart = tuple(axis for axis, slot in enumerate(slots) if slot not in joined)
            for axis in apart:
                beliefs[(slots[axis],)] = belief.sum(axis=tuple(set(range(len(slots))) - {axis}))
            group += tuple(slot for slot in slots if slot in joined)
            joint = np.multiply.outer(joint, belief.sum(axis=apart))
        self._beliefs = beliefs | ({group: joint} if group else {})

    def _filter(self, slots: Sequence[Slot], belief: Floats, now: Observation) -> Floats:
        scored_moves = moves(slots, now)
        distinct = {(slot, made) for made_moves in scored_moves for slot, made in zip(slots, made_moves, strict=True)}
        steps = {(slot, made): self._step(slot, made, now.prompt) for slot, made in distinct}
        total = np.zeros_like(belief)
        for made_moves, score in scored_moves.items():
            after = belief
            # Each product takes the first axis and leaves it last, so after all of them the order is as it was.
            for slot, made in zip(slots, made_moves, strict=True):
                after = after.reshape(len(steps[slot, made]), -1).T @ steps[slot, made]
            total += score * after.reshape(belief.shape)
        return total / total.sum()

    def _step(self, slot: Slot, made: Move, prompt: Prompt) -> Floats:
        """[goal before, goal after]: the probability of the transition, times the move's evidence for it."""
        user, goals = self._user, self._goals[slot]
        change = np.array([user.change(slot, goal, prompt) for goal in goals])
        kept, drawn = (
            [user.evidence(slot, made, goal, prompt, changed=each) for goal in goals] for each in (False, True)
        )
        return np.diag((1 - change) * kept) + np.outer(change, self._priors(slot) * drawn)


def partition_based(user: UserModel, slots: Sequence[Slot], observations: Iterable[Observation]) -> Iterator[Ranking]:
    """The generative tracker, turn by turn."""
    partitions = Partitions(user, slots)
    for now in observations:
        partitions.update(now)
        yield partitions.ranking()
