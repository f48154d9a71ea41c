"""The picture that `simulate --plot` writes."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from turnwise.engine.research.simulation.curves import Point

STYLES = {"informative": ("#4f46e5", "o"), "random": ("#c2570c", "s"), "file": ("#64748b", "^")}
AXES = {"work": "work: turns read + edits made", "edits": "edits made", "labeled": "dialogs labeled"}


def learning_curves(curves: Mapping[str, Sequence[Point]], *, scored: int, format: str) -> bytes:
    """Edits saved against each measure of the work. A band spans the seeds."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = figure.subplots(1, len(AXES), sharey=True)
    for axes, (measure, title) in zip(panels, AXES.items(), strict=True):
        for order, curve in curves.items():
            colour, marker = STYLES[order]
            work = [getattr(point.cost, measure) for point in curve]
            saved = [point.edits_saved or 0.0 for point in curve]
            seeds = [[share or 0.0 for share in point.by_seed] for point in curve]
            axes.plot(work, saved, color=colour, marker=marker, markersize=4, label=order)
            axes.fill_between(work, list(map(min, seeds)), list(map(max, seeds)), color=colour, alpha=0.15, linewidth=0)
            if order == "random":
                axes.axhline(saved[-1], color=colour, linestyle=":", linewidth=1)
        axes.set(xlabel=title, xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"edits saved by SDM, on {scored:,} unseen dialogs")
    panels[0].legend(title="queue order", frameon=False, loc="lower right")
    picture = io.BytesIO()
    figure.savefig(picture, format=format, dpi=110)
    return picture.getvalue()
