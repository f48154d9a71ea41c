"""The processes that train one model: joining them, and what they tell each other at each step."""

import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch
import torch.distributed as dist
from accelerate import PartialState
from accelerate.utils import check_cuda_p2p_ib_support
from torch import Tensor, nn

from turnwise.engine.vls.hardware import best_device
from turnwise.engine.vls.training.launcher import Launch
from turnwise.storage.errors import BadInput, TurnwiseError

RENDEZVOUS = "TURNWISE_RENDEZVOUS"  # a file:// address, in place of the launcher's MASTER_ADDR
PATIENCE = timedelta(minutes=30)
BUCKET_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Ranks:
    """With several processes, all must make the same calls in the same order."""

    rank: int
    size: int
    device: torch.device

    def firsts(self, value: float) -> float:
        """The first process's `value`."""
        if self.size == 1:
            return value
        held = torch.tensor(value, dtype=torch.float64)
        dist.broadcast(held, 0)
        return held.item()

    def means(self, values: Mapping[str, float]) -> dict[str, float]:
        if self.size == 1:
            return dict(values)
        sums = torch.tensor(list(values.values()), dtype=torch.float64)
        dist.all_reduce(sums)
        return dict(zip(values, (sums / self.size).tolist(), strict=True))

    def copy_firsts(self, weights: Sequence[Tensor]) -> None:
        if self.size > 1:
            _in_buckets(weights, lambda flat: dist.broadcast(flat, 0))

    def average_gradients(self, weights: Sequence[nn.Parameter]) -> None:
        """Done here and not by DDP, which wants one forward pass through one module for each backward pass.

        A weight that no process has a gradient for keeps none: AdamW leaves that alone, but would move it for zeros.
        """
        if self.size == 1:
            return
        holders = torch.tensor([weight.grad is not None for weight in weights], dtype=torch.int32)
        dist.all_reduce(holders)
        for weight, held in zip(weights, holders.tolist(), strict=True):
            if held and weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        _in_buckets(gradients, lambda flat: dist.all_reduce(flat.div_(self.size)))


def join_ranks() -> Ranks:
    """This process's place, joined to the others if a launcher or `helpers` started any."""
    launch, on_gpu = Launch.read(), best_device().type == "cuda"
    if on_gpu and not check_cuda_p2p_ib_support():  # Accelerate refuses such cards unless NCCL is told
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    if launch.size > 1 and not dist.is_initialized():
        # Imported later, as Transformers does, it would keep the group as a default argument. Leaving would then close
        # no connection, and the others would go on waiting.
        importlib.import_module("torch.distributed.nn")
        # Waiting is done on the CPU, where a process that has died is noticed at once.
        backend, address = "cpu:gloo,cuda:nccl" if on_gpu else "gloo", os.environ.get(RENDEZVOUS, "env://")
        try:
            dist.init_process_group(backend, address, PATIENCE, world_size=launch.size, rank=launch.rank)
        except (ValueError, RuntimeError) as error:
            raise TurnwiseError(f"The {launch.size} training processes could not meet: {error}") from error
    # Without `cpu=True`, Accelerate leaves each CPU process to itself.
    state = PartialState(cpu=not on_gpu)
    if state.num_processes != launch.size:
        raise TurnwiseError(
            f"{launch.size} processes were started, but Accelerate joined {state.num_processes}, so they would train "
            "independent copies. Start them with 'accelerate launch' or 'turnwise train --processes'."
        )
    return Ranks(state.process_index, state.num_processes, state.device)


def leave_ranks() -> None:
    """Accelerate would keep the first set-up that it saw for the life of the process."""
    if dist.is_initialized():
        dist.destroy_process_group()
    PartialState._reset_state()


class LostContact(TurnwiseError):
    """Another training process has ended, or has not answered in time."""


@contextmanager
def in_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Gloo's failures have no class of their own.
        if not isinstance(error, dist.DistError) and "gloo" not in str(error).lower():
            raise
        raise LostContact(
            "Another training process has stopped, so this one has too. It left the cause in its own output, "
            "unless it was killed, as when memory runs out."
        ) from error


@torch.no_grad()
def _in_buckets(tensors: Sequence[Tensor], exchange: Callable[[Tensor], object]) -> None:
    """Have `exchange` rewrite the tensors, laid end to end in a few large messages."""
    buckets: list[list[Tensor]] = []
    room = 0
    for tensor in tensors:
        if not buckets or tensor.numel() > room:
            buckets.append([])
            room = BUCKET_NUMBERS
        buckets[-1].append(tensor)
        room -= tensor.numel()
    for bucket in buckets:
        flat = torch.cat([tensor.flatten() for tensor in bucket])
        exchange(flat)
        for tensor, part in zip(bucket, flat.split([tensor.numel() for tensor in bucket]), strict=True):
            tensor.copy_(part.view_as(tensor))


# Starting several training processes on this machine.
#
# They meet through a file and talk over loopback. `torch.distributed.run` is not used: it listens on every interface.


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
