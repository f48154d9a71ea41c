"""A simulation's learning curves, and what each order costs to reach the same quality."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from turnwise.engine.evaluation.labels import Edits
from turnwise.engine.research.simulation.annotator import Stage


@dataclass(frozen=True)
class Scored:
    """An annotator's stage, with the score of the SDM fitted there."""

    stage: Stage
    edits: Edits  # on the scored dialogs, of the SDM fitted to the stage's labels


@dataclass(frozen=True)
class Cost:
    """What the labels took. An order can win on dialogs just by picking long ones."""

    labeled: float
    turns: float
    edits: float  # made to the proposals
    blank_edits: float  # that the blank editor would have needed
    work: float  # turns read plus edits made


@dataclass(frozen=True)
class Point:
    """A point of a learning curve, as the mean over seeds. A share is `None` where the blank editor needs no edits."""

    cost: Cost
    edits_saved: float | None
    state_edits_saved: float | None
    act_edits_saved: float | None
    by_seed: tuple[float | None, ...]


def curves(scored: Sequence[Scored]) -> dict[str, list[Point]]:
    groups: dict[str, dict[int, list[Scored]]] = {}
    for each in scored:
        groups.setdefault(each.stage.order, {}).setdefault(len(each.stage.labeled), []).append(each)
    return {order: [_point(size, sizes[size]) for size in sorted(sizes)] for order, sizes in groups.items()}


def common_target(lines: Iterable[Sequence[Point]]) -> float | None:
    """The highest figure that every curve reaches. Orders that label as many dialogs may end far apart in work."""
    peaks = [[point.edits_saved for point in curve if point.edits_saved is not None] for curve in lines]
    return min(map(max, peaks)) if all(peaks) else None


def cost_to_reach(curve: Iterable[Point], target: float | None) -> Cost | None:
    """Where the curve, drawn straight between its points, first reaches `target`. None if it never does."""
    last: tuple[float, Cost] | None = None
    for point in curve:
        if target is None or point.edits_saved is None:
            return None
        if point.edits_saved >= target:
            if last is None:
                return point.cost
            share = (target - last[0]) / (point.edits_saved - last[0])
            ends = zip(vars(last[1]).values(), vars(point.cost).values(), strict=True)
            return Cost(*(low + share * (high - low) for low, high in ends))
        last = point.edits_saved, point.cost
    return None


def _point(size: int, seeds: Sequence[Scored]) -> Point:
    stages = [each.stage for each in seeds]
    turns, edits = fmean(stage.turns for stage in stages), fmean(stage.spent.total for stage in stages)
    blank_edits = fmean(stage.spent.blank_total for stage in stages)
    cost = Cost(size, turns, edits, blank_edits, turns + edits)
    # Every seed faces the same blank editor, so pooling their edits is taking the mean of their shares.
    pooled = sum((each.edits for each in seeds), Edits())
    return Point(cost, pooled.saved, pooled.state_saved, pooled.acts_saved, tuple(each.edits.saved for each in seeds))
