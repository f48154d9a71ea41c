"""Where proposals go wrong: by slot, act, intent or dialog label, and by what was taken for what.

A slot counts at a turn only if the label or the proposal changes it there. Counting every turn would mostly reward
carrying the state forward, which the editor does for free. The mistakes are exactly the edits of `labels.py`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from turnwise.storage.layers import ACTS, INTENTS, LabelLayer
from turnwise.storage.names import Name
from turnwise.storage.records import Dialog, Intent, LabelName, Proposal, State, Subject, Turn, fold

# The value of an act or an intent that is there, as acts' own values are not scored.
PRESENT = "present"


@dataclass(frozen=True)
class Case:
    """One subject at one turn, which for a dialog label is the first. The empty value means unset or absent."""

    dialog: Dialog
    turn: int
    subject: Subject
    labeled: str
    proposed: str
    before: str = ""  # a slot's value in the last labeled state
    confidence: float | None = None  # that the model gave to a value which it newly proposed

    @property
    def is_right(self) -> bool:
        return fold(self.labeled) == fold(self.proposed)


@dataclass(frozen=True)
class Accuracy:
    """How often the proposals were right about one subject, and how they were wrong."""

    subject: Subject
    right: int
    missed: int  # the label makes a change, and the proposal none
    spurious: int  # the proposal makes a change, and the label none
    mistaken: int  # they make different changes
    dialogs: int

    @property
    def wrong(self) -> int:
        return self.missed + self.spurious + self.mistaken

    @property
    def share(self) -> float:
        return self.right / (self.right + self.wrong)


@dataclass(frozen=True)
class Confusion:
    """Cases of one subject in which the same thing was taken for the same other."""

    subject: Subject
    labeled: str | None  # None where the cases differ
    proposed: str | None
    cases: tuple[Case, ...]


def cases(dialog: Dialog, proposals: Sequence[Proposal]) -> Iterator[Case]:
    """Each slot that the label or the proposal changes, each act or intent that either has, and each dialog label."""
    yield from label_cases(dialog, proposals)
    last: State = {}
    for number, (turn, proposal) in enumerate(zip(dialog.turns, proposals, strict=True)):
        if turn.state is not None:
            for slot in dict.fromkeys([*turn.state, *proposal.state, *last]):
                labeled, proposed, before = (state.get(slot, "") for state in (turn.state, proposal.state, last))
                is_new = fold(proposed) != fold(before)
                if is_new or fold(labeled) != fold(before):
                    confidence = proposal.slot_confidence.get(slot) if is_new else None
                    yield Case(dialog, number, slot, labeled, proposed, before, confidence)
            last = turn.state
        for subject, labeled, proposed, odds in present_in_either(turn, proposal):
            yield Case(dialog, number, subject, labeled, proposed, "", odds if proposed else None)


def label_cases(dialog: Dialog, proposals: Sequence[Proposal]) -> Iterator[Case]:
    """Each of the dialog's labels that was not accepted in bulk."""
    for name, value in dialog.checked_labels.items():
        last = proposals[-1]
        proposed = last.labels.get(name, "")
        yield Case(dialog, 0, LabelName(name), value, proposed, "", last.label_odds.get(name, {}).get(proposed))


def present_in_either(turn: Turn, proposal: Proposal) -> Iterator[tuple[Subject, str, str, float | None]]:
    """Each act and intent of the label or the proposal: whether each of the two has it, and the model's probability."""
    intent_odds = {Intent(name): p for name, p in proposal.intent_confidence.items()}
    odds_by_layer: dict[LabelLayer[Any], Mapping[Any, float]] = {ACTS: proposal.act_confidence, INTENTS: intent_odds}
    for layer, odds in odds_by_layer.items():
        if layer.of(turn) is not None:
            given, offered = ({subject: PRESENT for subject, _ in layer.items_in(side)} for side in (turn, proposal))
            yield from ((key, given.get(key, ""), offered.get(key, ""), odds.get(key)) for key in given | offered)


def accuracies(found: Iterable[Case]) -> list[Accuracy]:
    """Each subject's accuracy, those that cost the most edits first."""
    # By name, since an intent and a dialog label that are spelled alike are equal as tuples.
    outcomes: defaultdict[Name, Counter[str]] = defaultdict(Counter)
    dialogs: defaultdict[Name, set[str]] = defaultdict(set)
    for case in found:
        outcomes[Name.of(case.subject)][_outcome(case)] += 1
        dialogs[Name.of(case.subject)].add(case.dialog.id)
    rows = (
        Accuracy(name.subject, n["right"], n["missed"], n["spurious"], n["mistaken"], len(dialogs[name]))
        for name, n in outcomes.items()
    )
    return sorted(rows, key=lambda row: (-row.wrong, row.right, row.subject))


def confusions(found: Iterable[Case]) -> list[Confusion]:
    """The wrong cases in groups, the commonest first.

    Times and names seldom repeat, so a slot's one-off mistakes are pooled by whether each side had a value.
    """
    wrong = [
        ((Name.of(case.subject), fold(case.labeled), fold(case.proposed)), case) for case in found if not case.is_right
    ]
    times = Counter(key for key, _ in wrong)
    groups: defaultdict[tuple[Name, object, object], list[Case]] = defaultdict(list)
    for key, case in wrong:
        groups[key if times[key] > 1 else (key[0], bool(key[1]), bool(key[2]))].append(case)
    return [
        Confusion(
            group[0].subject,
            _common([case.labeled for case in group]),
            _common([case.proposed for case in group]),
            tuple(group),
        )
        for group in sorted(groups.values(), key=lambda group: (-len(group), group[0].subject))
    ]


def _common(values: Sequence[str]) -> str | None:
    return values[0] if len(set(map(fold, values))) == 1 else None


def _outcome(case: Case) -> str:
    if case.is_right:
        return "right"
    if fold(case.proposed) == fold(case.before):
        return "missed"
    return "spurious" if fold(case.labeled) == fold(case.before) else "mistaken"
