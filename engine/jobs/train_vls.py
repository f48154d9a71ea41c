"""One VLS-GPT run, as the slow worker and `turnwise train` both make it: resume, train, write, judge."""

import gc
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from turnwise.engine.jobs import rules
from turnwise.engine.jobs.promotion import Candidate, CandidateEvaluation, PromotionResult
from turnwise.engine.jobs.runs import Listener, Run, recorded
from turnwise.engine.jobs.splits import Snapshot, require_labels
from turnwise.engine.jobs.training_job import TrainingArguments, TrainingJob, ValidationCosts
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.rollback import require_unpinned
from turnwise.storage.db.retired_models import Superseded
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.settings import VlsSettings

if TYPE_CHECKING:
    from turnwise.engine.vls.training.trainer import Progress, Trainer


@dataclass(frozen=True)
class ResumeSource:
    folder: Path
    manifest: Manifest
    checkpoint: str | None  # the one in `folder`, or the one that the stopped run began from
    stopped_seed: int | None = None  # only a stopped run has one


def resume_sources(checkpoints: Checkpoints, settings: VlsSettings, *, deleted_at: int = 0) -> Iterator[ResumeSource]:
    """What there is to go on from, best first. What is damaged, or of another architecture, is passed over.

    `deleted_at` is the store's version when a training dialog was last deleted.
    """
    log = logging.getLogger("turnwise")
    if point := checkpoints.resume_points.latest():
        try:
            manifest = Manifest(**point.notes["manifest"])
            stopped = ResumeSource(point.folder, manifest, point.notes["checkpoint"], int(point.notes["seed"]))
        except (KeyError, TypeError, ValueError) as error:
            log.warning("The resume point %s is damaged (%s), and unused.", point.folder, error)
        else:
            if manifest.version < deleted_at:
                # Its run saved it after the deletion, and was killed before it noticed.
                checkpoints.resume_points.clear()
            elif _fits(manifest, settings):
                yield stopped
            else:
                log.warning("The run that was stopped had another preset, backbone or layers, so it is not resumed.")
    for name in rules.resume_order(checkpoints.serving()):
        try:
            if _fits(manifest := checkpoints.manifest(name), settings):
                yield ResumeSource(checkpoints.verify(name), manifest, name)
        except DamagedCheckpoint as error:
            log.warning("Training does not resume from %s. %s", name, error)


def point_notes(manifest: Manifest, checkpoint: str | None, seed: int) -> dict[str, Any]:
    """What a resume point must hold for `origins`."""
    return {"manifest": asdict(manifest), "checkpoint": checkpoint, "seed": seed}


def _fits(manifest: Manifest, settings: VlsSettings) -> bool:
    made_with = (manifest.preset, manifest.backbone, manifest.layers)
    return made_with == (settings.preset, settings.backbone, settings.layers)


LOSS_POINT_SECONDS = 5.0
# How far along a run is shown to be when its last step ends, unless the clock says further.
TRAINING_FRACTION = 0.85


class Diverged(TurnwiseError):
    """A loss is no longer a number."""


@dataclass(frozen=True)
class Trained:
    checkpoint: str
    resumed_from: str | None
    resumed_at_step: int | None  # of a stopped run. It is 0 if only that run's weights and optimizer went on
    stages: dict[str, int]  # steps, by stage, in the order that they ran
    labeled_seen: int
    unlabeled_seen: int
    held_out: int
    processes: int


@dataclass(frozen=True)
class VlsReport(Trained):
    verdict: PromotionResult


def train_vls(project: Project, plan: TrainingArguments, listener: Listener | None = None) -> VlsReport:
    require_labels(project)
    require_unpinned(Checkpoints(project.checkpoints).serving())
    with training_lock(project.checkpoints, "vls"), recorded(project, "vls", listener, plan.budget) as run:
        # A roll-back takes this lock too, so one that came just now is seen here, and none can come later.
        require_unpinned(Checkpoints(project.checkpoints).serving())
        run.report("loading", 0.0)
        try:
            trained, candidate, seed = _train(project, plan, run)
        except (Diverged, Superseded):
            run.checkpoints.resume_points.clear()
            raise
        # The optimizer and the dialogs go before the served models are loaded to compete.
        gc.collect()
        verdict = CandidateEvaluation(project, candidate, run, seed=seed).hold()
        seen = f"Trained on {trained.labeled_seen} labeled and {trained.unlabeled_seen} unlabeled dialogs."
        run.outcome = f"{resumption(trained.resumed_at_step)} {seen} {verdict.summary()}".lstrip()
    return VlsReport(**vars(trained), verdict=verdict)


def resumption(step: int | None) -> str:
    if step is None:
        return ""
    return f"Resumed a stopped run at step {step:,}." if step else "Began anew from a stopped run's weights."


