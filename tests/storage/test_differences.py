from hypothesis import given
from hypothesis import strategies as st

from tests.storage.samples import AREA, seeded
from turnwise.storage.differences import Difference, differences, gaps, merged
from turnwise.storage.layers import ACTS, STATE
from turnwise.storage.records import Act, ActKey, Labels, Slot

states = st.dictionaries(st.sampled_from([AREA, Slot("inn", "day")]), st.sampled_from(["a", "A", "b"]))
acts = st.lists(st.builds(Act, st.just("inn"), st.sampled_from(["ask", "tell"]), value=st.sampled_from(["", "x"])))
turn = st.builds(Labels, st.none() | states, st.none() | acts.map(tuple))


def test_a_state_that_carries_over_is_one_difference_and_spelling_counts_only_if_exact():
    ours = [Labels({AREA: value}, ()) for value in ("North", "east", "east")]
    theirs = [Labels({AREA: "north"}, (Act("inn", "ask"),)), Labels({}, None), Labels({}, ())]
    ask = Difference(ACTS, ActKey("inn", "ask"), range(1), (), ("",))
    assert differences(ours, theirs) == [ask, Difference(STATE, AREA, range(1, 3), ("east",), ())]
    assert differences(ours, theirs, exact=True)[0] == Difference(STATE, AREA, range(1), ("North",), ("north",))
    assert (gaps(ours, theirs), gaps(theirs, ours)) == ([], [1])


@seeded
@given(st.lists(st.tuples(turn, turn), min_size=1, max_size=5), st.booleans(), st.randoms(use_true_random=False))
def test_merging_leaves_just_the_differences_that_were_not_taken(turns, exact, rng):
    ours, theirs = zip(*turns, strict=True)
    found = differences(ours, theirs, exact=exact)
    taken = [each for each in found if rng.random() < 0.5]
    result = merged(ours, theirs, taken)
    assert differences(result, theirs, exact=exact) == [each for each in found if each not in taken]
    assert differences(ours, result, exact=exact) == taken
    assert gaps(result, ours) == gaps(result, theirs) == []
