"""Which of a model's proposals go into a file, how sure each is said to be, and how the native format writes them.

A proposal is written only where a label is lacking. Intents and dialog labels are lacking only in a project that has
some, so a corpus without them is complete with its states and acts.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from turnwise.storage.layers import ACTS, act_to_json
from turnwise.storage.records import Act, Dialog, Proposal, Turn, nest
from turnwise.storage.schema import Schema


@dataclass(frozen=True)
class TurnOffer:
    """A proposal for a turn that lacks a label."""

    proposal: Proposal
    # P(no proposed state needs an edit, from the last labeled state up to this one). A turn's own confidence takes the
    # state before it as right, so it stays high while an earlier mistake is carried on.
    cumulative: float
    confidence: float  # the figure for a threshold


@dataclass(frozen=True)
class Proposed:
    """A dialog with what a model offers in place of the labels that it lacks."""

    dialog: Dialog
    turns: Mapping[int, TurnOffer] = field(default_factory=dict)  # by the turn's index
    labels: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # each one's value and its probability

    @classmethod
    def of(cls, dialog: Dialog, proposals: Sequence[Proposal] | None) -> "Proposed":
        if not proposals:
            return cls(dialog)
        turns, before = {}, 1.0
        for index, (turn, proposal) in enumerate(zip(dialog.turns, proposals, strict=True)):
            cumulative = before * float(proposal.turn_confidence)
            before = cumulative if turn.state is None else 1.0
            if _lacks_label(turn, has_intents=bool(proposal.intents or proposal.intent_confidence)):
                turns[index] = TurnOffer(proposal, cumulative, _confidence(turn, proposal, cumulative))
        last = proposals[-1]
        labels = {name: last.labels[name] for name in _lacking_labels(dialog, last.labels)}
        return cls(dialog, turns, {name: (text, float(last.label_odds[name][text])) for name, text in labels.items()})

    def at_least(self, confidence: float) -> "Proposed":
        """Without the offers that are less sure than this."""
        turns = {index: offer for index, offer in self.turns.items() if offer.confidence >= confidence}
        return Proposed(self.dialog, turns, {name: each for name, each in self.labels.items() if each[1] >= confidence})

    def labels_to_json(self) -> dict[str, Any]:
        """The dialog's own "proposal"."""
        return {
            "labels": {name: value for name, (value, _) in self.labels.items()},
            "confidence": {name: p for name, (_, p) in self.labels.items()},
        }


def wants_proposals(dialog: Dialog, schema: Schema) -> bool:
    """Whether the dialog lacks a label that a model of this schema could propose."""
    has_intents = bool(schema.intents)
    return bool(_lacking_labels(dialog, schema.labels)) or any(_lacks_label(t, has_intents) for t in dialog.turns)


def is_dialog_proposal(value: Any) -> bool:
    """Whether a dialog's "proposal" is one that `labels_to_json` wrote, and not a key of the user's own."""
    return isinstance(value, dict) and value.keys() == {"labels", "confidence"}


def offer_to_json(offer: TurnOffer) -> dict[str, Any]:
    """A turn's "proposal"."""
    proposal = offer.proposal
    alternatives = {
        slot: [{"value": value, "confidence": float(p)} for value, p in ranked]
        for slot, ranked in proposal.alternatives.items()
        if ranked
    }
    return {
        "state": nest(proposal.state),
        "acts": ACTS.to_json(proposal.acts),
        "intents": list(proposal.intents),
        "confidence": {
            "turn": float(proposal.turn_confidence),
            "cumulative": offer.cumulative,
            "state": nest({slot: float(p) for slot, p in proposal.slot_confidence.items()}),
            "acts": [act_to_json(Act(*act)) | {"confidence": float(p)} for act, p in proposal.act_confidence.items()],
            "intents": {intent: float(p) for intent, p in proposal.intent_confidence.items()},
        },
        "alternatives": nest(alternatives),
        "states": [{"state": nest(state), "confidence": float(p)} for state, p in proposal.states],
        "model": proposal.model,
    }


def _lacks_label(turn: Turn, has_intents: bool) -> bool:
    return turn.state is None or turn.acts is None or (has_intents and turn.intents is None)


def _lacking_labels(dialog: Dialog, names: Iterable[str]) -> list[str]:
    """`{}` is a label, which says that none of the names applies."""
    return [] if dialog.labels == {} else [name for name in names if name not in (dialog.labels or ())]


def _confidence(turn: Turn, proposal: Proposal, cumulative: float) -> float:
    """That of the state or, if the turn has one, of its least sure act. A less sure intent lowers it."""
    figures = [1.0]
    if turn.state is None:
        figures.append(cumulative)
    elif turn.acts is None:
        figures += _sureness((act.key for act in proposal.acts), proposal.act_confidence)
    if turn.intents is None:
        figures += _sureness(proposal.intents, proposal.intent_confidence)
    return float(min(figures))


def _sureness(proposed: Iterable[Any], odds: Mapping[Any, float]) -> list[float]:
    """The confidence in each item, proposed or left out. Else a proposal of none would pass any threshold."""
    made = {key: odds.get(key, 0.0) for key in proposed}
    return [*made.values(), *(1 - p for key, p in odds.items() if key not in made)]
