from itertools import combinations

import numpy as np
import pytest

from turnwise.engine.crf.model import Examples, Likelihood, infer, scores, train


def marginals(nodes, weights, relate=None):
    return infer([scores(node, weights) for node in nodes], weights, relate).marginals


def random_examples(edges):
    random = np.random.default_rng(0)
    examples = Examples()
    for _ in range(6):
        nodes = [[[f"u{random.integers(4)}", ("real", random.normal())] for _ in range(3)] for _ in range(4)]
        where = examples.add(nodes, random.integers(3, size=4).tolist())
        examples.relate(where, [((i, a), (j, a), [f"p{random.integers(2)}"]) for i, j in edges for a in range(3)])
    return examples


@pytest.mark.parametrize("edges", [[], [(0, 1), (1, 3)], list(combinations(range(4), 2))])
def test_the_gradient_matches_finite_differences(edges):
    likelihood = Likelihood(random_examples(edges), sweeps=1000, tolerance=1e-12)
    weights = np.random.default_rng(1).normal(size=len(likelihood.names))
    steps = 1e-5 * np.eye(len(weights))
    slopes = [(likelihood(weights + step)[0] - likelihood(weights - step)[0]) / 2e-5 for step in steps]
    assert likelihood(weights)[1] == pytest.approx(slopes, abs=1e-6)


def test_training_recovers_how_often_a_value_is_right():
    node = [[], ["heard"]]
    examples = Examples()
    examples.add([node] * 100, [1] * 80 + [0] * 20)
    assert marginals([node], train(examples, {}, l1=0, l2=0))[0] == pytest.approx([0.2, 0.8], abs=0.01)


def test_a_relational_factor_is_learned_where_nodes_alone_say_nothing():
    nodes = [[["a"], ["b"]], [["a"], ["b"]]]
    same = [((0, value), (1, value), ["equal"]) for value in range(2)]
    examples = Examples()
    for turn in range(40):
        examples.relate(examples.add(nodes, [turn % 2, 1 - turn % 2]), same)
    weights = train(examples, {}, l1=0.1, l2=0.1) | {"sure": 10.0}
    told = [[["sure"], []], nodes[1]]
    assert marginals(told, weights)[1][1] == pytest.approx(0.5, abs=0.01)
    assert marginals(told, weights, lambda _: same)[1][1] > 0.95


def test_weights_stay_at_the_prior_where_the_data_say_too_little():
    examples = Examples()
    examples.add([[[], ["weak"]]] * 2, [0, 0])
    prior = {"weak": 1.5, "unused": -2.0}
    assert train(examples, prior, l1=5, l2=0) == prior
    assert train(examples, prior, l1=0.1, l2=0)["weak"] < 0
