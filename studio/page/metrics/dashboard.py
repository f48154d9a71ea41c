"""What the Metrics tab shows, with no page. It is read once for all viewers, and each part only when it has changed."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from turnwise.engine.evaluation import mistakes
from turnwise.engine.evaluation.labels import Bin, Edits, reliability, turn_claims
from turnwise.engine.jobs.blind import BlindFigure, blind_figure
from turnwise.engine.jobs.checkpoints import Checkpoints, Serving, run_of
from turnwise.storage.dialogs import Totals
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Slot
from turnwise.storage.runs import Point
from turnwise.studio.page import figures
from turnwise.studio.page.metrics.pace import Ledger, Pace
from turnwise.studio.page.wording import MODEL_NAMES

FRESH_SECONDS = 1.0
SAVES_PLOTTED = 300
POINTS_A_LINE = 60
# The latest VLS-GPT runs may have failed before their first step.
RUNS_SEARCHED = 5


@dataclass(frozen=True)
class Examination:
    """How one run's models did on dialogs that they had not learned from."""

    run: int = 0
    dialogs: int = 0
    accuracies: Sequence[mistakes.Accuracy] = ()
    confusions: Sequence[mistakes.Confusion] = ()
    turn_bins: Sequence[Bin] = ()
    value_bins: Sequence[Bin] = ()


@dataclass(frozen=True)
class Learning:
    curves: Mapping[str, Sequence[Point]]  # edits saved, by model
    served: Mapping[str, Point]  # the figures of the models in use
    losses: Sequence[Point]


@dataclass(frozen=True)
class Board:
    totals: Totals
    seconds_waiting: int  # second labelings that are still to do
    twice: float  # the share of the unlabeled dialogs that will need one too
    team: Pace
    people: Mapping[str, Pace]
    progress: Sequence[tuple[float, int]]
    edits: Sequence[Edits]  # of the latest dialogs labeled from proposals
    blind: BlindFigure
    learning: Learning
    examination: Examination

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
        self._edits_until = self._reshaped_at = 0
        self._learned: tuple[object, Learning] | None = None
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
        return Board(
            totals=store.totals(),
            seconds_waiting=store.seconds_waiting(),
            twice=store.team().twice,
            team=self._ledger.team(now),
            people=self._ledger.people(now),
            progress=self._ledger.progress(POINTS_A_LINE),
            edits=tuple(self._edits),
            blind=blind_figure(self._project, serving),
            learning=self._learning(serving),
            examination=self._examination(serving),
        )

    def _catch_up(self) -> None:
        store, reshaped_at = self._store, self._store.reshaped_at()
        some_were_deleted = store.effort_count(until=self._ledger.last_revision) != self._ledger.saves
        if some_were_deleted or reshaped_at != self._reshaped_at:
            self._ledger, self._edits_until, self._reshaped_at = Ledger(), 0, reshaped_at
            self._edits.clear()
        self._ledger.add(store.efforts(after=self._ledger.last_revision))
        if saves := store.saves(after=self._edits_until, limit=SAVES_PLOTTED):
            self._edits.extend(figures.edits_made(saves))
            self._edits_until = saves[-1].number

    def _learning(self, serving: Serving) -> Learning:
        store = self._store
        occasion = (store.points(limit=1), serving)
        if self._learned is None or self._learned[0] != occasion:
            curves = {model: store.curve(f"edits_saved/{model}", most=POINTS_A_LINE) for model in MODEL_NAMES}
            runs = store.runs(kind="vls", limit=RUNS_SEARCHED)
            losses = next(filter(None, (store.losses(run.id, most=POINTS_A_LINE) for run in runs)), [])
            self._learned = occasion, Learning(curves, self._served(serving), losses)
        return self._learned[1]

    def _served(self, serving: Serving) -> dict[str, Point]:
        runs, q_run = _runs_describing(serving), [run_of(serving.q)] if serving.q else []
        by_model = {"sdm": runs, "vls": q_run, "best": runs if serving.q else []}
        points = self._store.run_points([*runs, *q_run], [f"edits_saved/{model}" for model in by_model])
        # The oldest first, so that the newest stays.
        return {
            model: point
            for model, wanted in by_model.items()
            for run in reversed(wanted)
            if (point := points.get((run, f"edits_saved/{model}")))
        }

    def _examination(self, serving: Serving) -> Examination:
        store = self._store
        for run in _runs_describing(serving):
            if dialogs := store.judged_dialogs(run):
                occasion = (run, dialogs, self._reshaped_at)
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


def _runs_describing(serving: Serving) -> list[int]:
    """Newest first. A refit is served before it is measured, so until then the runs before it stand in."""
    lineups = (serving.lineup,) if serving.pinned else serving.lineups
    return [lineup.run for lineup in reversed(lineups) if lineup.q == serving.q]
