"""Makes the page's report in a child process of the studio, which runs this module.

The child prints a line for each step of progress, and then the report. It is kept in memory alone, so that no file
holds the text of a dialog that is later deleted.
"""

import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from turnwise.engine.runtime.processes import ONE_THREAD, child_command, child_environment
from turnwise.engine.runtime.worker import NICENESS, listen, lower_priority
from turnwise.storage.project import Project

if TYPE_CHECKING:
    from turnwise.engine.report.summary import Report


@dataclass(frozen=True)
class ReportStatus:
    """The latest report, and how the making of the next is going."""

    report: "Report | None" = None
    version: int = -1  # of the store, when the last attempt began
    epoch: int = -1
    fraction: float | None = None  # None unless one is being made
    failure: str = ""


class ReportRunner:
    """Makes one report at a time, and keeps the latest. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock, self._status = project, threading.Lock(), ReportStatus()

    def status(self) -> ReportStatus:
        """A report from before a deletion or a restore is dropped, and a new one begun."""
        if self._status.epoch != self._project.store.epoch():
            self.start()
            return ReportStatus(fraction=self._status.fraction or 0.0)
        return self._status

    def start(self) -> None:
        store = self._project.store
        with self._lock:
            if self._status.fraction is None:
                kept = self._status.report if self._status.epoch == (epoch := store.epoch()) else None
                self._status = ReportStatus(kept, store.version(), epoch, fraction=0.0)
                threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        from turnwise.engine.report.summary import Report

        report, last = None, "it gave no reason"
        try:
            with subprocess.Popen(
                child_command(__name__, str(self._project.path)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=child_environment(ONE_THREAD),
                process_group=0,
            ) as child:
                for line in child.stdout or ():
                    try:
                        told = msgspec.json.decode(line, type=float | Report)
                    except msgspec.DecodeError:
                        last = line.decode(errors="replace").strip()
                        continue
                    if isinstance(told, Report):
                        report = told
                    else:
                        self._status = replace(self._status, fraction=told)
        finally:
            failure = "" if report else f"The report could not be made: {last}"
            self._status = replace(self._status, report=report, fraction=None, failure=failure)


def main(folder: str) -> None:
    lower_priority(NICENESS)
    listen()

    from turnwise.engine.jobs.report import make_report

    def tell(what: object) -> None:
        print(msgspec.json.encode(what).decode(), flush=True)

    with Project.reading(Path(folder)) as project:
        tell(make_report(project.store, tell))


if __name__ == "__main__":
    main(*sys.argv[1:])
