from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tiny import COLOUR, NAME, SIZE
from turnwise.engine.evaluation.error_analysis import Accuracy, accuracies, cases, confusions
from turnwise.engine.evaluation.labels import Bin, dialog_edits, reliability
from turnwise.storage.records import Act, Dialog, Proposal, Slot, Turn

STATES = st.dictionaries(st.sampled_from([COLOUR, SIZE]), st.sampled_from(["a", " A", "b"]))
ACTS = st.lists(st.builds(Act, st.just("bike"), st.sampled_from("xy"), st.just(""), st.sampled_from("12")), max_size=3)


def found_in(*turns, name="d"):
    """Each turn is its label's state and its proposal's."""
    dialog = Dialog(name, tuple(Turn("", "", label) for label, _ in turns))
    return list(cases(dialog, [Proposal(state, (), "", 0.5) for _, state in turns]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.none() | STATES, st.none() | ACTS, STATES, ACTS), max_size=4))
def test_the_mistakes_are_exactly_the_edits(turns):
    dialog = Dialog("d", tuple(Turn("", "", state, acts) for state, acts, _, _ in turns))
    proposals = [Proposal(state, acts, "", 0.5) for _, _, state, acts in turns]
    found, edits = list(cases(dialog, proposals)), dialog_edits(dialog, proposals)
    slots = [each for each in accuracies(found) if isinstance(each.subject, Slot)]
    assert sum(each.wrong for each in slots) == edits.state
    assert sum(each.right + each.missed + each.mistaken for each in slots) == edits.blank_state
    assert sum(len(each.cases) for each in confusions(found)) == edits.total


def test_a_value_that_is_only_carried_forward_earns_nothing():
    red, blue = {COLOUR: "red"}, {COLOUR: "blue"}
    found = found_in((red, red), (red, red), (red, blue), (blue, red), ({}, red), (red | {SIZE: "s"}, {SIZE: "S"}))
    assert accuracies(found) == [Accuracy(COLOUR, 1, 2, 1, 1, 1), Accuracy(SIZE, 1, 0, 0, 0, 1)]


def test_repeated_confusions_stand_alone_and_one_offs_are_pooled():
    pairs = [("red", "blue"), ("Red", "blue"), ("green", "blue")]
    found = [case for label, guess in pairs for case in found_in(({COLOUR: label}, {COLOUR: guess}))]
    found += [case for name in "abc" for case in found_in(({NAME: name}, {}), name=name)]
    listed = confusions(found)
    assert [(each.subject, each.labeled, each.proposed, len(each.cases)) for each in listed] == [
        (NAME, None, "", 3),
        (COLOUR, "red", "blue", 2),
        (COLOUR, "green", "blue", 1),
    ]
    assert [case.dialog.id for case in listed[0].cases] == ["a", "b", "c"]


def test_reliability_has_a_bin_only_where_there_are_claims():
    assert reliability([(1.0, True), (0.25, False), (0.9, False)]) == [Bin(0.25, 0, 1), Bin(0.95, 0.5, 2)]
