"""What the Metrics tab shows, with no page. It is read once for all viewers, and each part only when it has changed."""

import threading
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from turnwise.engine.evaluation import error_analysis
from turnwise.engine.evaluation.labels import Bin, Edits, dialog_edits, reliability, turn_claims
from turnwise.engine.runtime.test_scoring import MOST_SCORED, is_current
from turnwise.engine.serving.checkpoints import Checkpoints, Serving
from turnwise.storage.db.dialogs import Totals
from turnwise.storage.db.metrics import Evaluation, SaveEvent
from turnwise.storage.db.revisions import Revision
from turnwise.storage.db.runs import MetricPoint
from turnwise.storage.db.store import Store
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.people import fold
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Slot, Turn
from turnwise.studio.web.ui.formatting import MODEL_NAMES

# "Accepted unchanged" is pooled over this many dialogs, so that it follows the models as they improve.
WINDOW = 20


@dataclass(frozen=True)
class Acceptance:
    share: float | None
    dialogs: int


def edits_made(saves: Sequence[Revision]) -> list[Edits]:
    """What was changed in each dialog labeled from proposals. A later fix starts from labels, so it is left out."""
    edits = []
    for save in saves:
        proposals = [proposal for proposal in save.proposals if proposal]
        if not save.parent and len(proposals) == len(save.labels):
            turns = tuple(Turn("", "", labels.state, labels.acts) for labels in save.labels)
            edits.append(dialog_edits(Dialog(save.dialog_id, turns), proposals))
    return edits


def accepted_unchanged(edits: Sequence[Edits]) -> Acceptance:
    """Edits saved, but against what was saved in the page: someone who accepts everything unread scores 100%."""
    recent = edits[-WINDOW:]
    return Acceptance(sum(recent, Edits()).saved, len(recent))


