"""Starting several training processes on this machine.

They meet through a file and talk over loopback. `torch.distributed.run` is not used: it listens on every interface.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch

from turnwise.engine.vls.hardware import best_device
from turnwise.engine.vls.ranks import RENDEZVOUS, in_contact, leave_ranks
from turnwise.storage.errors import BadInput, TurnwiseError


def check_processes(processes: int) -> None:
    if best_device().type == "cuda" and processes > torch.cuda.device_count():
        raise BadInput(f"--processes {processes} needs a GPU for each, and there are {torch.cuda.device_count()}.")


@contextmanager
def helpers(processes: int, job: Callable[[], object]) -> Iterator[None]:
    """Make this process the first of `processes`, while each of the others runs `job`, which must pickle.

    The others end with the block, or with this process.
    """
    if processes == 1:
        yield
        return
    environment, threads = dict(os.environ), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        place = ((Path(folder) / "rendezvous").as_uri(), processes, max(1, threads // processes))
        context = multiprocessing.get_context("spawn")
        heard, ready = context.Pipe(duplex=False)
        others = [
            context.Process(target=_help, args=(job, ready, rank, *place), daemon=True) for rank in range(1, processes)
        ]
        try:
            for other in others:
                other.start()
            for _ in others:  # the rendezvous would wait long for one that never comes
                if heard not in wait([heard, *(other.sentinel for other in others)]):
                    raise TurnwiseError(
                        "A training process ended as it started. A script that trains in several processes must do "
                        "so under `if __name__ == '__main__':`."
                    )
                heard.recv()
            _take_rank(0, *place)
            with in_contact():
                yield
        finally:
            for other in others:
                if other.pid:
                    other.kill()
                    other.join()
            leave_ranks()
            os.environ.clear()
            os.environ.update(environment)
            torch.set_num_threads(threads)


def _take_rank(rank: int, rendezvous: str, processes: int, threads: int) -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(processes), LOCAL_WORLD_SIZE=str(processes))
    os.environ.update({RENDEZVOUS: rendezvous}, MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS=str(threads))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    torch.set_num_threads(threads)
    leave_ranks()


def _help(
    job: Callable[[], object], ready: Connection, rank: int, rendezvous: str, processes: int, threads: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first, which then ends the others
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _take_rank(rank, rendezvous, processes, threads)
    ready.send(rank)
    try:
        job()
    except TurnwiseError as error:
        sys.exit(f"turnwise, process {rank}: {error}")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
