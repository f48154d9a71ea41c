"""Training in the foreground, within one budget."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import psutil

from turnwise.engine.jobs.runs import Listener
from turnwise.engine.jobs.splits import require_labels
from turnwise.engine.jobs.train_sdm import SdmReport, refit_sdm
from turnwise.engine.jobs.train_vls import VlsReport, train_vls
from turnwise.engine.jobs.training_job import TrainingArguments
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.model_cache import Models
from turnwise.engine.vls.training.launcher import Launch, launched_precision, was_launched_alone
from turnwise.storage.errors import BadInput, NotReady
from turnwise.storage.project import Project

# Of the budget, the most for the SDM that serves while VLS-GPT trains. Its fit also times the later ones.
FIRST_FIT_SHARE = 0.1


@dataclass(frozen=True)
class TrainingReport:
    sdm: SdmReport | None
    vls: VlsReport | None
    peak_memory_gb: float

    def document(self) -> dict[str, Any]:
        """The report as `train --json` prints it."""
        vls, promoted = None, ["sdm"] if self.sdm else []
        if self.vls:
            vls = asdict(self.vls)
            vls |= vls.pop("verdict") | {"verdict": self.vls.verdict.summary()}
            promoted = list(dict.fromkeys([*promoted, *vls.pop("promoted")]))
        sdm = asdict(self.sdm) if self.sdm else None
        return {"sdm": sdm, "vls": vls, "promoted": promoted, "peak_memory_gb": round(self.peak_memory_gb, 2)}


@contextmanager
def launched(processes: int) -> Iterator[bool]:
    """Meet a launcher's other processes, if any. Yields whether this is the first: another has then done its part."""
    launch = Launch.read()
    if launch.size == 1:
        if processes == 1 and was_launched_alone():
            logging.getLogger("turnwise").warning(
                "accelerate launch was asked for several processes, but without GPUs or MPI it starts one a machine, "
                "and each trains alone. For several processes on this machine, run 'turnwise train --processes N'."
            )
        yield True
        return

    from turnwise.engine.jobs import distributed

    if launch.rank:
        distributed.run_worker_rank()
        yield False
        return
    with distributed.joined():
        if processes != 1:
            raise BadInput(f"The launcher has already started {launch.size} processes, so leave out --processes.")
        yield True


def train(project: Project, model: str, plan: TrainingArguments, listener: Listener | None = None) -> TrainingReport:
    """`model` is "sdm", "vls" or "all". A promoted q_φ always brings an SDM fitted to it."""
    require_labels(project)
    seed = plan.seed or 0
    if model == "sdm":
        return TrainingReport(refit_sdm(project, plan.budget, seed=seed, listener=listener), None, peak_memory_gb())
    plan = replace(plan, settings=replace(plan.settings, precision=launched_precision(plan.settings.precision)))
    if plan.processes > 1:
        from turnwise.engine.vls.training.distributed import check_processes

        check_processes(plan.processes)
    sdm = None
    if model == "all" and not _sdm_is_current(project):
        # Refuse now, with nothing changed, if VLS-GPT is training elsewhere.
        with training_lock(project.checkpoints, "vls"):
            sdm = refit_sdm(project, plan.budget.share(FIRST_FIT_SHARE), seed=seed, warm_up=True, listener=listener)
    try:
        vls = train_vls(project, plan, listener)
    except NotReady as error:
        if sdm is None:
            raise
        raise NotReady(f"SDM was trained and now serves proposals, but VLS-GPT was not. {error}") from error
    return TrainingReport(sdm, vls, peak_memory_gb())


def _sdm_is_current(project: Project) -> bool:
    checkpoints = Checkpoints(project.checkpoints)
    name = checkpoints.serving().sdm
    if not Models(checkpoints, project.settings.vls.precision).sdm.get_if_sound(name):
        return False
    manifest = checkpoints.manifest(name)
    return manifest.version == project.store.version() and not manifest.warm_up


def peak_memory_gb() -> float:
    """The most that this process has held in RAM."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
