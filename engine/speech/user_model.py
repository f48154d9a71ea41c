"""The generative story behind the partition-based tracker: how goals change, and what users then do about a slot.

It is estimated by counting. No label says what the user did, so each entry of an N-best list counts by its score.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turnwise.engine.sdm.hypotheses import identity
from turnwise.engine.speech.observations import Heard, Item, Observation, Prompt
from turnwise.storage.records import Slot, State

# A value is informed rightly when it is the goal.
OUTCOMES = ("silent", "yes", "no", "right", "wrong")
SMOOTHING = 0.1
# How many values share the prior probability of those that no label has.
UNSEEN_VALUES = 1_000


class Move(NamedTuple):
    """What one entry of an N-best list does about one slot."""

    kind: str  # "silent", "yes", "no" or "inform"
    value: str = ""


SILENT = Move("silent")


def move(slot: Slot, heard: Heard, prompt: Prompt) -> Move:
    for item in heard.informed:
        if item.slot == slot:
            return Move("inform", item.value)
    for item in (*prompt.confirmed, *prompt.implied):
        if item.slot == slot and ("negate" in heard.roles or item in heard.denied):
            return Move("no")
        if item.slot == slot and "affirm" in heard.roles:
            return Move("yes")
    return SILENT


def moves(slots: Sequence[Slot], now: Observation) -> dict[tuple[Move, ...], float]:
    """The N-best list as moves about these slots. What its scores lack of 1 goes to silence."""
    scores = {(SILENT,) * len(slots): max(1 - sum(heard.score for heard in now.nbest), 0.0)}
    for heard in now.nbest:
        made = tuple(move(slot, heard, now.prompt) for slot in slots)
        scores[made] = scores.get(made, 0.0) + heard.score
    return {made: score for made, score in scores.items() if score}


def _standing(slot: Slot, goal: str | None, prompt: Prompt) -> str:
    if goal == "":
        return "empty"
    return "confirmed" if goal and Item(slot, goal) in (*prompt.confirmed, *prompt.implied) else "set"


def _outcome(made: Move, goal: str | None) -> str:
    return made.kind if made.kind != "inform" else "right" if made.value == goal else "wrong"


@dataclass(frozen=True)
class UserModel:
    """A goal is a value, "" when unset, or None for any value that the dialog has not mentioned."""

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
