"""How fast people label, from the seconds that the editor counts while they are active."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from turnwise.storage.measuring import Effort
from turnwise.storage.people import fold

HOUR = 3600.0
# A pace rests on this many of the latest dialogs, so that it follows people and models as they improve.
WINDOW = 50


@dataclass(frozen=True)
class Pace:
    """One annotator's, or everyone's together."""

    labeled: int  # whole labelings, first or second
    corrections: int  # every other save
    last_hour: int
    seconds_a_dialog: float | None
    timed: int  # the dialogs that `seconds_a_dialog` rests on
    seconds: float  # of all saves together
    last_save: float | None  # since the epoch


@dataclass
class _Tally:
    times: list[float] = field(default_factory=list)  # of whole labelings
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=WINDOW))
    corrections: int = 0
    seconds: float = 0.0
    last_save: float | None = None

    def add(self, effort: Effort) -> None:
        self.seconds += effort.seconds or 0.0
        # The times stay in order even if the clock was set back.
        self.last_save = max(effort.time, self.last_save or 0.0)
        if not effort.completes:
            self.corrections += 1
            return
        self.times.append(self.last_save)
        if effort.seconds:
            self.recent.append(effort.seconds)

    def pace(self, now: float) -> Pace:
        labeled, mean = len(self.times), fmean(self.recent) if self.recent else None
        last_hour = labeled - bisect_right(self.times, now - HOUR)
        return Pace(labeled, self.corrections, last_hour, mean, len(self.recent), self.seconds, self.last_save)


class Ledger:
    """Running totals, so that a refresh reads only the saves that are new."""

    def __init__(self) -> None:
        self._team = _Tally()
        self._people: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._spellings: dict[str, str] = {}
        self.last_revision = 0

    def add(self, efforts: Iterable[Effort]) -> None:
        for effort in efforts:
            self._team.add(effort)
            self._people[self._spellings.setdefault(fold(effort.author), effort.author)].add(effort)
            self.last_revision = effort.revision

    def team(self, now: float) -> Pace:
        return self._team.pace(now)

    def people(self, now: float) -> dict[str, Pace]:
        """By name, and not by speed: it is no league table."""
        return {name: self._people[name].pace(now) for name in sorted(self._people, key=str.casefold)}

    def progress(self, most: int) -> list[tuple[float, int]]:
        """When the labelings reached each of at most `most` totals, the latest included."""
        times = self._team.times
        return [(times[total - 1], total) for total in range(len(times), 0, -(len(times) // most + 1))][::-1]
