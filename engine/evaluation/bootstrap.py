"""The percentile bootstrap over dialogs. The draws depend on their number alone, so any two systems are paired."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2_000


def resamples(dialogs: int) -> Iterator[np.ndarray]:
    """The numbers of the dialogs in each resample."""
    rng = np.random.default_rng(0)
    return (rng.integers(dialogs, size=dialogs) for _ in range(RESAMPLES))


def interval(resampled: ArrayLike) -> tuple[float, float]:
    """The middle 95% of a figure's values. A resample in which it had nothing to rest on, NaN, is left out."""
    low, high = np.nanquantile(np.asarray(resampled, dtype=float), (0.025, 0.975))
    return float(low), float(high)
