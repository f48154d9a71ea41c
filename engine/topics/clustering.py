"""Grouping unit vectors when the number of groups is not given.

Ward's method first cuts them into too many pieces. Pieces are then merged for as long as two have alike centres. A
centre averages away each customer's own wording, so one threshold serves logs of any size and any number of topics.
The silhouette does not: it prefers three broad groups in one log, and a group for each product in another.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.preprocessing import normalize

FREE = -1
# A few odd wordings of a common request form a small group beside a large one. The more their sizes differ, the less
# alike two groups need be, by up to this much.
PULL = 0.07
MOST_PIECES, DIALOGS_A_PIECE = 150, 2
MOST_NEIGHBOURS, DIALOGS_A_NEIGHBOUR = 10, 60
# A topic has at least two dialogs, and this share of them all. A smaller group is shared out among the others.
LEAST_SHARE = 0.004
ROUNDS = 3


class Place(NamedTuple):
    """Where a vector stands among the centres of the groups."""

    group: int
    fit: float  # the cosine with the group's centre
    rival: int  # the nearest other group, or the group itself if there is no other
    margin: float  # how much nearer the group is than its rival


def cluster(vectors: np.ndarray, given: np.ndarray, same: float) -> np.ndarray:
    """Each vector's group. Those that `given` puts in a group stay there, and no two such groups are merged.

    The `FREE` ones join those groups, or form new ones, whose numbers are higher. Two groups are one if the cosine of
    their centres is `same`, or more.
    """
    is_free, first_new = given == FREE, given.max() + 1
    groups = given.copy()
    if not is_free.any():
        return groups
    groups[is_free] = first_new + _ward(vectors[is_free], min(MOST_PIECES, is_free.sum() // DIALOGS_A_PIECE))
    groups = _merged(vectors, groups, first_new, same)
    for _ in range(ROUNDS):
        numbers, sizes = np.unique(groups, return_counts=True)
        kept = numbers[(numbers < first_new) | (sizes >= min(sizes.max(), max(2, LEAST_SHARE * len(vectors))))]
        groups[is_free] = kept[(vectors[is_free] @ centres(vectors, groups, kept).T).argmax(axis=1)]
    return groups


def halves(vectors: np.ndarray) -> np.ndarray:
    """Whether each vector is in the smaller part of the best split in two. If all are the same, none is."""
    groups = _ward(vectors, 2)
    for _ in range(ROUNDS):
        groups = (vectors @ centres(vectors, groups, np.unique(groups)).T).argmax(axis=1)
    return groups != np.bincount(groups).argmax()


def centres(vectors: np.ndarray, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The unit mean of each of the groups `numbers`."""
    return normalize((numbers[:, None] == groups).astype(np.float32) @ vectors)


def place(cosines: np.ndarray, allowed: np.ndarray) -> list[Place]:
    """Each vector's place at the nearest centre that is allowed it. Both arguments are [vectors, centres]."""
    rows, groups, others = np.arange(len(cosines)), np.where(allowed, cosines, -2).argmax(axis=1), cosines.copy()
    others[rows, groups] = -2
    rivals = others.argmax(axis=1)
    fits = cosines[rows, groups]
    return list(map(Place, *(each.tolist() for each in (groups, fits, rivals, fits - cosines[rows, rivals]))))


def _ward(vectors: np.ndarray, count: int) -> np.ndarray:
    """At most `count` groups. Each vector is first averaged with its neighbours, twice, which draws strays in."""
    if count < 2 or len(vectors) < 2:
        return np.zeros(len(vectors), int)
    if (near := min(MOST_NEIGHBOURS, len(vectors) // DIALOGS_A_NEIGHBOUR)) > 1:
        neighbours = np.argpartition(vectors @ vectors.T, -near, axis=1)[:, -near:].copy()
        for _ in range(2):
            vectors = vectors[neighbours].sum(axis=1)
        vectors = normalize(vectors)
    distances = np.sqrt(np.maximum(1 - squareform(vectors @ vectors.T, checks=False), 0))
    return fcluster(linkage(distances, "ward"), count, "maxclust") - 1


def _merged(vectors: np.ndarray, groups: np.ndarray, first_new: int, same: float) -> np.ndarray:
    """Merge the two most alike groups, again and again. A group numbered below `first_new` only takes others in."""
    numbers, places = np.unique(groups, return_inverse=True)
    members = (np.arange(len(numbers))[:, None] == places).astype(np.float32)
    sums = members @ vectors
    products, sizes = sums @ sums.T, members.sum(axis=1)
    may_merge = np.triu(np.ones(products.shape, bool), 1) & (numbers >= first_new)
    while may_merge.any():
        unevenness = 1 - np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes)
        alike = np.where(may_merge, _centre_cosines(products, sizes, same) + PULL * unevenness**2, -1)
        keeper, other = np.unravel_index(alike.argmax(), alike.shape)
        if alike[keeper, other] < same:
            break
        products[keeper] += products[other]
        products[:, keeper] += products[:, other]
        sizes[keeper] += sizes[other]
        may_merge[other] = may_merge[:, other] = False
        places[places == other] = keeper
    return numbers[places]


def _centre_cosines(products: np.ndarray, sizes: np.ndarray, prior: float) -> np.ndarray:
    """The cosines of the groups' true centres, given the dot products of their sums.

    The mean of a few vectors is mostly their own noise, which would keep small groups apart. So a centre's squared
    length is taken from the pairs of different members, and one imagined pair whose cosine is `prior`.
    """
    within = (np.diag(products) - sizes + 2 * prior) / (sizes * (sizes - 1) + 2)
    lengths = sizes * np.sqrt(np.maximum(within, 1e-3))
    return products / np.outer(lengths, lengths)
