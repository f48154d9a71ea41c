import random

import pytest

from turnwise.engine.sdm.ridge import Ridge


def test_a_held_out_score_owes_nothing_to_its_own_dialogs_labels():
    draw = random.Random(0)
    samples = [[(1.0, draw.sample("abcdefgh", 3))] for _ in range(60)]
    truths = [{"has a"} if "a" in views[0][1] else {"other"} for views in samples]
    groups = [index // 5 for index in range(60)]
    flipped = [{"has a", "other"} - truth for truth in truths[:5]] + truths[5:]

    model, held_out = Ridge.fit(samples, truths, groups)
    other_model, other_held_out = Ridge.fit(samples, flipped, groups)

    for index in range(5):
        assert held_out[index] == pytest.approx(other_held_out[index], abs=1e-5)
    assert model.predict(samples[0]) != pytest.approx(other_model.predict(samples[0]), abs=0.01)
    assert [{max(scores, key=scores.get)} for scores in held_out] == truths


def test_with_no_samples_it_predicts_nothing():
    model, held_out = Ridge.fit([], [], [])
    assert (model.predict([(1.0, ["word"])]), held_out) == ({}, [])
