"""Confidence intervals over dialogs: the percentile bootstrap, and a normal interval for edits saved."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from turnwise.engine.evaluation.labels import Edits

RESAMPLES = 2_000
STANDARD_ERRORS = 2.0


def resamples(dialogs: int) -> Iterator[np.ndarray]:
    """The dialogs' indexes in each resample. They depend on the count alone, so any two systems are paired."""
    rng = np.random.default_rng(0)
    return (rng.integers(dialogs, size=dialogs) for _ in range(RESAMPLES))


def interval(resampled: ArrayLike) -> tuple[float, float]:
    """The middle 95% of a figure's values. A resample in which it had nothing to rest on, NaN, is left out."""
    low, high = np.nanquantile(np.asarray(resampled, dtype=float), (0.025, 0.975))
    return float(low), float(high)


def saved_interval(by_dialog: Sequence[Edits]) -> tuple[float, float] | None:
    """A 95% interval for edits saved, or None where the blank editor needs no edits.

    It is the normal interval of a ratio, after adding two dialogs of average size: one with every edit saved, and one
    with none. Agresti and Coull do the like for a proportion. A bootstrap would call four perfect dialogs certain.
    """
    saved = sum(by_dialog, Edits()).saved
    if saved is None:
        return None
    pairs: list[tuple[float, float]] = [(each.total, each.blank_total) for each in by_dialog]
    size = sum(blank for _, blank in pairs) / len(pairs)
    pairs += [(0, size), (size, size)]
    count = len(pairs)
    needed = sum(edits for edits, _ in pairs) / (count * size)
    variance = sum((edits - needed * blank) ** 2 for edits, blank in pairs) / (count - 1)
    margin = STANDARD_ERRORS * math.sqrt(variance / count) / size
    return min(1 - needed - margin, saved), min(max(1 - needed + margin, saved), 1.0)
