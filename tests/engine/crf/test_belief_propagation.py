from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import logsumexp

from turnwise.engine.crf.belief_propagation import Graph, appearance

SIZES = [3, 2, 4, 1, 3]
STARTS = np.cumsum([0, *SIZES])
FORESTS = [[], [(0, 1)], [(0, 1), (1, 2), (2, 3), (3, 4)], [(0, 2), (1, 2), (2, 4)], [(0, 4), (1, 2)]]
LOOPS = [[(0, 1), (0, 2), (1, 2)], list(combinations(range(5), 2))]


def random_field(edges, seed, strength=1.5):
    random = np.random.default_rng(seed)
    cells = [
        (STARTS[i] + a, STARTS[j] + b)
        for i, j in edges
        for a, b in product(range(SIZES[i]), range(SIZES[j]))
        if a == b or random.random() < 0.5
    ]
    return cells, random.normal(size=sum(SIZES)), strength * random.normal(size=len(cells))


def enumerate_field(cells, unary, pairwise):
    states = [set(rows) for rows in product(*(range(a, b) for a, b in zip(STARTS, STARTS[1:], strict=False)))]
    rows_on = np.array([[row in state for row in range(len(unary))] for state in states], dtype=float)
    cells_on = np.array([[state.issuperset(cell) for cell in cells] for state in states], dtype=float)
    scores = rows_on @ unary + cells_on @ pairwise
    probabilities = np.exp(scores - logsumexp(scores))
    return probabilities @ rows_on, probabilities @ cells_on, logsumexp(scores)


@pytest.mark.parametrize("edges", FORESTS)
@pytest.mark.parametrize("seed", range(3))
def test_marginals_and_log_z_are_exact_on_forests(edges, seed):
    cells, unary, pairwise = random_field(edges, seed)
    beliefs = Graph(SIZES, cells).beliefs(unary, pairwise, sweeps=500, tolerance=1e-12)
    rows, pairs, log_z = enumerate_field(cells, unary, pairwise)
    assert beliefs.rows == pytest.approx(rows, abs=1e-9)
    assert beliefs.cells == pytest.approx(pairs, abs=1e-9)
    assert beliefs.log_z == pytest.approx(log_z, abs=1e-9)


@pytest.mark.parametrize("edges", LOOPS)
@pytest.mark.parametrize("seed", range(5))
def test_with_loops_log_z_is_bounded_from_above_and_marginals_are_close(edges, seed):
    cells, unary, pairwise = random_field(edges, seed, strength=0.5)
    beliefs = Graph(SIZES, cells).beliefs(unary, pairwise, sweeps=500, tolerance=1e-12)
    rows, _, log_z = enumerate_field(cells, unary, pairwise)
    assert log_z < beliefs.log_z < log_z + 0.5
    assert beliefs.rows == pytest.approx(rows, abs=0.1)


def test_extreme_factors_leave_beliefs_finite():
    cells, unary, pairwise = random_field(LOOPS[1], 0, strength=1e4)
    beliefs = Graph(SIZES, cells).beliefs(1e3 * unary, pairwise)
    assert np.isfinite(beliefs.log_z)
    assert np.add.reduceat(beliefs.rows, STARTS[:-1]) == pytest.approx(1)


def test_an_edge_appears_as_often_as_spanning_trees_use_it():
    triangle_with_tail, square = [(0, 1), (0, 2), (1, 2), (2, 3)], [(4, 5), (4, 7), (5, 6), (6, 7)]
    assert appearance(np.array(triangle_with_tail + square)) == pytest.approx([2 / 3] * 3 + [1] + [3 / 4] * 4)
