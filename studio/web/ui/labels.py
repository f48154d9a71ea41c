"""Nodes for turns, labels and the differences between two labelings, for the Review tab and a dialog's history."""

from collections.abc import Sequence

from turnwise.storage.differences import Difference
from turnwise.storage.records import ActKey, Labels, Slot, State, Turn, changes_between
from turnwise.studio.formatting import subject_words
from turnwise.studio.web.ui.nodes import Node, node


def turn_words(turns: range) -> str:
    return f"Turn {turns.start + 1}" if len(turns) == 1 else f"Turns {turns.start + 1}–{turns.stop}"


def chip(subject: Slot | ActKey, value: str = "") -> Node:
    style = "chip" if isinstance(subject, Slot) else "chip act"
    return node(
        "span", node("bdi", subject_words(subject)), node("b", value, dir="auto") if value else None, style=style
    )


def side(difference: Difference, values: Sequence[str]) -> Node:
    """What one of the two says at a difference."""
    if values:
        return chip(difference.subject, ", ".join(filter(None, values)))
    absence = "not set" if isinstance(difference.subject, Slot) else "absent"
    return node("span", node("s", subject_words(difference.subject)), node("i", absence), style="chip lacking")


def turn_chips(before: State, labels: Labels | Turn) -> list[tuple[Slot | ActKey, Node]]:
    """A turn's changes of state and its acts, each with its subject."""
    changes = {} if labels.state is None else changes_between(before, labels.state)
    chips: list[tuple[Slot | ActKey, Node]] = [
        (slot, chip(slot, value or "(withdrawn)")) for slot, value in changes.items()
    ]
    return chips + [(act.key, chip(act.key, act.value)) for act in labels.acts or ()]


def states_before(turns: Sequence[Labels | Turn]) -> list[State]:
    """For each turn, the last state that was labeled before it."""
    states: list[State] = [{}]
    for turn in turns[:-1]:
        states.append(states[-1] if turn.state is None else turn.state)
    return states


def utterances(turn: Turn) -> Node:
    sides = (("user", turn.user), ("system", turn.system))
    bubbles = (
        node("div", node("span", who, style="side"), node("p", text, style="bubble", dir="auto"), style=f"says {who}")
        for who, text in sides
        if text
    )
    return node("div", *bubbles, style="spoken")
