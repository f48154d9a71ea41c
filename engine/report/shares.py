"""Shares of a label's values by prediction-powered inference (Angelopoulos et al. 2023).

Counting a model's guesses repeats its bias, and counting a few labels is noisy. So the guesses are counted over the m
unlabeled dialogs, and corrected by their mean error on n dialogs that were drawn at random and labeled:

    share among the unlabeled = mean(f) + mean(y − f)        variance = var(y − f) · (1/n + 1/m)

f is the model's probability of the value, from a fit that never saw that dialog's label, and y is 1 if the label is
that value. Labeled dialogs count as they are labeled, whoever chose them.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.95
# A small sample often holds no error on a rare value, and its variance would then be zero. So the squared errors are
# summed with this many imagined mistakes, as in Agresti and Min's interval for paired proportions.
IMAGINED_ERRORS = 1.5


class Shares(NamedTuple):
    """Each value's share of all dialogs, and the bounds of its interval."""

    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


class ShareEstimator:
    """Takes dialogs one at a time, and keeps only sums. `odds` are a model's probabilities for the values."""

    def __init__(self, values: int) -> None:
        self.labeled, self.guessed = np.zeros(values), np.zeros(values)
        self._errors, self._squared_errors = np.zeros(values), np.zeros(values)
        self.unlabeled = self.sampled = 0

    def add_unlabeled(self, odds: np.ndarray) -> None:
        self.guessed += odds
        self.unlabeled += 1

    def add_labeled(self, value: int, odds: np.ndarray, *, is_random: bool) -> None:
        self.labeled[value] += 1
        if is_random:
            error = (np.arange(len(odds)) == value) - odds
            self._errors += error
            self._squared_errors += error**2
            self.sampled += 1

    def corrected(self) -> np.ndarray:
        """The shares among the unlabeled dialogs. They sum to 1, if there are any."""
        shares = np.maximum(self._estimate(), 0)
        return shares / (shares.sum() or 1)

    def shares(self) -> Shares:
        """With fewer than two random labels, the bounds only say what the labeled dialogs make certain."""
        n, m, corrected = self.sampled, self.unlabeled, self.corrected()
        low, high = np.zeros_like(corrected), np.ones_like(corrected)
        if n > 1 and m:
            variance = (self._squared_errors - self._errors**2 / n + IMAGINED_ERRORS) / n
            margin = stats.t.ppf((1 + LEVEL) / 2, n - 1) * np.sqrt(variance * (1 / n + 1 / m))
            estimate = np.clip(self._estimate(), 0, 1)
            low, high = np.clip(estimate - margin, 0, corrected), np.clip(estimate + margin, corrected, 1)
        total = max(self.labeled.sum() + m, 1)
        return Shares(*((self.labeled + m * each) / total for each in (corrected, low, high)))

    def _estimate(self) -> np.ndarray:
        return self.guessed / max(self.unlabeled, 1) + self._errors / max(self.sampled, 1)
