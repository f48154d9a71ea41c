import math
import random

import numpy as np
import pytest
from scipy import sparse

from turnwise.engine.crf.belief_propagation import Segments
from turnwise.engine.crf.model import Examples, train
from turnwise.engine.sdm.interactions import Interactions, Scorer, gradients


def test_the_gradients_match_finite_differences():
    draw = np.random.default_rng(0)
    sizes = np.array([2, 4, 3])
    rows = sparse.csr_array(draw.normal(size=(9, 5)) * (draw.random((9, 5)) < 0.6))
    base, truth = draw.normal(size=9), np.isin(range(9), [1, 2, 8]).astype(float)
    weights = draw.normal(size=(5, 4)), draw.normal(size=3)

    def loss():
        sums = rows @ weights[0]
        return -Segments(sizes).softmax(base + sums[:, 0] + np.maximum(sums[:, 1:], 0) @ weights[1])[0] @ truth

    for weight, slope in zip(weights, gradients(rows, base, truth, sizes, *weights), strict=True):
        for index in np.ndindex(weight.shape):
            before = loss()
            weight[index] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(slope[index], abs=1e-4)
            weight[index] -= 1e-6


def node(a, b):
    return [[], ["yes", f"a {a}", f"b {b}"]]


def exclusive_or():
    draw, examples = random.Random(0), Examples()
    for _ in range(6_000):
        a, b = draw.random() < 0.5, draw.random() < 0.5
        examples.add([node(a, b)], [int(a != b)])
    return examples, train(examples, {}, l1=0.1, l2=1.0)


def test_it_learns_what_no_sum_of_weights_can():
    examples, weights = exclusive_or()
    scorer = Scorer(weights, Interactions.fit(examples, {}, weights, seed=0, deadline=math.inf))
    cases = [(a, b) for a in (False, True) for b in (False, True)]
    nodes = [node(*case) for case in cases]
    assert all(abs(odds[1] - 0.5) < 0.05 for odds in Scorer(weights).marginals(nodes))
    assert all(odds[int(a != b)] > 0.6 for (a, b), odds in zip(cases, scorer.marginals(nodes), strict=True))


def test_scores_match_the_formula_row_by_row():
    draw = np.random.default_rng(0)
    layer = Interactions(["a", "b"], draw.normal(size=(2, 4)), draw.normal(size=3))
    rows = [[], ["a", "c", "unknown"], ["c"], [("b", 0.5), "a", "a"], []]
    inputs = np.array([[0, 0, 0], [1, 0, 1], [0, 0, 1], [2, 0.5, 0], [0, 0, 0]])
    sums = inputs[:, :2] @ layer.inner
    expected = inputs @ [0, 2, -1] + sums[:, 0] + np.maximum(sums[:, 1:], 0) @ layer.outer
    assert Scorer({"b": 2.0, "c": -1.0}, layer).scores(rows) == pytest.approx(expected)


def test_with_no_time_left_it_adds_nothing():
    examples, weights = exclusive_or()
    assert not Interactions.fit(examples, {}, weights, seed=0, deadline=0.0).terms
