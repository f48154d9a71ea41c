"""Keeps the fast worker alive, starts the slow one when it is due, and records why either died."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from turnwise.engine.jobs import rules
from turnwise.engine.jobs.runs import record_end
from turnwise.engine.jobs.splits import has_training_labels, require_labels
from turnwise.engine.runtime.processes import Worker
from turnwise.engine.runtime.status import JobStatus, job_status
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import BUSY, Learner, is_training, training_lock
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.project import Project

FIRST_RESTART_SECONDS = 2.0
LAST_RESTART_SECONDS = 300.0
STILL_SERVING = "The last good model still serves."


@dataclass(frozen=True)
class Attempt:
    """The project as VLS-GPT last saw it."""

    labeled: int
    version: int | None
    time: float


class Supervisor:
    """Its owner calls `tick` every so often. Any thread may call the rest."""

    def __init__(
        self,
        project: Project,
        *,
        train: bool,
        spawn: Callable[..., Worker] = Worker,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._project, self._train, self._spawn, self._clock = project, train, spawn, clock
        self._checkpoints = Checkpoints(project.checkpoints)
        self._lock = threading.Lock()
        self.queued = False
        self.fast: Worker | None = None
        self.slow: Worker | None = None
        self._restart_at, self._restart_seconds = 0.0, FIRST_RESTART_SECONDS
        self._run_before, self._latest_before = 0, ""
        self._recall()

    def _recall(self) -> None:
        """Start from what the project records. A cancelled run is an attempt, unless a deletion has come since."""
        store = self._project.store
        self._deleted_at, choices = store.deletions.retired().version, store.runs.training_choices()
        self._tried = choices.cancelled_version > 0 and choices.cancelled_version >= self._deleted_at
        self._attempt = Attempt(0, None, self._clock())
        if self._tried:
            self._attempt = Attempt(choices.cancelled_labeled, choices.cancelled_version, self._clock())

    @property
    def periodic(self) -> bool:
        return self._train and self._project.store.runs.training_choices().periodic

    def tick(self) -> None:
        with self._lock:
            self._tend_fast()
            self._tend_slow()

    def retrain_now(self) -> None:
        """Refit SDM and train VLS-GPT: at once, or after a run in progress that lacks the latest changes."""
        with self._lock:
            self._reap_slow()
            self._restart_at = 0.0
            self.queued = not (self.slow and self._attempt.version == self._project.store.version())
            self._tend_fast()
            self.tell_fast("refit")
            self._tend_slow()

    def cancel(self) -> bool:
        """Stop the slow worker, discarding its run, and forget a queued run. Says whether either was cancelled."""
        with self._lock:
            self._reap_slow()
            queued, self.queued = self.queued, False
            if not (slow := self.slow):
                return queued
            slow.stop()
            if (latest := self._checkpoints.serving().latest) and latest != self._latest_before:
                self._stop_slow("It had already been judged when it was cancelled.", state="done")
                return queued
            with suppress(Busy), training_lock(self._project.checkpoints, "vls"), self._checkpoints.locked():
                self._checkpoints.resume_points.clear()
                self._checkpoints.remove({self._checkpoints.serving().unjudged} - {""})
            self._stop_slow("Cancelled.")
            last = self._attempt
            self._project.store.runs.choose_training(cancelled_version=last.version, cancelled_labeled=last.labeled)
            return True

    @contextmanager
    def paused(self, message: str) -> Iterator[None]:
        """Stop both workers and start none, for the project to be replaced. Other threads' calls wait."""
        with self._lock:
            self._stop_all(message)
            try:
                yield
            finally:
                self.queued, self._run_before = False, 0
                self._recall()

    def tell_fast(self, request: str, subject: str = "") -> None:
        if fast := self.fast:
            fast.send(request, subject)

    def close(self) -> None:
        with self._lock:
            self._stop_all("The studio was closed.")

    def _stop_all(self, message: str) -> None:
        if fast := self.fast:
            self.fast = None
            fast.stop()
            if self._project.store.runs.find(kind="sdm", state="running"):
                record_end(self._project, "sdm", "cancelled", message)
        self._stop_slow(message)

    def _start(self, learner: Learner, argument: str) -> Worker:
        self._project.checkpoints.mkdir(exist_ok=True)
        return self._spawn(learner, self._project.path, self._project.checkpoints / f"{learner}.log", argument)

    def _tend_fast(self) -> None:
        if (fast := self.fast) and fast.exit_code is not None:
            self.fast = None
            fast.stop()
            # Longer each time, or a fault that comes back at once would fill the record of runs.
            self._restart_at = self._clock() + self._restart_seconds
            self._restart_seconds = min(2 * self._restart_seconds, LAST_RESTART_SECONDS)
            message = f"The SDM worker stopped: {fast.cause_of_death()}. {STILL_SERVING}"
            record_end(self._project, "sdm", "failed", message)
        if self.fast is None and self._clock() >= self._restart_at:
            self.fast = self._start("sdm", "train" if self._train else "decode")

    def _tend_slow(self) -> None:
        self._reap_slow()
        if not self.slow and self._project.store.deletions.retired().version != self._deleted_at:
            self._recall()  # The models of the last attempt may have gone with the dialogs.
        if self._checkpoints.serving().pinned:
            self.queued = False
            return
        if self.slow or not (self.queued or (self.periodic and self._is_due())):
            return
        if not has_training_labels(self._project) or is_training(self._project.checkpoints, "vls"):
            return
        minutes = rules.vls_minutes(self._project.settings.retrain, self._checkpoints.serving())
        self._attempt, self._tried, self.queued = self._now(), True, False
        self._run_before = max((run.id for run in self._project.store.runs.find(kind="vls", limit=1)), default=0)
        self._latest_before = self._checkpoints.serving().latest
        self._project.store.runs.choose_training(cancelled_version=0, cancelled_labeled=0)
        self.slow = self._start("vls", str(minutes))

    def _is_due(self) -> bool:
        now, last, latest = self._now(), self._attempt, self._checkpoints.serving().latest
        # A checkpoint is newer than this studio's last attempt if it came from before the start, or from `train`.
        with suppress(TurnwiseError):
            made = self._checkpoints.manifest(latest) if latest else None
            if made and not made.warm_up and made.version > (last.version or -1):
                last = self._attempt = Attempt(made.labeled, made.version, now.time)
        return rules.vls_is_due(
            self._project.settings.retrain,
            first=not (latest or self._tried),
            changed=now.version != last.version,
            new_labels=now.labeled - last.labeled,
            minutes=(now.time - last.time) / 60,
        )

    def _now(self) -> Attempt:
        version, totals = self._project.store.version(), self._project.store.dialogs.totals()
        return Attempt(totals.labeled_by_split["train"] + totals.partial, version, self._clock())

    def _reap_slow(self) -> None:
        if not (slow := self.slow) or slow.exit_code is None:
            return
        self.slow = None
        slow.stop()
        self._attempt = Attempt(self._attempt.labeled, self._attempt.version, self._clock())
        if slow.exit_code == 0:
            with suppress(TurnwiseError):
                latest = self._checkpoints.serving().latest
                made = self._checkpoints.manifest(latest) if latest else None
                if made and made.warm_up:
                    # The short first run has not used up its labels: a full one follows if they are enough.
                    self._attempt = Attempt(0, None, self._clock())
                elif made and made.version < (self._attempt.version or 0) and self._slow_has_reported():
                    # It completed a stopped run, which has not used up the labels that came since.
                    self._attempt = Attempt(made.labeled, made.version, self._clock())
        elif not self._slow_has_reported():
            message = f"The VLS-GPT worker stopped: {slow.cause_of_death()}. {STILL_SERVING}"
            record_end(self._project, "vls", "failed", message)

    def _stop_slow(self, message: str, *, state: str = "cancelled") -> None:
        if slow := self.slow:
            self.slow = None
            slow.stop()
            self._attempt = self._now()
            if not self._slow_has_reported():
                record_end(self._project, "vls", state, message)

    def _slow_has_reported(self) -> bool:
        runs = self._project.store.runs.find(kind="vls", limit=1)
        return any(run.id > self._run_before and run.state != "running" for run in runs)

    @property
    def slow_is_starting(self) -> bool:
        """Whether the slow worker is up but has no run on record yet."""
        runs = self._project.store.runs.find(kind="vls", limit=1) if self.slow else None
        return runs is not None and all(run.id <= self._run_before for run in runs)


