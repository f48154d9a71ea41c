import random

import pytest

from turnwise.engine.evaluation.bootstrap import saved_interval
from turnwise.engine.evaluation.labels import Edits


def dialog(rng, error_rate):
    """Dialogs differ in length, and their mistakes come in clusters."""
    blank, rate = rng.randint(2, 20), rng.betavariate(2 * error_rate, 2 * (1 - error_rate))
    return Edits(sum(rng.random() < rate for _ in range(blank)), blank)


@pytest.mark.parametrize("dialogs", [4, 40])
@pytest.mark.parametrize("saved", [0.6, 0.95])
def test_the_interval_holds_the_truth_about_95_times_in_100(dialogs, saved):
    rng = random.Random(0)
    intervals = [saved_interval([dialog(rng, 1 - saved) for _ in range(dialogs)]) for _ in range(300)]
    assert sum(low <= saved <= high for low, high in intervals) >= 0.92 * 300
    assert sum(high - low for low, high in intervals) / 300 < (0.25 if dialogs == 40 else 0.8)


def test_four_perfect_dialogs_are_less_certain_than_forty():
    assert saved_interval([Edits(0, 5)] * 4)[0] < 0.6 and saved_interval([Edits(0, 5)] * 40)[0] > 0.9


def test_the_interval_holds_a_negative_figure_and_is_none_with_nothing_to_save():
    low, high = saved_interval([Edits(15, 5)] * 40)
    assert low <= -2 <= high < 0
    assert saved_interval([Edits(1, 0)]) is saved_interval([]) is None
