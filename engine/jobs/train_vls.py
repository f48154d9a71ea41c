"""One VLS-GPT run: resume, train, write the checkpoint, and promote q_φ and p_θ where they are better."""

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
from turnwise.engine.jobs.promotion import Candidate, CandidateEvaluation, CandidateReport
from turnwise.engine.jobs.runs import Listener, Run, TrainingArguments, background_run
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.training_job import TrainingJob, ValidationCosts
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.engine.serving.registry import Learner
from turnwise.storage.db.runs import Superseded
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.settings import VlsSettings

if TYPE_CHECKING:
    from turnwise.engine.vls.training.trainer import Progress, Trainer

log = logging.getLogger("turnwise")

LOSS_POINT_SECONDS = 5.0
# How far along a run is shown to be when its last step ends, unless the clock says further.
TRAINING_FRACTION = 0.85


class Diverged(TurnwiseError):
    """A loss is no longer a number."""


@dataclass(frozen=True)
class VlsReport(CandidateReport):
    """What a VLS-GPT run did."""

    resumed_from: str | None
    resumed_at_step: int | None  # of a stopped run. It is 0 if only that run's weights and optimizer went on
    stages: dict[str, int]  # steps, by stage, in the order that they ran
    labeled_seen: int
    unlabeled_seen: int
    held_out: int
    processes: int


@dataclass(frozen=True)
class ResumeSource:
    """A checkpoint, or a stopped run's resume point, that training can go on from."""

    folder: Path
    manifest: Manifest
    checkpoint: str | None  # the one in `folder`, or the one that the stopped run began from
    stopped_seed: int | None = None  # only a stopped run has one


def train_vls(
    project: Project, learner: Learner, arguments: TrainingArguments, listener: Listener | None = None
) -> VlsReport:
    with background_run(project, learner, listener, arguments.budget) as run:
        run.report("loading")
        try:
            candidate, seed, facts = _train(project, learner, arguments, run)
        except (Diverged, Superseded):
            run.checkpoints.resume_points(learner.name).clear()
            raise
        # The optimizer and the dialogs go before the served models are loaded to compete.
        gc.collect()
        verdict = CandidateEvaluation(project, candidate, run, seed=seed).promote_if_better()
        report = VlsReport(candidate.name, verdict, **facts)
        seen = f"Trained on {report.labeled_seen} labeled and {report.unlabeled_seen} unlabeled dialogs."
        run.outcome = f"{_resumption(report.resumed_at_step)} {seen} {verdict.summary()}".lstrip()
    return report


def resume_sources(
    checkpoints: Checkpoints, learner: Learner, settings: VlsSettings, *, deleted_at: int = 0
) -> Iterator[ResumeSource]:
    """What there is to go on from, best first. What is damaged, or of another architecture, is passed over.

    `deleted_at` is the store's version when a training dialog was last deleted.
    """
    points = checkpoints.resume_points(learner.name)
    if point := points.latest():
        try:
            manifest = Manifest(**point.notes["manifest"])
            stopped = ResumeSource(point.folder, manifest, point.notes["checkpoint"], int(point.notes["seed"]))
        except (KeyError, TypeError, ValueError) as error:
            log.warning("The resume point %s is damaged (%s), and unused.", point.folder, error)
        else:
            if manifest.version < deleted_at:
                # Its run saved it after the deletion, and was killed before it noticed.
                points.clear()
            elif _has_architecture(manifest, settings):
                yield stopped
            else:
                log.warning("The run that was stopped had another preset, backbone or layers, so it is not resumed.")
    for name in rules.resume_order(checkpoints.serving(), learner):
        try:
            if _has_architecture(manifest := checkpoints.manifest(name), settings):
                yield ResumeSource(checkpoints.verify(name), manifest, name)
        except DamagedCheckpoint as error:
            log.warning("Training does not resume from %s. %s", name, error)


def _has_architecture(manifest: Manifest, settings: VlsSettings) -> bool:
    made_with = (manifest.preset, manifest.backbone, manifest.layers)
    return made_with == (settings.preset, settings.backbone, settings.layers)


def _resumption(step: int | None) -> str:
    if step is None:
        return ""
    return f"Resumed a stopped run at step {step:,}." if step else "Began anew from a stopped run's weights."


