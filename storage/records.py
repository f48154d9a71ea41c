"""Plain records of dialogs, labels and proposals: what the store, the models and the page exchange."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput

DONTCARE = "dontcare"
# The key of `Turn.extra` for what happened during an answer and is not speech, such as a tool call. Each entry has
# a "kind", a "text", and "at", the number of the answer's characters that came before it.
ASIDES = "asides"

Split = Literal["train", "dev", "test"]
Origin = Literal["import", "chat"]
Status = Literal["unlabeled", "partial", "labeled"]


class Slot(NamedTuple):
    """A slot of the belief state, such as a hotel's area."""

    domain: str
    name: str


class ActKey(NamedTuple):
    """An act without its value, which is what models propose and scorers compare."""

    domain: str
    act: str
    slot: str = ""


class Intent(NamedTuple):
    """What a user's message is for, such as checking a balance."""

    name: str


class LabelName(NamedTuple):
    """A label of whole dialogs, such as their reason or their outcome."""

    name: str


# What a label is about.
Subject = Slot | ActKey | Intent | LabelName
# The whole belief. It holds no empty values: an unset slot is absent.
State = Mapping[Slot, str]
# What a turn does to the state. Here the empty value withdraws a slot.
Changes = Mapping[Slot, str]


@dataclass(frozen=True)
class Act:
    """A dialog act of the system, such as a request for a hotel's area."""

    domain: str
    act: str
    slot: str = ""
    value: str = ""

    @property
    def key(self) -> ActKey:
        return ActKey(self.domain, self.act, self.slot)


@dataclass(frozen=True)
class SluHypothesis:
    """One entry of a speech recognizer's N-best list."""

    score: float
    acts: tuple[Act, ...]


@dataclass(frozen=True)
class Provenance:
    """Who labeled a turn or a dialog, and when (ISO 8601, UTC)."""

    author: str
    time: str
    # The names of the dialog's labels that were accepted for many dialogs at once, with no one reading each. Such
    # labels train models, and never score one.
    bulk: tuple[str, ...] = ()


@dataclass(frozen=True)
class TurnLabels:
    """One turn's labels, a field for each of `layers.TURN_LAYERS`. `None` means unlabeled.

    Make a new field `kw_only`, so that the positions of `Turn`'s and `Labels`' own fields stay as they are.
    """

    state: State | None = None
    acts: tuple[Act, ...] | None = None
    intents: tuple[str, ...] | None = field(default=None, kw_only=True)

    @property
    def has_labels(self) -> bool:
        return _labels(self) != _NO_LABELS


_LAYER_NAMES = [layer.name for layer in fields(TurnLabels)]
_labels = attrgetter(*_LAYER_NAMES)
_NO_LABELS = _labels(TurnLabels())


@dataclass(frozen=True)
class Labels(TurnLabels):
    """One turn's labels with their provenance, as a revision holds them."""

    stamp: Provenance | None = None


@dataclass(frozen=True, kw_only=True)
class Suggestion(TurnLabels):
    """An outside source's guess at one turn's labels. `None` means that it says nothing about a layer."""

    source: str
    # Its guess at the labels of the whole dialog, which only the last turn has.
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Messages:
    user: str
    system: str


@dataclass(frozen=True)
class Turn(TurnLabels, _Messages):
    """What the user said and what the system answered, with the labels: `Turn(user, system, state, acts)`."""

    nbest: tuple[SluHypothesis, ...] | None = None
    stamp: Provenance | None = None
    # JSON keys that Turnwise does not know, kept for the round trip.
    extra: Mapping[str, Any] = field(default_factory=dict)
    # One for each source that has guesses for the dialog. The tracker weighs them, and they are never labels.
    suggestions: tuple[Suggestion, ...] = field(default=(), kw_only=True)


def count_with_labels(turns: Sequence[TurnLabels]) -> int:
    """How many of the turns have any label. It is several times as fast as asking each one."""
    return len(turns) - list(map(_labels, turns)).count(_NO_LABELS)


class _Labeled:
    """What a `Dialog` and a `Labeling` have in common: labels on their turns, and on the whole."""

    turns: Sequence[TurnLabels]
    labels: Mapping[str, str] | None
    stamp: Provenance | None

    @property
    def bulk_labels(self) -> dict[str, str]:
        """The dialog's labels that were accepted in bulk."""
        bulk = self.stamp.bulk if self.stamp else ()
        return {name: value for name, value in (self.labels or {}).items() if name in bulk}

    @property
    def checked_labels(self) -> dict[str, str]:
        """The dialog's labels that someone gave to it alone. Only these may score a model."""
        bulk = self.stamp.bulk if self.stamp else ()
        return {name: value for name, value in (self.labels or {}).items() if name not in bulk}

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or count_with_labels(self.turns) > 0

    @property
    def has_checked_labels(self) -> bool:
        """Whether it has any label, on a turn or on the whole, that was not accepted in bulk."""
        return self.labels == {} or bool(self.checked_labels) or count_with_labels(self.turns) > 0


@dataclass(frozen=True)
class Labeling(_Labeled):
    """All of a dialog's labels, without its text."""

    turns: Sequence[Labels | Turn]
    labels: Mapping[str, str] | None = None
    stamp: Provenance | None = None

    def with_labels(self, checked: Mapping[str, str], bulk: Mapping[str, str]) -> "Labeling":
        """The same turns under other dialog labels. Of two values for one name, the checked one holds."""
        names = tuple(name for name in bulk if name not in checked)
        stamp = replace(self.stamp, bulk=names) if self.stamp else Provenance("", "", names) if names else None
        return Labeling(self.turns, {**bulk, **checked}, stamp)


