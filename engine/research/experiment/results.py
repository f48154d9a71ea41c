"""The table: each arm's figures, and the differences between arms, with paired bootstrap intervals.

A figure is a mean over seeds. Its interval covers the choice of test dialogs, with the trained models held fixed.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from turnwise.engine.evaluation.bootstrap import interval, resamples
from turnwise.engine.evaluation.end_to_end.scoring import bot_figures
from turnwise.engine.evaluation.end_to_end.tallies import Tally
from turnwise.engine.evaluation.labels import Edits
from turnwise.engine.research.experiment.artifacts import SCORINGS, Folder, Scoring
from turnwise.engine.research.experiment.grid import PRETRAINED, Arm, Cell

# By figure: its value on the test dialogs, then on each resample of them.
Resampled = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A figure's mean over seeds, with its bootstrap interval."""

    value: float
    low: float
    high: float
    by_seed: Sequence[float]


@dataclass(frozen=True)
class Row:
    """An arm's figures or, with a `baseline`, what they are above that arm's."""

    labeled: int
    unlabeled: int
    method: str
    baseline: str | None
    seeds: Sequence[int]
    figures: Mapping[str, Estimate]


@dataclass(frozen=True)
class Results:
    """An experiment's tables, as far as it has got."""

    test_dialogs: int
    rows: Sequence[Row]
    differences: Sequence[Row]
    cells: Sequence[Mapping[str, Any]]  # how each checkpoint was trained, and what scoring it cost
    unfinished: Sequence[str]


class _Scored(NamedTuple):
    cell: Cell
    figures: Resampled


def _edit_figures(counts: Tally) -> dict[str, float]:
    edits = Edits(**{name: int(count) for name, count in counts.items()})
    shares = {"edits_saved": edits.saved, "state_edits_saved": edits.state_saved, "act_edits_saved": edits.acts_saved}
    return {name: share for name, share in shares.items() if share is not None}


FIGURES: Mapping[Scoring, Callable[[Tally], dict[str, float]]] = {"responses": bot_figures, "edits": _edit_figures}


def gather(folder: Folder) -> Results:
    """The results of those cells of the grid that have both their scorings."""
    grid = folder.grid
    scored: dict[tuple[int, Arm], dict[int, _Scored]] = {}
    unfinished = []
    for cell in grid.cells():
        records = {kind: record for kind in SCORINGS if (record := folder.scoring(cell, kind).read())}
        if len(records) < len(SCORINGS):
            unfinished.append(cell.name)
            continue
        figures: dict[str, np.ndarray] = {}
        for kind, record in records.items():
            figures |= _resample(record.result["tallies"], FIGURES[kind])
        scored.setdefault((cell.labeled, cell.arm), {})[cell.seed] = _Scored(cell, figures)

    rows = [_row(list(by_seed.values())) for by_seed in scored.values()]
    differences = []
    for (labeled, arm), by_seed in scored.items():
        for baseline in _baselines(arm, grid.arms):
            others = scored.get((labeled, baseline), {})
            if paired := [_less(each, others[seed]) for seed, each in by_seed.items() if seed in others]:
                differences.append(_row(paired, baseline.name))
    trained = {each.name: each for cell in grid.cells() for each in (folder.start_of(cell), cell)}
    cells = [described for cell in trained.values() if (described := _describe(folder, cell))]
    return Results(len(grid.test), rows, differences, cells, unfinished)


def _baselines(arm: Arm, arms: Sequence[Arm]) -> Iterator[Arm]:
    """Both supervised arms, as more of the same labels may do harm; Semi-ST for Semi-VL; and the arm that it varies."""
    for other in arms if arm.name != PRETRAINED else ():
        rivals = (arm.settings.method, other.settings.method) == ("semi-vl", "semi-st")
        if other != arm and (other.name in (PRETRAINED, "sup-only", arm.varies) or rivals):
            yield other


def _resample(tallies: Sequence[Tally], figures: Callable[[Tally], dict[str, float]]) -> Resampled:
    names = sorted({name for tally in tallies for name in tally})
    counts = np.array([[tally.get(name, 0) for name in names] for tally in tallies])
    draws = (np.arange(len(tallies)), *resamples(len(tallies)))
    values = [figures(dict(zip(names, counts[drawn].sum(axis=0).tolist(), strict=True))) for drawn in draws]
    return {name: np.array([each.get(name, math.nan) for each in values]) for name in values[0]}


def _less(scored: _Scored, baseline: _Scored) -> _Scored:
    return _Scored(scored.cell, {name: values - baseline.figures[name] for name, values in scored.figures.items()})


def _row(seeds: Sequence[_Scored], baseline: str | None = None) -> Row:
    cell, estimates = seeds[0].cell, {}
    for name in seeds[0].figures:
        values = np.array([each.figures[name] for each in seeds])  # (seeds, 1 + resamples)
        mean = values.mean(axis=0)
        estimates[name] = Estimate(float(mean[0]), *interval(mean[1:]), values[:, 0].tolist())
    numbers = [each.cell.seed for each in seeds]
    return Row(cell.labeled, len(cell.material.unlabeled), cell.arm.name, baseline, numbers, estimates)


def _describe(folder: Folder, cell: Cell) -> dict[str, Any] | None:
    if not (trained := folder.checkpoint(cell).read()):
        return None
    scorings = {kind: record.result for kind in SCORINGS if (record := folder.scoring(cell, kind).read())}
    return {
        "labeled": cell.labeled,
        "seed": cell.seed,
        "method": cell.arm.name,
        "folder": cell.name,
        **{key: value for key, value in trained.result.items() if key != "losses"},
        "settings": {key: value for key, value in trained.given.items() if key.startswith("vls.")},
        "scoring": {kind: {key: each[key] for key in each if key != "tallies"} for kind, each in scorings.items()},
    }
