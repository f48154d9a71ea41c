"""A training job in several processes: rank 0 loads the project and broadcasts the job to the other ranks.

The others wait for rank 0 for as long as it lives. They end quietly when it leaves, since it reports any failure.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch.distributed as dist
from accelerate.utils import gather_object

from turnwise.engine.hardware import HALVES, autocast_dtype
from turnwise.engine.jobs.training_job import TrainingJob
from turnwise.engine.vls.training.distributed import LostContact, in_contact, join_ranks, leave_ranks, spawn_ranks
from turnwise.storage.errors import TurnwiseError

IDLE_TIMEOUT = timedelta(days=20)  # while rank 0 fits SDM or validates

_idle_groups: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # by the default group, which is new at each joining


@contextmanager
def joined() -> Iterator[None]:
    """Join a launcher's other ranks for the block. When rank 0 leaves it, however it does, the others stop waiting."""
    try:
        with in_contact():
            _idle_group()
            yield
    finally:
        _idle_groups.clear()
        leave_ranks()


@contextmanager
def training_ranks(processes: int) -> Iterator[int]:
    """Start ranks on this machine until there are `processes`. Yields how many train, counting a launcher's."""
    with spawn_ranks(processes, run_worker_rank):
        yield join_ranks().num_processes


def broadcast_job(job: TrainingJob) -> None:
    """Send the job to the other ranks, and wait until they are ready for its first step."""
    # Settled once: under "auto", one machine might scale its loss for fp16 and another not.
    dtype = autocast_dtype(job.settings.precision, join_ranks().device)
    precision = next((name for name, half in HALVES.items() if half == dtype), "fp32")
    resume = job.resume.absolute() if job.resume else None
    _broadcast((replace(job, settings=replace(job.settings, precision=precision), resume=resume), _manifests(resume)))
    for rank, problem in enumerate(gather_object([""])):
        if problem:
            raise TurnwiseError(f"Training process {rank} could not start. {problem}")


def run_worker_rank() -> None:
    """All that a rank other than 0 does: wait for a job, train, and wait for rank 0 to finish."""
    with joined():
        if received := _receive():
            _train(*received)
            del received
            _receive()  # a launcher may take the end of one process for the end of the job


def _train(job: TrainingJob, manifests: dict[str, bytes]) -> None:
    try:
        if _manifests(job.resume) != manifests:
            raise TurnwiseError(
                f"Its machine does not have the checkpoint {job.resume}. Several machines need the project on a "
                "shared file system, at the same path on each."
            )
        trainer, problem = job.trainer(), ""
    except TurnwiseError as error:
        problem = str(error)
    if not any(gather_object([problem])):
        for _ in trainer.run(steps=job.steps):  # it needs no time limit: rank 0's clock ends each phase
            pass


def _manifests(folder: Path | None) -> dict[str, bytes]:
    """The JSON files at the top of a checkpoint or resume point, which hold the checksums of all the rest."""
    try:
        return {path.name: path.read_bytes() for path in folder.glob("*.json")} if folder else {}
    except OSError:
        return {}


def _receive() -> Any:
    """What rank 0 broadcasts next, or None once it has left."""
    with suppress(LostContact), in_contact():
        return _broadcast(None)
    return None


def _broadcast(value: Any) -> Any:
    """Rank 0's `value`. Accelerate's broadcast has only the default group, whose timeout suits a training step."""
    values = [value]
    dist.broadcast_object_list(values, 0, _idle_group())
    return values[0]


def _idle_group() -> Any:
    join_ranks()
    if dist.group.WORLD not in _idle_groups:
        gather_object([None])  # this notices a process that has died, which making a group would not
        _idle_groups[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=IDLE_TIMEOUT)
    return _idle_groups[dist.group.WORLD]
