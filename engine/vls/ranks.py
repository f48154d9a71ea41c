"""Training one model in several processes on this machine.

The processes meet through a file and talk over loopback. `torch.distributed.run` is not used: it listens on
every interface.
"""

import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path

import torch
from accelerate import Accelerator, PartialState
from accelerate.state import AcceleratorState

from turnwise.storage.errors import BadInput, TurnwiseError

_RENDEZVOUS = "TURNWISE_RENDEZVOUS"


def join_ranks() -> Accelerator:
    """This process's accelerator, joined to the others if `helpers` started any."""
    on_gpu = torch.cuda.is_available()
    rendezvous = os.environ.get(_RENDEZVOUS)
    if rendezvous and not torch.distributed.is_initialized():
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo", rendezvous, rank=rank, world_size=size)
    # Without `cpu=True`, CPU processes would each train a copy of their own.
    accelerator = Accelerator(cpu=not on_gpu)
    if rendezvous and accelerator.num_processes != int(os.environ["WORLD_SIZE"]):
        raise TurnwiseError("The training processes could not be joined into one job.")
    return accelerator


def check_processes(processes: int) -> None:
    if torch.cuda.is_available() and processes > torch.cuda.device_count():
        raise BadInput(f"--processes {processes} needs a GPU for each, and there are {torch.cuda.device_count()}.")


@contextmanager
def helpers(processes: int, job: Callable[[], object]) -> Iterator[None]:
    """Make this process the first of `processes`, while each of the others runs `job`, which must pickle.

    All of them build a `Trainer` from the same arguments and run it. The others end with the block, or with
    this process.
    """
    if processes == 1:
        yield
        return
    environment, threads = dict(os.environ), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        place = ((Path(folder) / "rendezvous").as_uri(), processes, max(1, threads // processes))
        context = multiprocessing.get_context("spawn")
        others = [context.Process(target=_help, args=(job, rank, *place), daemon=True) for rank in range(1, processes)]
        try:
            for other in others:
                other.start()
            _take_rank(0, *place)
            yield
        finally:
            for other in others:
                if other.pid:
                    other.kill()
                    other.join()
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()
            _forget_accelerator()
            os.environ.clear()
            os.environ.update(environment)
            torch.set_num_threads(threads)


def _take_rank(rank: int, rendezvous: str, processes: int, threads: int) -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(processes), LOCAL_WORLD_SIZE=str(processes))
    os.environ.update({_RENDEZVOUS: rendezvous}, MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS=str(threads))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    torch.set_num_threads(threads)
    _forget_accelerator()


def _forget_accelerator() -> None:
    """Accelerate keeps the first set-up that it sees for the life of the process."""
    AcceleratorState._reset_state()
    PartialState._reset_state()


def _help(job: Callable[[], object], rank: int, rendezvous: str, processes: int, threads: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _take_rank(rank, rendezvous, processes, threads)
    job()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
