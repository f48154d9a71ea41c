"""The pictures that `compare` writes."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from turnwise.engine.evaluation.roc import roc_curve
from turnwise.engine.speech.comparison import DM, FOCUS, LISTS, OURS, PBM, SDM, TOP, Comparison

STYLES = {
    OURS: ("#4f46e5", "-", "o"),
    LISTS: ("#4f46e5", ":", "x"),
    SDM: ("#0d9488", "-", "s"),
    DM: ("#0d9488", "--", "D"),
    PBM: ("#c2570c", "-", "^"),
    FOCUS: ("#475569", "-", "v"),
    TOP: ("#94a3b8", "--", "."),
}


def depth_plot(comparison: Comparison) -> bytes:
    """Accuracy and L2 against the length of the N-best lists."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    measures = {"accuracy": "joint goal accuracy", "l2": "L2 (lower is better)"}
    for axes, (measure, title) in zip(figure.subplots(1, 2), measures.items(), strict=True):
        for name, (colour, line, marker) in STYLES.items():
            found = {x: results[name] for x, results in enumerate(comparison.depths.values()) if name in results}
            figures = [getattr(result, measure) for result in found.values()]
            axes.plot(list(found), figures, color=colour, linestyle=line, marker=marker, markersize=5, label=name)
        axes.set_xticks(range(len(comparison.depths)), [str(depth or "all") for depth in comparison.depths])
        _label(axes, "hypotheses a turn", title)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return _png(figure)


def roc_plot(comparison: Comparison) -> bytes:
    """What a threshold on the top state's probability accepts: as shares of each kind, and of all turns."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    within, overall = figure.subplots(1, 2)
    for name, (colour, line, _) in STYLES.items():
        result = comparison.depths[None][name]
        curve = roc_curve(result.confidence, result.right)
        wrong, right = [x for x, _ in curve], [y for _, y in curve]
        within.plot(wrong, right, color=colour, linestyle=line, label=name)
        shares = [x * (1 - result.accuracy) for x in wrong], [y * result.accuracy for y in right]
        overall.plot(*shares, color=colour, linestyle=line)
    _label(within, "share of wrong states accepted", "share of right states accepted")
    _label(overall, "wrong and accepted, of all turns", "right and accepted, of all turns")
    figure.legend(loc="outside right center", frameon=False)
    return _png(figure)


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
