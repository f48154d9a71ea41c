"""Training and scoring the cells that are not finished. Any number of processes may share a folder."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch

from turnwise.engine.evaluation.end_to_end.outputs import outputs_text
from turnwise.engine.evaluation.end_to_end.scoring import BATCH, choose_scorer, generate
from turnwise.engine.evaluation.end_to_end.tallies import Scorer, Tally, total
from turnwise.engine.evaluation.labels import dialog_edits
from turnwise.engine.research.experiment.artifacts import SCORINGS, Artifact, Folder, Scoring
from turnwise.engine.research.experiment.grid import Cell
from turnwise.engine.research.experiment.results import FIGURES
from turnwise.engine.vls.presets import load_bot, load_inference
from turnwise.engine.vls.training.resume import ResumePoints
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.errors import TurnwiseError

LOG_SECONDS = 60.0
SAMPLE_SECONDS = 0.05


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Yield figures that are filled in on leaving. Memory is sampled, as the system's own peak is never reset."""
    gc.collect()
    process, stop = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def sample() -> None:
        nonlocal peak
        while not stop.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    figures: dict[str, float] = {}
    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield figures
    finally:
        stop.set()
        sampler.join()
    figures["peak_memory_gb"] = round(peak / 1e9, 2)
    if torch.cuda.is_available():
        figures["peak_gpu_memory_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)


class Log:
    """Says about once a minute how far an artifact has got, with the mean losses since it last did."""

    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self._name, self._say = name, say
        self._started = self._said = time.monotonic()
        self._losses: dict[str, list[float]] = defaultdict(list)
        self.history: list[dict[str, float]] = []

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)

    def advance(self, fraction: float) -> None:
        if time.monotonic() - self._said >= LOG_SECONDS:
            self.say(f"{fraction:.0%}")

    def step(self, number: int, fraction: float, losses: Mapping[str, float]) -> None:
        for name, loss in losses.items():
            self._losses[name].append(loss)
        if time.monotonic() - self._said >= LOG_SECONDS:
            self.report_losses(number, fraction)

    def report_losses(self, number: int, fraction: float) -> None:
        if means := {name: fmean(losses) for name, losses in self._losses.items()}:
            self._losses.clear()
            self.history.append({"step": number, **means})
            self.say(f"{fraction:.0%}, step {number}", means)

    def say(self, text: str, figures: Mapping[str, float] | None = None) -> None:
        self._said = time.monotonic()
        minutes, seconds = divmod(int(self.seconds), 60)
        listed = "".join(f", {name} {value:.3f}" for name, value in (figures or {}).items())
        self._say(f"{self._name} [{minutes:02}:{seconds:02}] {text}{listed}")


class Runner:
    """Makes the artifacts that an experiment's folder lacks."""

    def __init__(self, folder: Folder, say: Callable[[str], None]) -> None:
        self._folder, self._grid, self._say = folder, folder.grid, say

    def run(self, *, train: bool, score: bool) -> None:
        """Make every artifact that can be made. The search restarts after each, as other processes make some too."""
        while any(artifact.make(work) for artifact, work in self._work(train, score)):
            pass

    def _work(self, train: bool, score: bool) -> Iterator[tuple[Artifact, Callable[[Path], Mapping[str, Any]]]]:
        for cell in self._grid.cells():
            for each in (self._folder.start_of(cell), cell) if train else ():
                yield self._folder.checkpoint(each), partial(self._train, each)
            for kind in SCORINGS if score else ():
                yield self._folder.scoring(cell, kind), partial(self._score, cell, kind)

    def _train(self, cell: Cell, into: Path) -> Mapping[str, Any]:
        """Train a cell. A stopped run goes on from its last resume point, if that was made for the same artifact."""
        artifact, material = self._folder.checkpoint(cell), cell.material
        points = ResumePoints(artifact.path.with_name("resume"))
        notes = {"given": artifact.given, "parent": artifact.parent_id()}
        start = artifact.parent.path if artifact.parent else None
        if (point := points.latest()) and point.notes == notes:
            start = point.folder
        self._say(f"{cell.name}: training{f' from {start}' if start else ''}")
        with peak_memory() as memory:
            trainer = Trainer(
                material.labeled, material.unlabeled, material.ontology, cell.arm.settings, seed=cell.seed, resume=start
            )
            if start and not trainer.learner.resumed:
                raise TurnwiseError(f"{cell.name} cannot start from {start}, which is another kind of model.")
            stage = trainer.run_second_stage if artifact.parent else trainer.run
            length = self._grid.second_stage if artifact.parent else self._grid.pretraining
            log = Log(cell.name, self._say)
            for progress in points.save_during(trainer, stage(seconds=length.seconds, steps=length.steps), notes):
                log.step(progress.step, progress.fraction, progress.losses)
            log.report_losses(progress.step, 1.0)
            trainer.save(into)
        points.clear()
        return {
            "steps": progress.step,
            "labeled_seen": progress.labeled_seen,
            "unlabeled_seen": progress.unlabeled_seen,
            "seconds": round(trainer.place.seconds, 1),
            **memory,
            "losses": log.history,
        }

    def _score(self, cell: Cell, kind: Scoring, into: Path) -> Mapping[str, Any]:
        self._say(f"{cell.name}: scoring {kind} on {len(self._grid.test):,} dialogs")
        log = Log(f"{cell.name} {kind}", self._say)
        with peak_memory() as memory:
            tallies = self._responses(cell, into, log) if kind == "responses" else self._edits(cell, log)
        log.say("scored", FIGURES[kind](total(tallies)))
        return {"seconds": log.seconds, **memory, "tallies": tallies}

    def _responses(self, cell: Cell, into: Path, log: Log) -> list[Tally]:
        test, templates = self._grid.test, self._scorer.reads_templates
        bot = load_bot(self._folder.checkpoint(cell).path / "p", precision=cell.arm.settings.precision)
        outputs = generate(bot, test, cell.material.ontology, templates=templates, progress=log.advance)
        (into / "outputs.json").write_text(outputs_text(test, outputs), encoding="utf-8")
        return self._scorer.tally(outputs)

    def _edits(self, cell: Cell, log: Log) -> list[Tally]:
        q = load_inference(self._folder.checkpoint(cell).path / "q", precision=cell.arm.settings.precision)
        tallies: list[Tally] = []
        for first in range(0, len(self._grid.test), BATCH):
            log.advance(first / len(self._grid.test))
            dialogs = self._grid.test[first : first + BATCH]
            tallies += map(asdict, map(dialog_edits, dialogs, q.propose(dialogs, cell.material.ontology)))
        return tallies

    @cached_property
    def _scorer(self) -> Scorer:
        return choose_scorer(self._grid.test, self._grid.test_ontology)
