"""Finds likely label errors: places where a model that did not train on a dialog contradicts its labels.

A model is sure of many things that are wrong: it always denies an act that it never learned. So its probability is
multiplied by its precision on the same subject, over all the dialogs checked.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from turnwise.engine.evaluation.error_analysis import label_cases, present_in_either
from turnwise.engine.text.windows import windows
from turnwise.engine.text.words import key_of
from turnwise.storage.names import Name
from turnwise.storage.records import DONTCARE, Dialog, Proposal, Slot, State, Subject, fold

# The least probability of the model's own answer, before and after it is multiplied by the precision.
MIN_PROBABILITY, MIN_CONFIDENCE = 0.8, 0.6


@dataclass(frozen=True)
class Disagreement:
    """A label that a model contradicts. The empty value is an unset slot, or an absent act or intent."""

    turn: int
    subject: Subject
    labeled: str
    proposed: str
    confidence: float


@dataclass(frozen=True)
class _Comparison:
    turn: int
    subject: Subject
    before: str
    labeled: str
    proposed: str
    probability: float  # of the proposed value
    overlooked: bool  # the label has a value that was said, and the model proposed nothing new in its place

    @property
    def agrees(self) -> bool:
        return fold(self.labeled) == fold(self.proposed)

    @property
    def is_suspect(self) -> bool:
        return self.probability >= MIN_PROBABILITY and not self.agrees and not self.overlooked

    @property
    def claims(self) -> list[tuple[Name, str]]:
        """The changes that the model and the label make here. Precision is counted for each kind of change."""
        sides = (("model", self.proposed), ("label", self.labeled))
        return [
            (Name.of(self.subject), f"{side} {'sets' if value else 'withdraws'}")
            for side, value in sides
            if fold(value) != fold(self.before)
        ]


def disagreements(
    dialogs: Sequence[Dialog], proposals: Mapping[str, Sequence[Proposal]]
) -> dict[str, list[Disagreement]]:
    """The suspects by dialog id. The proposals must follow the labels, from models that never saw their dialog."""
    compared = {dialog.id: list(_compare(dialog, proposals[dialog.id])) for dialog in dialogs}
    everything = [each for comparisons in compared.values() for each in comparisons]
    made = Counter(claim for each in everything for claim in each.claims)
    upheld = Counter(claim for each in everything if each.agrees for claim in each.claims)

    def weigh(each: _Comparison) -> Disagreement:
        precision = upheld[each.claims[0]] / (made[each.claims[0]] + 1)
        return Disagreement(each.turn, each.subject, each.labeled, each.proposed, each.probability * precision)

    return {
        dialog.id: _once_each(dialog, [weigh(each) for each in compared[dialog.id] if each.is_suspect])
        for dialog in dialogs
    }


def _compare(dialog: Dialog, proposals: Sequence[Proposal]) -> Iterator[_Comparison]:
    for case in label_cases(dialog, proposals):
        yield _Comparison(case.turn, case.subject, "", case.labeled, case.proposed, case.confidence or 0.0, False)
    before: State = {}
    said = ""
    for number, (turn, proposal) in enumerate(zip(dialog.turns, proposals, strict=True)):
        said += "".join(key_of(window.text) for text in (turn.user, turn.system) for window in windows(text))
        if turn.state is not None:
            for slot in {**before, **turn.state, **proposal.state}:
                current, label, value = (state.get(slot, "") for state in (before, turn.state, proposal.state))
                unset = 1 - sum(p for _, p in proposal.alternatives.get(slot, ()))
                overlooked = bool(label) and value == current and (fold(label) == DONTCARE or key_of(label) in said)
                probability = proposal.slot_confidence.get(slot, unset)
                yield _Comparison(number, slot, current, label, value, probability, overlooked)
        before = proposal.state if turn.state is None else turn.state
        for subject, labeled, proposed, odds in present_in_either(turn, proposal):
            p = float(bool(proposed)) if odds is None else odds
            yield _Comparison(number, subject, "", labeled, proposed, max(p, 1 - p), False)


def _once_each(dialog: Dialog, found: Sequence[Disagreement]) -> list[Disagreement]:
    """List each error once, where it begins, though a wrong value is carried on and later put right."""
    listed: list[Disagreement] = []
    for each in found:
        if each.confidence < MIN_CONFIDENCE:
            continue
        earlier = next((place for place, first in enumerate(listed) if _follows(each, first, dialog)), None)
        if earlier is None:
            listed.append(each)
        elif fold(each.labeled) == fold(listed[earlier].labeled):
            listed[earlier] = replace(listed[earlier], confidence=max(each.confidence, listed[earlier].confidence))
    return listed


def _follows(later: Disagreement, first: Disagreement, dialog: Dialog) -> bool:
    slot = first.subject
    if not isinstance(slot, Slot) or later.subject != slot:
        return False
    between = (turn.state for turn in dialog.turns[first.turn : later.turn] if turn.state is not None)
    carried = all(fold(state.get(slot, "")) == fold(first.labeled) for state in between)
    put_right = fold(later.labeled) == fold(first.proposed)
    repeated = (fold(later.labeled), fold(later.proposed)) == (fold(first.labeled), fold(first.proposed))
    return carried and (put_right or repeated)
