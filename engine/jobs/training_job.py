"""What one VLS-GPT run trains on, and for how long."""

import heapq
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from turnwise.engine.budget import Budget
from turnwise.engine.jobs.hypotheses import AHEAD
from turnwise.engine.jobs.splits import Snapshot, unlabeled_text
from turnwise.engine.jobs.validation import folds
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import VlsSettings

if TYPE_CHECKING:
    from turnwise.engine.vls.training.trainer import Trainer

# One run draws this many unlabeled dialogs at most, so that its memory does not grow with the project.
MOST_UNLABELED = 20_000
# However much judging would like, training keeps the rest of the budget.
MOST_FOR_JUDGING = 0.35
MARGIN = 1.4
WRITE_SECONDS = 6.0
SDM_SECONDS_A_DIALOG = 0.1  # until a fit has been timed


@dataclass(frozen=True)
class TrainingArguments:
    settings: VlsSettings
    budget: Budget = field(default_factory=Budget)
    steps: int | None = None
    seed: int | None = None
    processes: int = 1
    warm_up: bool = False


@dataclass(frozen=True)
class ValidationCosts:
    """The work that judging will do once training ends."""

    sdm_seconds: float
    decoded: list[Dialog]

    @classmethod
    def of(cls, checkpoints: Checkpoints, snapshot: Snapshot) -> "ValidationCosts":
        serving, judges = checkpoints.serving(), snapshot.judges()
        fit = SDM_SECONDS_A_DIALOG * len(snapshot.train)
        if checkpoints.is_sound(serving.sdm):
            fit = checkpoints.manifest(serving.sdm).fit_seconds
        # Proposing for a dialog costs about what fitting to it does, and each judge gets two proposals.
        trial = len(folds(judges, with_guesses=True)) + 2 * len(judges) / max(len(snapshot.train), 1)
        fits = 1 + 2 * trial
        held = [dialog for dialog in snapshot.held() if dialog not in judges]
        # Hypotheses, q_φ alone and the response losses each take about one pass over the judges, as does each of two
        # bots that compete.
        return cls(fits * fit, [*judges * (5 if serving.p else 3), *held, *snapshot.train[:AHEAD]])

    def training_seconds(self, trainer: "Trainer", budget: Budget) -> float | None:
        if budget.seconds is None:
            return None
        # Judging shrinks to fit what it gets, so an underestimate costs evidence and not time.
        judging = WRITE_SECONDS + MARGIN * (self.sdm_seconds + trainer.seconds_to_guess(self.decoded))
        return budget.less(min(judging, MOST_FOR_JUDGING * budget.left)).seconds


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
        cls, project: Project, snapshot: Snapshot, plan: TrainingArguments, seed: int, resume: Path | None
    ) -> "TrainingJob":
        rng = random.Random(seed)
        unlabeled = heapq.nsmallest(MOST_UNLABELED, unlabeled_text(project), key=lambda _: rng.random())
        labeled = snapshot.for_vls()
        return cls(labeled, unlabeled, snapshot.ontology, plan.settings, plan.steps, seed, plan.warm_up, resume)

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
