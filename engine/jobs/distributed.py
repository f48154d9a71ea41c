"""How the first process, which alone has the project, takes the others through a course.

They wait for it for as long as it lives, and end quietly when it leaves: what went wrong is its to say.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from turnwise.engine.jobs.training_job import TrainingJob
from turnwise.engine.vls.hardware import HALVES, autocast_dtype
from turnwise.engine.vls.training.distributed import LostContact, helpers, in_contact, join_ranks, leave_ranks
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.scratch import scratch_folder

FOR_EVER = timedelta(days=20)
BLOCK_BYTES = 1 << 25

_lobbies: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@contextmanager
def joined() -> Iterator[None]:
    """Be one of a launcher's processes. When the first leaves the block, however it does, the others are dismissed."""
    try:
        with in_contact():
            _waiting_group()
            yield
    finally:
        _lobbies.clear()
        leave_ranks()


@contextmanager
def training_ranks(processes: int) -> Iterator[int]:
    """Start ranks on this machine until there are `processes`. Yields how many train, counting a launcher's."""
    with helpers(processes, run_worker_rank):
        yield join_ranks().size


def broadcast_job(course: TrainingJob) -> None:
    """Send the course to the others, and wait until they are ready for its first step."""
    ranks = join_ranks()
    # Settled once: under "auto", one machine might scale its loss for fp16 and another not.
    dtype = autocast_dtype(course.settings.precision, ranks.device)
    precision = next((name for name, half in HALVES.items() if half == dtype), "fp32")
    _broadcast(replace(course, settings=replace(course.settings, precision=precision)), _waiting_group())
    with _here(course.resume):
        problems = _gather("")
    for rank, problem in enumerate(problems):
        if problem:
            raise TurnwiseError(f"Training process {rank} could not start. {problem}")


def run_worker_rank() -> None:
    """The whole part of a process other than the first."""
    with joined():
        course = None
        with suppress(LostContact), in_contact():
            course = _broadcast(None, _waiting_group())
        if course:
            _take(course)
            del course
            # A launcher may take the end of one process for the end of the job, while the first is still judging.
            with suppress(LostContact), in_contact():
                _broadcast(None, _waiting_group())


def _take(course: TrainingJob) -> None:
    with _here(course.resume) as resume:
        try:
            trainer, problem = replace(course, resume=resume).trainer(), ""
        except TurnwiseError as error:
            problem = str(error)
    if not any(_gather(problem)):
        # It needs no clock: the first says when each phase ends.
        for _ in trainer.run(steps=course.steps):
            pass


def _waiting_group() -> Any:
    """A group of all the processes with no timeout to speak of, made once for each time that they meet."""
    join_ranks()
    if dist.group.WORLD not in _lobbies:
        _gather(None)  # this notices a process that has died, which making a group would not
        _lobbies[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=FOR_EVER)
    return _lobbies[dist.group.WORLD]


@contextmanager
def _here(folder: Path | None) -> Iterator[Path | None]:
    """The first process's checkpoint or resume point, copied for those that do not see the same one at its path."""
    if folder is None:
        yield None
        return
    # The JSON at its top has every file's checksum.
    marks = {}
    with suppress(OSError):
        marks = {path.name: path.read_bytes() for path in folder.glob("*.json")}
    lacking = marks != _broadcast(marks)
    with scratch_folder() if lacking else nullcontext(folder) as place:
        if any(_gather(lacking)):
            _copy(folder, place if lacking else None)
        yield place


def _copy(source: Path, target: Path | None) -> None:
    first = dist.get_rank() == 0
    files = (path for path in source.rglob("*") if path.is_file()) if first else ()
    for name, size in _broadcast({path.relative_to(source).as_posix(): path.stat().st_size for path in files}).items():
        if target:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).touch()
        for start in range(0, size, BLOCK_BYTES):
            block = bytearray(min(BLOCK_BYTES, size - start))
            if first:
                with (source / name).open("rb") as original:
                    original.seek(start)
                    original.readinto(block)
            dist.broadcast(torch.frombuffer(block, dtype=torch.uint8), 0)
            if target:
                with (target / name).open("ab") as copy:
                    copy.write(block)


def _broadcast(value: Any, group: Any = None) -> Any:
    """The first process's `value`."""
    held = [value]
    dist.broadcast_object_list(held, 0, group)
    return held[0]


def _gather(value: Any) -> list[Any]:
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
