"""The other correct spellings of a turn's values, which Schema-Guided, MultiWOZ 2.2 and ConvLab list.

They are kept in `Turn.extra` with the label that they came with, and count only while the turn still has that label.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from turnwise.storage.records import Slot, State, fold

KEY = "value_spellings"


def choose(listed: Mapping[Slot, Sequence[str]], before: State) -> dict[Slot, str]:
    """One spelling for each slot: the one that it had before while that is listed, and else the first."""
    return {slot: before[slot] if before.get(slot) in each else each[0] for slot, each in listed.items()}


def to_extra(state: State, listed: Mapping[Slot, Sequence[str]]) -> dict[str, Any]:
    """The entry of `Turn.extra` for the slots that have more than one spelling."""
    records = [
        {"domain": slot.domain, "slot": slot.name, "values": values}
        for slot, label in state.items()
        if len(values := list(dict.fromkeys((label, *listed.get(slot, ()))))) > 1
    ]
    return {KEY: records} if records else {}


def right_spellings(state: State, extra: Mapping[str, Any]) -> dict[Slot, list[str]]:
    """Each slot's label, and then its other spellings. A renamed slot finds its spellings by its label."""
    right = {slot: [label] for slot, label in state.items()}
    records = extra.get(KEY)
    listed = {}
    for record in records if isinstance(records, list) else ():
        match record:
            case {"domain": str(domain), "slot": str(name), "values": [str(label), *others]}:
                listed[Slot(domain, name)] = fold(label), [each for each in others if isinstance(each, str)]
    renamed = dict(each for slot, each in listed.items() if slot not in state)
    for slot, label in state.items():
        original, others = listed.get(slot) or (fold(label), renamed.get(fold(label), []))
        right[slot] += others if original == fold(label) else []
    return right
