"""The label layers: a turn's state, acts and intents, and the labels of a whole dialog.

A layer says how its label breaks into items, each a subject with a value, and how the native format writes it. Storing,
comparing, renaming, checking and counting edits work on the items, and so for every layer.

To add a layer, write its class here, add it to `TURN_LAYERS`, and give `records.TurnLabels` a field of its name.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text
from turnwise.storage.records import (
    Act,
    ActKey,
    Dialog,
    Intent,
    Labeled,
    LabelName,
    Proposal,
    Slot,
    State,
    Status,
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
# What has a layer's label: a turn or a whole dialog, or a proposal for one.
Holder = TurnLabels | Labeled | Proposal


class LabelLayer(ABC, Generic[Label]):
    """One kind of label."""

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

    @abstractmethod
    def check(self, label: Label) -> None:
        """Raise `BadInput` unless the label's names and values can be stored."""

    def claims(self, value: Any) -> bool:
        """Whether this value, under the layer's key in a native file, is meant as its label, and is no unknown key."""
        return True

    def holders(self, labeled: Labeled) -> Sequence[Holder]:
        """The parts of a dialog that each have a label of this layer."""
        return labeled.turns

    def of(self, holder: Holder) -> Label | None:
        """This layer's label, or None where the holder has none or the model proposes none."""
        return getattr(holder, self.name, None)

    def items_in(self, holder: Holder) -> Collection[Item]:
        label = self.of(holder)
        return () if label is None else self.items(label)

    def is_used(self, labeled: Labeled) -> bool:
        """Whether the dialog has any label of this layer."""
        return any(self.of(holder) is not None for holder in self.holders(labeled))

    def is_complete(self, labeled: Labeled) -> bool:
        """Whether the dialog needs no more labels of this layer."""
        return None not in map(attrgetter(self.name), labeled.turns)

    def edits(self, proposed: Label | None, label: Label) -> int:
        """How many subjects must be added, changed or removed. Values are compared trimmed and case-folded."""
        return len({subject for subject, _ in self._scored(proposed) ^ self._scored(label)})

    def count_edits(self, labeled: Labeled, proposals: Sequence[Proposal]) -> tuple[int, int]:
        """The edits that a dialog's proposals need, and those that the blank editor needs."""
        edits, blank_edits, blank = 0, 0, None
        for turn, proposal in zip(labeled.turns, proposals, strict=True):
            if (label := self.of(turn)) is not None:
                edits += self.edits(self.of(proposal), label)
                blank_edits += self.edits(blank, label)
                blank = label if self.carries_over else None
        return edits, blank_edits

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

    def check(self, label: State) -> None:
        check_room(Slot, len(label))
        for (domain, name), value in label.items():
            # One test passes nearly all labels. Only the others are looked at part by part.
            whole = f"{domain}{name}{value}"
            if len(whole) > limits.NAME_CHARACTERS or not (whole.isascii() and domain.strip() and name.strip()):
                check_name(domain, "a domain's name")
                check_name(name, "a slot's name")
                check_text(value, "a slot's value", limits.VALUE_CHARACTERS)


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

    def check(self, label: tuple[Act, ...]) -> None:
        check_room(ActKey, len(label))
        for (domain, act, slot), value in self.items(label):
            whole = f"{domain}{act}{slot}{value}"
            if len(whole) > limits.NAME_CHARACTERS or not whole.isascii() or not act.strip():
                check_name(act, "an act's name")
                check_text(domain, "an act's domain", limits.NAME_CHARACTERS)
                check_text(slot, "an act's slot", limits.NAME_CHARACTERS)
                check_text(value, "an act's value", limits.VALUE_CHARACTERS)


