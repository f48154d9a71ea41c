"""Slow down the guessing of passwords."""

import math
import time
from collections.abc import Callable

from turnwise.storage.db.admin.accounts import LONGEST_NAME, fold
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.plurals import count

# Failures that cost no wait. A name is allowed the most, so that one stranger cannot soon lock its owner out.
FREE_FOR_A_NAME_AT_AN_ADDRESS = 5
FREE_FOR_AN_ADDRESS = 20
FREE_FOR_A_NAME = 50
LONGEST_WAIT_SECONDS = 60
FORGOTTEN_SECONDS = 15 * 60

# A name and an address, where None stands for any.
_Source = tuple[str | None, str | None]


class TooManyAttempts(TurnwiseError):
    """A login must wait `seconds`, after too many wrong passwords."""

    def __init__(self, seconds: int) -> None:
        super().__init__(f"Too many wrong passwords. Try again in {count(seconds, 'second')}.")
        self.seconds = seconds


class RateLimiter:
    """Limits login attempts. After the free failures, each one doubles the wait. Not thread-safe."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # How many, and when the last one was.
        self._failures: dict[_Source, tuple[int, float]] = {}

    def attempt(self, name: str, address: str, is_right: Callable[[], bool]) -> bool:
        """Check a password with `is_right`. During a wait it is not checked, so the answer reveals nothing."""
        name, now = fold(name[:LONGEST_NAME]), self._clock()
        self._failures = {who: past for who, past in self._failures.items() if now - past[1] < FORGOTTEN_SECONDS}
        allowances: dict[_Source, int] = {
            (name, address): FREE_FOR_A_NAME_AT_AN_ADDRESS,
            (None, address): FREE_FOR_AN_ADDRESS,
            (name, None): FREE_FOR_A_NAME,
        }
        wait = max(self._free_at(who, free) for who, free in allowances.items()) - now
        if wait > 0:
            raise TooManyAttempts(math.ceil(wait))
        if is_right():
            # The address's failures stand, or logging in to one account would buy guesses at the others.
            self._failures.pop((name, address), None)
            return True
        for who in allowances:
            self._failures[who] = (self._failures.get(who, (0, now))[0] + 1, self._clock())
        return False

    def _free_at(self, who: _Source, free: int) -> float:
        failures, last = self._failures.get(who, (0, 0.0))
        return last + min(2 ** (failures - free), LONGEST_WAIT_SECONDS) if failures >= free else 0.0
