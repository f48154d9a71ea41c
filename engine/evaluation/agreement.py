"""How well two labelings of the same dialogs agree, for each slot, act, intent and dialog label.

The unit is a turn. For a slot, a labeler's answer is what the turn does to it: nothing, a new value, or a withdrawal.
Comparing whole states would count one decision again in every later turn. For an act or an intent, the answer is
whether the turn has it, whatever its value. For a dialog label the unit is a dialog to which both gave it, and the
answer is its value. One that was accepted in bulk is nobody's answer.

Most turns leave most slots alone, so agreement over all turns is always near 100%. Hence two figures:

    raw   = turns with the same answer / turns where either labeler gave one
    kappa = (p_o - p_e) / (1 - p_e), Cohen's, over all turns
    p_e   = sum over answers a of P(first says a) * P(second says a)

Over several subjects, p_o and p_e are pooled, with each one's own p_e. So kappa gives no credit for knowing which
slots are rare.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from turnwise.storage.layers import ACTS, INTENTS, LabelLayer
from turnwise.storage.records import ActKey, Intent, Labeled, LabelName, Slot, State, changes_between, fold

Subject = TypeVar("Subject", Slot, ActKey, Intent, LabelName)
Pair = tuple[Labeled, Labeled]


@dataclass(frozen=True)
class AgreementCounts:
    """The counts behind raw agreement and kappa. They add up over subjects."""

    used: int = 0  # turns where either labeler gave an answer
    differing: int = 0
    expected: float = 0.0  # turns that would differ by chance

    def __add__(self, other: "AgreementCounts") -> "AgreementCounts":
        return AgreementCounts(self.used + other.used, self.differing + other.differing, self.expected + other.expected)

    @property
    def raw(self) -> float | None:
        return 1 - self.differing / self.used if self.used else None

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, or None where chance alone would agree on every turn."""
        return 1 - self.differing / self.expected if self.expected else None


@dataclass(frozen=True)
class Agreement:
    """Two labelings' agreement on each subject."""

    slots: Mapping[Slot, AgreementCounts]
    acts: Mapping[ActKey, AgreementCounts]
    intents: Mapping[Intent, AgreementCounts]
    labels: Mapping[LabelName, AgreementCounts]

    @property
    def on_slots(self) -> AgreementCounts:
        return sum(self.slots.values(), AgreementCounts())

    @property
    def on_acts(self) -> AgreementCounts:
        return sum(self.acts.values(), AgreementCounts())

    @property
    def on_intents(self) -> AgreementCounts:
        return sum(self.intents.values(), AgreementCounts())

    @property
    def on_labels(self) -> AgreementCounts:
        return sum(self.labels.values(), AgreementCounts())


def agreement(pairs: Sequence[Pair]) -> Agreement:
    """Compare pairs of labelings. A turn counts for the kinds of label that both of its labelings have."""
    changes = (turn for first, second in pairs for turn in zip(_changes(first), _changes(second), strict=True))
    return Agreement(_counts_by_subject(changes), _on_sets(ACTS, pairs), _on_sets(INTENTS, pairs), _on_labels(pairs))


def _changes(labeled: Labeled) -> Iterator[dict[Slot, str] | None]:
    before: State = {}
    for turn in labeled.turns:
        if turn.state is None:
            yield None
        else:
            yield {slot: fold(value) for slot, value in changes_between(before, turn.state).items()}
            before = turn.state


def _on_sets(layer: LabelLayer[Any], pairs: Sequence[Pair]) -> dict[Any, AgreementCounts]:
    def answers(labeled: Labeled) -> Iterator[dict[Any, str] | None]:
        for turn in labeled.turns:
            yield None if layer.of(turn) is None else {subject: "" for subject, _ in layer.items_in(turn)}

    return _counts_by_subject(turn for one, other in pairs for turn in zip(answers(one), answers(other), strict=True))


def _on_labels(pairs: Sequence[Pair]) -> dict[LabelName, AgreementCounts]:
    answers: defaultdict[str, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
    for first, second in ((first.checked_labels, second.checked_labels) for first, second in pairs):
        for name in filter(second.__contains__, first):
            answers[name][fold(first[name]), fold(second[name])] += 1
    return {LabelName(name): _counts(counts, counts.total()) for name, counts in answers.items()}


def _counts_by_subject(
    turns: Iterable[tuple[dict[Subject, str] | None, dict[Subject, str] | None]],
) -> dict[Subject, AgreementCounts]:
    # Only turns with an answer are counted here. On the rest, both said nothing.
    answers: defaultdict[Subject, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
    total = 0
    for first, second in turns:
        if first is not None and second is not None:
            total += 1
            for subject in first | second:
                answers[subject][first.get(subject), second.get(subject)] += 1
    return {subject: _counts(counts, total) for subject, counts in answers.items()}


def _counts(answers: Counter[tuple[str | None, str | None]], turns: int) -> AgreementCounts:
    silent = turns - answers.total()
    first, second = Counter[str | None]({None: silent}), Counter[str | None]({None: silent})
    for (one, other), times in answers.items():
        first[one] += times
        second[other] += times
    by_chance = sum(times * second[answer] for answer, times in first.items())
    differing = sum(times for (one, other), times in answers.items() if one != other)
    return AgreementCounts(answers.total(), differing, (turns * turns - by_chance) / turns)
