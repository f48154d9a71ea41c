"""Score proposals against labels. Nothing here knows which model made them.

The headline figure is edits saved: the share of an annotator's work that the proposals remove, against a
blank editor that carries the last labeled state forward and offers no acts or intents. Accuracy would mostly
reward copying the state from turn to turn, which the editor does for free. It leaves out the time spent reading.

A dialog's own labels are scored by their accuracy. Those that were accepted in bulk count for nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean

from turnwise.engine.evaluation.scored_turns import is_spoken, scheduled
from turnwise.storage.formats.spellings import right_spellings
from turnwise.storage.layers import ACTS, INTENTS, LABELS, STATE
from turnwise.storage.records import Act, ActKey, Dialog, Labeled, Proposal, State, Turn, fold

CALIBRATION_BINS = 10

# For each dialog, one proposal a turn.
Proposals = Sequence[Sequence[Proposal]]


@dataclass(frozen=True)
class Edits:
    """The edits that proposals needed, beside those that the blank editor needed."""

    state: int = 0
    blank_state: int = 0
    acts: int = 0
    blank_acts: int = 0
    intents: int = 0
    blank_intents: int = 0
    # Of the dialogs' own labels, those proposed wrongly or not at all. They are no part of edits saved.
    wrong_labels: int = 0
    labels: int = 0

    def __add__(self, other: "Edits") -> "Edits":
        return Edits(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def total(self) -> int:
        return self.state + self.acts + self.intents

    @property
    def blank_total(self) -> int:
        return self.blank_state + self.blank_acts + self.blank_intents

    @property
    def cost(self) -> int:
        """All that an annotator must put right, a dialog label being one edit. Models are compared by this."""
        return self.total + self.wrong_labels

    @property
    def saved(self) -> float | None:
        return _saved(self.total, self.blank_total)

    @property
    def state_saved(self) -> float | None:
        return _saved(self.state, self.blank_state)

    @property
    def acts_saved(self) -> float | None:
        return _saved(self.acts, self.blank_acts)

    @property
    def intents_saved(self) -> float | None:
        return _saved(self.intents, self.blank_intents)

    @property
    def label_accuracy(self) -> float | None:
        """Over all the dialog labels together."""
        return _saved(self.wrong_labels, self.labels)


@dataclass(frozen=True)
class Scores:
    """A model's scores as fractions. One is `None` where the labels give it nothing to rest on."""

    edits_saved: float | None
    state_edits_saved: float | None
    act_edits_saved: float | None
    intent_edits_saved: float | None
    label_accuracy: Mapping[str, float]
    joint_goal_accuracy: float | None
    slot_f1: float | None
    act_f1: float | None
    calibration_error: float | None
    confidence_auroc: float | None = None
    l2: float | None = None
    # Not a fraction: how many turns of spoken dialogs the joint goal accuracy and L2 rest on.
    spoken_turns: int | None = None


@dataclass(frozen=True)
class Bin:
    """One bin of a reliability diagram: predictions of about the same confidence."""

    confidence: float  # their mean
    right: float  # the share that came true
    count: int


def score(dialogs: Sequence[Dialog], proposals: Proposals, tracked: Proposals) -> Scores:
    """Score `proposals`, which followed the correct earlier labels, and `tracked`, which followed their own."""
    edits = count_edits(dialogs, proposals)
    return Scores(
        edits_saved=edits.saved,
        state_edits_saved=edits.state_saved,
        act_edits_saved=edits.acts_saved,
        intent_edits_saved=edits.intents_saved,
        label_accuracy=label_accuracy(dialogs, proposals),
        joint_goal_accuracy=joint_goal_accuracy(dialogs, tracked),
        slot_f1=slot_f1(dialogs, tracked),
        act_f1=act_f1(dialogs, proposals),
        calibration_error=calibration_error(dialogs, proposals),
        confidence_auroc=confidence_auroc(dialogs, proposals),
        l2=l2(dialogs, tracked),
        spoken_turns=sum(map(sum, compress(_schedule(dialogs), map(is_spoken, dialogs)))) or None,
    )


def respelled(proposed: State, turn: Turn) -> State:
    """The state with the label's spelling for each value that the corpus lists as another right one."""
    right = right_spellings(turn.state or {}, turn.extra)
    return {
        slot: right[slot][0] if fold(value) in map(fold, right.get(slot, ())) else value
        for slot, value in proposed.items()
    }


def is_right(proposed: State, turn: Turn) -> bool:
    """Whether a whole state counts for joint goal accuracy."""
    return STATE.edits(respelled(proposed, turn), turn.state or {}) == 0


def dialog_edits(dialog: Labeled, proposals: Sequence[Proposal]) -> Edits:
    """The edits that a dialog's proposals need. A turn counts only for the kinds of label that it has."""
    return Edits(*(n for layer in (STATE, ACTS, INTENTS, LABELS) for n in layer.count_edits(dialog, proposals)))


def count_edits(dialogs: Sequence[Dialog], proposals: Proposals) -> Edits:
    return sum((dialog_edits(*pair) for pair in zip(dialogs, proposals, strict=True)), Edits())


def label_accuracy(dialogs: Sequence[Dialog], proposals: Proposals) -> dict[str, float]:
    """For each dialog label, the share of the dialogs that have it in which the proposed value is right."""
    right = defaultdict(list)
    for dialog, proposed in zip(dialogs, proposals, strict=True):
        for name, value in dialog.checked_labels.items():
            right[name].append(fold(proposed[-1].labels.get(name, "")) == fold(value))
    return {name: fmean(outcomes) for name, outcomes in sorted(right.items())}


