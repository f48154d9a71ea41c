"""The names in a schema, their renames, and records put into other names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from turnwise.storage.layers import ACTS, LABELS, STATE, TURN_LAYERS, Label, LabelLayer
from turnwise.storage.records import (
    Act,
    ActKey,
    Dialog,
    Intent,
    Labeled,
    Labeling,
    LabelName,
    Labels,
    Slot,
    State,
    Subject,
    Suggestion,
    Turn,
    TurnLabels,
)

T = TypeVar("T")

Kind = Literal["domain", "slot", "value", "act", "use", "intent", "label", "choice"]
# The renames that moved a label to its slot, the latest first. Of two labels that meet in one slot, the lesser wins:
# it was there before the other came.
Rank = tuple[int, ...]


class Name(NamedTuple):
    """A label, or a pattern of labels in which `None` stands for anything.

    A slot's pattern also covers the acts about that slot. A "use" is one act with its domain and slot. A
    "choice" is one value of a dialog label.
    """

    domain: str | None = None
    act: str | None = None
    slot: str | None = None
    value: str | None = None
    intent: str | None = None
    label: str | None = None

    @classmethod
    def of(cls, subject: Subject, value: str | None = None) -> "Name":
        if isinstance(subject, Slot):
            return cls(subject.domain, None, subject.name, value)
        if isinstance(subject, ActKey):
            return cls(subject.domain, subject.act, subject.slot, value)
        return (
            cls(value=value, intent=subject.name)
            if isinstance(subject, Intent)
            else cls(value=value, label=subject.name)
        )

    @property
    def kind(self) -> Kind:
        if self.intent is not None:
            return "intent"
        if self.label is not None:
            return "label" if self.value is None else "choice"
        if self.act is not None:
            return "act" if self.domain is None else "use"
        return "domain" if self.slot is None else "slot" if self.value is None else "value"

    @property
    def head(self) -> "Name":
        return self.with_value(None)

    def with_value(self, value: str | None) -> "Name":
        return Name(self.domain, self.act, self.slot, value, self.intent, self.label)

    @property
    def stored(self) -> tuple[str | None, ...]:
        """The parts as the database's JSON has them. Slots and acts have four, as they had in release 0.2."""
        return self[:4] if self.intent is self.label is None else self

    @property
    def as_slot(self) -> Slot:
        return Slot(self.domain or "", self.slot or "")

    @property
    def as_key(self) -> ActKey:
        return ActKey(self.domain or "", self.act or "", self.slot or "")

    @property
    def subject(self) -> Subject:
        if self.intent is not None:
            return Intent(self.intent)
        if self.label is not None:
            return LabelName(self.label)
        return self.as_slot if self.act is None else self.as_key

    def covers(self, other: "Name") -> bool:
        return all(mine is None or mine == theirs for mine, theirs in zip(self, other, strict=True))

    def patterns(self) -> list["Name"]:
        """Every name in a schema that covers this label."""
        domain, act, slot, value, intent, label = self
        if intent:
            return [Name(intent=intent)]
        if label:
            return [Name(label=label), *([Name(label=label, value=value)] if value else [])]
        found = [Name(domain)] if domain else []
        if domain and slot:
            found += [Name(domain, None, slot), *([Name(domain, None, slot, value)] if value else [])]
        return found + ([Name(act=act), self.head] if act else [])

    def __str__(self) -> str:
        return " · ".join(part for part in (self.intent, self.label, *self[:4]) if part)


@dataclass(frozen=True)
class Rename:
    """A rename or a merge. If `old` equals `new`, it records that a former name was given to something new."""

    old: Name
    new: Name
    merged: bool = False  # whether the new name was already in use
    number: int = 0
    version: int = 0  # the store's, from this rename on

    def apply(self, name: Name) -> Name:
        if not self.old.covers(name):
            return name
        return Name(*(before if after is None else after for before, after in zip(name, self.new, strict=True)))


def replay(name: Name, renames: Iterable[Rename]) -> tuple[Name, Rank]:
    """What the name becomes by these renames, in order."""
    rank: Rank = ()
    for rename in renames:
        before, name = name, rename.apply(name)
        if name is not before and name.head != before.head:
            rank = (rename.number, *rank)
    return name, rank


