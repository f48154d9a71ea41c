"""The report of what customers ask. For admins only."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from turnwise.engine.runtime.reporting import ReportRunner, ReportStatus
from turnwise.storage.project import Project
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.engine.report.summary import Report


def make(actor: Actor, project: Project, progress: Callable[[str, float], None] | None = None) -> "Report":
    """Make the report in this process."""
    actor.require_admin()

    from turnwise.engine.jobs.report import make_report

    project.store.verify()
    return make_report(project.store, lambda fraction: progress("reading the dialogs", fraction) if progress else None)


class ReportService:
    """A running studio's report, which a child process makes when it is first asked for. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self._project, self._runner = project, ReportRunner(project)

    def latest(self, actor: Actor) -> tuple[ReportStatus, bool]:
        """The latest report's status, and whether dialogs or labels have changed since it was begun."""
        actor.require_admin()
        status = self._runner.status()
        is_stale = status.version != self._project.store.version()
        if is_stale and status.report and not status.report.labels:
            self._runner.start()  # There is nothing on the screen that a new one would disturb.
        return status, is_stale

    def update(self, actor: Actor) -> None:
        actor.require_admin()
        self._runner.start()
