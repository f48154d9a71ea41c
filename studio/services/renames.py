"""Apply the schema's renames to the unsaved labels of an open dialog, by the rules of storage/names.py."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from turnwise.storage.names import Name, Names, Translation
from turnwise.storage.records import Dialog, Slot, State, Turn, apply_changes
from turnwise.studio.services import editor_messages
from turnwise.studio.services.editor_messages import ActChip, EditedTurn, LabelsJson, ValueChip

Chip = TypeVar("Chip", bound=ValueChip | ActChip)

UNDONE = "A merge was undone, or a backup restored, while this dialog was open."


@dataclass(frozen=True)
class Meaning:
    """What saving a label would store, and whether that name was removed from the schema."""

    stored: ValueChip | ActChip
    removed: bool


@dataclass(frozen=True)
class Renamed:
    """Unsaved labels in the current names, with a notice if the person should look at them again."""

    versions: list[list[EditedTurn]]
    renames: list[int]
    # The stored labels, or None if the dialog was saved again since the edits began.
    opened: list[LabelsJson] | None
    notice: str


def numbers(names: Names) -> list[int]:
    """The renames in effect. An undone merge leaves the list, so its last number alone would not tell."""
    return [rename.number for rename in names.renames]


def meaning(chip: ValueChip | ActChip, names: Names) -> Meaning:
    stored = _renamed(chip, names)
    name = _name(stored)
    return Meaning(stored, names.is_removed(name.head if name.act else name))


def follow(request: editor_messages.FollowRequest, names: Names, stored: Dialog | None) -> Renamed:
    """Rename each version of the labels.

    `stored` is the dialog as it is stored now, or None if it was saved again since the labels were opened.
    """
    missed = Translation([rename for rename in names.renames if rename.number not in request.renames])
    versions = [_translated(turns, missed) for turns in request.versions]
    notices = []
    if lost := _lost(request.versions[0], missed):
        notices.append(f"Two slots were merged, and {', '.join(lost)} gave way.")
    if set(request.renames) - set(numbers(names)):
        notices.append(UNDONE)
        if stored:
            opened = missed.dialog(editor_messages.with_labels(stored, request.opened))
            versions = [list(_rebased(turns, opened.turns, stored.turns)) for turns in versions]
    typed = dict.fromkeys(_name(chip) for turn in versions[0] for chip in _chips(turn))
    notices += [f"{name} is now called {names.name(name)}." for name in typed if names.name(name) != name]
    current = editor_messages.labels_json(stored) if stored else None
    return Renamed([_translated(turns, names) for turns in versions], numbers(names), current, " ".join(notices))


def _chips(turn: EditedTurn) -> list[ValueChip | ActChip]:
    return [*turn.changes, *turn.acts]


def _name(chip: ValueChip | ActChip) -> Name:
    return Name(chip.domain, chip.act if isinstance(chip, ActChip) else None, chip.slot, chip.value)


def _renamed(chip: Chip, by: Translation) -> Chip:
    name = by.name(_name(chip)) or _name(chip)
    return chip.model_copy(update={part: text for part, text in name._asdict().items() if text is not None})  # type: ignore[return-value]


def _renamed_acts(chips: Sequence[ActChip], by: Translation) -> list[ActChip]:
    renamed = {_name(each): each for each in (_renamed(chip, by) for chip in chips)}
    return [renamed[Name.of(act.key, act.value)] for act in by.acts(editor_messages.acts_of(chips))]


def _states(turns: Sequence[EditedTurn]) -> Iterator[State]:
    state: State = {}
    for turn in turns:
        yield (state := apply_changes(state, editor_messages.values_of(turn.changes)))


def _changes(before: State, after: State, chips: Sequence[ValueChip]) -> list[ValueChip]:
    """The chips that lead from one state to the other. Those of `chips` that still hold keep their marks."""
    slots = {Slot(chip.domain, chip.slot): chip for chip in chips}
    changes = {slot: chip for slot, chip in slots.items() if after.get(slot, "") == chip.value}
    for slot in {**after, **before}:
        if slot not in changes and before.get(slot) != after.get(slot):
            changes[slot] = ValueChip(domain=slot.domain, slot=slot.name, value=after.get(slot, ""))
    return list(changes.values())


def _translated(turns: Sequence[EditedTurn], by: Translation) -> list[EditedTurn]:
    states: list[State] = [{}, *map(by.state, _states(turns))]
    translated = []
    for turn, before, after in zip(turns, states, states[1:], strict=False):
        if shown := turn.proposal:
            changes = [_renamed(chip, by) for chip in shown.changes]
            shown = shown.model_copy(update={"changes": changes, "acts": _renamed_acts(shown.acts, by)})
        changes = _changes(before, after, [_renamed(chip, by) for chip in turn.changes])
        update = {"changes": changes, "acts": _renamed_acts(turn.acts, by), "proposal": shown}
        translated.append(turn.model_copy(update=update))
    return translated


def _lost(turns: Sequence[EditedTurn], by: Translation) -> list[str]:
    """The values that a merge of two slots pushes out of a state."""
    lost: dict[str, None] = {}
    for state in _states(turns):
        kept = by.state(state)
        for name in (Name.of(slot, value) for slot, value in state.items()):
            if (now := by.name(name)) and kept[now.as_slot] != now.value:
                lost[str(name)] = None
    return list(lost)


def _rebased(turns: Sequence[EditedTurn], opened: Sequence[Turn], stored: Sequence[Turn]) -> Iterator[EditedTurn]:
    """A three-way merge: the person's edits of the labels as they were `opened`, made to the `stored` ones."""
    before: State = {}
    for turn, state, old, new in zip(turns, _states(turns), opened, stored, strict=True):
        after = _merged(state, old.state or {}, new.state or {})
        gone, come = (set(one.acts or ()) - set(other.acts or ()) for one, other in ((old, new), (new, old)))
        own = dict(zip(editor_messages.acts_of(turn.acts), turn.acts, strict=True))
        acts = [chip for act, chip in own.items() if act not in gone]
        acts += [
            ActChip.model_validate(editor_messages.act_json(act))
            for act in new.acts or ()
            if act in come and act not in own
        ]
        yield turn.model_copy(update={"changes": _changes(before, after, turn.changes), "acts": acts})
        before = after


def _merged(own: State, old: State, new: State) -> Mapping[Slot, str]:
    return apply_changes(new, {slot: own.get(slot, "") for slot in {**old, **own} if own.get(slot) != old.get(slot)})
