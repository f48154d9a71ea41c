"""Nodes for turns, labels and the differences between two labelings, for the Review tab and a dialog's history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turnwise.storage.differences import Difference
from turnwise.storage.layers import ACTS, INTENTS, LABELS, STATE, LabelLayer
from turnwise.storage.records import (
    ActKey,
    Dialog,
    Intent,
    Labeled,
    LabelName,
    Labels,
    Slot,
    State,
    Subject,
    Turn,
    changes_between,
)
from turnwise.studio.formatting import absence, subject_words
from turnwise.studio.web.ui.nodes import Node, node, note


@dataclass(frozen=True)
class Kind:
    """How the page speaks of one layer's subjects."""

    layer: LabelLayer[Any]
    noun: str
    style: str  # of its chips

    @property
    def title(self) -> str:
        return f"{self.noun.capitalize()}s"


KINDS = {
    Slot: Kind(STATE, "slot", "chip"),
    ActKey: Kind(ACTS, "act", "chip act"),
    Intent: Kind(INTENTS, "intent", "chip intent"),
    LabelName: Kind(LABELS, "dialog label", "chip label"),
}


def turn_words(turns: range) -> str:
    if not turns:
        return "Whole dialog"
    return f"Turn {turns.start + 1}" if len(turns) == 1 else f"Turns {turns.start + 1}–{turns.stop}"


def chip(subject: Subject, value: str = "") -> Node:
    words = node("bdi", subject_words(subject)), node("b", value, dir="auto") if value else None
    return node("span", *words, style=KINDS[type(subject)].style)


def side(difference: Difference, values: Sequence[str]) -> Node:
    """What one of the two says at a difference."""
    subject = difference.subject
    if values:
        return chip(subject, ", ".join(filter(None, values)))
    return node("span", node("s", subject_words(subject)), node("i", absence(subject)), style="chip lacking")


def turn_chips(before: State, labels: Labels | Turn) -> list[tuple[Subject, Node]]:
    """A turn's intents, its changes of state and its acts, each with its subject."""
    changes = {} if labels.state is None else changes_between(before, labels.state)
    values = [(slot, value or "(withdrawn)") for slot, value in changes.items()]
    items = [*INTENTS.items_in(labels), *values, *ACTS.items_in(labels)]
    return [(subject, chip(subject, value)) for subject, value in items]


def label_chips(labeled: Labeled) -> dict[str, Node]:
    """The labels of a whole dialog, by name."""
    chips = {name: chip(LabelName(name), value) for name, value in (labeled.labels or {}).items()}
    for name in labeled.bulk_labels:
        chips[name]["children"].append(node("small", "in bulk"))
    return chips


def whole_row(body: Node) -> Node:
    """A row for the labels of the whole dialog, to stand above those of its turns."""
    return node("div", node("span"), note("Whole dialog"), body, style="compared")


def states_before(turns: Sequence[Labels | Turn]) -> list[State]:
    """For each turn, the last state that was labeled before it."""
    states: list[State] = [{}]
    for turn in turns[:-1]:
        states.append(states[-1] if turn.state is None else turn.state)
    return states


def quoted(subject: Subject, turn: Turn) -> str:
    """The message of a turn that a label of this subject is about."""
    return turn.system if isinstance(subject, ActKey) else turn.user


def place_of(subject: Subject, dialog: Dialog, turn: int) -> tuple[str, int]:
    """Where a label stands, in words and as the editor numbers it. A dialog's own come after its last turn."""
    return ("Whole dialog", len(dialog.turns)) if isinstance(subject, LabelName) else (f"Turn {turn + 1}", turn)


def utterances(turn: Turn) -> Node:
    sides = (("user", turn.user), ("system", turn.system))
    bubbles = (
        node("div", node("span", who, style="side"), node("p", text, style="bubble", dir="auto"), style=f"says {who}")
        for who, text in sides
        if text
    )
    return node("div", *bubbles, style="spoken")
