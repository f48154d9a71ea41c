"""Refit the tracker, SDM, to the labels as they stand and to the served sources."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from turnwise.engine.budget import Budget
from turnwise.engine.interfaces import Tracker
from turnwise.engine.jobs.hypotheses import unbiased
from turnwise.engine.jobs.rules import after_refit
from turnwise.engine.jobs.runs import Listener, Run, recorded
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.validation import ValidationScore, fit_tracker, measure
from turnwise.engine.serving.checkpoints import Checkpoints, Manifest, Serving
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.model_cache import Models
from turnwise.engine.serving.registry import BEST, TRACKER, learner_for, roles
from turnwise.engine.serving.rollback import require_unpinned, resume
from turnwise.storage.plurals import count
from turnwise.storage.project import Project

# A refit elsewhere is short, so it is worth waiting for.
LOCK_SECONDS = 120.0
# Of a budget, what the fit that is served may take. Measuring it takes the rest.
FIT_SHARE = 0.6
# A source's run that leaves less than this for its tracker has hurried it.
UNHURRIED_FIT_SECONDS = 30.0


@dataclass(frozen=True)
class SdmReport:
    """What a refit did."""

    checkpoint: str
    labeled_dialogs: int
    judged_dialogs: int
    edits_saved: float | None
    edits_saved_with_sources: float | None


def refit_sdm(
    project: Project, budget: Budget, *, seed: int = 0, warm_up: bool = False, listener: Listener | None = None
) -> SdmReport:
    """Fit a tracker, serve it at once and measure it afterwards: it has every label that the old one had.

    A warm-up is a first fit to get going with. It is not measured, and a studio soon replaces it.
    """
    learner = learner_for(TRACKER)
    if (serving := Checkpoints.of(project).serving()).pinned:
        if serving.tracker and not Models(project).tracker.get_if_sound(serving.tracker):
            resume(project, by=f"Since {serving.tracker} is damaged, Turnwise")
        require_unpinned(project)
    with (
        training_lock(project.checkpoints, learner.name, wait=min(LOCK_SECONDS, budget.left)),
        recorded(project, learner.name, listener) as run,
    ):
        sources = run.checkpoints.serving().sources
        switch = partial(after_refit, fitted_to=sources)
        report = serve_new_tracker(project, run, sources, switch, budget, seed=seed, warm_up=warm_up)
        run.outcome = f"Fitted {learner.title} on {count(report.labeled_dialogs, 'labeled dialog')}."
    return report


def serve_new_tracker(
    project: Project,
    run: Run,
    sources: dict[str, str],
    switch: Callable[[Serving, str], Serving],
    budget: Budget,
    *,
    seed: int,
    warm_up: bool = False,
    fit_share: float = FIT_SHARE,
    hurried: bool = False,
) -> SdmReport:
    """Fit a tracker to the stored hypotheses of `sources`, serve it through `switch`, and then measure it.

    One that is `hurried` is measured, but is marked as a warm-up too, so that a studio fits it again.
    """
    learner, started, checkpoints = learner_for(TRACKER), time.monotonic(), run.checkpoints
    run.report(f"fitting {learner.title}")
    snapshot = Snapshot.take(project)
    trained_on = {
        role: set(made.taught) for role, name in sources.items() if (made := checkpoints.manifest_if_sound(name))
    }
    hypotheses = {role: unbiased(project, sources[role], snapshot, ids) for role, ids in trained_on.items()}
    dialogs = [] if warm_up else snapshot.validation(set[str]().union(*trained_on.values()))

    tracker = fit_tracker(snapshot, hypotheses, budget.share(fit_share) if dialogs else budget, seed=seed)
    manifest = snapshot.manifest(fit_seconds=time.monotonic() - started, warm_up=warm_up or hurried, sources=sources)
    name = write_tracker(run, tracker, manifest)
    checkpoints.update(lambda serving: switch(serving, name), run=run.id)

    alone = best = ValidationScore()
    if dialogs and budget.left:
        run.report(f"measuring {learner.title}", fit_share)
        measured = measure(snapshot, dialogs, hypotheses, tracker, budget, seed=seed)
        alone, best = measured.alone, measured.best
        run.figures({learner.name: alone, BEST: best}, labeled=manifest.labeled)
        run.keep_proposals(best if best.dialogs else alone)
    return SdmReport(name, manifest.labeled, alone.dialogs, alone.edits.saved, best.edits.saved)


def write_tracker(run: Run, tracker: Tracker, manifest: Manifest) -> str:
    """Write a tracker's checkpoint, and return its name."""
    learner, part = learner_for(TRACKER).name, roles()[TRACKER].folder
    return run.checkpoints.write(learner, run.id, manifest, lambda folder: tracker.save(folder / part))
