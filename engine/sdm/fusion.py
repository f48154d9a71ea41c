"""Weighs the hypotheses of other models, the sources, against the tracker's and the tagger's beliefs.

Only a few dozen dialogs have both labels and hypotheses that a source made without training on them. So each source has
a small CRF over two log-odds, its own and those of the prediction so far, which stays close to a prior that trusts
both. Sources are applied one after another, so one that has nothing for a dialog is simply skipped.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from turnwise.engine.crf.model import Feature, Node, logit
from turnwise.engine.sdm.candidates import EMPTY, identity
from turnwise.engine.sdm.context import TurnContext
from turnwise.storage.records import ActKey, Slot, State, TurnHypotheses, apply_changes

# A slot's distribution, the value held so far first. What it lacks of 1 is None's share.
Belief = Mapping[str, float]

# VLS-GPT's q_φ. The prior was set for it, so it is the one source that counts before labels have shown that it helps.
Q = "q"

FLOOR = 0.002
# A source's probabilities are kept this far from 0 and 1. What lies below is a feature of its own.
GUESS_MARGIN, ACT_MARGIN = 0.01, 0.03


@dataclass(frozen=True)
class SourceScores:
    """A source's hypotheses for a turn, with the state that it had reached before, which may differ from the labels."""

    guess: TurnHypotheses
    before: State


def by_turn(hypotheses: Mapping[str, Sequence[TurnHypotheses]], turns: int) -> list[dict[str, SourceScores]]:
    """For each turn of a dialog, the scores of the sources that have hypotheses for it."""
    scores: list[dict[str, SourceScores]] = [{} for _ in range(turns)]
    for source, own in hypotheses.items():
        state: State = {}
        for turn, guess in zip(scores, own, strict=False):
            turn[source] = SourceScores(guess, state)
            state = apply_changes(state, guess.changes)
    return scores


def slot_nodes(
    beliefs: Mapping[Slot, Belief], scene: TurnContext, opinion: SourceScores
) -> dict[Slot, tuple[list[str], Node]]:
    """Each slot's values and their features. A node has one more row than values: the last, for None."""
    nodes = {}
    for slot in scene.lexicon.slots:
        if slot in beliefs or slot in opinion.guess.changes:
            belief = beliefs.get(slot) or {scene.last.state.get(slot, EMPTY): 1 - FLOOR}
            nodes[slot] = _slot_node(belief, slot, opinion, _offered(belief, slot, scene, opinion.guess))
    return nodes


def _offered(belief: Belief, slot: Slot, scene: TurnContext, guess: TurnHypotheses) -> list[tuple[str, float]]:
    """The source's values for a slot, but for those that it may remember from another customer's dialog."""
    guessed = guess.value_odds.get(slot) or ({guess.changes[slot]: 1.0} if slot in guess.changes else {})
    observed, lexicon = set(map(identity, belief)), scene.lexicon
    return [
        (lexicon.recase(slot, value), probability)
        for value, probability in guessed.items()
        if identity(value) in observed or lexicon.may_offer(slot, value) or scene.says(value)
    ]


def _slot_node(
    belief: Belief, slot: Slot, opinion: SourceScores, offered: Sequence[tuple[str, float]]
) -> tuple[list[str], Node]:
    guess = opinion.guess
    changing = guess.slot_odds.get(slot, float(slot in guess.changes))
    odds: dict[str, float] = {}
    values = {identity(value): value for value in belief}
    for value, probability in offered:
        values.setdefault(identity(value), value)
        odds[identity(value)] = odds.get(identity(value), 0.0) + changing * probability
    kept, *others = values
    stay = max(belief[values[kept]], FLOOR)
    unseen = max(1 - sum(belief.values()), FLOOR / 4)
    earlier = identity(opinion.before.get(slot, EMPTY))
    rows: list[list[Feature]] = [[]]
    for key in others:
        probability = max(belief.get(values[key], unseen), 1e-5)
        # Where the source named no value, its doubt about the slot goes to the values that the tracker favours.
        share = odds.get(key, 0.0) if offered else changing * probability / max(1 - stay, probability)
        row: list[Feature] = ["change", ("tracker", math.log(probability / stay))]
        if key == earlier and slot not in guess.changes:
            # The source has this value already, so its silence is no vote against it.
            row.append("guessed earlier" if key else "never guessed")
            row.append(("guess", 0.0 if key else logit(0.0, margin=GUESS_MARGIN)))
        else:
            row += [("guess", logit(share, margin=GUESS_MARGIN)), ("guess ruled out", _tail(share, GUESS_MARGIN))]
            if earlier != kept:
                row.append("astray")
        if values[key] not in belief:
            row.append("only guessed")
        rows.append(row)
    rows.append(["none", ("tracker", math.log(unseen / stay))])
    return list(values.values()), rows


def act_nodes(tagged: Mapping[ActKey, float], guess: TurnHypotheses) -> dict[ActKey, Node]:
    """Each node's values are no, then yes."""
    odds = dict.fromkeys(guess.acts, 1.0) | dict(guess.act_odds)
    return {
        act: [
            [],
            [
                "act",
                ("act tagger", logit(tagged.get(act, 0.0))),
                ("act guess", logit(odds.get(act, 0.0), margin=ACT_MARGIN)),
                ("act ruled out", _tail(odds.get(act, 0.0), ACT_MARGIN)),
                *(["act chosen"] if act in guess.acts else []),
            ],
        ]
        for act in dict.fromkeys((*tagged, *odds))
    }


def _tail(probability: float, margin: float) -> float:
    """How far below the margin a probability is, in log-odds."""
    return min(0.0, logit(probability, margin=margin / 30) - logit(margin))
