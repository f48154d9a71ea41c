"""What the rest of Turnwise asks of q_φ and of p_θ, whichever preset trained them. Importing this loads no torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from turnwise.storage.records import ActKey, Dialog, Proposal, State, TurnHypotheses
from turnwise.storage.schema import Entity, Ontology


@dataclass(frozen=True)
class Exchange:
    user: str
    reply: str
    template: str  # the reply as p_θ wrote it, with placeholders
    state: State
    domain: str  # the one being discussed, or empty before there is one
    matches: int | None  # how many of its entities satisfy the state; None where it has no table
    entities: tuple[Entity, ...]  # the first few of them
    acts: tuple[ActKey, ...]


class InferenceModel(Protocol):
    def guess(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = False
    ) -> list[list[TurnHypotheses]]:
        """Each turn's hypotheses, for SDM to weigh."""

    def propose(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = True
    ) -> list[list[Proposal]]:
        """A proposal for every turn, given the labels before it, or else the model's own earlier guesses."""


class GenerativeModel(Protocol):
    def mask(self, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
        """Confine a p_θ that learned from unmasked replies to what these dialogs share. Any other ignores them."""

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        """The answer depends on the arguments alone, so any number of chats can share one bot."""

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        """The exchange as it grows: first with its state and acts and an empty reply, and last as `reply` gives it."""

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        """Answer each dialog's user messages end to end, reading none of its labels and none of its answers."""

    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        """−log p_θ(r | ≺) per token of the answers, given the dialogs' labels."""
