"""The record of a training run, kept in the store so that any process can show its progress and its figures."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnwise.engine.budget import Budget
from turnwise.engine.jobs.splits import require_labels
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.registry import Learner
from turnwise.engine.serving.rollback import require_unpinned
from turnwise.storage.db.runs import Superseded
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.project import Project

if TYPE_CHECKING:
    from turnwise.engine.jobs.validation import ValidationScore

# Told the stage, and the fraction of the run that is done.
Listener = Callable[[str, float], None]

REPORT_SECONDS = 1.0
ABANDONED = "The run stopped before it finished: its process was ended. The last good model still serves."


@dataclass(frozen=True)
class TrainingArguments:
    """How long and how a run is to train."""

    budget: Budget = field(default_factory=Budget)
    steps: int | None = None
    seed: int | None = None
    processes: int = 1
    warm_up: bool = False  # a short first run, so that there is soon some model


class Run:
    """A run in progress, which records its stages and figures.

    It raises `Superseded` once a training dialog is deleted: when it reports, and before it stores anything.
    """

    def __init__(self, project: Project, job: str, listener: Listener | None, budget: Budget) -> None:
        self._store, self._listener, self.budget = project.store, listener, budget
        self._allowed, self._version = budget.seconds, project.store.version()
        self._stage, self._fraction, self._due = "", 0.0, 0.0
        self.checkpoints = Checkpoints(
            project.checkpoints, check=self.check, retired=project.store.deletions.retired().models
        )
        self.id = project.store.runs.start(job, details={"seconds": self._allowed})
        self.outcome = ""

    def check(self) -> None:
        self._store.deletions.require_no_deletion(self._version)

    def storing(self) -> AbstractContextManager[None]:
        """A transaction for anything that holds values which the run's models learned."""
        return self._store.deletions.unless_deleted(self._version)

    def report(self, stage: str, fraction: float = 0.0) -> None:
        """Record the stage. The fraction never falls, and in a run with a deadline it never lags the clock."""
        by_clock = 1 - self.budget.left / self._allowed if self._allowed else 0.0
        self._fraction = max(self._fraction, fraction, by_clock)
        if self._listener:
            self._listener(stage, self._fraction)
        if stage != self._stage or time.monotonic() >= self._due:
            self.check()
            self._store.runs.update(self.id, progress=self._fraction, details={"stage": stage})
            self._stage, self._due = stage, time.monotonic() + REPORT_SECONDS

    @contextmanager
    def off_the_clock(self, stage: str) -> Iterator[None]:
        """A stage of unknown length that uses none of the run's time: `budget` is put back by as long as it took."""
        self.report(stage)
        self._store.runs.update(self.id, details={"waiting": True})
        started = time.monotonic()
        yield
        waited = time.monotonic() - started
        self.budget = Budget(self.budget.deadline + waited)
        self._store.runs.update(self.id, details={"waiting": False, "waited": waited})

    def points(self, values: Mapping[str, float | None], *, labeled: int, step: int = 0, dialogs: int = 0) -> None:
        self._store.runs.add_points(self.id, values, step=step, labeled=labeled, dialogs=dialogs)

    def figures(self, by_model: Mapping[str, "ValidationScore"], *, labeled: int) -> None:
        """Record each proposer's edits saved."""
        for model, figure in by_model.items():
            values = {
                f"edits_saved/{model}": figure.edits.saved,
                f"state_edits_saved/{model}": figure.edits.state_saved,
                f"act_edits_saved/{model}": figure.edits.acts_saved,
            }
            self.points(values, labeled=labeled, dialogs=figure.dialogs)

    def keep_proposals(self, figure: "ValidationScore") -> None:
        """Store what this run's models proposed in validation, for as long as they serve or can be rolled back to."""
        kept = [model_set.run for model_set in self.checkpoints.serving().model_sets]
        if self.id in kept:
            with self.storing():
                self._store.metrics.put_validation(self.id, figure.proposed, keep=kept)


@contextmanager
def recorded(
    project: Project, job: str, listener: Listener | None = None, budget: Budget | None = None
) -> Iterator[Run]:
    """Record a run and how it ends. The caller holds the job's lock."""
    _close_open_runs(project, job, "failed", ABANDONED)
    run = Run(project, job, listener, budget or Budget())
    try:
        yield run
    except BaseException as error:
        # On a full disk this fails too, and the first error is the one to show.
        with suppress(TurnwiseError):
            if isinstance(error, KeyboardInterrupt):
                project.store.runs.finish(run.id, "cancelled", message="Interrupted.")
            elif isinstance(error, Superseded):
                project.store.runs.finish(run.id, "cancelled", message=str(error))
            else:
                cause = str(error) if isinstance(error, TurnwiseError) else f"{type(error).__name__}: {error}"
                project.store.runs.finish(run.id, "failed", message=cause)
        raise
    project.store.runs.update(run.id, progress=1.0)
    project.store.runs.finish(run.id, "done", message=run.outcome)


@contextmanager
def background_run(project: Project, learner: Learner, listener: Listener | None, budget: Budget) -> Iterator[Run]:
    """A recorded run of a background learner, under its lock. It is refused with no labels, and after a roll-back."""
    require_labels(project)
    require_unpinned(project)
    with training_lock(project.checkpoints, learner.name), recorded(project, learner.name, listener, budget) as run:
        # A roll-back takes this lock too, so one that came just now is seen here, and none can come later.
        require_unpinned(project)
        yield run


def record_end(project: Project, job: str, state: str, message: str) -> None:
    """Say why a worker's work ended, when it could not say so itself."""
    with suppress(Busy), training_lock(project.checkpoints, job):
        Checkpoints.of(project).sweep()
        if not _close_open_runs(project, job, state, message):
            project.store.runs.finish(project.store.runs.start(job), state, message=message)


def _close_open_runs(project: Project, job: str, state: str, message: str) -> bool:
    runs = project.store.runs.find(kind=job, state="running")
    for run in runs:
        project.store.runs.finish(run.id, state, message=message)
    return bool(runs)
