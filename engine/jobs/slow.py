"""One VLS-GPT run, as the slow worker and `turnwise train` both make it: resume, train, write, judge."""

import gc
import heapq
import logging
import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from turnwise.engine.jobs import rules
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.engine.jobs.guesses import AHEAD
from turnwise.engine.jobs.judging import folds
from turnwise.engine.jobs.locks import training_lock
from turnwise.engine.jobs.models import Models
from turnwise.engine.jobs.promotion import Candidate, Trial, Verdict
from turnwise.engine.jobs.runs import Listener, Run, recorded
from turnwise.engine.jobs.snapshot import Snapshot, require_labels, unlabeled_text
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

if TYPE_CHECKING:
    from turnwise.engine.vls.training import Progress, Trainer

# One run draws this many unlabeled dialogs at most, so that its memory does not grow with the project.
MOST_UNLABELED = 20_000
# However much judging would like, training keeps the rest of the budget.
MOST_FOR_JUDGING = 0.35
MARGIN = 1.4
WRITE_SECONDS = 6.0
SDM_SECONDS_A_DIALOG = 0.1  # until a fit has been timed
LOSS_POINT_SECONDS = 5.0
# How far along a run is shown to be when its last step ends, unless the clock says further.
TRAINING_FRACTION = 0.85


@dataclass(frozen=True)
class Plan:
    settings: VlsSettings
    budget: Budget = field(default_factory=Budget)
    steps: int | None = None
    seed: int | None = None
    processes: int = 1
    warm_up: bool = False


@dataclass(frozen=True)
class Costs:
    """The work that judging will do once training ends."""

    sdm_seconds: float
    decoded: list[Dialog]

    @classmethod
    def of(cls, checkpoints: Checkpoints, snapshot: Snapshot) -> "Costs":
        serving, judges = checkpoints.serving(), snapshot.judges()
        fit = SDM_SECONDS_A_DIALOG * len(snapshot.train)
        if checkpoints.is_sound(serving.sdm):
            fit = checkpoints.manifest(serving.sdm).fit_seconds
        # Proposing for a dialog costs about what fitting to it does, and each judge gets two proposals.
        trial = len(folds(judges, with_guesses=True)) + 2 * len(judges) / max(len(snapshot.train), 1)
        fits = 1 + (2 if serving.q else 1) * trial
        held = [dialog for dialog in snapshot.held() if dialog not in judges]
        # Hypotheses, q_φ alone and the response losses each take about one pass over the judges.
        return cls(fits * fit, [*judges * 3, *held, *snapshot.train[:AHEAD]])


@dataclass(frozen=True)
class Course:
    """All that a process needs to take part in training. It pickles, so the helpers get the very same."""

    labeled: list[Dialog]
    unlabeled: list[Dialog]
    ontology: Ontology
    plan: Plan
    seed: int
    resume: Path | None
    costs: Costs

    def start(self) -> tuple["Trainer", Iterator["Progress"]]:
        from turnwise.engine.vls.training import Trainer

        plan, budget = self.plan, self.plan.budget
        trainer = Trainer(
            self.labeled,
            self.unlabeled,
            self.ontology,
            plan.settings,
            seed=self.seed,
            resume=self.resume,
            chat_first=plan.warm_up,
        )
        if budget.seconds is not None:
            # Judging shrinks to fit what it gets, so an underestimate costs evidence and not time.
            judging = WRITE_SECONDS + MARGIN * (self.costs.sdm_seconds + trainer.seconds_to_guess(self.costs.decoded))
            budget = budget.less(min(judging, MOST_FOR_JUDGING * budget.left))
        return trainer, trainer.run(seconds=budget.seconds, steps=plan.steps)

    def assist(self) -> None:
        for _ in self.start()[1]:
            pass


@dataclass(frozen=True)
class VlsReport:
    checkpoint: str
    resumed_from: str | None
    stages: dict[str, int]  # steps, by stage, in the order that they ran
    labeled_seen: int
    unlabeled_seen: int
    held_out: int
    verdict: Verdict


