import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from turnwise.engine.topics.clustering import FREE, _centre_cosines, cluster, halves, place

SAME = 0.58


def blobs(sizes, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    middles = normalize(rng.normal(size=(len(sizes), 80)))
    return normalize(middles[groups] + noise * rng.normal(size=(len(groups), 80))).astype(np.float32), groups


@pytest.mark.parametrize("sizes", [[300], [4, 4, 4], [200, 100, 10, 10], [15] * 30])
def test_it_finds_as_many_groups_as_there_are(sizes):
    vectors, groups = blobs(sizes)
    assert adjusted_rand_score(groups, cluster(vectors, np.full(len(groups), FREE), SAME)) == 1


@pytest.mark.parametrize("vectors", [np.eye(1), np.eye(2), np.zeros((9, 3)), np.ones((200, 4)) / 2])
def test_too_few_or_equal_vectors_are_one_group(vectors):
    assert len(set(cluster(vectors, np.full(len(vectors), FREE), SAME))) == 1


def test_given_groups_stay_apart_and_take_in_their_like_while_the_rest_form_new_ones():
    vectors, groups = blobs([60, 60, 20])
    given = np.where(groups == 0, 5 + np.arange(140) % 2, FREE)
    given[np.flatnonzero(groups == 1)[:30]] = 9
    found = cluster(vectors, given, SAME)
    assert (found[given != FREE] == given[given != FREE]).all()
    assert set(found[groups == 1]) == {9}
    [new] = set(found[groups == 2])
    assert new > 9


def test_a_split_takes_off_the_smaller_part_and_nothing_of_equal_vectors():
    vectors, groups = blobs([40, 10])
    assert (halves(vectors) == (groups == 1)).all()
    assert not halves(np.ones((6, 4)) / 2).any()


def test_the_cosine_of_centres_is_that_of_the_pairs_of_different_members():
    vectors, groups = blobs([5, 7], noise=0.05)
    first, second = vectors[groups == 0], vectors[groups == 1]
    within = [
        np.mean([a @ b for i, a in enumerate(each) for j, b in enumerate(each) if i != j] + [SAME, SAME])
        for each in (first, second)
    ]
    sums = np.stack([first.sum(axis=0), second.sum(axis=0)])
    expected = (first @ second.T).mean() / np.sqrt(np.prod(within))
    assert _centre_cosines(sums @ sums.T, np.array([5, 7]), SAME)[0, 1] == pytest.approx(expected, abs=1e-5)


def test_a_place_is_at_the_nearest_allowed_centre_and_names_the_nearest_other_group():
    [inside, outside] = place(np.array([[0.75, 0.25, 0.5], [0.75, 0.25, 0.5]]), np.array([[1, 1, 1], [0, 1, 0]]))
    assert (inside, outside) == ((0, 0.75, 2, 0.25), (1, 0.25, 0, -0.5))
    assert place(np.array([[0.5]]), np.array([[1]])) == [(0, 0.5, 0, 0.0)]