class IntentsLayer(LabelLayer[tuple[str, ...]]):
    """What the user's message is for."""

    name = "intents"
    subject = Intent

    def items(self, label: tuple[str, ...]) -> Collection[Item]:
        return [(Intent(name), "") for name in label]

    def from_items(self, items: Iterable[Item]) -> tuple[str, ...]:
        return tuple([intent.name for intent, _ in items])

    def to_json(self, label: tuple[str, ...]) -> list[str]:
        return list(label)

    def claims(self, value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(name, str) and name.strip() for name in value)

    def from_json(self, value: Any) -> tuple[str, ...]:
        if not self.claims(value):
            raise BadInput('"intents" must be a list of names, such as ["check_balance"]')
        return tuple(value)

    def check(self, label: tuple[str, ...]) -> None:
        check_room(Intent, len(label))
        for name in label:
            check_name(name, "an intent's name")


class DialogLabelsLayer(LabelLayer[Mapping[str, str]]):
    """The labels of a whole dialog. Each is given by itself, so a name that a dialog lacks is unlabeled."""

    name = "labels"
    subject = LabelName
    is_mapping = True

    def holders(self, labeled: Labeled) -> Sequence[Holder]:
        return [labeled]

    def is_complete(self, labeled: Labeled) -> bool:
        return labeled.labels == {} or bool(labeled.checked_labels)

    def items(self, label: Mapping[str, str]) -> Collection[Item]:
        return [(LabelName(name), value) for name, value in label.items()]

    def from_items(self, items: Iterable[Item]) -> Mapping[str, str]:
        return {label.name: value for label, value in items}

    def to_json(self, label: Mapping[str, str]) -> dict[str, str]:
        return dict(label)

    def claims(self, value: Any) -> bool:
        if not isinstance(value, dict) or not all(name.strip() and isinstance(value[name], str) for name in value):
            return False
        # Blank values alone label nothing, and must not pass for the label `{}`.
        return not value or any(text.strip() for text in value.values())

    def from_json(self, value: Any) -> Mapping[str, str]:
        if not self.claims(value):
            raise BadInput('"labels" must give names their values, as in {"reason": "lost_card"}')
        return {name: text for name, text in value.items() if text.strip()}

    def check(self, label: Mapping[str, str]) -> None:
        check_room(LabelName, len(label))
        for name, value in label.items():
            check_name(name, "a dialog label's name")
            check_text(value, "a dialog label's value", limits.VALUE_CHARACTERS)

    def count_edits(self, labeled: Labeled, proposals: Sequence[Proposal]) -> tuple[int, int]:
        """How many of the checked labels the last turn's proposal has wrong, and how many there are."""
        checked, proposed = labeled.checked_labels, proposals[-1].labels if proposals else {}
        return sum(fold(proposed.get(name, "")) != fold(value) for name, value in checked.items()), len(checked)


STATE, ACTS, INTENTS, LABELS = StateLayer(), ActsLayer(), IntentsLayer(), DialogLabelsLayer()

TURN_LAYERS: tuple[LabelLayer[Any], ...] = (
    STATE,
    ACTS,
    INTENTS,
)
LAYERS: tuple[LabelLayer[Any], ...] = (*TURN_LAYERS, LABELS)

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
    return {layer.name: layer.of(turn) for layer in TURN_LAYERS}


def items_of(labeled: Labeled) -> Iterator[Item]:
    """Every item of a dialog's labels, of all layers."""
    return (item for layer in LAYERS for holder in layer.holders(labeled) for item in layer.items_in(holder))


def status_of(labeled: Labeled, main: LabelLayer[Any]) -> Status:
    """A dialog is labeled once it has the project's main layer throughout, and partial while it has any other label."""
    if main.is_complete(labeled):
        return "labeled"
    return "partial" if labeled.has_labels else "unlabeled"


def check_labels(turn: TurnLabels) -> None:
    for layer in TURN_LAYERS:
        if label := layer.of(turn):
            layer.check(label)


def check_dialog(dialog: Dialog) -> None:
    """Raise `BadInput` unless the dialog's id, messages and labels can be stored."""
    check_name(dialog.id, "the dialog's id")
    check_length(len(dialog.turns))
    if dialog.labels:
        LABELS.check(dialog.labels)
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
