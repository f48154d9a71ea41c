"""One lock for each job. The system drops a lock when its process dies, so none is ever stale."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock, Timeout

from turnwise.storage.errors import Busy

Learner = Literal["sdm", "vls"]
LEARNERS: tuple[Learner, ...] = get_args(Learner)
Job = Learner | Literal["suspects"]
ELSEWHERE = (
    "is already training in this project, in a studio or another 'turnwise train'. Wait for that run, or cancel it."
)
BUSY: dict[Job, str] = {
    "sdm": f"SDM {ELSEWHERE}",
    "vls": f"VLS-GPT {ELSEWHERE}",
    "suspects": "This project's labels are already being checked, in a studio or by 'turnwise suspects'.",
}

# `is_training` takes the lock for an instant, so even a caller who will not wait must outlast that.
PROBE_SECONDS = 0.5


@contextmanager
def training_lock(folder: Path, learner: Job, *, wait: float = 0.0) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / f"{learner}.lock")
    try:
        lock.acquire(timeout=max(wait, PROBE_SECONDS))
    except Timeout:
        raise Busy(BUSY[learner]) from None
    try:
        yield
    finally:
        lock.release()


def is_training(folder: Path, learner: Job) -> bool:
    try:
        with FileLock(folder / f"{learner}.lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return _is_locked_for_a_reader(folder / f"{learner}.lock")


def _is_locked_for_a_reader(path: Path) -> bool:
    """For someone who may not write to the folder, and so cannot take the lock."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
