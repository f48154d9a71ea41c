"""Run a simulation's annotators, one for each order and seed, in this process or across several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from turnwise.engine.evaluation.labels import Edits
from turnwise.engine.jobs.runs import Listener
from turnwise.engine.research.simulation.annotator import Corpus, Stage, advance
from turnwise.engine.research.simulation.curves import Scored
from turnwise.engine.runtime.processes import ONE_THREAD
from turnwise.storage.errors import TurnwiseError

# Given a stage, what `advance` made of it: returns the stage to go on from, with its size, or None at the end.
Follow = Callable[[Stage, Edits | None, Stage], tuple[Stage, int] | None]

_corpus: Corpus  # in a worker


def simulate(
    corpus: Corpus, orders: Sequence[str], sizes: Sequence[int], *, seeds: int, processes: int, listener: Listener
) -> list[Scored]:
    """Every annotator's stage at every size, which must ascend, with the score of the SDM fitted there."""
    scored: list[Scored] = []
    starts = [Stage(order, seed) for order in orders for seed in range(seeds)]
    following = dict(zip(sizes, [*sizes[1:], 0], strict=True))

    def follow(stage: Stage, score: Edits | None, after: Stage) -> tuple[Stage, int] | None:
        if score is not None:
            scored.append(Scored(stage, score))
        listener("simulating", sum(len(each.stage.labeled) for each in scored) / (len(starts) * sum(sizes)))
        return None if after.labeled == stage.labeled else (after, following[len(after.labeled)])

    work = [(stage, sizes[0]) for stage in starts]
    if min(processes, len(starts)) > 1:
        _in_processes(corpus, work, follow, min(processes, len(starts)))
    else:
        while work:
            stage, size = work.pop(0)
            work += filter(None, [follow(stage, *advance(corpus, stage, size))])
    return sorted(scored, key=lambda each: (orders.index(each.stage.order), each.stage.seed))


def _in_processes(corpus: Corpus, work: Sequence[tuple[Stage, int]], follow: Follow, processes: int) -> None:
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    with _one_thread_each(), ProcessPoolExecutor(processes, context, _prepare, (corpus,)) as pool:
        try:
            running = {pool.submit(_advance, *task): task[0] for task in work}
            while running:
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    if task := follow(running.pop(done), *done.result()):
                        running[pool.submit(_advance, *task)] = task[0]
        except BrokenProcessPool:
            raise TurnwiseError("A process of the simulation died, perhaps for lack of memory. Try fewer.") from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """A spawned process reads these as it imports numpy, before any code of ours could set them."""
    added = ONE_THREAD.keys() - os.environ.keys()
    os.environ.update({name: ONE_THREAD[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _prepare(corpus: Corpus) -> None:
    global _corpus
    _corpus = corpus
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _advance(stage: Stage, size: int) -> tuple[Edits | None, Stage]:
    return advance(_corpus, stage, size)
