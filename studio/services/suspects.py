"""Suspect labels: those that a model which never saw their dialog confidently contradicts. For admins only."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from turnwise.storage.db.label_errors import SuspectList
from turnwise.storage.project import Project
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.engine.runtime.model_runtime import ModelRuntime
    from turnwise.engine.runtime.status import JobStatus


def find(actor: Actor, project: Project, *, limit: int, with_test: bool = False) -> SuspectList:
    """What earlier checks found, the surest first."""
    actor.require_admin()
    return project.store.label_errors.find(_splits(with_test), limit)


def confirm(actor: Actor, project: Project, number: int) -> None:
    """Record that the label is right, so that it is not listed again."""
    actor.require_admin()
    project.store.label_errors.confirm(number, actor.name)


def check(
    actor: Actor,
    project: Project,
    *,
    minutes: float | None = None,
    with_test: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> str:
    """Check the labels in this process, and store what is found. Returns a warning if time ran out."""
    actor.require_admin()

    from turnwise.engine.budget import Budget
    from turnwise.engine.jobs.label_errors import check_labels
    from turnwise.engine.runtime.supervisor import CHECK_MINUTES

    budget = Budget.of(60 * (minutes or CHECK_MINUTES))
    return check_labels(project, budget, splits=_splits(with_test), listener=progress)


def start_check(actor: Actor, runtime: "ModelRuntime") -> None:
    """Check the labels in a running studio's worker."""
    actor.require_admin()
    runtime.checker.start()


def check_status(actor: Actor, runtime: "ModelRuntime") -> "JobStatus":
    actor.require_admin()
    return runtime.checker.status()


def _splits(with_test: bool) -> tuple[str, ...]:
    # Test labels that were corrected only where a model disagreed would flatter it.
    return ("train", "dev", "test") if with_test else ("train", "dev")
