"""Dividing a run's budget, of seconds or of steps, between its phases."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Stage = Literal["supervised", "semi-vl", "semi-st"]
Losses = dict[str, float]


@dataclass(frozen=True)
class Phase:
    stage: Stage
    share: float  # of the budget
    most_steps: float  # past this it would only memorise, so under a time budget it hands its time on
    rate: float  # its peak learning rate, as a factor
    step: Callable[[float], Losses]  # given the factor for this step


class Step(NamedTuple):
    stage: Stage
    number: int
    fraction: float  # of the whole run
    losses: Losses


def run_phases(
    phases: Sequence[Phase], *, seconds: float | None, steps: int | None, agree: Callable[[float], float]
) -> Iterator[Step]:
    """Each phase takes at least one step, as far as `steps` allows.

    Processes' clocks differ, so `agree` must give all of them the same figure for how far a phase has got.
    """
    started, step = time.monotonic(), 0
    total = steps or (math.inf if seconds is None else max(seconds, 1e-3))

    def spent() -> float:
        return step if steps else time.monotonic() - started

    for number, phase in enumerate(phases):
        opened, first = spent(), step
        allowed = (total - opened) * phase.share / sum(later.share for later in phases[number:])
        done = 0.0
        while done < 1 and step != steps:
            losses = phase.step(phase.rate * rate_factor(step - first, done))
            step += 1
            taken = step - first
            if allowed <= 0:
                done = 1.0
            elif steps:
                done = taken / max(1, round(allowed))
            else:  # counting the next step in stops a step early rather than a step late
                done = max((spent() - opened) * (1 + 1 / taken) / allowed, taken / phase.most_steps)
            done = agree(min(done, 1.0))
            by_phases = sum(earlier.share for earlier in phases[:number]) + phase.share * done
            yield Step(phase.stage, step, min(1.0, max(spent() / total, by_phases)), losses)


def rate_factor(step: int, done: float) -> float:
    """A short warm-up, then a straight line down to nearly nothing."""
    return min(1.0, max((step + 1) / 20, done / 0.05)) * max(0.02, 1 - done)
