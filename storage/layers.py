"""The label layers of a turn, such as its state and its acts.

A layer says how its label breaks into items, each a subject with a value, and how the native format writes it. Storing,
comparing, renaming, checking and counting edits work on the items, and so for every layer.

To add a layer, write its class here, add it to `LAYERS`, and give `records.TurnLabels` a field of its name.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text
from turnwise.storage.records import (
    Act,
    ActKey,
    Dialog,
    Proposal,
    Slot,
    State,
    Subject,
    TurnLabels,
    check_length,
    check_name,
    check_room,
    check_text,
    fold,
    nest,
)

Label = TypeVar("Label")
# A subject with its value, which may be "".
Item = tuple[Any, str]


class LabelLayer(ABC, Generic[Label]):
    """One kind of label on a turn."""

    # The field of `TurnLabels` and `Proposal`, and the key in revisions and native files.
    name: str
    # What the items are about. The schema lists these, and renames apply to them.
    subject: type[Subject]
    # Whether the label maps each subject to one value, so that a changed value is an edit and "" means absent.
    is_mapping = False
    # Whether the label holds until a later turn changes it.
    carries_over = False

    @abstractmethod
    def items(self, label: Label) -> Collection[Item]:
        """The label's subjects with their values, in order."""

    @abstractmethod
    def from_items(self, items: Iterable[Item]) -> Label:
        """The inverse of `items`."""

    @abstractmethod
    def to_json(self, label: Label) -> Any:
        """The label as the native format writes it."""

    @abstractmethod
    def from_json(self, value: Any) -> Label:
        """The label in a native file. Raises `BadInput` if it has another shape."""

    def of(self, turn: TurnLabels | Proposal) -> Label | None:
        """This layer's label, or None where the turn has none or the model proposes none."""
        return getattr(turn, self.name, None)

    def items_in(self, turn: TurnLabels | Proposal) -> Collection[Item]:
        label = self.of(turn)
        return () if label is None else self.items(label)

    def edits(self, proposed: Label | None, label: Label) -> int:
        """How many subjects must be added, changed or removed. Values are compared trimmed and case-folded."""
        return len({subject for subject, _ in self._scored(proposed) ^ self._scored(label)})

    def count_edits(self, turns: Sequence[TurnLabels], proposals: Sequence[Proposal]) -> tuple[int, int]:
        """The edits that a dialog's proposals need, and those that the blank editor needs."""
        edits, blank_edits, blank = 0, 0, None
        for turn, proposal in zip(turns, proposals, strict=True):
            if (label := self.of(turn)) is not None:
                edits += self.edits(self.of(proposal), label)
                blank_edits += self.edits(blank, label)
                blank = label if self.carries_over else None
        return edits, blank_edits

    def check(self, label: Label) -> None:
        """Raise `BadInput` unless the label's names and values can be stored."""
        (_check_slots if self.subject is Slot else _check_acts)(self.items(label))

    def _scored(self, label: Label | None) -> set[Item]:
        items = () if label is None else self.items(label)
        if self.is_mapping:
            return {(subject, folded) for subject, value in items if (folded := fold(value))}
        return {(subject, "") for subject, _ in items}


class StateLayer(LabelLayer[State]):
    """The belief state after the user's message."""

    name = "state"
    subject = Slot
    is_mapping = True
    carries_over = True

    def items(self, label: State) -> Collection[Item]:
        return label.items()

    def from_items(self, items: Iterable[Item]) -> State:
        return dict(items)

    def to_json(self, label: State) -> dict[str, dict[str, str]]:
        return nest(label)

    def from_json(self, value: Any) -> State:
        state = {}
        for domain, slots in as_object(value, '"state"').items():
            if not isinstance(slots, dict):
                slots = as_optional_object(slots, f"the state's domain {domain[:60]!r}")
            for name, given in slots.items():
                text = given if isinstance(given, str) else as_text(given, f"the value of {domain[:60]}.{name[:60]}")
                if text.strip():
                    state[_slot(domain, name)] = text
        return state


