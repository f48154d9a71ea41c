import itertools
import math

import numpy as np
import pytest

from turnwise.engine.crf import top_states as joint
from turnwise.engine.crf.top_states import top_states


def field(seed, *, forest=False):
    rng = np.random.default_rng(seed)
    unary = [rng.normal(size=rng.integers(1, 5)) * 2 for _ in range(rng.integers(1, 7))]
    if forest:
        edges = [(int(rng.integers(j)), j) for j in range(1, len(unary)) if rng.random() < 0.8]
    else:
        edges = [edge for edge in itertools.combinations(range(len(unary)), 2) if rng.random() < 0.3]
    cells = [((i, a), (j, b)) for i, j in edges for a in range(len(unary[i])) for b in range(len(unary[j]))]
    return unary, {cell: rng.normal() * 2 for cell in cells if rng.random() < 0.5}


def enumerated(unary, pairs, m, k):
    mass = {}
    for state in itertools.product(*(range(len(scores)) for scores in unary)):
        together = sum(score for ((i, a), (j, b)), score in pairs.items() if (state[i], state[j]) == (a, b))
        mass[state] = math.exp(together + sum(scores[value] for scores, value in zip(unary, state, strict=True)))
    tops = [
        sorted(range(len(scores)), key=lambda value: -sum(p for s, p in mass.items() if s[node] == value))[:k]
        for node, scores in enumerate(unary)
    ]
    best = sorted(itertools.product(*tops), key=lambda state: -mass[state])[:m]
    return best, [mass[state] / sum(mass.values()) for state in best]


@pytest.mark.parametrize(("m", "k"), [(1, 4), (5, 2), (12, 4)])
@pytest.mark.parametrize("searched", [False, True])
def test_the_top_states_match_enumeration(monkeypatch, searched, m, k):
    if searched:
        monkeypatch.setattr(joint, "MAX_ENUMERATED", 0)
    for seed in range(40):
        unary, pairs = field(seed, forest=searched)
        states, probabilities = zip(*top_states(unary, pairs, m=m, k=k), strict=True)
        expected, odds = enumerated(unary, pairs, m, k)
        assert list(states) == expected
        assert probabilities == pytest.approx(odds, rel=1e-3)


def test_a_search_with_loops_finds_the_states_and_never_overstates_them(monkeypatch):
    monkeypatch.setattr(joint, "MAX_ENUMERATED", 0)
    for seed in range(40):
        unary, pairs = field(seed)
        states, probabilities = zip(*top_states(unary, pairs, m=5, k=4), strict=True)
        expected, odds = enumerated(unary, pairs, 5, 4)
        assert list(states) == expected
        assert all(0 < found <= true * 1.001 for found, true in zip(probabilities, odds, strict=True))


def test_the_last_of_three_hundred_chained_nodes_decides_them_all():
    unary = [np.array([0.01, 0.0, -1.0])] * 299 + [np.array([0.0, 9.0, 0.0])]
    pairs = {((node, value), (node + 1, value)): 12.0 for node in range(299) for value in range(3)}
    assert top_states(unary, pairs, m=3, k=3)[0][0] == (1,) * 300


def test_no_nodes_have_one_certain_state():
    assert top_states([], {}, m=3, k=3) == [((), 1.0)]
