from hypothesis import given
from hypothesis import strategies as st

from tests.storage.samples import AREA, seeded
from turnwise.storage.differences import Difference, differences, gaps, label_gaps, merged
from turnwise.storage.layers import ACTS, STATE
from turnwise.storage.records import Act, ActKey, Labeling, Labels, Slot

states = st.dictionaries(st.sampled_from([AREA, Slot("inn", "day")]), st.sampled_from(["a", "A", "b"]))
acts = st.lists(st.builds(Act, st.just("inn"), st.sampled_from(["ask", "tell"]), value=st.sampled_from(["", "x"])))
intents = st.lists(st.sampled_from(["book", "thank"])).map(tuple)
turn = st.builds(Labels, st.none() | states, st.none() | acts.map(tuple), intents=st.none() | intents)
whole = st.none() | st.dictionaries(st.sampled_from(["reason", "outcome"]), st.sampled_from(["a", "A", "b"]))


def test_a_state_that_carries_over_is_one_difference_and_spelling_counts_only_if_exact():
    ours = Labeling([Labels({AREA: value}, ()) for value in ("North", "east", "east")])
    theirs = Labeling([Labels({AREA: "north"}, (Act("inn", "ask"),)), Labels({}, None), Labels({}, ())])
    ask = Difference(ACTS, ActKey("inn", "ask"), range(1), (), ("",))
    assert differences(ours, theirs) == [ask, Difference(STATE, AREA, range(1, 3), ("east",), ())]
    assert differences(ours, theirs, exact=True)[0] == Difference(STATE, AREA, range(1), ("North",), ("north",))
    assert (gaps(ours, theirs), gaps(theirs, ours)) == ([], [1])


@seeded
@given(
    st.lists(st.tuples(turn, turn), min_size=1, max_size=5),
    whole,
    whole,
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_merging_leaves_just_the_differences_that_were_not_taken(turns, our_labels, their_labels, exact, rng):
    ours, theirs = map(Labeling, zip(*turns, strict=True), (our_labels, their_labels))
    found = differences(ours, theirs, exact=exact)
    taken = [each for each in found if rng.random() < 0.5]
    result = merged(ours, theirs, taken)
    assert differences(result, theirs, exact=exact) == [each for each in found if each not in taken]
    assert differences(ours, result, exact=exact) == taken
    assert gaps(result, ours) == gaps(result, theirs) == []
    assert label_gaps(result, ours) == label_gaps(result, theirs) == {}
