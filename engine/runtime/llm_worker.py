"""The process that asks the team's LLM ahead of the queue, and the studio's hold on it.

It is a worker of its own, so that a slow endpoint holds up neither the page nor the tracker's refits.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from turnwise.engine.runtime.processes import Worker
from turnwise.storage.db.admin.llm import Outdated, OverBudget
from turnwise.storage.errors import Busy
from turnwise.storage.project import Project
from turnwise.storage.settings import LlmSettings

JOB = "llm"
POLL_SECONDS = 2.0
RESTART_SECONDS = 60.0


def work(project: Project) -> None:
    """Ask for ever. The studio ends this process when the LLM's settings change, as when its budget is raised."""
    from turnwise.engine.jobs.llm import Guesser, upcoming

    guesser = Guesser(project.store)
    while True:
        try:
            with suppress(Outdated, Busy):
                if guesser.step(partial(upcoming, project.store)):
                    continue
            time.sleep(POLL_SECONDS)
        except OverBudget as error:
            project.store.llm.report(str(error))
            time.sleep(RESTART_SECONDS)


class LlmSupervisor:
    """Keeps the worker alive while an LLM is turned on. Its owner calls `tick` every so often. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, threading.Lock()
        self._worker: Worker | None = None
        self._settings, self._start_at = LlmSettings(), 0.0

    def tick(self) -> None:
        ledger = self._project.store.llm
        with self._lock:
            if (settings := ledger.settings()) != self._settings:
                self._stop()
                self._settings, self._start_at = settings, 0.0
            if (worker := self._worker) and worker.exit_code is not None:
                self._stop()
                self._start_at = time.monotonic() + RESTART_SECONDS
                ledger.report(f"The process that asks the LLM stopped: {worker.cause_of_death()}.")
            if settings.is_on and not self._worker and time.monotonic() >= self._start_at:
                self._worker = Worker(JOB, self._project, "")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No worker runs inside."""
        with self._lock:
            self._stop()
            yield

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.stop()
