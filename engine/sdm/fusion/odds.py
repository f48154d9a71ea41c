"""Weighs the sources' odds for a turn's intents, or for a dialog label's values, against the classifier's.

The fused log-odds are a weighted sum of the two. Intents are each a yes or no, while a label's values are rivals.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logit

from turnwise.engine.classifiers.regression import Odds, calibrate
from turnwise.engine.sdm.fusion.weighing import ENCODER
from turnwise.engine.sdm.suggestions import ACCEPTED

# By source, in the order in which they apply: the weights of a constant, the odds so far and the source's odds.
Trust = Mapping[str, Sequence[float]]

# The pretrained encoder reads all that the classifier does, and more, and an admin has looked the topics over. So these
# count until labels show that they harm.
PRESUMED = (ENCODER, ACCEPTED)
# The log-likelihood that any other source must add, which chance seldom does.
EVIDENCE = 3.0
# Fewer cases than this seldom hold so much evidence. There a source need only be right more often than the odds so far.
FEW_CASES = 10
PRIOR, L2 = (0.0, 0.4, 0.6), (1.0, 3.0, 3.0)
IGNORING, IGNORING_L2 = (0.0, 1.0), (1.0, 3.0)
MARGIN = 0.002  # probabilities are kept this far from 0 and 1
LONG_SHOT = 0.01


class Case(NamedTuple):
    """A labeled turn or dialog that neither the classifier nor the sources trained on."""

    odds: Odds
    offered: Mapping[str, Odds]  # by source
    truth: Collection[str]


@dataclass(frozen=True)
class Weighing:
    """How to fuse odds for names of which exactly one is true, or else any number."""

    exclusive: bool

    def fuse(self, odds: Odds, offered: Mapping[str, Odds], trust: Trust) -> Odds:
        """The odds after each source that has both weights and something to offer."""
        for source, weights in trust.items():
            if source in offered and (names := list({**odds, **offered[source]})):
                logs = log_softmax(self._rows(names, odds, offered[source]) @ weights, axis=1)
                odds = dict(zip(names, np.exp(logs[0] if self.exclusive else logs[:, 1]).tolist(), strict=True))
        return odds

    def fit(self, cases: Sequence[Case], sources: Collection[str]) -> Trust:
        """The weights of each source that helps. Each is fitted after those before it."""
        trust: dict[str, list[float]] = {}
        for source in sorted(sources):
            so_far = [case._replace(odds=self.fuse(case.odds, case.offered, trust)) for case in cases]
            covered = [case for case in so_far if source in case.offered]
            rows, truth = self._examples(covered, source)
            weights = calibrate(rows, truth, PRIOR, L2)
            # The source gets no credit for what a mere recalibration would gain.
            alone = calibrate(rows[..., :2], truth, IGNORING, IGNORING_L2)
            gain = _likelihood(rows, truth, weights) - _likelihood(rows[..., :2], truth, alone)
            _, own_hits, source_hits = (rows.argmax(axis=1) == truth[:, None]).sum(axis=0)
            is_presumed = source in PRESUMED or (len(covered) < FEW_CASES and source_hits > own_hits)
            if weights[2] > 0 and gain > (-EVIDENCE if is_presumed else EVIDENCE):
                trust[source] = weights.tolist()
        return trust

    def _examples(self, cases: Sequence[Case], source: str) -> tuple[np.ndarray, np.ndarray]:
        """All the cases' rows over the same names, and each row's true option."""
        names = sorted({name for case in cases for name in (*case.odds, *case.offered[source], *case.truth)})
        if not names:
            return np.zeros((0, 1, len(PRIOR))), np.zeros(0, int)
        rows = np.concatenate([self._rows(names, case.odds, case.offered[source]) for case in cases])
        truth = np.array([[name in case.truth for name in names] for case in cases])
        return rows, truth.argmax(axis=1) if self.exclusive else truth.ravel().astype(int)

    def _rows(self, names: Sequence[str], odds: Odds, offered: Odds) -> np.ndarray:
        """[rows, options, features]: one row whose options are the names, or a row of no and yes for each name."""
        # A source that lists its long shots lists all that it knows. It has no opinion on a name that is newer than it.
        unlisted = odds if min(offered.values(), default=1.0) < LONG_SHOT else {}
        both = [[odds.get(name, 0.0), offered.get(name, unlisted.get(name, 0.0))] for name in names]
        clipped = np.clip(both, MARGIN, 1 - MARGIN)
        features = np.column_stack([np.ones(len(names)), np.log(clipped) if self.exclusive else logit(clipped)])
        return features[None] if self.exclusive else np.stack([np.zeros_like(features), features], axis=1)


def _likelihood(rows: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return float(log_softmax(rows @ weights, axis=1)[np.arange(len(truth)), truth].sum())


ANY_OF, ONE_OF = Weighing(exclusive=False), Weighing(exclusive=True)
