"""What the Metrics tab shows, with no page. It is read once for all viewers, and each part only when it has changed."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from turnwise.engine.evaluation import mistakes
from turnwise.engine.evaluation.labels import Bin, Edits, reliability, turn_claims
from turnwise.engine.jobs.blind import MOST_SCORED, is_current
from turnwise.engine.jobs.checkpoints import Checkpoints, Serving
from turnwise.storage.dialogs import Totals
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.measuring import Evaluation
from turnwise.storage.project import Project
from turnwise.storage.records import Slot
from turnwise.storage.runs import Point
from turnwise.storage.store import Store
from turnwise.studio.page import figures
from turnwise.studio.page.metrics.pace import Ledger, Pace
from turnwise.studio.page.wording import MODEL_NAMES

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
    accuracies: Sequence[mistakes.Accuracy] = ()
    confusions: Sequence[mistakes.Confusion] = ()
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
    def accepted(self) -> figures.Acceptance:
        return figures.accepted_unchanged(self.edits)

    @cached_property
    def acceptance(self) -> dict[int, figures.Acceptance]:
        return figures.acceptance_curve(self.edits, most=POINTS_A_LINE)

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
        self._ledger = Ledger()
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
        evaluations, tested = store.evaluations(), store.test_label_count(limit=MOST_SCORED + 1)
        latest = evaluations[-1] if evaluations and tested else None
        return Board(
            totals=store.totals(),
            seconds_waiting=store.seconds_waiting(),
            twice=store.team().twice,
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
        if (history := (store.epoch(), store.reshaped_at())) != self._history:
            self._ledger, self._edits_until, self._history = Ledger(), 0, history
            self._edits.clear()
        self._ledger.add(store.efforts(after=self._ledger.last_revision))
        if saves := store.saves(after=self._edits_until, limit=SAVES_PLOTTED):
            self._edits.extend(figures.edits_made(saves))
            self._edits_until = saves[-1].number

    def _examination(self, serving: Serving) -> Examination:
        store = self._store
        for run in _runs_describing(serving):
            if dialogs := store.judged_dialogs(run):
                occasion = (run, dialogs, self._history)
                if self._examined is None or self._examined[0] != occasion:
                    self._examined = occasion, self._examine(run)
                return self._examined[1]
        return Examination()

    def _examine(self, run: int) -> Examination:
        judged = self._store.judged(run)
        dialogs, proposals = [dialog for dialog, _ in judged], [proposed for _, proposed in judged]
        cases = [case for pair in zip(dialogs, proposals, strict=True) for case in mistakes.cases(*pair)]
        slots = (case for case in cases if isinstance(case.subject, Slot))
        claims = [(case.confidence, case.is_right) for case in slots if case.confidence is not None]
        bins = reliability(turn_claims(dialogs, proposals)), reliability(claims)
        return Examination(run, len(dialogs), mistakes.accuracies(cases), mistakes.confusions(cases), *bins)


def validation_curves(store: Store) -> dict[str, list[Point]]:
    """Each model's edits saved after each training run, by the number of labels."""
    return {model: store.curve(f"edits_saved/{model}", most=POINTS_A_LINE) for model in MODEL_NAMES}


def latest_losses(store: Store) -> list[Point]:
    runs = store.runs(kind="vls", limit=RUNS_SEARCHED)
    losses = next(filter(None, (store.losses(run.id, most=POINTS_A_LINE) for run in runs)), [])
    return sorted(losses, key=lambda point: (point.name, point.step))


def _runs_describing(serving: Serving) -> list[int]:
    """Newest first. A refit is served before it is measured, so until then the runs before it stand in."""
    lineups = (serving.lineup,) if serving.pinned else serving.lineups
    return [lineup.run for lineup in reversed(lineups) if lineup.q == serving.q]
