"""Kernel ridge regression from bags of words to many yes/no targets at once.

    α = (K + λI)⁻¹ Y        prediction = k(x) α

Its outputs feed a CRF, which must not see them on the text they were fitted to. So a fit also gives out-of-fold scores.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from turnwise.engine.classifiers.regression import Solution, term_overlaps
from turnwise.engine.classifiers.terms import Views
from turnwise.engine.crf.belief_propagation import Floats

# A target that is absent scored about zero.
Scores = Mapping[str, float]

MAX_TARGETS = 1_500
NEGLIGIBLE = 0.01
RIDGE = 0.5
SQUARE = 0.3
# Added to a bag's squared length, so that a bag of two words is not blown up to full weight.
SOFT = 40.0


@dataclass(frozen=True)
class Ridge:
    """A fitted kernel ridge regression."""

    terms: Sequence[str]
    rarity: Floats  # [terms]
    samples: sparse.csr_array  # [terms, samples]
    targets: Sequence[str]
    alpha: np.ndarray  # [samples, targets]

    @classmethod
    def fit(
        cls, samples: Sequence[Views], truths: Sequence[Collection[str]], groups: Sequence[int]
    ) -> tuple["Ridge", list[Scores]]:
        """The model, and each sample's scores from a fit that left out its group."""
        spread = Counter(term for views in samples for _, bag in views for term in dict.fromkeys(bag))
        terms = [term for term, count in spread.items() if count > 1]
        rarity = np.array([math.sqrt(1 + math.log(len(samples) / spread[term])) for term in terms])
        matrix = _vectors(samples, {term: index for index, term in enumerate(terms)}, rarity)
        counts = Counter(target for truth in truths for target in sorted(truth))
        targets = [target for target, _ in counts.most_common(MAX_TARGETS)]
        alpha = held_out = wanted = np.zeros((len(samples), len(targets)), np.float32)
        columns = {target: index for index, target in enumerate(targets)}
        for row, truth in zip(wanted, truths, strict=True):
            row[[columns[target] for target in truth if target in columns]] = 1
        if targets:
            solution = Solution(_kernel(term_overlaps(matrix, matrix)), wanted, RIDGE)
            alpha, held_out = solution.alpha, solution.held_out(np.array(groups))
        model = cls(terms, rarity, matrix.T.tocsr(), targets, alpha)
        return model, [model._named(row) for row in held_out]

    def predict(self, views: Views) -> Scores:
        overlap = (_vectors([views], self._columns, self.rarity) @ self.samples).toarray()[0]
        return self._named(_kernel(overlap).astype(np.float32) @ self.alpha)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}

    def _named(self, row: np.ndarray) -> Scores:
        return {self.targets[index]: float(row[index]) for index in np.flatnonzero(row > NEGLIGIBLE).tolist()}


def _kernel(overlap: np.ndarray) -> np.ndarray:
    """A quadratic kernel. The square adds pairs of terms, such as a domain's word with a slot's."""
    return overlap * (1 + SQUARE * overlap)


def _vectors(samples: Sequence[Views], columns: Mapping[str, int], rarity: Floats) -> sparse.csr_array:
    indices: list[int] = []
    values, ends = [np.zeros(0)], [0]
    for views in samples:
        for weight, bag in views:
            known = [columns[term] for term in dict.fromkeys(bag) if term in columns]
            indices += known
            values.append(rarity[known] * weight / math.sqrt(rarity[known] @ rarity[known] + SOFT))
        ends.append(len(indices))
    parts = (np.concatenate(values), np.array(indices, dtype=np.int32), np.array(ends, dtype=np.int32))
    return sparse.csr_array(parts, shape=(len(samples), len(columns)))
