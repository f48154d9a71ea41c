"""What is served and what is training, read from the project alone. It loads no model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from turnwise.engine.jobs.runs import ABANDONED
from turnwise.engine.jobs.splits import has_agent_text, has_training_labels
from turnwise.engine.serving import rollback
from turnwise.engine.serving.checkpoints import Checkpoints, ModelSet, Serving
from turnwise.engine.serving.locks import Job, is_training
from turnwise.storage.db.runs import MetricPoint, Run
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project

# Before this much of a run is done, its pace says little about its end.
STEADY_FRACTION = 0.02
RESUMABLE = "The next run goes on from its last resume point."


@dataclass(frozen=True)
class ServedModel:
    name: str  # its checkpoint, such as "vls-7"
    labeled: int  # labeled training dialogs in the project when it was trained


@dataclass(frozen=True)
class JobStatus:
    """A learner's current run or, if it has none, its last."""

    state: str = "idle"  # "idle" (it has never run), "running", "done", "failed" or "cancelled"
    stage: str = ""
    fraction: float = 0.0
    seconds_left: float | None = None
    message: str = ""  # what came of the run, or why it failed
    finished: str | None = None
    queued: bool = False  # whether another run waits for this one


@dataclass(frozen=True)
class EngineStatus:
    sdm: ServedModel | None
    q: ServedModel | None
    p: ServedModel | None
    fast: JobStatus  # SDM
    slow: JobStatus  # VLS-GPT
    problem: str = ""  # a damaged checkpoint, in words for the user
    training: bool = False  # whether this is a studio whose workers train
    periodic: bool = False
    run: int = 0  # that put the models in use
    pinned: bool = False  # whether a roll-back has paused training


@dataclass(frozen=True)
class BotStatus:
    """Whether there is a bot to chat with, and if not, why. The reason names no button or flag."""

    state: Literal["ready", "training", "no_replies", "no_labels", "paused", "failed", "untrained"]
    reason: str = ""


def bot_status(project: Project, slow: JobStatus) -> BotStatus:
    """`slow` is the status of the job that trains the bot."""
    none = "There is no bot yet."
    try:
        serving = Checkpoints(project.checkpoints).serving()
    except TurnwiseError as error:
        return BotStatus("failed", str(error))
    if serving.p:
        return BotStatus("ready")
    if serving.pinned:
        return BotStatus(
            "paused", f"There is no bot: the models were rolled back to run {serving.run}, which had none."
        )
    if not has_training_labels(project):
        return BotStatus("no_labels", f"{none} It learns from labeled training dialogs, and there are none.")
    if not has_agent_text(project):
        return BotStatus("no_replies", "There is no bot: the labeled dialogs have no agent's replies to learn from.")
    if slow.state == "running":
        return BotStatus("training", f"{none} It is training now ({slow.fraction:.0%} done).")
    if slow.state == "failed":
        return BotStatus("failed", f"{none} Its last training run failed. {slow.message}")
    return BotStatus("untrained", f"{none} It has not been trained.")


def engine_status(project: Project) -> EngineStatus:
    checkpoints = Checkpoints(project.checkpoints)
    problems: list[str] = []

    def served(name: str) -> ServedModel | None:
        try:
            return ServedModel(name, checkpoints.manifest(name).labeled) if name else None
        except TurnwiseError as error:
            problems.append(str(error))
            return None

    try:
        serving = checkpoints.serving()
        sdm, q, p = served(serving.sdm), served(serving.q), served(serving.p)
    except TurnwiseError as error:
        problems.append(str(error))
        serving, sdm, q, p = Serving(), None, None, None
    slow = job_status(project, "vls")
    if slow.state in ("failed", "cancelled") and checkpoints.resume_points.exists():
        slow = replace(slow, message=f"{slow.message} {RESUMABLE}")
    fast, problem = job_status(project, "sdm"), " ".join(dict.fromkeys(problems))
    return EngineStatus(sdm, q, p, fast, slow, problem, run=serving.run, pinned=serving.pinned)


def job_status(project: Project, learner: Job) -> JobStatus:
    runs = project.store.runs.find(kind=learner, limit=1)
    if runs and runs[0].state == "running" and not is_training(project.checkpoints, learner):
        # Either it ended just now, or its process died before it could say so.
        before, runs = runs[0].id, project.store.runs.find(kind=learner, limit=1)
        if (runs[0].id, runs[0].state) == (before, "running"):
            return JobStatus("failed", fraction=runs[0].progress, message=ABANDONED)
    if not runs:
        return JobStatus()
    run = runs[0]
    if run.state != "running":
        return JobStatus(run.state, fraction=run.progress, message=run.message, finished=run.finished)
    if run.details.get("waiting"):
        return JobStatus("running", run.details.get("stage", ""), run.progress)
    elapsed = (datetime.now(UTC) - datetime.fromisoformat(run.started)).total_seconds() - run.details.get("waited", 0)
    left = elapsed * (1 - run.progress) / run.progress if run.progress >= STEADY_FRACTION else None
    if allowed := run.details.get("seconds"):
        left = max(min(allowed - elapsed, allowed if left is None else left), 0.0)
    return JobStatus("running", run.details.get("stage", ""), run.progress, left)


KINDS = ("sdm", "vls", rollback.KIND)
# SDM runs after every few saves, and would crowd the other runs off the list.
LATEST_REFITS = 3


@dataclass(frozen=True)
class PastRun:
    run: Run
    model_set: ModelSet | None  # the models that it left serving, while they are kept
    labeled: int | None  # the training dialogs that it had to learn from
    edits_saved: MetricPoint | None  # of the proposals that annotators got after it


def past_runs(project: Project, *, latest: int) -> list[PastRun]:
    """Newest first: every run whose models are kept, and up to `latest` others of each kind that have ended."""
    store, checkpoints, serving = project.store, Checkpoints(project.checkpoints), Serving()
    with suppress(TurnwiseError):
        serving = checkpoints.serving()
    model_sets = {model_set.run: model_set for model_set in serving.model_sets}
    runs = {run.id: run for run in store.runs.find(ids=list(model_sets))}
    for kind in KINDS:
        limit = min(latest, LATEST_REFITS) if kind == "sdm" else latest
        runs |= {run.id: run for run in store.runs.find(kind=kind, limit=limit) if run.finished}
    points = store.runs.run_points(list(runs), ("edits_saved/best", "edits_saved/sdm"))
    past = []
    for number in sorted(runs.keys() | model_sets.keys(), reverse=True):
        score = points.get((number, "edits_saved/best")) or points.get((number, "edits_saved/sdm"))
        model_set, labeled = model_sets.get(number), score.labeled if score else None
        if model_set and model_set.sdm and labeled is None:
            with suppress(TurnwiseError):
                labeled = checkpoints.manifest(model_set.sdm).labeled
        # Checkpoints that were copied in, or outlived their database, have no run on record.
        run = runs.get(number) or Run(number, "sdm", "done", "", 1.0, {}, "", None)
        past.append(PastRun(run, model_set, labeled, score))
    return past
