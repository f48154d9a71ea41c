import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from turnwise.engine.classifiers import terms
from turnwise.engine.classifiers.regression import Points, Solution, calibrate
from turnwise.engine.classifiers.terms import Vocabulary


def test_held_out_scores_and_weights_are_those_of_plain_ridge_regression():
    draw = np.random.default_rng(0)
    words = (draw.random((80, 60)) < np.geomspace(0.5, 0.005, 60)).astype(np.float32)
    points = Points(sparse.csr_array(words), draw.normal(size=(80, 3)).astype(np.float32))
    wanted, ridge = (draw.random((80, 2)) < 0.4).astype(np.float32), draw.uniform(0.3, 2, 80)
    rows, groups = np.hstack([words, points.vectors]).astype(float), draw.integers(0, 9, 80)

    def refit(kept):
        weighted = rows[kept].T / ridge[kept]
        return np.linalg.solve(weighted @ rows[kept] + np.eye(63), weighted @ wanted[kept])

    solution = Solution(points.overlaps(points), wanted, ridge)
    assert points.weights(solution.alpha) == pytest.approx(refit(groups >= 0), abs=1e-3)
    for group in range(9):
        expected = points[groups == group] @ refit(groups != group)
        assert solution.held_out(groups)[groups == group] == pytest.approx(expected, abs=1e-3)


def test_calibration_recovers_the_weights_that_drew_the_choices_and_keeps_its_prior_without_any():
    draw = np.random.default_rng(0)
    features = draw.normal(size=(4_000, 3, 2))
    truth = np.array([draw.choice(3, p=odds) for odds in softmax(features @ [2.0, -1.0], axis=1)])
    assert calibrate(features, truth, (0, 0), (1, 1)) == pytest.approx([2, -1], abs=0.15)
    assert calibrate(features[:0], truth[:0], (5, 6), (1, 1)) == pytest.approx([5, 6])


def test_a_bag_has_its_views_length_less_the_share_of_unknown_terms():
    vocabulary = Vocabulary.fit([[(1.0, ["a", "b"])], [(1.0, ["a"])]], power=0.0)
    rows = vocabulary.matrix([[(2.0, ["a", "b"])], [(1.0, ["a", "x", "y", "z"])], [(1.0, [])]]).toarray()
    assert np.linalg.norm(rows, axis=1) == pytest.approx([2, 0.5, 0])


@pytest.mark.parametrize("name", ["lost_card", "LostCard", "lost-card"])
def test_a_name_is_read_as_its_words(name):
    assert terms.described(name, "It is gone") == "lost card. It is gone"