@dataclass(frozen=True)
class Dialog(_Labeled):
    """A conversation with its labels. `extra` holds the JSON keys that Turnwise does not know."""

    id: str
    turns: tuple[Turn, ...]
    split: Split | None = None
    origin: Origin = "import"
    meta: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    # The labels of the whole dialog, such as {"reason": "lost_card"}, and who gave them. `None` means unlabeled.
    labels: Mapping[str, str] | None = None
    stamp: Provenance | None = None

    @property
    def labeled(self) -> bool:
        """Whether every turn has a state."""
        return all(turn.state is not None for turn in self.turns)

    @property
    def labeling(self) -> Labeling:
        return Labeling(self.turns, self.labels, self.stamp)

    def with_labeling(self, labeling: Labeling) -> "Dialog":
        """The same text under these labels."""
        kept = [*_LAYER_NAMES, "stamp"]
        turns = (
            replace(turn, **{name: getattr(labels, name) for name in kept})
            for turn, labels in zip(self.turns, labeling.turns, strict=True)
        )
        return replace(self, turns=tuple(turns), labels=labeling.labels, stamp=labeling.stamp)

    def without_labels(self) -> "Dialog":
        return self.with_labeling(Labeling([Labels()] * len(self.turns)))

    def without_suggestions(self) -> "Dialog":
        return replace(self, turns=tuple(replace(turn, suggestions=()) for turn in self.turns))


# Anything that holds all of a dialog's labels.
Labeled = Labeling | Dialog


@dataclass(frozen=True)
class TurnHypotheses:
    """A source's hypotheses for one turn: its greedy output, and the runners-up with their probabilities."""

    changes: Changes
    acts: tuple[ActKey, ...]
    # P(the turn changes this slot), also for slots that the greedy output left alone.
    slot_odds: Mapping[Slot, float]
    # P(value | the slot changes), for the slots in `changes` and perhaps others. The empty value withdraws.
    value_odds: Mapping[Slot, Mapping[str, float]]
    act_odds: Mapping[ActKey, float]
    # P(the user has this intent). None where the source says nothing about intents.
    intent_odds: Mapping[str, float] | None = None
    # P(value) for each of the dialog's labels. Only a dialog's last turn has them.
    label_odds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


# The hypotheses of a source that has nothing to say about a turn.
SILENT = TurnHypotheses({}, (), {}, {}, {})


@dataclass(frozen=True)
class Proposal:
    """A model's suggestion for one turn. It never becomes a label unless a person saves it."""

    state: State
    acts: tuple[Act, ...]
    model: str
    # P(this turn's state needs no edit).
    turn_confidence: float
    # P(the proposed value is right), for each slot in `state`.
    slot_confidence: Mapping[Slot, float] = field(default_factory=dict)
    act_confidence: Mapping[ActKey, float] = field(default_factory=dict)
    # Other likely values, best first, also for slots not in `state`. The empty value means unset.
    alternatives: Mapping[Slot, tuple[tuple[str, float], ...]] = field(default_factory=dict)
    # The likeliest whole states with their probabilities, best first. Empty where the model ranks none.
    states: tuple[tuple[State, float], ...] = ()
    intents: tuple[str, ...] = ()
    # P(the user has this intent), also for likely ones that are not proposed.
    intent_confidence: Mapping[str, float] = field(default_factory=dict)
    # P(value) for each of the dialog's labels, over all its known values. Only a dialog's last turn has them.
    label_odds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, str]:
        """The likeliest value of each of the dialog's labels."""
        return {name: max(odds, key=odds.__getitem__) for name, odds in self.label_odds.items() if odds}


def fold(value: str) -> str:
    """The form in which values are compared: trimmed and case-folded, and nothing looser."""
    return value.strip().casefold()


def changes_between(before: State, after: State) -> dict[Slot, str]:
    """The slots whose values differ. The empty value withdraws a slot."""
    changes = {slot: value for slot, value in after.items() if fold(before.get(slot, "")) != fold(value)}
    return changes | {slot: "" for slot in before if slot not in after}


def apply_changes(state: State, changes: Changes) -> dict[Slot, str]:
    return {slot: value for slot, value in {**state, **changes}.items() if value}


def nest(values: Mapping[Slot, Any]) -> dict[str, dict[str, Any]]:
    """`{Slot(domain, name): value}` as the native format writes it: `{domain: {name: value}}`."""
    nested: dict[str, dict[str, Any]] = {}
    for slot, value in values.items():
        nested.setdefault(slot.domain, {})[slot.name] = value
    return nested


def check_text(text: str, what: str, limit: int) -> None:
    if len(text) > limit:
        raise BadInput(f"{what} has {len(text):,} characters, and the limit is {limit:,}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadInput(f"{what} holds half a character (the lone surrogate {text[error.start]!a})") from None


def check_name(name: str, what: str) -> None:
    if not name.strip():
        raise BadInput(f"{what} is empty")
    check_text(name, what, limits.NAME_CHARACTERS)


def check_room(subject: type[Subject], number: int) -> None:
    """Raise `BadInput` if a project may not have this many slots, acts, intents or dialog labels."""
    kind, limit = {
        Slot: ("slots", limits.SLOTS),
        ActKey: ("acts", limits.ACTS),
        Intent: ("intents", limits.INTENTS),
        LabelName: ("dialog labels", limits.LABELS),
    }[subject]
    if number > limit:
        raise BadInput(f"a project may have {limit:,} {kind}, and this makes at least {number:,}")


def check_length(turns: int) -> None:
    if not turns:
        raise BadInput("the dialog has no turns")
    if turns > limits.TURNS:
        raise BadInput(f"the dialog has {turns:,} turns, and the limit is {limits.TURNS:,}")
