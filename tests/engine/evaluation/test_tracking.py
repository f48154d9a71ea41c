import random

import pytest

from turnwise.engine.evaluation.labels import auroc, score, squared_error
from turnwise.engine.evaluation.scored_turns import scheduled
from turnwise.storage.records import Act, Dialog, Proposal, Slot, SluHypothesis, Turn

PORT = Slot("ferry", "port")
NORTH, SOUTH = {PORT: "north"}, {PORT: "south"}


def spoken(state, *heard, acts=()):
    return Turn("", "", state, acts, tuple(SluHypothesis(0.1, (act,)) for act in heard))


def ranked(*states):
    return Proposal(states[0][0], (), "test", states[0][1], states=states)


def test_a_spoken_dialog_counts_from_the_first_mention_of_a_slot():
    ask, tell = Act("ferry", "request", "port"), Act("ferry", "inform", "port", "south")
    by_system = spoken({}, Act("ferry", "request", "phone")), spoken({}, acts=(ask,)), spoken({}), spoken(None)
    by_hypothesis = spoken(NORTH), spoken(NORTH, Act("ferry", "hello"), tell), spoken(NORTH)
    by_typing = spoken({}, Act("ferry", "hello")), Turn("north", "", NORTH)
    typed = (Turn("hello", "", {}), Turn("hello?", "", {}, nbest=()))
    assert scheduled([Dialog("d", turns) for turns in (by_system, by_hypothesis, by_typing, typed)]) == [
        [False, False, True, False],
        [False, True, True],
        [False, True],
        [True, True],
    ]


def test_accuracy_and_l2_leave_out_the_opening_turns_of_a_call():
    call = Dialog("d", (spoken({}), spoken(NORTH, Act("ferry", "inform", "port", "south")), spoken(NORTH)))
    tracked = [[ranked(({}, 1.0)), ranked((SOUTH, 1.0)), ranked((NORTH, 0.5), (SOUTH, 0.5))]]
    scores = score([call], tracked, tracked)
    assert (scores.joint_goal_accuracy, scores.l2, scores.spoken_turns) == (0.5, 1.25, 2)
    assert scores.confidence_auroc == 0.25


def test_calls_that_never_mention_a_slot_by_its_name_still_have_an_accuracy():
    call = Dialog("d", (spoken(NORTH, Act("ferry", "inform", "harbour", "north")), spoken(SOUTH)))
    tracked = [[ranked((NORTH, 1.0))] * 2]
    scores = score([call], tracked, tracked)
    assert (scores.joint_goal_accuracy, scores.spoken_turns) == (0.5, 2)


def test_probability_left_over_counts_as_a_wrong_state():
    assert squared_error([({PORT: " North"}, 0.6), (SOUTH, 0.1)], NORTH) == pytest.approx(0.4**2 + 0.1**2 + 0.3**2)
    assert squared_error([(SOUTH, 0.6)], NORTH) == pytest.approx(1 + 0.6**2 + 0.4**2)


def test_typed_dialogs_have_an_l2_only_if_the_model_ranks_states():
    typed = [Dialog("d", (Turn("north", "", NORTH),))]
    with_states, without = [[ranked((NORTH, 0.9), ({}, 0.1))]], [[Proposal(NORTH, (), "test", 0.9)]]
    assert score(typed, with_states, with_states).l2 == pytest.approx(0.02)
    assert score(typed, without, without).l2 is None


def test_auroc_is_the_chance_that_a_right_answer_outranks_a_wrong_one():
    rng = random.Random(0)
    confidences = [rng.randrange(6) / 5 for _ in range(60)]
    right = [rng.random() < confidence for confidence in confidences]
    pairs = [
        (a, b)
        for a, x in zip(confidences, right, strict=True)
        for b, y in zip(confidences, right, strict=True)
        if x > y
    ]
    assert auroc(confidences, right) == pytest.approx(sum((a > b) + (a == b) / 2 for a, b in pairs) / len(pairs))
    assert auroc([0.2, 0.9], [True, True]) is None
