"""Where two labelings of one dialog differ, and the labeling that a choice at each difference makes.

Where a layer carries over, as the state does, one disagreement shows in every later turn. Such a run of turns is one
difference. A label that only one side has is no difference: it fills the other's gap.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnwise.storage.layers import LAYERS, LabelLayer, labels_of
from turnwise.storage.records import Labels, Subject, Turn, TurnLabels, fold

Labeling = Sequence[Labels | Turn]


@dataclass(frozen=True)
class Difference:
    """One subject on which two labelings disagree, over a run of turns."""

    layer: LabelLayer[Any]
    subject: Subject
    turns: range
    # A slot's value, or the value of each use of an act, which may be "". No values mean that it is absent.
    ours: tuple[str, ...]
    theirs: tuple[str, ...]


def differences(ours: Labeling, theirs: Labeling, *, exact: bool = False) -> list[Difference]:
    """The differences by turn, then by layer. Unless `exact`, values are compared trimmed and case-folded."""
    found = (each for layer in LAYERS for each in _in_layer(layer, ours, theirs, str if exact else fold))
    return sorted(found, key=lambda each: (each.turns.start, LAYERS.index(each.layer), each.subject))


def gaps(ours: Labeling, theirs: Labeling) -> list[int]:
    """The turns where they have a layer that we lack."""
    return [
        turn
        for turn, (one, other) in enumerate(zip(ours, theirs, strict=True))
        if any(layer.of(one) is None and layer.of(other) is not None for layer in LAYERS)
    ]


def filled(ours: TurnLabels, theirs: TurnLabels) -> dict[str, Any]:
    """Our labels of a turn by layer, with theirs where we have none."""
    return labels_of(theirs) | {name: label for name, label in labels_of(ours).items() if label is not None}


def merged(ours: Labeling, theirs: Labeling, taken: Iterable[Difference]) -> list[Labels]:
    """Our labels with their gaps filled, and with their side of the `taken` differences."""
    turns = [filled(one, other) for one, other in zip(ours, theirs, strict=True)]
    for difference in taken:
        layer, subject = difference.layer, difference.subject
        for turn in difference.turns:
            kept = [item for item in layer.items(turns[turn][layer.name]) if item[0] != subject]
            chosen = [item for item in layer.items_in(theirs[turn]) if item[0] == subject]
            turns[turn][layer.name] = layer.from_items(kept + chosen)
    return [Labels(**labels) for labels in turns]


def _in_layer(layer: LabelLayer[Any], ours: Labeling, theirs: Labeling, form: Callable[[str], str]) -> list[Difference]:
    found: list[Difference] = []
    latest: dict[tuple[Any, ...], int] = {}  # the index in `found` of each disagreement
    for turn, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if layer.of(one) is None or layer.of(other) is None:
            continue
        sides = layer.items_in(one), layer.items_in(other)
        left, right = ({(subject, form(value)) for subject, value in side} for side in sides)
        for subject in {subject for subject, _ in left ^ right}:
            our_values, their_values = (tuple(value for key, value in side if key == subject) for side in sides)
            disagreement = (subject, tuple(map(form, our_values)), tuple(map(form, their_values)))
            index = latest.get(disagreement)
            if layer.carries_over and index is not None and found[index].turns.stop == turn:
                found[index] = replace(found[index], turns=range(found[index].turns.start, turn + 1))
            else:
                latest[disagreement] = len(found)
                found.append(Difference(layer, subject, range(turn, turn + 1), our_values, their_values))
    return found
