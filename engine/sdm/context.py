"""All that is known when a turn is proposed: its text, and the earlier turns with their states and acts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from turnwise.engine.sdm.mentions.message import SILENCE, Message
from turnwise.engine.sdm.mentions.spans import SpanFinder
from turnwise.engine.sdm.mentions.utterance import Utterance
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.words import key_of
from turnwise.storage.records import (
    DONTCARE,
    Act,
    ActKey,
    Changes,
    Slot,
    State,
    Turn,
    TurnHypotheses,
    apply_changes,
    changes_between,
)

# How many earlier turns are remembered. The state itself is never forgotten.
MEMORY = 16


@dataclass(frozen=True)
class PreviousTurn:
    """A finished turn, with its labels or else the proposals made for it."""

    user: Message
    system: Message
    state: State
    changes: Changes
    acts: Sequence[ActKey]
    domain: str  # under discussion; empty before the first
    valued: Sequence[Act] = ()  # the acts again, with their values

    @cached_property
    def adopted(self) -> bool:
        """Whether the state took a name that the user did not say. That is a habit of whoever labels the dialog."""
        said = {each.key for mentions in self.user.mentions.values() for each in mentions}
        return any(len(value) > len(DONTCARE) and key_of(value) not in said for value in self.changes.values())


OPENING = PreviousTurn(SILENCE, SILENCE, {}, {}, (), "")


@dataclass(frozen=True)
class TurnContext:
    """A turn with the turns before it. Where its messages are long, `user` and `answer` are one window of each."""

    messages: tuple[Message, Message]  # the user's and the answer
    past: Sequence[PreviousTurn]  # the latest first
    lexicon: Lexicon
    recent: bool = True  # false in training, for all but the dialogs that were labeled last
    window: int = 0

    @cached_property
    def user(self) -> Utterance:
        return self.messages[0].window(self.window)

    @cached_property
    def answer(self) -> Utterance:
        return self.messages[1].window(self.window)

    def windows(self) -> list["TurnContext"]:
        """The turn through each of its windows."""
        count = max(len(message.windows) for message in self.messages)
        return [self if index == self.window else replace(self, window=index) for index in range(count)]

    @cached_property
    def fingerprint(self) -> tuple[object, ...]:
        """All of the context but the state so far. Where two are equal, so are their cues and their focus."""
        return self.messages, [(turn.user, turn.system, turn.changes, turn.valued, turn.domain) for turn in self.past]

    def says(self, value: str) -> bool:
        earlier = (message for turn in self.past for message in (turn.user, turn.system))
        return any(message.says(value) for message in (*self.messages, *earlier))

    @cached_property
    def last(self) -> PreviousTurn:
        """The turn before."""
        return self.past[0] if self.past else OPENING

    @cached_property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(slot.domain for slot in self.lexicon.slots))

    @cached_property
    def visited(self) -> list[str]:
        """The domains discussed so far, the latest first."""
        return list(dict.fromkeys(turn.domain for turn in self.past if turn.domain))

    @cached_property
    def filled(self) -> list[Slot]:
        """The slots that the remembered turns have set, the latest first."""
        return list(dict.fromkeys(slot for turn in self.past for slot in sorted(turn.changes) if turn.changes[slot]))

    @cached_property
    def spoken_of(self) -> frozenset[str]:
        """The stems of the user's earlier messages."""
        return frozenset().union(*(turn.user.stems for turn in self.past))

    def finish(self, state: State, acts: Collection[Act]) -> PreviousTurn:
        """This turn as later ones see it, once it has this state and these acts."""
        changes = changes_between(self.last.state, state)
        votes = Counter(slot.domain for slot, value in changes.items() if value)
        votes.update(dict.fromkeys((act.domain for act in acts if act.domain in self.domains), 2))
        # A turn that touches two domains is usually leaving the one it was in.
        domain = max(sorted(votes), key=lambda name: (votes[name], name != self.last.domain), default=self.last.domain)
        return PreviousTurn(*self.messages, state, changes, sorted({act.key for act in acts}), domain, tuple(acts))

    def history(self, finished: PreviousTurn) -> tuple[PreviousTurn, ...]:
        """The next turn's past."""
        return (finished, *self.past[: MEMORY - 1])


@dataclass(frozen=True)
class SourceTurn:
    """A source's hypotheses for a turn, with the state that it had reached before, which may differ from the labels."""

    hypotheses: TurnHypotheses
    before: State


def sources_by_turn(by_source: Mapping[str, Sequence[TurnHypotheses]], turns: int) -> list[dict[str, SourceTurn]]:
    """For each turn of a dialog, the sources that have hypotheses for it."""
    found: list[dict[str, SourceTurn]] = [{} for _ in range(turns)]
    for source, own in by_source.items():
        state: State = {}
        for turn, hypotheses in zip(found, own, strict=False):
            turn[source] = SourceTurn(hypotheses, state)
            state = apply_changes(state, hypotheses.changes)
    return found


def texts_of(turns: Sequence[Turn]) -> list[tuple[str, str, str]]:
    """For each turn, the system's message before it, the user's and the answer."""
    before = ["", *(turn.system for turn in turns)]
    return [(prompt, turn.user, turn.system) for prompt, turn in zip(before, turns, strict=False)]


def read_turn(texts: tuple[str, str, str], lexicon: Lexicon, spans: SpanFinder) -> tuple[Message, Message]:
    before, user, answer = texts
    return (
        Message.read(user, before, lexicon, spans, by_user=True),
        Message.read(answer, user, lexicon, spans, by_user=False),
    )