CHECK_MINUTES = 3.0


class LabelCheckSupervisor:
    """Any thread may call it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._run_before = 0

    def start(self) -> None:
        project = self._project
        require_labels(project)
        with self._lock:
            self._reap()
            project.checkpoints.mkdir(exist_ok=True)
            if self._worker or is_training(project.checkpoints, "suspects"):
                raise Busy(BUSY["suspects"])
            self._run_before = max((run.id for run in project.store.runs.find(kind="suspects", limit=1)), default=0)
            self._worker = Worker("suspects", project.path, project.checkpoints / "suspects.log", str(CHECK_MINUTES))

    def status(self) -> JobStatus:
        with self._lock:
            self._reap()
            status = job_status(self._project, "suspects")
            return JobStatus("running") if self._worker and status.state != "running" else status

    def close(self) -> None:
        with self._lock:
            self._end("cancelled", "The studio was closed.")

    def _reap(self) -> None:
        if (worker := self._worker) and worker.exit_code is not None:
            self._end("failed", f"The check stopped: {worker.cause_of_death()}.")

    def _end(self, state: str, message: str) -> None:
        """Stop the worker, and record this outcome unless it recorded its own, or gave way to another check."""
        if worker := self._worker:
            self._worker = None
            worker.stop()
            runs = self._project.store.runs.find(kind="suspects", limit=1)
            if worker.exit_code and not any(run.id > self._run_before and run.state != "running" for run in runs):
                record_end(self._project, "suspects", state, message)