def _train(project: Project, plan: TrainingArguments, run: Run) -> tuple[Trained, Candidate, int]:
    """Train and write a checkpoint. Also returns the run's seed."""
    from turnwise.engine.jobs.distributed import broadcast_job, run_worker_rank
    from turnwise.engine.vls.training.distributed import helpers, join_ranks

    checkpoints, snapshot = run.checkpoints, Snapshot.take(project)
    costs, points = ValidationCosts.of(checkpoints, snapshot), checkpoints.resume_points
    with helpers(plan.processes, run_worker_rank):
        processes = join_ranks().size  # before loading, which would take a failure to meet for a damaged checkpoint
        origin, course, trainer = _load(project, snapshot, plan, run)
        if processes > 1:
            broadcast_job(course)
        steps = trainer.run(seconds=costs.training_seconds(trainer, run.budget), steps=plan.steps)
        resumed_at = trainer.place.step if origin and origin.stopped_seed is not None else None
        if resumed_at is not None:
            advice = f"To discard it instead, stop this run and delete {points.folder}."
            logging.getLogger("turnwise").warning("%s %s", resumption(resumed_at), advice)
        parent = origin.checkpoint if origin else None
        manifest = _manifest(snapshot, course, origin, midway=bool(resumed_at))
        steps = points.keeping(trainer, steps, point_notes(manifest, parent, course.seed))
        stages, last = _follow(steps, run, labeled=len(snapshot.train), midway=bool(resumed_at))

    run.report("writing the checkpoint")
    try:
        name = checkpoints.write("vls", run.id, manifest, trainer.save, by="vls")
    except OSError:
        if not points.exists():
            raise
        points.clear()  # on a full disk, this makes room for several checkpoints
        name = checkpoints.write("vls", run.id, manifest, trainer.save, by="vls")
    checkpoints.update(lambda serving: rules.after_writing(serving, name))
    points.clear()
    held_out = len(snapshot.train) - len(course.labeled)
    trained = Trained(name, parent, resumed_at, stages, last.labeled_seen, last.unlabeled_seen, held_out, processes)
    return trained, Candidate(name, trainer.inference(), trainer.bot() if trainer.trains_p else None), course.seed


def _load(
    project: Project, snapshot: Snapshot, plan: TrainingArguments, run: Run
) -> tuple[ResumeSource | None, TrainingJob, "Trainer"]:
    """Start from the best origin that will load. Other processes are told only once one has."""

    def course_from(origin: ResumeSource | None) -> TrainingJob:
        # By default each run has a seed of its own, or every one would draw the same unlabeled dialogs.
        seeds = (plan.seed, origin.stopped_seed if origin else None, run.id)
        seed = next(seed for seed in seeds if seed is not None)
        return TrainingJob.draw(project, snapshot, plan, seed, origin.folder if origin else None)

    for origin in resume_sources(run.checkpoints, plan.settings, deleted_at=project.store.deletions.retired().version):
        course = course_from(origin)
        try:
            return origin, course, course.trainer()
        except NotReady:
            raise
        except TurnwiseError as error:
            logging.getLogger("turnwise").warning("Training does not resume from %s. %s", origin.folder, error)
    _download(plan.settings.backbone, run)
    course = course_from(None)
    return None, course, course.trainer()


def _download(name: str, run: Run) -> None:
    from turnwise.engine.vls import backbone

    if not backbone.is_cached(name):
        with run.off_the_clock("downloading the pretrained model"):
            backbone.download(name)
        run.report("loading")


def _manifest(snapshot: Snapshot, course: TrainingJob, origin: ResumeSource | None, *, midway: bool) -> Manifest:
    taught = {dialog.id for dialog in course.labeled}.union(origin.manifest.taught if origin else ())
    # Labels that came while a run was stopped have missed part of it, so they still count as new for the next.
    # But the version also dates a model's names, and the run goes on in today's.
    made = Manifest(len(snapshot.train), snapshot.version, snapshot.saves)
    if origin and midway and all(each.version <= origin.manifest.version for each in snapshot.ontology.names.renames):
        made = origin.manifest
    return replace(
        made,
        warm_up=course.warm_up,
        preset=course.settings.preset,
        backbone=course.settings.backbone,
        layers=course.settings.layers,
        taught=sorted(taught),
    )


def _follow(steps: Iterator["Progress"], run: Run, *, labeled: int, midway: bool) -> tuple[dict[str, int], "Progress"]:
    """Run the steps, recording their mean losses every few seconds."""
    stages: Counter[str] = Counter()
    losses: defaultdict[str, list[float]] = defaultdict(list)
    due, before = 0.0, 0.0

    def record(step: int) -> None:
        run.points({f"loss/{name}": fmean(values) for name, values in losses.items()}, step=step, labeled=labeled)
        losses.clear()

    for progress in steps:
        if midway and not stages:  # the time left is estimated from what this process has done
            before = min(progress.fraction, 0.99)
        stages[progress.stage] += 1
        run.report(progress.stage, TRAINING_FRACTION * (progress.fraction - before) / (1 - before))
        for name, value in progress.losses.items():
            if not math.isfinite(value):
                raise Diverged(
                    f"VLS-GPT's training diverged at step {progress.step}, so nothing was kept. "
                    "Lower vls.learning_rate, or set vls.precision to fp32."
                )
            losses[name].append(value)
        if time.monotonic() >= due:
            record(progress.step)
            due = time.monotonic() + LOSS_POINT_SECONDS
    record(progress.step)
    return dict(stages), progress