def acceptance_curve(edits: Sequence[Edits], *, most: int) -> dict[int, Acceptance]:
    """The figure as it stood after each of at most `most` of the dialogs, counted from 1, the latest included."""
    ends = reversed(range(len(edits), 0, -(len(edits) // most + 1)))
    return {end: accepted for end in ends if (accepted := accepted_unchanged(edits[:end])).share is not None}


HOUR = 3600.0
# A pace rests on this many of the latest dialogs, so that it follows people and models as they improve.
PACE_WINDOW = 50


@dataclass(frozen=True)
class Pace:
    """One annotator's, or everyone's together."""

    labeled: int  # whole labelings, first or second
    corrections: int  # every other save
    last_hour: int
    seconds_a_dialog: float | None
    timed: int  # the dialogs that `seconds_a_dialog` rests on
    seconds: float  # of all saves together
    last_save: float | None  # since the epoch


@dataclass
class _Tally:
    times: list[float] = field(default_factory=list)  # of whole labelings
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=PACE_WINDOW))
    corrections: int = 0
    seconds: float = 0.0
    last_save: float | None = None

    def add(self, effort: SaveEvent) -> None:
        self.seconds += effort.seconds or 0.0
        # The times stay in order even if the clock was set back.
        self.last_save = max(effort.time, self.last_save or 0.0)
        if not effort.completes:
            self.corrections += 1
            return
        self.times.append(self.last_save)
        if effort.seconds:
            self.recent.append(effort.seconds)

    def pace(self, now: float) -> Pace:
        labeled, mean = len(self.times), fmean(self.recent) if self.recent else None
        last_hour = labeled - bisect_right(self.times, now - HOUR)
        return Pace(labeled, self.corrections, last_hour, mean, len(self.recent), self.seconds, self.last_save)


class PaceCounter:
    """Running totals, so that a refresh reads only the saves that are new."""

    def __init__(self) -> None:
        self._team = _Tally()
        self._people: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._spellings: dict[str, str] = {}
        self.last_revision = 0

    def add(self, efforts: Iterable[SaveEvent]) -> None:
        for effort in efforts:
            self._team.add(effort)
            self._people[self._spellings.setdefault(fold(effort.author), effort.author)].add(effort)
            self.last_revision = effort.revision

    def team(self, now: float) -> Pace:
        return self._team.pace(now)

    def people(self, now: float) -> dict[str, Pace]:
        """By name, and not by speed: it is no league table."""
        return {name: self._people[name].pace(now) for name in sorted(self._people, key=str.casefold)}

    def progress(self, most: int) -> list[tuple[float, int]]:
        """When the labelings reached each of at most `most` totals, the latest included."""
        times = self._team.times
        return [(times[total - 1], total) for total in range(len(times), 0, -(len(times) // most + 1))][::-1]


FRESH_SECONDS = 1.0
SAVES_PLOTTED = 300
POINTS_A_LINE = 40
# The latest VLS-GPT runs may have failed before their first step.
RUNS_SEARCHED = 5


@dataclass(frozen=True)
class Examination:
    """How one run's models did on the validation dialogs: dev ones and, while those are few, held-out training ones."""

    run: int = 0
    dialogs: int = 0
    accuracies: Sequence[error_analysis.Accuracy] = ()
    confusions: Sequence[error_analysis.Confusion] = ()
    turn_bins: Sequence[Bin] = ()
    value_bins: Sequence[Bin] = ()


@dataclass(frozen=True)
class Board:
    totals: Totals
    seconds_waiting: int  # second labelings that are still to do
    twice: float  # the share of the unlabeled dialogs that will need one too
    team: Pace
    people: Mapping[str, Pace]
    progress: Sequence[tuple[float, int]]
    edits: Sequence[Edits]  # of the latest dialogs labeled from proposals
    evaluations: Sequence[Evaluation]  # on the test split, oldest first
    evaluation: Evaluation | None  # the latest, while the test split has labels
    is_current: bool  # whether that is of the models in use and of the labels as they stand
    tested: int  # test dialogs with labels, counted up to one more than are scored
    examination: Examination

    @property
    def command(self) -> str:
        """The one that reproduces `evaluation`."""
        return "turnwise evaluate --no-responses" + (f" --last {MOST_SCORED}" if self.tested > MOST_SCORED else "")

    @property
    def accepted(self) -> Acceptance:
        return accepted_unchanged(self.edits)

    @cached_property
    def acceptance(self) -> dict[int, Acceptance]:
        return acceptance_curve(self.edits, most=POINTS_A_LINE)

    @property
    def seconds_of_work(self) -> float | None:
        """What is left, at the latest pace."""
        pace = self.team.seconds_a_dialog
        return None if pace is None else pace * (self.totals.unlabeled * (1 + self.twice) + self.seconds_waiting)


class Dashboard:
    """Safe among threads."""

    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        self._lock = threading.Lock()
        self._board: Board | None = None
        self._due = 0.0
        self._ledger = PaceCounter()
        self._edits: deque[Edits] = deque(maxlen=SAVES_PLOTTED)
        self._edits_until, self._history = 0, (0, 0)
        self._examined: tuple[object, Examination] | None = None

    def board(self) -> Board:
        with self._lock:
            if self._board is None or time.monotonic() >= self._due:
                self._board = self.read()
                self._due = time.monotonic() + FRESH_SECONDS
            return self._board

    def read(self) -> Board:
        """As things are now. Only one thread at a time may call this."""
        store, serving, now = self._store, Serving(), time.time()
        # The Train tab says what is wrong with a damaged file.
        with suppress(TurnwiseError):
            serving = Checkpoints(self._project.checkpoints).serving()
        self._catch_up()
        evaluations, tested = store.metrics.evaluations(), store.metrics.test_label_count(limit=MOST_SCORED + 1)
        latest = evaluations[-1] if evaluations and tested else None
        return Board(
            totals=store.dialogs.totals(),
            seconds_waiting=store.overlap.count_awaiting_second(),
            twice=store.overlap.settings().twice,
            team=self._ledger.team(now),
            people=self._ledger.people(now),
            progress=self._ledger.progress(POINTS_A_LINE),
            edits=tuple(self._edits),
            evaluations=evaluations,
            evaluation=latest,
            is_current=latest is not None and is_current(latest, serving, store),
            tested=tested,
            examination=self._examination(serving),
        )

    def _catch_up(self) -> None:
        store = self._store
        # A deletion, a restored backup or a rename changes what was already counted.
        if (history := (store.epoch(), store.schema.reshaped_at())) != self._history:
            self._ledger, self._edits_until, self._history = PaceCounter(), 0, history
            self._edits.clear()
        self._ledger.add(store.metrics.save_events(after=self._ledger.last_revision))
        if saves := store.revisions.saves(after=self._edits_until, limit=SAVES_PLOTTED):
            self._edits.extend(edits_made(saves))
            self._edits_until = saves[-1].number

    def _examination(self, serving: Serving) -> Examination:
        store = self._store
        for run in _runs_describing(serving):
            if dialogs := store.metrics.judged_dialogs(run):
                occasion = (run, dialogs, self._history)
                if self._examined is None or self._examined[0] != occasion:
                    self._examined = occasion, self._examine(run)
                return self._examined[1]
        return Examination()

    def _examine(self, run: int) -> Examination:
        judged = self._store.metrics.judged(run)
        dialogs, proposals = [dialog for dialog, _ in judged], [proposed for _, proposed in judged]
        cases = [case for pair in zip(dialogs, proposals, strict=True) for case in error_analysis.cases(*pair)]
        slots = (case for case in cases if isinstance(case.subject, Slot))
        claims = [(case.confidence, case.is_right) for case in slots if case.confidence is not None]
        bins = reliability(turn_claims(dialogs, proposals)), reliability(claims)
        return Examination(run, len(dialogs), error_analysis.accuracies(cases), error_analysis.confusions(cases), *bins)


def validation_curves(store: Store) -> dict[str, list[MetricPoint]]:
    """Each model's edits saved after each training run, by the number of labels."""
    return {model: store.runs.curve(f"edits_saved/{model}", most=POINTS_A_LINE) for model in MODEL_NAMES}


def latest_losses(store: Store) -> list[MetricPoint]:
    runs = store.runs.find(kind="vls", limit=RUNS_SEARCHED)
    losses = next(filter(None, (store.runs.losses(run.id, most=POINTS_A_LINE) for run in runs)), [])
    return sorted(losses, key=lambda point: (point.name, point.step))


def _runs_describing(serving: Serving) -> list[int]:
    """Newest first. A refit is served before it is measured, so until then the runs before it stand in."""
    model_sets = (serving.model_set,) if serving.pinned else serving.model_sets
    return [model_set.run for model_set in reversed(model_sets) if model_set.q == serving.q]
