"""Training as people steer it: the status, past runs, retraining, cancelling and rolling back. It loads no torch."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnwise.engine.runtime.status import EngineStatus, PastRun, engine_status, past_runs
from turnwise.engine.serving import registry, rollback
from turnwise.storage.db.runs import MetricPoint
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.storage.settings import override
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.engine.runtime.model_runtime import ModelRuntime

MOST_PROCESSES = 64
MOST_SEED = 2**32 - 1
# Of a time limit, what starting and leaving the interpreter take, with a little for a last step that runs over.
SPARE_SECONDS, SPARE_SHARE, MOST_SPARE_SHARE = 4.0, 0.005, 0.2
RUNS_SHOWN = 8
RUNS_SEARCHED = 5
POINTS_A_LINE = 40


@dataclass(frozen=True)
class TrainingOverview:
    """What a studio's learners are doing and have done."""

    status: EngineStatus
    runs: Sequence[PastRun]
    schedules: Mapping[str, registry.Schedule]  # of the learners that train in the background
    queue_order: str


@dataclass(frozen=True)
class TrainingCurves:
    """The figures that runs have recorded, thinned out for plotting."""

    validation: dict[str, list[MetricPoint]]  # edits saved against labels, for each proposer
    losses: dict[str, list[MetricPoint]]  # of the last run that had any, for each learner that has recorded some


class TrainingService:
    """Steers the training in a running studio. It is for admins."""

    def __init__(self, project: Project, runtime: "ModelRuntime") -> None:
        self._project, self._store, self._runtime = project, project.store, runtime
        self._curves: tuple[list[MetricPoint], TrainingCurves] | None = None

    def overview(self, actor: Actor) -> TrainingOverview:
        actor.require_admin()
        schedules = {each.name: each.schedule(self._project.settings) for each in registry.background_learners()}
        runs = past_runs(self._project, latest=RUNS_SHOWN)
        return TrainingOverview(self._runtime.status(), runs, schedules, self._store.queue.order())

    def curves(self, actor: Actor) -> TrainingCurves:
        """The same object until a run records something new."""
        actor.require_admin()
        latest, cached = self._store.runs.points(limit=1), self._curves
        if cached is None or cached[0] != latest:
            losses = {name: points for name in registry.LEARNERS if (points := _losses(self._project, name))}
            validation = validation_curves(actor, self._project)
            cached = self._curves = latest, TrainingCurves(validation, losses)
        return cached[1]

    def retrain(self, actor: Actor) -> None:
        """Refit the tracker at once, and start or queue every other learner."""
        actor.require_admin()
        self._runtime.retrain_now()

    def cancel(self, actor: Actor) -> str:
        """Stop the background runs, and those that are queued. Returns what to tell the user."""
        actor.require_admin()
        cancelled = self._runtime.cancel()
        if any(job.state == "running" for job in self._runtime.status().background_jobs.values()):
            return "This run belongs to another studio or to 'turnwise train'. Stop it there."
        return "Cancelled. The models in use are unchanged." if cancelled else "Nothing is training in the background."

    def set_periodic(self, actor: Actor, is_on: bool) -> None:
        actor.require_admin()
        self._store.runs.choose_training(periodic=is_on)

    def set_queue_order(self, actor: Actor, order: str) -> None:
        actor.require_admin()
        self._store.queue.choose_order(order)

    def roll_back(self, actor: Actor, run: int) -> None:
        """Cancel this studio's runs and roll back. They are given up only for a roll-back that can be made."""
        actor.require_admin()
        rollback.verified_models(self._project, run)
        self._runtime.cancel()
        roll_back(actor, self._project, run)

    def resume(self, actor: Actor) -> str:
        actor.require_admin()
        return resume(actor, self._project)


def status(actor: Actor, project: Project) -> dict[str, Any]:
    """The project's counts, its served models by role, and each learner's current or last run, as JSON."""
    actor.require_admin()
    engine = engine_status(project)
    return asdict(project.store.dialogs.totals()) | {
        "layers": list(project.store.layers.wanted()),
        "models": {role: model and asdict(model) for role, model in engine.models.items()},
        "jobs": {
            learner: {key: value for key, value in asdict(job).items() if key != "queued"}
            for learner, job in engine.jobs.items()
        },
        "problem": engine.problem or None,
        "rolled_back_to": engine.run if engine.pinned else None,
    }


