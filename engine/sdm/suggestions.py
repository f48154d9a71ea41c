"""Outside guesses, such as an imported file's or an LLM's, as the tracker takes them.

They come with a dialog's turns, and become one more source's hypotheses. No such source has trained on the project, so
every labeled dialog that it covers can show how far to trust it. Until a layer has any label, there is nothing to learn
that from, and the guesses are the proposal.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from turnwise.storage.records import (
    ActKey,
    Changes,
    Dialog,
    Proposal,
    State,
    Suggestion,
    TurnHypotheses,
    apply_changes,
    changes_between,
)
from turnwise.storage.topics import TOPICS_SOURCE

# Starts the role of an outside source, whose name users choose. It sorts after the models' roles, so they apply first.
PREFIX = "suggestions:"
# The role of the topics and patterns that an admin has accepted.
ACCEPTED = PREFIX + TOPICS_SOURCE
# The confidence in a guess that no label has tested.
UNTESTED = 0.75

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Guess(TurnHypotheses):
    """A suggestion as hypotheses."""

    silent: Collection[str] = ()  # the layers that it says nothing about, of "state" and "acts"


def hypotheses_of(dialog: Dialog) -> dict[str, list[TurnHypotheses]]:
    """Each outside source's hypotheses for the dialog, by role."""
    found: dict[str, list[TurnHypotheses]] = {}
    for own in zip(*(turn.suggestions for turn in dialog.turns), strict=False):
        found[PREFIX + own[0].source] = list(map(_as_hypotheses, own, _changes(own)))
    return found


def by_source(dialogs: Sequence[Dialog]) -> dict[str, dict[str, list[TurnHypotheses]]]:
    """The same for many dialogs: by role, and then by the dialog's id."""
    found: dict[str, dict[str, list[TurnHypotheses]]] = {}
    for dialog in dialogs:
        for role, turns in hypotheses_of(dialog).items():
            found.setdefault(role, {})[dialog.id] = turns
    return found


def is_silent(by_dialog: Mapping[str, Sequence[TurnHypotheses]]) -> bool:
    """Whether a source's hypotheses are all guesses that say nothing about states or acts."""
    turns = (turn for own in by_dialog.values() for turn in own)
    return all(isinstance(turn, Guess) and {"state", "acts"} <= set(turn.silent) for turn in turns)


def _as_hypotheses(suggestion: Suggestion, changes: Changes) -> Guess:
    intents = None if suggestion.intents is None else dict.fromkeys(suggestion.intents, 1.0)
    labels = {name: {value: 1.0} for name, value in suggestion.labels.items()}
    silent = [layer for layer in ("state", "acts") if getattr(suggestion, layer) is None]
    return Guess(changes, tuple(act.key for act in suggestion.acts or ()), {}, {}, {}, intents, labels, silent)


def _changes(suggestions: Sequence[Suggestion]) -> Iterator[Changes]:
    """What each turn does to the state that the source guessed last."""
    before: State = {}
    for suggestion in suggestions:
        yield {} if suggestion.state is None else changes_between(before, suggestion.state)
        before = before if suggestion.state is None else suggestion.state


@dataclass(frozen=True)
class Learned:
    """What the tracker has had labels for."""

    state: bool = False
    acts: Collection[ActKey] = ()
    intents: bool = False
    labels: Collection[str] = ()  # the names of dialog labels


class Consensus:
    """What most of a dialog's sources guess, to be proposed for the layers that have no labels yet.

    An act that an admin accepted from the logs' patterns is proposed until that very act has a label.
    """

    def __init__(self, dialog: Dialog, learned: Learned) -> None:
        self._turns = [_vote(turn.suggestions, learned) for turn in dialog.turns]
        self._changes = list(_changes(self._turns))
        accepted = ([each for each in turn.suggestions if each.source == TOPICS_SOURCE] for turn in dialog.turns)
        self._unlearned = [
            [act for each in own for act in each.acts or () if act.key not in learned.acts] for own in accepted
        ]

    def proposal(self, turn: int, own: Proposal, before: State) -> Proposal:
        """The tracker's proposal with the guesses in it. They change the state `before`, so corrections carry on."""
        guess = self._turns[turn]
        if guess.state is not None:
            state = apply_changes(before, self._changes[turn])
            sure = dict.fromkeys(state, UNTESTED)
            own = replace(own, state=state, turn_confidence=UNTESTED, slot_confidence=sure, alternatives={}, states=())
        if guess.acts is not None:
            own = replace(own, acts=guess.acts, act_confidence={act.key: UNTESTED for act in guess.acts})
        if added := {act.key: act for act in self._unlearned[turn] if act.key not in [each.key for each in own.acts]}:
            sure_of = {**own.act_confidence, **dict.fromkeys(added, UNTESTED)}
            own = replace(own, acts=(*own.acts, *added.values()), act_confidence=sure_of)
        if guess.intents is not None:
            own = replace(own, intents=guess.intents, intent_confidence=dict.fromkeys(guess.intents, UNTESTED))
        if guess.labels:
            odds = {name: {value: UNTESTED} for name, value in guess.labels.items()}
            own = replace(own, label_odds={**own.label_odds, **odds})
        return own


def _vote(suggestions: Sequence[Suggestion], learned: Learned) -> Suggestion:
    states = [each.state for each in suggestions if each.state is not None and not learned.state]
    acts = [{act.key: act for act in each.acts} for each in suggestions if each.acts is not None and not learned.acts]
    intents = [each.intents for each in suggestions if each.intents is not None and not learned.intents]
    labels = _commonest([each.labels for each in suggestions])
    return Suggestion(
        _majority(states) if states else None,
        tuple(_majority(acts).values()) if acts else None,
        intents=tuple(_majority([dict.fromkeys(each) for each in intents])) if intents else None,
        labels={name: value for name, value in labels.items() if name not in learned.labels},
        source="",
    )


def _commonest(guesses: Sequence[Mapping[Key, Value]]) -> dict[Key, Value]:
    """Each key's commonest value. A tie goes to the first source."""
    counts: dict[Key, Counter[Value]] = {}
    for guess in guesses:
        for key, value in guess.items():
            counts.setdefault(key, Counter())[value] += 1
    return {key: values.most_common(1)[0][0] for key, values in counts.items()}


def _majority(guesses: Sequence[Mapping[Key, Value]]) -> dict[Key, Value]:
    """The commonest values of the keys that at least half of the guesses have."""
    backers = Counter(key for guess in guesses for key in guess)
    return {key: value for key, value in _commonest(guesses).items() if 2 * backers[key] >= len(guesses)}