class Translation:
    """Puts records into the names that they have after some renames."""

    def __init__(self, renames: Sequence[Rename]) -> None:
        self.renames = renames

    def __bool__(self) -> bool:
        """Whether it can change anything."""
        return bool(self.renames)

    def trace(self, name: Name) -> tuple[Name, Rank] | None:
        """What the name becomes, or None if it is to be left out."""
        return replay(name, self.renames)

    def name(self, name: Name) -> Name | None:
        traced = self.trace(name)
        return traced and traced[0]

    def ranked(self, items: Iterable[tuple[Name, T]]) -> list[tuple[Name, T]]:
        """The items under their new names, those that win a merge first."""
        traced = [(found, item) for name, item in items if (found := self.trace(name))]
        return [(name, item) for (name, _), item in sorted(traced, key=lambda each: each[0][1])]

    def label(self, layer: LabelLayer[Label], label: Label) -> Label:
        names = (Name.of(*item) for item in layer.items(label))
        return renamed_label(layer, ((name, *traced) for name in names if (traced := self.trace(name))))

    def labels(self, turn: TurnLabels) -> dict[str, Any]:
        """The turn's labels by layer, as keywords for `Turn` or `Labels`."""
        return {layer.name: (label := layer.of(turn)) and self.label(layer, label) for layer in TURN_LAYERS}

    def labeling(self, labeled: Labeled) -> Labeling:
        turns = [Labels(**self.labels(turn), stamp=turn.stamp) for turn in labeled.turns]
        return self._with_labels(turns, labeled)

    def state(self, state: State) -> dict[Slot, str]:
        return dict(self.label(STATE, state))

    def acts(self, acts: Sequence[Act]) -> tuple[Act, ...]:
        return self.label(ACTS, tuple(acts))

    def keys(self, keys: Iterable[ActKey]) -> tuple[ActKey, ...]:
        return tuple(dict.fromkeys(name.as_key for key in keys if (name := self.name(Name.of(key)))))

    def by_slot(self, items: Mapping[Slot, T]) -> dict[Slot, T]:
        ranked = self.ranked((Name.of(slot), item) for slot, item in items.items())
        return {name.as_slot: item for name, item in reversed(ranked)}

    def by_act(self, odds: Mapping[ActKey, float]) -> dict[ActKey, float]:
        """Probabilities by act. Merged acts take the higher one."""
        ranked = self.ranked((Name.of(key), p) for key, p in odds.items())
        return {name.as_key: p for name, p in sorted(ranked, key=lambda each: each[1])}

    def by_intent(self, odds: Mapping[str, float]) -> dict[str, float]:
        """Probabilities by intent. Merged intents take the higher one."""
        ranked = self.ranked((Name(intent=intent), p) for intent, p in odds.items())
        return {name.intent or "": p for name, p in sorted(ranked, key=lambda each: each[1])}

    def by_label(self, odds: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
        """Each dialog label's values with their probabilities. Of two merged labels, the one that stays holds."""
        ranked = self.ranked((Name(label=label), label) for label in odds)
        return {name.label or "": self.odds(LabelName(old), odds[old].items()) for name, old in reversed(ranked)}

    def odds(self, subject: Slot | LabelName, odds: Iterable[tuple[str, float]]) -> dict[str, float]:
        """Values with their probabilities, the likeliest first. Those of merged values add up."""
        summed: dict[str, float] = {}
        for name, p in self.ranked((Name.of(subject, value), p) for value, p in odds):
            summed[name.value or ""] = min(1.0, summed.get(name.value or "", 0.0) + p)
        return dict(sorted(summed.items(), key=lambda each: -each[1]))

    def dialog(self, dialog: Dialog) -> Dialog:
        if not self:
            return dialog
        whole = self._with_labels((), dialog)
        return replace(dialog, turns=tuple(map(self._turn, dialog.turns)), labels=whole.labels, stamp=whole.stamp)

    def suggestion(self, suggestion: Suggestion) -> Suggestion:
        return replace(suggestion, **self.labels(suggestion), labels=self.label(LABELS, suggestion.labels))

    def _with_labels(self, turns: Sequence[Labels], labeled: Labeled) -> Labeling:
        """The turns under the dialog's own labels. Where the last of those is left out, the dialog is unlabeled."""
        whole = Labeling(turns, labeled.labels, labeled.stamp)
        if not labeled.labels:
            return whole
        whole = whole.with_labels(self.label(LABELS, labeled.checked_labels), self.label(LABELS, labeled.bulk_labels))
        return whole if whole.labels else Labeling(turns)

    def _turn(self, turn: Turn) -> Turn:
        nbest = turn.nbest and tuple(replace(hypothesis, acts=self.acts(hypothesis.acts)) for hypothesis in turn.nbest)
        return replace(
            turn, **self.labels(turn), nbest=nbest, suggestions=tuple(map(self.suggestion, turn.suggestions))
        )


def renamed_label(layer: LabelLayer[Label], items: Iterable[tuple[Name, Name, Rank]]) -> Label:
    """A label from its items' names before and after some renames, which may have merged some of them.

    In a mapping, the value that had the subject first wins. Elsewhere, two items that became alike are one, and a
    plain repeat stays.
    """
    kept: Iterable[Name]
    if layer.is_mapping:
        best: dict[Subject, tuple[Rank, Name]] = {}
        for _, after, rank in items:
            if (subject := after.subject) not in best or rank < best[subject][0]:
                best[subject] = (rank, after)
        kept = (after for _, after in best.values())
    else:
        first: dict[Name, Name] = {}
        kept = (after for before, after, _ in items if first.setdefault(after, before) == before)
    return layer.from_items((name.subject, name.value or "") for name in kept)


class Names(Translation):
    """Translates names of unknown age, as in a draft, a file or a model's output, into today's.

    A former name means what it became, until it is given to something else.
    """

    def __init__(
        self, renames: Sequence[Rename] = (), present: Iterable[Name] = (), removed: Iterable[Name] = ()
    ) -> None:
        super().__init__(renames)
        self.present, self.removed = frozenset(present), frozenset(removed)
        self._moves = [rename for rename in renames if rename.old.value is None]
        self._heads: dict[Name, tuple[Name, Rank]] = {}

    def trace(self, name: Name) -> tuple[Name, Rank]:
        if (head := name.head) not in self._heads:
            self._heads[head] = self._follow(head)
        head, rank = self._heads[head]
        # An act's values are respelled with its slot's.
        spelled = self._spellings.get(head._replace(act=None, value=name.value), name.value)
        return head.with_value(spelled), rank

    def is_removed(self, name: Name) -> bool:
        return not self.removed.isdisjoint(name.patterns())

    def offered(self, slot: Slot, values: Iterable[str]) -> list[str]:
        """Those of a slot's values that were not removed."""
        return [value for value in values if not self.removed or not self.is_removed(Name.of(slot, value))]

    @cached_property
    def kept(self) -> Translation:
        """To today's names, without those that were removed: what models learn and propose."""
        return Without(self.removed, self)

    def _follow(self, head: Name) -> tuple[Name, Rank]:
        if head in self.present:
            return head, ()
        ends = [replay(head, self._moves[start:]) for start in self._vacating if self._moves[start].old.covers(head)]
        # A name that was freed twice means what it meant last.
        return next((end for end in reversed(ends) if end[0] in self.present), ends[0] if ends else (head, ()))

    @cached_property
    def _vacating(self) -> list[int]:
        """The indices of the renames whose old names have not been used again."""
        taken = {pattern for name in self.present for pattern in name.patterns()}
        given = {move.new: place for place, move in enumerate(self._moves)}
        return [at for at, move in enumerate(self._moves) if move.old not in taken and given.get(move.old, -1) < at]

    @cached_property
    def _spellings(self) -> dict[Name, str | None]:
        """Former values, under their slots' present names."""
        spellings: dict[Name, str | None] = {}
        for rename in self.renames:
            if rename.old.value is None:
                moved = {rename.apply(old): value for old, value in spellings.items() if rename.old.covers(old)}
                spellings = {old: value for old, value in spellings.items() if not rename.old.covers(old)}
                # The slot that absorbs another may well use a spelling that the other gave up.
                spellings |= {} if rename.merged else moved
            else:
                earlier = [old for old, now in spellings.items() if now == rename.old.value]
                spellings |= {old: rename.new.value for old in earlier if old.head == rename.old.head}
                spellings[rename.old] = rename.new.value
                spellings.pop(rename.new, None)
        return spellings


class Without(Translation):
    """Leaves out what was removed, after putting former names right if it is given `names`."""

    def __init__(self, removed: Iterable[Name], names: Names | None = None) -> None:
        super().__init__(() if names is None else names.renames)
        self._removed, self._names = frozenset(removed), names

    def __bool__(self) -> bool:
        return bool(self.renames or self._removed)

    def trace(self, name: Name) -> tuple[Name, Rank] | None:
        traced = self._names.trace(name) if self._names else (name, ())
        # An act is still made when the value that it gives is removed.
        label = traced[0] if name.act is None else traced[0].head
        return traced if self._removed.isdisjoint(label.patterns()) else None