def validation_curves(actor: Actor, project: Project) -> dict[str, list[MetricPoint]]:
    """Each proposer's edits saved after each training run, by the number of labels."""
    actor.require_admin()
    runs = project.store.runs
    return {name: runs.curve(f"edits_saved/{name}", most=POINTS_A_LINE) for name in registry.proposer_titles()}


def latest_losses(actor: Actor, project: Project) -> list[MetricPoint]:
    """The losses of the last run that trained the bot."""
    actor.require_admin()
    return _losses(project, registry.learner_for(registry.BOT).name)


def kept_runs(actor: Actor, project: Project) -> dict[str, Any]:
    """The runs that can be rolled back to, newest first, as JSON."""
    actor.require_admin()
    engine, runs = engine_status(project), []
    for past in past_runs(project, latest=0):
        if past.model_set:
            names = {role: past.model_set.models.get(role) for role in registry.roles()}
            score = past.edits_saved
            figures = {"edits_saved": score and score.value, "judged_dialogs": score.dialogs if score else 0}
            runs.append({"run": past.run.id, **names, "finished": past.run.finished, "labeled": past.labeled} | figures)
    return {"in_use": engine.run or None, "paused": engine.pinned, "runs": runs}


def roll_back(actor: Actor, project: Project, run: int) -> str:
    """Put a run's models back in use, and pause training. Returns what to tell the user."""
    actor.require_admin()
    rollback.roll_back(project, run, by=actor.name)
    return f"The models of run {run} are in use. Training is paused until you resume it."


def resume(actor: Actor, project: Project) -> str:
    """Let training replace the models again after a roll-back. Returns what to tell the user."""
    actor.require_admin()
    if not rollback.resume(project, by=actor.name):
        return "Training is not paused by a roll-back."
    return f"Training goes on from the models of run {engine_status(project).run}, with the labels as they now stand."


def train(
    actor: Actor,
    path: Path | str | None,
    *,
    model: str = registry.ALL,
    minutes: float | None = None,
    steps: int | None = None,
    processes: int = 1,
    seed: int | None = None,
    settings: Sequence[str] = (),
    progress: Callable[[str, float], None] | None = None,
) -> dict[str, Any]:
    """Train in the foreground, and return the report as JSON. `settings` are overrides such as "vls.layers=3".

    Under a launcher, every process calls this. Only the first one opens the project, and the others return `{}`.
    """
    actor.require_admin()
    started = time.monotonic()
    # Imported here, so that asking for the status loads none of the training code.
    from turnwise.engine.budget import Budget
    from turnwise.engine.jobs import train as foreground
    from turnwise.engine.jobs.runs import TrainingArguments

    with foreground.launched(processes) as is_first:
        if not is_first:
            return {}
        choices = registry.train_choices()
        _require(model in choices, f"model must be one of {', '.join(choices)}, not {model!r}")
        _require(minutes is None or steps is None, "give minutes or steps, not both")
        _require(minutes is None or 0 < minutes < math.inf, f"minutes must be a number above 0, not {minutes}")
        _require(steps is None or steps > 0, f"steps must be 1 or more, not {steps}")
        _require(1 <= processes <= MOST_PROCESSES, f"processes must be from 1 to {MOST_PROCESSES}, not {processes}")
        _require(seed is None or 0 <= seed <= MOST_SEED, f"seed must be from 0 to {MOST_SEED}, not {seed}")
        with Project.find(path) as project:
            project.settings = override(project.settings, settings)
            if minutes is None and steps is None:
                minutes = foreground.default_minutes(project, model)
            budget = Budget() if minutes is None else Budget(started + _usable_seconds(minutes))
            report = foreground.train(project, model, TrainingArguments(budget, steps, seed, processes), progress)
    return report.document() | {"seconds": round(time.monotonic() - started, 1)}


def _losses(project: Project, learner: str) -> list[MetricPoint]:
    runs = project.store.runs.find(kind=learner, limit=RUNS_SEARCHED)
    losses = next(filter(None, (project.store.runs.losses(run.id, most=POINTS_A_LINE) for run in runs)), [])
    return sorted(losses, key=lambda point: (point.name, point.step))


def _usable_seconds(minutes: float) -> float:
    seconds = 60 * minutes
    return seconds - min(SPARE_SECONDS + SPARE_SHARE * seconds, MOST_SPARE_SHARE * seconds)


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise BadInput(f"{complaint}.")
