"""Where two labelings of one dialog differ, and the labeling that a choice at each difference makes.

A state carries over, so one disagreement shows in every later turn. Such a run of turns is one difference.
A label that only one side has is no difference: it fills the other's gap.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from turnwise.storage.records import ActKey, Labels, Slot, Turn, apply_changes, fold

Labeling = Sequence[Labels | Turn]


@dataclass(frozen=True)
class Difference:
    subject: Slot | ActKey
    turns: range
    # A slot's value, or the value of each use of an act, which may be "". No values mean that it is absent.
    ours: tuple[str, ...]
    theirs: tuple[str, ...]


def differences(ours: Labeling, theirs: Labeling, *, exact: bool = False) -> list[Difference]:
    """In the order of the turns, slots before acts. Unless `exact`, values are compared trimmed and case-folded."""
    form = str if exact else fold
    found = [*_in_states(ours, theirs, form), *_in_acts(ours, theirs, form)]
    return sorted(found, key=lambda each: (each.turns.start, isinstance(each.subject, ActKey), each.subject))


def gaps(ours: Labeling, theirs: Labeling) -> list[int]:
    """The turns where they have a kind of label that we lack."""
    return [
        turn
        for turn, (one, other) in enumerate(zip(ours, theirs, strict=True))
        if (one.state is None and other.state is not None) or (one.acts is None and other.acts is not None)
    ]


def merged(ours: Labeling, theirs: Labeling, taken: Iterable[Difference]) -> list[Labels]:
    """Our labels with their gaps filled, and with their side of the `taken` differences."""
    sides = list(zip(ours, theirs, strict=True))
    states = [other.state if one.state is None else one.state for one, other in sides]
    acts = [other.acts if one.acts is None else one.acts for one, other in sides]
    for difference in taken:
        subject = difference.subject
        for turn in difference.turns:
            if isinstance(subject, Slot):
                states[turn] = apply_changes(states[turn] or {}, {subject: (theirs[turn].state or {}).get(subject, "")})
            else:
                kept = (act for act in acts[turn] or () if act.key != subject)
                acts[turn] = (*kept, *(act for act in theirs[turn].acts or () if act.key == subject))
    return list(map(Labels, states, acts))


def _in_states(ours: Labeling, theirs: Labeling, form: Callable[[str], str]) -> Iterator[Difference]:
    # Where a side has no state, neither counts.
    states = [
        ({}, {}) if one.state is None or other.state is None else (one.state, other.state)
        for one, other in zip(ours, theirs, strict=True)
    ]
    for slot in {slot for sides in states for state in sides for slot in state}:
        start = 0
        for (one, other), run in groupby(tuple(form(state.get(slot, "")) for state in sides) for sides in states):
            end = start + len(list(run))
            if one != other:
                left, right = ((state[slot],) if slot in state else () for state in states[start])
                yield Difference(slot, range(start, end), left, right)
            start = end


def _in_acts(ours: Labeling, theirs: Labeling, form: Callable[[str], str]) -> Iterator[Difference]:
    for turn, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one.acts is None or other.acts is None:
            continue
        for key in {act.key for act in (*one.acts, *other.acts)}:
            left, right = (tuple(act.value for act in acts if act.key == key) for acts in (one.acts, other.acts))
            if set(map(form, left)) != set(map(form, right)):
                yield Difference(key, range(turn, turn + 1), left, right)
