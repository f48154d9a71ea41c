"""Ranks unlabeled dialogs by how much a model should gain from them, for the work of labeling them.

A dialog's gain is the geometric mean of the new wording that it covers and the edits that the model expects to need.
Its cost is the turns to read plus those edits.

Text is cheap and proposals are not. So coverage alone draws up a shortlist, and only that is shown to the model.
"""

import math
import time
import zlib
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from turnwise.engine.text.windows import windows
from turnwise.engine.text.words import kind_of, words
from turnwise.storage.records import Dialog, Proposal, Turn

Propose = Callable[[Dialog], Sequence[Proposal]]

# Callers give at most this many candidates and this many known dialogs, so no project is too large.
POOL = 1_000
# Of each of the two, only the first dialogs are read, up to this much text.
POOL_CHARACTERS = 1_500_000
SHORTLIST = 64
RANKED = 32
# Only a dialog's opening is read, which bounds the time that a ranking takes.
MOST_TURNS = 30
# Added to the expected edits, so that coverage still decides among dialogs that the model is sure of.
LEAST_EDITS = 0.5


def rank(
    candidates: Sequence[Dialog], known: Sequence[Dialog], propose: Propose | None, *, seconds: float = math.inf
) -> list[str]:
    """The ids of the next `RANKED` dialogs to label, best first. No label of a candidate is looked at.

    `known` dialogs are labeled, or soon will be. With no `propose`, coverage alone decides. Proposing stops after
    `seconds`, and the rest of the shortlist is taken to be as doubtful, turn for turn, as what came before.
    """
    turns = {dialog.id: len(dialog.turns) for dialog in candidates}
    known = [_opening(dialog) for dialog in known]
    texts = {text_of(dialog) for dialog in known}
    fresh: list[Dialog] = []
    copies: list[Dialog] = []
    for dialog in map(_opening, candidates):
        (copies if text_of(dialog) in texts else fresh).append(dialog)
        texts.add(text_of(dialog))
    if fresh:
        fresh = _affordable(fresh)
        coverage = Coverage(fresh, _affordable(known))
        lengths = [turns[dialog.id] for dialog in fresh]
        per_turn = {place: 1 / length for place, length in enumerate(lengths)}
        places = coverage.pick(per_turn, SHORTLIST if propose else RANKED)
        if propose:
            rates = _edits_per_turn([fresh[place] for place in places], propose, time.monotonic() + seconds)
            factors = {place: _factor(lengths[place], rate) for place, rate in zip(places, rates, strict=True)}
            places = coverage.pick(factors, RANKED)
        fresh = [fresh[place] for place in places]
    return [dialog.id for dialog in (*fresh, *copies)][:RANKED]


class Coverage:
    """Picks dialogs that cover the wording of the others, and are unlike each other and what is labeled.

    A set of dialogs in which the n-gram g occurs in c_g messages is worth

        F = Σ_g sqrt(n_g − 1) · c_g / (1 + c_g),

    where n_g dialogs have g. So a first example of a common phrase is worth much, a tenth little, and a phrase that
    only one dialog has nothing. F is submodular, so picking greedily comes within 1 − 1/e of the best set.

    A candidate is identified by its index in `candidates`.
    """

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


def expected_edits(proposals: Sequence[Proposal]) -> float:
    """How many edits the model itself expects. For small doubts, −log P(no edit) is the sum over the slots."""
    state = sum(-math.log(max(proposal.turn_confidence, 0.05)) for proposal in proposals)
    odds = (p for each in proposals for p in (*each.act_confidence.values(), *each.intent_confidence.values()))
    labels = sum(1 - max(values.values(), default=1.0) for each in proposals for values in each.label_odds.values())
    return state + sum(min(p, 1 - p) for p in odds) + labels


def _factor(turns: int, edits_per_turn: float) -> float:
    """Coverage times this is the square of gain ÷ cost."""
    edits = edits_per_turn * turns
    return (LEAST_EDITS + edits) / (turns + edits) ** 2


def _edits_per_turn(shortlist: Sequence[Dialog], propose: Propose, deadline: float) -> list[float]:
    rates: list[float] = []
    for dialog in shortlist:
        if rates and time.monotonic() > deadline:
            break
        rates.append(expected_edits(propose(dialog)) / len(dialog.turns))
    return rates + [fmean(rates)] * (len(shortlist) - len(rates))


def _affordable(dialogs: Sequence[Dialog]) -> list[Dialog]:
    """The first dialogs, up to `POOL_CHARACTERS` of text."""
    sizes = (sum(len(text) for pair in text_of(dialog) for text in pair) for dialog in dialogs)
    return list(dialogs[: max(bisect(list(accumulate(sizes)), POOL_CHARACTERS), 1)])


def _opening(dialog: Dialog) -> Dialog:
    turns = tuple(Turn(turn.user, turn.system, nbest=turn.nbest) for turn in dialog.turns[:MOST_TURNS])
    return Dialog(dialog.id, turns)


def text_of(dialog: Dialog) -> tuple[tuple[str, str], ...]:
    """What copies of a dialog have in common."""
    return tuple((turn.user, turn.system) for turn in dialog.turns)