def joint_goal_accuracy(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """The share of turns whose whole state is right. A spoken dialog counts from its first mention of a slot."""
    right = [is_right(proposal.state, turn) for turn, proposal in _scheduled(dialogs, proposals)]
    return sum(right) / len(right) if right else None


def l2(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """The mean `squared_error` over the turns of the joint goal accuracy, if every proposal ranks whole states."""
    turns = list(_scheduled(dialogs, proposals))
    if not turns or not all(proposal.states for _, proposal in turns):
        return None
    return fmean(
        squared_error([(respelled(state, turn), odds) for state, odds in proposal.states], turn.state or {})
        for turn, proposal in turns
    )


def squared_error(states: Sequence[tuple[State, float]], label: State) -> float:
    """DSTC2's L2: the squared distance between a distribution over states and the truth, from 0 to 2.

    The probability that `states` leave over counts as one more wrong state, so a short list never flatters a model.
    """
    wanted = _folded(label)
    odds = [(_folded(state) == wanted, probability) for state, probability in states]
    right = sum(probability for matches, probability in odds if matches)
    wrong = [probability for matches, probability in odds if not matches]
    return (1 - right) ** 2 + sum(probability**2 for probability in wrong) + (1 - right - sum(wrong)) ** 2


def slot_f1(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """Micro-averaged F1 over the (slot, value) pairs of every turn's whole state."""
    return _micro_f1(
        (set(_folded(respelled(proposal.state, turn)).items()), set(_folded(turn.state).items()))
        for turn, proposal in _turns(dialogs, proposals)
        if turn.state is not None
    )


def act_f1(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """Micro-averaged F1 over (domain, act, slot)."""
    return _micro_f1(
        (_keys(proposal.acts), _keys(turn.acts))
        for turn, proposal in _turns(dialogs, proposals)
        if turn.acts is not None
    )


def calibration_error(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """The mean gap between a turn's confidence and how often its state needed no edit, in ten equal-width bins."""
    return mean_gap(reliability(turn_claims(dialogs, proposals)))


def mean_gap(bins: Sequence[Bin]) -> float | None:
    """The expected calibration error of a reliability diagram."""
    claims = sum(each.count for each in bins)
    return sum(abs(each.confidence - each.right) * each.count for each in bins) / claims if claims else None


def turn_claims(dialogs: Sequence[Dialog], proposals: Proposals) -> list[tuple[float, bool]]:
    """Each labeled turn's confidence, and whether its state needed no edit."""
    turns = _states(dialogs, proposals)
    return [(proposal.turn_confidence, STATE.edits(proposal.state, label) == 0) for label, proposal in turns]


def reliability(claims: Iterable[tuple[float, bool]]) -> list[Bin]:
    """The equal-width bins that hold any claim, least confident first."""
    bins: list[list[tuple[float, bool]]] = [[] for _ in range(CALIBRATION_BINS)]
    for confidence, right in claims:
        bins[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)].append((confidence, right))
    return [Bin(fmean(p for p, _ in each), fmean(right for _, right in each), len(each)) for each in bins if each]


def confidence_auroc(dialogs: Sequence[Dialog], proposals: Proposals) -> float | None:
    """The chance that a turn whose state needed no edit has a higher confidence than one that needed some."""
    claims = turn_claims(dialogs, proposals)
    return auroc([confidence for confidence, _ in claims], [right for _, right in claims])


def auroc(confidences: Sequence[float], right: Sequence[bool]) -> float | None:
    """The area under the ROC curve, or None without both right and wrong answers."""
    from sklearn.metrics import roc_auc_score  # slow to import, and most commands need only the edits

    return float(roc_auc_score(right, confidences)) if 0 < sum(right) < len(right) else None


def _saved(edits: int, blank: int) -> float | None:
    return 1 - edits / blank if blank else None


def _folded(state: State) -> State:
    return {slot: fold(value) for slot, value in state.items() if fold(value)}


def _keys(acts: Iterable[Act]) -> set[ActKey]:
    return {act.key for act in acts}


def _turns(dialogs: Sequence[Dialog], proposals: Proposals) -> Iterator[tuple[Turn, Proposal]]:
    for dialog, proposed in zip(dialogs, proposals, strict=True):
        yield from zip(dialog.turns, proposed, strict=True)


def _states(dialogs: Sequence[Dialog], proposals: Proposals) -> Iterator[tuple[State, Proposal]]:
    return ((turn.state, proposal) for turn, proposal in _turns(dialogs, proposals) if turn.state is not None)


def _schedule(dialogs: Sequence[Dialog]) -> list[list[bool]]:
    """Which turns are scored. If no act names any of the states' slots, all labeled turns are."""
    counts = scheduled(dialogs)
    return counts if any(map(any, counts)) else [[turn.state is not None for turn in each.turns] for each in dialogs]


def _scheduled(dialogs: Sequence[Dialog], proposals: Proposals) -> Iterator[tuple[Turn, Proposal]]:
    counts = (count for dialog in _schedule(dialogs) for count in dialog)
    for (turn, proposal), count in zip(_turns(dialogs, proposals), counts, strict=True):
        if count and turn.state is not None:
            yield turn, proposal


def _micro_f1(pairs: Iterable[tuple[set, set]]) -> float | None:
    shared = total = 0
    for proposed, label in pairs:
        shared += len(proposed & label)
        total += len(proposed) + len(label)
    return 2 * shared / total if total else None
