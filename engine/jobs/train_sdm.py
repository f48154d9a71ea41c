"""Refit SDM to the labels as they stand, and to the served q_φ."""

import time
from contextlib import suppress
from dataclasses import dataclass

from turnwise.engine.budget import Budget
from turnwise.engine.jobs import hypotheses as stored
from turnwise.engine.jobs.rules import after_refit
from turnwise.engine.jobs.runs import Listener, recorded
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.validation import HypothesesById, ValidationScore, fit_sdm, measure
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.model_cache import Models
from turnwise.engine.serving.rollback import require_unpinned, resume
from turnwise.storage.plurals import count
from turnwise.storage.project import Project

# A refit elsewhere is short, so it is worth waiting for.
LOCK_SECONDS = 120.0
# Of a budget, what the fit that is served may take. Measuring it takes the rest.
FIT_SHARE = 0.6


@dataclass(frozen=True)
class SdmReport:
    checkpoint: str
    labeled_dialogs: int
    judged_dialogs: int
    edits_saved: float | None


def refit_sdm(
    project: Project, budget: Budget, *, seed: int = 0, warm_up: bool = False, listener: Listener | None = None
) -> SdmReport:
    """The new SDM is served at once and measured afterwards: it has every label that the old one had.

    A warm-up is a first fit to get going with. It is not measured, and the fast worker soon replaces it.
    """
    checkpoints = Checkpoints(project.checkpoints)
    if (serving := checkpoints.serving()).pinned:
        if serving.sdm and not Models(checkpoints, project.settings.vls.precision).sdm.get_if_sound(serving.sdm):
            resume(project, by=f"Since {serving.sdm} is damaged, Turnwise")
        require_unpinned(checkpoints.serving())
    with (
        training_lock(project.checkpoints, "sdm", wait=min(LOCK_SECONDS, budget.left)),
        recorded(project, "sdm", listener) as run,
    ):
        started, checkpoints = time.monotonic(), run.checkpoints
        run.report("fitting SDM", 0.0)
        snapshot, q_name = Snapshot.take(project), checkpoints.serving().q
        taught: set[str] = set()
        guesses: HypothesesById = {}
        if q_name:
            with suppress(DamagedCheckpoint):
                taught = set(checkpoints.manifest(q_name).taught)
                guesses = stored.unbiased(project, q_name, snapshot, taught)
        judges = [] if warm_up else snapshot.judges(taught)

        sdm = fit_sdm(snapshot, guesses, budget.share(FIT_SHARE) if judges else budget, seed=seed)
        manifest = Manifest(len(snapshot.train), snapshot.version, snapshot.saves, time.monotonic() - started, warm_up)
        name = checkpoints.write("sdm", run.id, manifest, lambda folder: sdm.save(folder / "model"), by="sdm")
        checkpoints.update(lambda serving: after_refit(serving, name, fitted_to=q_name), run=run.id)

        alone = ValidationScore()
        if judges and budget.left:
            run.report("measuring SDM", FIT_SHARE)
            measured = measure(snapshot, judges, guesses, sdm, budget, seed=seed)
            alone = measured.sdm
            run.figures({"sdm": alone, "best": measured.best}, labeled=manifest.labeled)
            run.keep_proposals(measured.best if measured.best.dialogs else alone)
        run.outcome = f"Fitted SDM on {count(manifest.labeled, 'labeled dialog')}."
    return SdmReport(name, manifest.labeled, alone.dialogs, alone.edits.saved)