def _train(
    project: Project, learner: Learner, arguments: TrainingArguments, run: Run
) -> tuple[Candidate, int, dict[str, Any]]:
    """Train and write a checkpoint. Also returns the run's seed, and the fields of its report."""
    from turnwise.engine.jobs.distributed import broadcast_job, training_ranks

    checkpoints, snapshot = run.checkpoints, Snapshot.take(project)
    costs, points = ValidationCosts.of(checkpoints, snapshot), checkpoints.resume_points(learner.name)
    # The ranks meet before loading, which would take a failure to meet for a damaged checkpoint.
    with training_ranks(arguments.processes) as processes:
        origin, job, trainer = _load(project, learner, snapshot, arguments, run)
        if processes > 1:
            broadcast_job(job)
        steps = trainer.run(seconds=costs.training_seconds(trainer, run.budget), steps=arguments.steps)
        resumed_at = trainer.place.step if origin and origin.stopped_seed is not None else None
        if resumed_at is not None:
            log.warning(
                "%s To discard it instead, stop this run and delete %s.", _resumption(resumed_at), points.folder
            )
        parent = origin.checkpoint if origin else None
        manifest = _manifest(snapshot, job, origin, midway=bool(resumed_at))
        steps = points.save_during(
            trainer, steps, {"manifest": asdict(manifest), "checkpoint": parent, "seed": job.seed}
        )
        stages, last = _follow(steps, run, labeled=len(snapshot.train), midway=bool(resumed_at))

    run.report("writing the checkpoint")
    try:
        name = checkpoints.write(learner.name, run.id, manifest, trainer.save)
    except OSError:
        if not points.exists():
            raise
        points.clear()  # On a full disk, this makes room for several checkpoints.
        name = checkpoints.write(learner.name, run.id, manifest, trainer.save)
    checkpoints.update(lambda serving: rules.after_writing(serving, name))
    points.clear()
    facts = {
        "resumed_from": parent,
        "resumed_at_step": resumed_at,
        "stages": stages,
        "labeled_seen": last.labeled_seen,
        "unlabeled_seen": last.unlabeled_seen,
        "held_out": len(snapshot.train) - len(job.labeled),
        "processes": processes,
    }
    return Candidate(name, trainer.inference(), trainer.bot() if trainer.trains_p else None), job.seed, facts


def _load(
    project: Project, learner: Learner, snapshot: Snapshot, arguments: TrainingArguments, run: Run
) -> tuple[ResumeSource | None, TrainingJob, "Trainer"]:
    """Start from the best origin that will load. Other processes are told only once one has."""

    def job_from(origin: ResumeSource | None) -> TrainingJob:
        # By default each run has a seed of its own, or every one would draw the same unlabeled dialogs.
        seeds = (arguments.seed, origin.stopped_seed if origin else None, run.id)
        seed = next(seed for seed in seeds if seed is not None)
        return TrainingJob.draw(project, snapshot, arguments, seed, origin.folder if origin else None)

    settings, deleted_at = project.settings.vls, project.store.deletions.retired().version
    for origin in resume_sources(run.checkpoints, learner, settings, deleted_at=deleted_at):
        job = job_from(origin)
        try:
            return origin, job, job.trainer()
        except NotReady:
            raise
        except TurnwiseError as error:
            log.warning("Training does not resume from %s. %s", origin.folder, error)
    download_backbone(settings.backbone, run)
    job = job_from(None)
    return None, job, job.trainer()


def download_backbone(name: str, run: Run) -> None:
    """Fetch the pretrained model if it is not cached, in a stage that uses none of the run's time."""
    from turnwise.engine.vls import backbone

    if not backbone.is_cached(name):
        with run.off_the_clock("downloading the pretrained model"):
            backbone.download(name)
        run.report("loading")


def _manifest(snapshot: Snapshot, job: TrainingJob, origin: ResumeSource | None, *, midway: bool) -> Manifest:
    trained_on = {dialog.id for dialog in job.labeled}.union(origin.manifest.taught if origin else ())
    # A resumed run keeps its first version, so that labels which came while it was stopped count as new for the next
    # run. After a rename it cannot: the version also says which names a model knows, and the run goes on in today's.
    made = snapshot.manifest()
    if origin and midway and all(each.version <= origin.manifest.version for each in snapshot.ontology.names.renames):
        made = origin.manifest
    return replace(
        made,
        warm_up=job.warm_up,
        preset=job.settings.preset,
        backbone=job.settings.backbone,
        layers=job.settings.layers,
        taught=sorted(trained_on),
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
