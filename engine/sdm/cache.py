"""What was worked out for recent dialogs, so that a correction recomputes only what it can change."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from turnwise.engine.sdm.candidates import Evidence
from turnwise.engine.sdm.context import TurnContext
from turnwise.engine.sdm.fusion import SourceScores
from turnwise.engine.sdm.inference import ScoredTurn
from turnwise.engine.sdm.spoken.model import Tracked
from turnwise.storage.records import Proposal

# A short turn is one window, of about 70 kB. There is room for the longest dialog beside a team's open ones.
MAX_DIALOGS, MAX_WINDOWS = 100, 2_500


@dataclass(frozen=True)
class Step:
    """One turn's proposal with all that it was made from, which is checked before any of it is used again."""

    texts: tuple[str, str, str]  # the system's message before, the user's and the answer
    scene: TurnContext
    sources: Mapping[str, SourceScores]
    tracked: Tracked | None
    evidence: Sequence[Evidence]
    scored: ScoredTurn
    proposal: Proposal


class StepCache:
    """The steps of the dialogs that were last asked about. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._dialogs: OrderedDict[Hashable, tuple[int, Sequence[Step]]] = OrderedDict()
        self._windows = 0

    def get(self, key: Hashable) -> Sequence[Step]:
        with self._lock:
            return self._dialogs.get(key, (0, ()))[1]

    def put(self, key: Hashable, steps: Sequence[Step]) -> None:
        """Of a dialog that is too large, the opening is kept."""
        size, kept = 1, []
        for step in steps:
            if size + len(step.evidence) > MAX_WINDOWS:
                break
            size += len(step.evidence)
            kept.append(step)
        with self._lock:
            self._windows += size - self._dialogs.pop(key, (0, ()))[0]
            self._dialogs[key] = size, kept
            while self._windows > MAX_WINDOWS or len(self._dialogs) > MAX_DIALOGS:
                self._windows -= self._dialogs.popitem(last=False)[1][0]
