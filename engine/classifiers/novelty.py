"""The probability that a dialog fits none of a label's known values.

Such a dialog scores low for every value, and it and its neighbours use words that no example does. Leaving out all the
examples of one value shows how low and how many, and a logistic regression tells that from leaving out one example.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from turnwise.engine.classifiers.regression import calibrate_yes_no

# The weights before any label of a constant, the top score and the share of unseen terms, and how firmly each is held.
PRIOR, L2 = (2.5, -10.0, 5.0), (0.5, 0.1, 0.01)
# However many dialogs are labeled, a request of a new kind can still come.
LEAST_UNKNOWN = 0.02


class Examples(NamedTuple):
    """A label's examples, a row for each."""

    said: sparse.csr_array  # its own terms
    smoothed: sparse.csr_array  # those with its neighbours'
    truth: np.ndarray  # its value
    without_itself: np.ndarray  # its scores, [examples, values]
    without_its_value: np.ndarray


@dataclass(frozen=True)
class Novelty:
    """A fitted measure of novelty."""

    unseen: np.ndarray  # [terms]: whether no example has the term
    weights: np.ndarray

    @classmethod
    def fit(cls, examples: Examples, checked: np.ndarray, counts: np.ndarray) -> tuple["Novelty", np.ndarray]:
        """The measure, from the rows in `checked`, and each row's out-of-fold novelty. `counts` are by value."""
        has, shares, rows = examples.said.sign(), _shares(examples.smoothed), np.arange(len(examples.truth))
        by_value = has.T @ np.eye(len(counts), dtype=np.float32)[examples.truth]  # [terms, values]
        total = by_value.sum(axis=1)
        known = _features(examples.without_itself, shares @ (total == 0) + shares.multiply(has) @ (total == 1))
        unknown = _features(examples.without_its_value, (shares @ (by_value == total[:, None]))[rows, examples.truth])
        both = np.vstack([known[checked], unknown[checked]])
        weights = calibrate_yes_no(both, np.repeat([False, True], len(checked)), PRIOR, L2)
        # Good–Turing: unlabeled values are about as common as those seen once. Most are declared ones, if any are.
        missing = (np.count_nonzero(counts == 1) + 0.5) / (counts.sum() + 2) / (1 + np.count_nonzero(counts == 0))
        weights[0] += logit(max(missing, LEAST_UNKNOWN))
        return cls(total == 0, weights), expit(known @ weights)

    def odds(self, smoothed: sparse.csr_array, scores: np.ndarray) -> np.ndarray:
        return np.asarray(expit(_features(scores, _shares(smoothed) @ self.unseen) @ self.weights))


def _shares(terms: sparse.csr_array) -> sparse.csr_array:
    """Each term's share of its row's squared length."""
    squares = terms.power(2)
    return sparse.diags_array(1 / np.maximum(squares.sum(axis=1), 1e-9)) @ squares


def _features(scores: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(scores)), scores.max(axis=1), unseen])
