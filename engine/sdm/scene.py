"""All that is known when a turn is proposed: its text, and the earlier turns with their states and acts."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from turnwise.engine.sdm.reading import read
from turnwise.engine.sdm.spans import SpanFinder
from turnwise.engine.sdm.utterance import MAX_CHARACTERS, SILENCE, Utterance
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.words import key_of
from turnwise.storage.records import DONTCARE, ActKey, Changes, State, Turn, changes_between

# How many earlier turns are remembered. The state itself carries on for ever.
MEMORY = 16


@dataclass(frozen=True)
class Past:
    """A finished turn, with its labels or else the proposals made for it."""

    user: Utterance
    system: Utterance
    state: State
    changes: Changes
    acts: Sequence[ActKey]
    domain: str  # under discussion; empty before the first

    @cached_property
    def adopted(self) -> bool:
        """Whether the state took a name that the user did not say. That is a habit of whoever labels the dialog."""
        said = {each.key for sightings in self.user.sightings.values() for each in sightings}
        return any(len(value) > len(DONTCARE) and key_of(value) not in said for value in self.changes.values())


OPENING = Past(SILENCE, SILENCE, {}, {}, (), "")


@dataclass(frozen=True)
class Scene:
    user: Utterance
    answer: Utterance
    past: Sequence[Past]  # the latest first
    lexicon: Lexicon
    recent: bool = True  # false in training, for all but the dialogs that were labeled last

    @property
    def last(self) -> Past:
        return self.past[0] if self.past else OPENING

    @cached_property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(slot.domain for slot in self.lexicon.slots))

    @cached_property
    def visited(self) -> list[str]:
        """The domains discussed so far, the latest first."""
        return list(dict.fromkeys(turn.domain for turn in self.past if turn.domain))

    def finish(self, state: State, acts: Collection[ActKey]) -> Past:
        changes = changes_between(self.last.state, state)
        votes = Counter(slot.domain for slot, value in changes.items() if value)
        votes.update(dict.fromkeys((act.domain for act in acts if act.domain in self.domains), 2))
        # A turn that touches two domains is usually leaving the one it was in.
        domain = max(sorted(votes), key=lambda name: (votes[name], name != self.last.domain), default=self.last.domain)
        return Past(self.user, self.answer, state, changes, sorted(acts), domain)

    def history(self, finished: Past) -> tuple[Past, ...]:
        """The next turn's past."""
        return (finished, *self.past[: MEMORY - 1])


def messages(turns: Sequence[Turn]) -> list[str]:
    return [text[:MAX_CHARACTERS] for turn in turns for text in (turn.user, turn.system)]


def read_turns(turns: Sequence[Turn], lexicon: Lexicon, spans: SpanFinder) -> list[tuple[Utterance, Utterance]]:
    utterances = [read(text, lexicon, spans.find(text, before)) for before, text in pairwise(["", *messages(turns)])]
    return list(zip(utterances[::2], utterances[1::2], strict=True))
