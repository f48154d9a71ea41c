"""Choosing dialogs that cover the wording of the others, and so are unlike each other and unlike what is labeled.

A set of dialogs in which the n-gram g occurs in c_g messages is worth

    F = Σ_g sqrt(n_g − 1) · c_g / (1 + c_g),

where n_g dialogs have g. So a first example of a common phrase is worth much, a tenth little, and a phrase that only
one dialog has nothing. F is submodular, so picking greedily comes within 1 − 1/e of the best set.
"""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from turnwise.engine.text.windows import windows
from turnwise.engine.text.words import kind_of, words
from turnwise.storage.records import Dialog


class Coverage:
    """Candidates are named by their place in `candidates`."""

    def __init__(self, candidates: Sequence[Dialog], known: Sequence[Dialog]) -> None:
        counts = _count_grams([*candidates, *known])
        self._weights = np.sqrt(np.bincount(counts.indices, minlength=counts.shape[1]).clip(min=1) - 1)
        self._candidates = counts[: len(candidates)]
        self._known = counts[len(candidates) :].sum(axis=0)

    def pick(self, factors: Mapping[int, float], count: int) -> list[int]:
        """Of the candidates in `factors`, each time the one whose gain in F, times its factor, is largest."""
        places, scale = list(factors), np.array(list(factors.values()))
        rows, covered = self._candidates[places], self._known.copy()
        owners = np.repeat(np.arange(len(places)), np.diff(rows.indptr))
        worth = self._weights[rows.indices] * rows.data
        picked: list[int] = []
        for _ in range(min(count, len(places))):
            before = 1 + covered[rows.indices]
            gains = scale * np.bincount(owners, worth / (before * (before + rows.data)), len(places))
            gains[picked] = -1
            picked.append(best := int(gains.argmax()))
            own = slice(rows.indptr[best], rows.indptr[best + 1])
            covered[rows.indices[own]] += rows.data[own]
        return [places[row] for row in picked]


def _count_grams(dialogs: Sequence[Dialog]) -> csr_array:
    """In how many of each dialog's messages each n-gram occurs: (dialogs, n-grams)."""
    rows = [
        np.concatenate([grams for turn in dialog.turns for grams in (_grams("u", turn.user), _grams("s", turn.system))])
        for dialog in dialogs
    ]
    distinct, columns = np.unique(np.concatenate(rows), return_inverse=True)
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return csr_array((np.ones(len(columns)), (owners, columns)), shape=(len(rows), len(distinct)))


def _grams(side: str, text: str) -> NDArray[np.uint32]:
    """Hashes of a message's distinct words and pairs of words. All numbers are one word, and all times another."""
    found = [_window_grams(side, window.text) for window in windows(text)]
    return found[0] if len(found) == 1 else np.unique(np.concatenate(found))


@lru_cache(maxsize=65_536)
def _window_grams(side: str, text: str) -> NDArray[np.uint32]:
    tokens = [kind_of(word.text).upper() or word.text for word in words(text)]
    grams = {*tokens, *map(" ".join, pairwise(tokens))}
    return np.array([zlib.crc32(f"{side} {gram}".encode(errors="replace")) for gram in grams], dtype=np.uint32)
