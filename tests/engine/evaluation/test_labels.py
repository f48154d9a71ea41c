import pytest

from turnwise.engine.evaluation.labels import Edits, calibration_error, count_edits, score
from turnwise.storage.layers import STATE
from turnwise.storage.records import Act, Dialog, Proposal, Slot, Turn

AREA, STARS = Slot("hotel", "area"), Slot("hotel", "stars")
ASK, TELL = Act("hotel", "request", "area"), Act("hotel", "inform", "name", "Alder")


def proposal(state, acts=(), confidence=0.5):
    return Proposal(state, tuple(acts), "test", confidence)


def dialog(*labels):
    return Dialog("d", tuple(Turn("u", "s", state, acts) for state, acts in labels))


@pytest.mark.parametrize(
    ("proposed", "edits"),
    [
        ({AREA: " STRASSE "}, 0),
        ({AREA: "straße", STARS: " "}, 0),
        ({AREA: "the straße"}, 1),
        ({}, 1),
        ({STARS: "4"}, 2),
    ],
)
def test_values_are_compared_trimmed_and_case_folded_and_nothing_looser(proposed, edits):
    assert STATE.edits(proposed, {AREA: "Straße"}) == edits


def test_the_blank_editor_carries_the_last_labeled_state_over_unlabeled_turns():
    labeled = dialog(({AREA: "north"}, None), (None, (ASK,)), ({AREA: "north", STARS: "4"}, ()))
    proposals = [proposal({}, [TELL]), proposal({STARS: "1"}, [ASK, TELL]), proposal({AREA: "north", STARS: "4"})]
    assert count_edits([labeled], [proposals]) == Edits(state=1, blank_state=2, acts=1, blank_acts=1)


def test_act_values_and_repeats_are_not_scored():
    labeled = dialog(({}, (TELL, Act("hotel", "inform", "name", "Birch"))))
    assert count_edits([labeled], [[proposal({}, [Act("hotel", "inform", "name")])]]) == Edits(blank_acts=1)


def test_saved_pools_both_kinds_and_can_be_negative_or_null():
    edits = Edits(state=3, blank_state=2, acts=1, blank_acts=6)
    assert (edits.state_saved, edits.saved) == (-0.5, 0.5)
    assert Edits(state=1).saved is None


def test_tracking_figures_come_from_the_models_own_states():
    labeled = dialog(({AREA: "north"}, (ASK,)), ({AREA: "north", STARS: "4"}, (TELL,)))
    followed = [proposal({AREA: "south"}, [ASK]), proposal({AREA: "north", STARS: "4"}, [ASK, TELL])]
    own = [followed[0], proposal({AREA: "south", STARS: "4"})]
    scores = score([labeled], [followed], [own])
    assert (scores.state_edits_saved, scores.act_edits_saved, scores.edits_saved) == (0.5, 0.5, 0.5)
    assert scores.joint_goal_accuracy == 0
    assert scores.slot_f1 == pytest.approx(1 / 3)
    assert scores.act_f1 == pytest.approx(4 / 5)


def test_calibration_error_weighs_each_bin_by_its_turns():
    labeled = dialog(*[({}, None)] * 4)
    wrong = {AREA: "north"}
    proposals = [proposal({}, (), 1.0), proposal(wrong, (), 0.9), proposal({}, (), 0.92), proposal({}, (), 0.2)]
    assert calibration_error([labeled], [proposals]) == pytest.approx((0.82 + 0.8) / 4)


def test_figures_without_labels_to_rest_on_are_null():
    scores = score([dialog((None, None))], [[proposal({})]], [[proposal({})]])
    assert {name: value for name, value in vars(scores).items() if value is not None} == {"label_accuracy": {}}
