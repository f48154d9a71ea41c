"""A deadline that the stages of one job divide among them."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

# Large enough for batched decoding to pay, and small enough for progress to show.
LARGEST_BATCH = 32
FIRST_TIMED_BATCH = 4


@dataclass(frozen=True)
class Budget:
    """The time until a deadline, which by default never comes."""

    deadline: float = math.inf  # on the monotonic clock

    @classmethod
    def of(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def seconds(self) -> float | None:
        """What is left, as the learners take it. With `None` they never look at the clock, and so repeat exactly."""
        return None if math.isinf(self.deadline) else self.left

    def share(self, fraction: float) -> "Budget":
        """A fraction of what is left, from now."""
        return Budget.of(self.left * fraction)

    def divided(self, parts: int) -> Iterator["Budget"]:
        """Equal shares, one after another. Time that one leaves unused goes to the later ones."""
        return (self.share(1 / left) for left in range(parts, 0, -1))

    def less(self, seconds: float) -> "Budget":
        return Budget(self.deadline - seconds)

    def batches(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        """Yield a first batch, then as many more items as the caller, at its pace, can work through in time."""
        done, started = 0, time.monotonic()
        size = LARGEST_BATCH if self.seconds is None else FIRST_TIMED_BATCH
        while done < len(items) and size:
            yield items[done : done + size]
            done += size
            pace = max(time.monotonic() - started, 1e-9) / done
            size = int(min(LARGEST_BATCH, self.left / pace))
