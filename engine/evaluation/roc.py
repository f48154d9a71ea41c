"""How well a confidence tells right answers from wrong ones."""

from collections.abc import Sequence
from itertools import groupby, pairwise


def roc_curve(confidences: Sequence[float], right: Sequence[bool]) -> list[tuple[float, float]]:
    """The shares of the wrong and of the right answers accepted, as the threshold falls. Empty without both kinds."""
    rights, wrongs = sum(right), len(right) - sum(right)
    if not rights or not wrongs:
        return []
    curve, accepted, hits = [(0.0, 0.0)], 0, 0
    for _, tied in groupby(sorted(zip(confidences, right, strict=True), reverse=True), key=lambda pair: pair[0]):
        for _, is_right in tied:
            accepted, hits = accepted + 1, hits + is_right
        curve.append(((accepted - hits) / wrongs, hits / rights))
    return curve


def auroc(confidences: Sequence[float], right: Sequence[bool]) -> float | None:
    curve = roc_curve(confidences, right)
    return sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(curve)) if curve else None
