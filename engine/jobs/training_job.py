"""What one VLS-GPT run trains on, and for how long."""

import heapq
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from turnwise.engine.budget import Budget
from turnwise.engine.jobs.hypotheses import AHEAD
from turnwise.engine.jobs.runs import TrainingArguments
from turnwise.engine.jobs.splits import Snapshot, unlabeled_text
from turnwise.engine.jobs.validation import folds
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.vls.training.launcher import launched_precision
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

if TYPE_CHECKING:
    from turnwise.engine.vls.training.trainer import Trainer

# One run draws this many unlabeled dialogs at most, so that its memory does not grow with the project.
MOST_UNLABELED = 20_000
# However much validation would like, training keeps the rest of the budget.
MOST_FOR_VALIDATION = 0.35
# The estimate for validation is multiplied by this.
MARGIN = 1.4
WRITE_SECONDS = 6.0
FIT_SECONDS_A_DIALOG = 0.1  # for the tracker, until a fit has been timed


@dataclass(frozen=True)
class ValidationCosts:
    """The work that validation will do once training ends."""

    tracker_seconds: float
    decoded: list[Dialog]

    @classmethod
    def of(cls, checkpoints: Checkpoints, snapshot: Snapshot) -> "ValidationCosts":
        serving, dialogs = checkpoints.serving(), snapshot.validation()
        fit = FIT_SECONDS_A_DIALOG * len(snapshot.train)
        if checkpoints.is_sound(serving.tracker):
            fit = checkpoints.manifest(serving.tracker).fit_seconds
        # Proposing for a dialog costs about what fitting to it does, and each validation dialog gets two proposals.
        measurement = len(folds(dialogs, with_sources=True)) + 2 * len(dialogs) / max(len(snapshot.train), 1)
        fits = 1 + 2 * measurement
        holdout = [dialog for dialog in snapshot.holdout() if dialog not in dialogs]
        # Hypotheses, q_φ alone and the response losses each take about one pass over them, as does each of two
        # bots that compete.
        return cls(fits * fit, [*dialogs * (5 if serving.bot else 3), *holdout, *snapshot.train[:AHEAD]])

    def training_seconds(self, trainer: "Trainer", budget: Budget) -> float | None:
        """What the budget leaves for training."""
        if budget.seconds is None:
            return None
        # Validation shrinks to fit what it gets, so an underestimate costs evidence and not time.
        validation = WRITE_SECONDS + MARGIN * (self.tracker_seconds + trainer.seconds_to_decode(self.decoded))
        return budget.less(min(validation, MOST_FOR_VALIDATION * budget.left)).seconds


@dataclass(frozen=True)
class TrainingJob:
    """All that a process needs to take part in training. It pickles, so the others get the very same."""

    labeled: list[Dialog]
    unlabeled: list[Dialog]
    ontology: Ontology
    settings: VlsSettings
    steps: int | None
    seed: int
    warm_up: bool
    resume: Path | None

    @classmethod
    def draw(
        cls, project: Project, snapshot: Snapshot, arguments: TrainingArguments, seed: int, resume: Path | None
    ) -> "TrainingJob":
        """A job on the snapshot's labeled dialogs, and a random sample of the unlabeled."""
        rng = random.Random(seed)
        unlabeled = heapq.nsmallest(MOST_UNLABELED, unlabeled_text(project), key=lambda _: rng.random())
        labeled, settings = snapshot.for_sources(), project.settings.vls
        settings = replace(settings, precision=launched_precision(settings.precision))
        return cls(labeled, unlabeled, snapshot.ontology, settings, arguments.steps, seed, arguments.warm_up, resume)

    def trainer(self) -> "Trainer":
        from turnwise.engine.vls.training.trainer import Trainer

        return Trainer(
            self.labeled,
            self.unlabeled,
            self.ontology,
            self.settings,
            seed=self.seed,
            resume=self.resume,
            chat_first=self.warm_up,
        )