def train_vls(project: Project, plan: Plan, listener: Listener | None = None) -> VlsReport:
    require_labels(project)
    checkpoints = Checkpoints(project.checkpoints)
    with training_lock(project.checkpoints, "vls"), recorded(project, "vls", listener, plan.budget) as run:
        run.report("loading", 0.0)
        from turnwise.engine.vls.ranks import helpers

        # By default each run has a seed of its own, or every one would draw the same unlabeled dialogs.
        seed = run.id if plan.seed is None else plan.seed
        snapshot = Snapshot.take(project)
        labeled = snapshot.for_vls()
        draw = random.Random(seed)
        unlabeled = heapq.nsmallest(MOST_UNLABELED, unlabeled_text(project), key=lambda _: draw.random())
        parent = resume_point(checkpoints, plan.settings)
        taught = {dialog.id for dialog in labeled}.union(checkpoints.manifest(parent).taught if parent else ())

        resume = checkpoints.folder / parent if parent else None
        course = Course(labeled, unlabeled, snapshot.ontology, plan, seed, resume, Costs.of(checkpoints, snapshot))
        with helpers(plan.processes, course.assist):
            trainer, steps = course.start()
            stages, last = _follow(steps, run, labeled=len(snapshot.train))

        run.report("writing the checkpoint")
        manifest = Manifest(
            len(snapshot.train),
            snapshot.version,
            snapshot.saves,
            warm_up=plan.warm_up,
            backbone=plan.settings.backbone,
            layers=plan.settings.layers,
            taught=sorted(taught),
        )
        name = checkpoints.write("vls", run.id, manifest, trainer.save, by="vls")
        checkpoints.update(lambda serving: rules.after_writing(serving, name))
        candidate = Candidate(name, trainer.inference(), trainer.bot())
        # The optimizer's memory goes before the served models are loaded to compete.
        del trainer, steps
        gc.collect()

        verdict = Trial(project, candidate, run, plan.budget, seed=seed).hold()
        run.outcome = (
            f"Trained on {last.labeled_seen} labeled and {last.unlabeled_seen} unlabeled dialogs. {verdict.summary()}"
        )
    held_out = len(snapshot.train) - len(labeled)
    return VlsReport(name, parent, stages, last.labeled_seen, last.unlabeled_seen, held_out, verdict)


def resume_point(checkpoints: Checkpoints, settings: VlsSettings) -> str | None:
    """The checkpoint to go on from. One that is damaged, or of another architecture, is passed over."""
    for name in rules.resume_order(checkpoints.serving()):
        try:
            manifest = checkpoints.manifest(name)
            if (manifest.backbone, manifest.layers) == (settings.backbone, settings.layers):
                # Tried here, since once several processes have begun it is too late to choose another.
                models = Models(checkpoints, settings.precision)
                models.q.get(name)
                models.p.get(name)
                return name
        except DamagedCheckpoint as error:
            logging.getLogger("turnwise").warning("Training does not resume from %s. %s", name, error)
    return None


def _follow(steps: Iterator["Progress"], run: Run, *, labeled: int) -> tuple[dict[str, int], "Progress"]:
    """Run the steps, recording their mean losses every few seconds."""
    stages: Counter[str] = Counter()
    losses: defaultdict[str, list[float]] = defaultdict(list)
    due = 0.0

    def record(step: int) -> None:
        run.points({f"loss/{name}": fmean(values) for name, values in losses.items()}, step=step, labeled=labeled)
        losses.clear()

    for progress in steps:
        stages[progress.stage] += 1
        run.report(progress.stage, TRAINING_FRACTION * progress.fraction)
        for name, value in progress.losses.items():
            if not math.isfinite(value):
                raise TurnwiseError(
                    f"VLS-GPT's training diverged at step {progress.step}, so nothing was kept. "
                    "Lower vls.learning_rate, or set vls.precision to fp32."
                )
            losses[name].append(value)
        if time.monotonic() >= due:
            record(progress.step)
            due = time.monotonic() + LOSS_POINT_SECONDS
    record(progress.step)
    return dict(stages), progress
