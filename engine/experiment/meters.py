"""What a piece of work costs, and its log."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean

import psutil
import torch

LOG_SECONDS = 60.0
SAMPLE_SECONDS = 0.05


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Yield figures that are filled in on leaving. Memory is sampled, as the system's own peak is never reset."""
    gc.collect()
    process, stop = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def sample() -> None:
        nonlocal peak
        while not stop.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    figures: dict[str, float] = {}
    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield figures
    finally:
        stop.set()
        sampler.join()
    figures["peak_memory_gb"] = round(peak / 1e9, 2)
    if torch.cuda.is_available():
        figures["peak_gpu_memory_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)


class Log:
    """Says about once a minute how far a piece has got, with the mean losses since it last did."""

    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self._name, self._say = name, say
        self._started = self._said = time.monotonic()
        self._losses: dict[str, list[float]] = defaultdict(list)
        self.history: list[dict[str, float]] = []

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)

    def advance(self, fraction: float) -> None:
        if time.monotonic() - self._said >= LOG_SECONDS:
            self.say(f"{fraction:.0%}")

    def step(self, number: int, fraction: float, losses: Mapping[str, float]) -> None:
        for name, loss in losses.items():
            self._losses[name].append(loss)
        if time.monotonic() - self._said >= LOG_SECONDS:
            self.report_losses(number, fraction)

    def report_losses(self, number: int, fraction: float) -> None:
        if means := {name: fmean(losses) for name, losses in self._losses.items()}:
            self._losses.clear()
            self.history.append({"step": number, **means})
            self.say(f"{fraction:.0%}, step {number}", means)

    def say(self, text: str, figures: Mapping[str, float] | None = None) -> None:
        self._said = time.monotonic()
        minutes, seconds = divmod(int(self.seconds), 60)
        listed = "".join(f", {name} {value:.3f}" for name, value in (figures or {}).items())
        self._say(f"{self._name} [{minutes:02}:{seconds:02}] {text}{listed}")
