"""The page's search for suspect labels. It runs in a process of its own, so it holds up neither labeling nor refits."""

import threading

from turnwise.engine.jobs.locks import BUSY, is_training
from turnwise.engine.jobs.processes import Worker
from turnwise.engine.jobs.runs import record_end
from turnwise.engine.jobs.snapshot import require_labels
from turnwise.engine.jobs.status import JobStatus, job_status
from turnwise.storage.errors import Busy
from turnwise.storage.project import Project

CHECK_MINUTES = 3.0


class Checker:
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
            self._run_before = max((run.id for run in project.store.runs(kind="suspects", limit=1)), default=0)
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
            runs = self._project.store.runs(kind="suspects", limit=1)
            if worker.exit_code and not any(run.id > self._run_before and run.state != "running" for run in runs):
                record_end(self._project, "suspects", state, message)
