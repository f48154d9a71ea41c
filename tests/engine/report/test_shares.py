import numpy as np
import pytest

from turnwise.engine.report.shares import ShareEstimator


def estimate(truth, odds, sample):
    estimator = ShareEstimator(odds.shape[1])
    for index, (value, row) in enumerate(zip(truth, odds, strict=True)):
        if index in sample:
            estimator.add_labeled(value, row, is_random=True)
        else:
            estimator.add_unlabeled(row)
    return estimator.shares()


def biased_world(rng, size=600):
    """A model that takes most dialogs of the second value for the first."""
    truth = rng.choice(4, size, p=[0.5, 0.3, 0.17, 0.03])
    guessed = np.where((truth == 1) & (rng.random(size) < 0.7), 0, truth)
    return truth, 0.96 * np.eye(4)[guessed] + 0.01


def test_the_share_is_the_guesses_mean_plus_their_mean_error():
    truth, odds = biased_world(np.random.default_rng(0))
    labels = np.eye(4)[truth[:200]]
    unlabeled = odds[200:].mean(axis=0) + (labels - odds[:200]).mean(axis=0)
    assert estimate(truth, odds, range(200)).share == pytest.approx((labels.sum(axis=0) + 400 * unlabeled) / 600)


def test_a_biased_models_intervals_hold_the_true_shares_and_its_raw_counts_do_not():
    rng = np.random.default_rng(1)
    truth, odds = biased_world(rng)
    true = np.bincount(truth) / len(truth)
    draws = [estimate(truth, odds, set(rng.choice(600, 60, replace=False))) for _ in range(150)]
    assert np.mean([(each.low <= true) & (true <= each.high) for each in draws], axis=0).min() > 0.9
    assert np.mean([each.share for each in draws], axis=0) == pytest.approx(true, abs=0.012)
    assert odds[:, 1].mean() < true[1] - 0.15


def test_chosen_labels_count_as_themselves_and_correct_nothing():
    estimator = ShareEstimator(2)
    for _ in range(6):
        estimator.add_unlabeled(np.array([0.5, 0.5]))
    for _ in range(4):
        estimator.add_labeled(0, np.array([0.0, 1.0]), is_random=False)
    assert np.array(estimator.shares()) == pytest.approx(np.array([[0.7, 0.3], [0.4, 0.0], [1.0, 0.6]]))


def test_with_every_dialog_labeled_the_shares_are_exact():
    truth, odds = biased_world(np.random.default_rng(2), 50)
    for each in estimate(truth, odds, range(50)):
        assert each == pytest.approx(np.bincount(truth, minlength=4) / 50)