class ActsLayer(LabelLayer[tuple[Act, ...]]):
    """The dialog acts of the system's answer."""

    name = "acts"
    subject = ActKey

    def items(self, label: tuple[Act, ...]) -> Collection[Item]:
        return [(_act_key(act.domain, act.act, act.slot), act.value) for act in label]

    def from_items(self, items: Iterable[Item]) -> tuple[Act, ...]:
        return tuple([Act(domain, act, slot, value) for (domain, act, slot), value in items])

    def to_json(self, label: tuple[Act, ...]) -> list[dict[str, str]]:
        return [act_to_json(act) for act in label]

    def from_json(self, value: Any) -> tuple[Act, ...]:
        try:
            return msgspec.convert(as_list(value, '"acts"'), _ACTS)
        except (msgspec.ValidationError, UnicodeError):
            # msgspec takes only acts that are all text and have a domain.
            return tuple(map(act_from_json, value))


STATE, ACTS = StateLayer(), ActsLayer()

LAYERS: tuple[LabelLayer[Any], ...] = (
    STATE,
    ACTS,
)

# Subjects repeat, and finding one is quicker than making it.
_slot, _act_key = lru_cache(maxsize=4096)(Slot), lru_cache(maxsize=4096)(ActKey)
_ACTS = tuple[Act, ...]


def act_to_json(act: Act) -> dict[str, str]:
    record = {"domain": act.domain, "act": act.act}
    if act.slot:
        record["slot"] = act.slot
    if act.value:
        record["value"] = act.value
    return record


def act_from_json(value: Any) -> Act:
    record = as_object(value, "an act")
    return Act(
        as_text(record.get("domain"), "an act's domain"),
        as_text(record.get("act"), "an act's name"),
        as_text(record.get("slot"), "an act's slot"),
        as_text(record.get("value"), "an act's value"),
    )


def labels_of(turn: TurnLabels) -> dict[str, Any]:
    """The turn's labels by layer, as keywords for `Turn`, `Labels` or `dataclasses.replace`."""
    return {layer.name: layer.of(turn) for layer in LAYERS}


def check_labels(turn: TurnLabels) -> None:
    for layer in LAYERS:
        if label := layer.of(turn):
            layer.check(label)


def check_dialog(dialog: Dialog) -> None:
    """Raise `BadInput` unless the dialog's id, messages and labels can be stored."""
    check_name(dialog.id, "the dialog's id")
    check_length(len(dialog.turns))
    longest, has_labels = limits.MESSAGE_CHARACTERS, dialog.has_labels
    for number, turn in enumerate(dialog.turns, 1):
        try:
            said = turn.user + turn.system
            if len(said) > longest or not said.isascii():
                check_text(turn.user, "the user's message", longest)
                check_text(turn.system, "the system's message", longest)
            if has_labels:
                check_labels(turn)
        except BadInput as error:
            raise BadInput(f"turn {number}: {error}") from None


def _check_slots(items: Collection[Item]) -> None:
    check_room("slots", len(items))
    for (domain, name), value in items:
        # One test passes nearly all labels. Only the others are looked at part by part.
        whole = f"{domain}{name}{value}"
        if len(whole) > limits.NAME_CHARACTERS or not (whole.isascii() and domain.strip() and name.strip()):
            check_name(domain, "a domain's name")
            check_name(name, "a slot's name")
            check_text(value, "a slot's value", limits.VALUE_CHARACTERS)


def _check_acts(items: Collection[Item]) -> None:
    check_room("acts", len(items))
    for (domain, act, slot), value in items:
        whole = f"{domain}{act}{slot}{value}"
        if len(whole) > limits.NAME_CHARACTERS or not whole.isascii() or not act.strip():
            check_name(act, "an act's name")
            check_text(domain, "an act's domain", limits.NAME_CHARACTERS)
            check_text(slot, "an act's slot", limits.NAME_CHARACTERS)
            check_text(value, "an act's value", limits.VALUE_CHARACTERS)
