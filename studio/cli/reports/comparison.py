"""What `compare` reports: a JSON document, tables and two plots."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from turnwise.engine.research.speech_comparison.comparison import (
    DM,
    FOCUS,
    LISTS,
    OURS,
    PBM,
    SDM,
    TOP,
    Comparison,
    Results,
)
from turnwise.engine.research.speech_comparison.trials import Result

STYLES = {
    OURS: ("#4f46e5", "-", "o"),
    LISTS: ("#4f46e5", ":", "x"),
    SDM: ("#0d9488", "-", "s"),
    DM: ("#0d9488", "--", "D"),
    PBM: ("#c2570c", "-", "^"),
    FOCUS: ("#475569", "-", "v"),
    TOP: ("#94a3b8", "--", "."),
}
ORDER = (TOP, FOCUS, PBM, DM, SDM, LISTS, OURS)


def document(comparison: Comparison) -> dict[str, Any]:
    whole = comparison.depths[None]
    return {
        "turns": len(whole[FOCUS].right),
        "nbest": {str(depth or "all"): _figures(results) for depth, results in comparison.depths.items()},
        "above_focus": {name: _gain(whole[name], whole[FOCUS]) for name in ORDER if name != FOCUS},
        "ablations": {
            model: {family: _gain(whole[model], result) for family, result in results.items()}
            for model, results in comparison.ablations.items()
        },
        "mismatch": [
            vars(run) | {"matched": _figures(run.matched), "mismatched": _figures(run.mismatched)}
            for run in comparison.mismatches
        ],
    }


def _figures(results: Results) -> dict[str, dict[str, float | None]]:
    return {
        name: {"joint_goal_accuracy": result.accuracy, "l2": result.l2, "auroc": result.auroc}
        for name in ORDER
        if (result := results.get(name))
    }


def _gain(result: Result, other: Result) -> dict[str, float]:
    gain, low, high = result.gain(other)
    return {"accuracy": gain, "low": low, "high": high, "l2": result.l2 - other.l2}


def tables(report: Mapping[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each table's title and rows, from the document."""
    depths, gains = report["nbest"], report["above_focus"]
    rows = [["tracker", *depths, "AUROC", "points above focus"]]
    for name, figures in depths["all"].items():
        auroc = "" if figures["auroc"] is None else f"{figures['auroc']:.3f}"
        rows.append([name, *(_pair(each.get(name)) for each in depths.values()), auroc, _points(gains.get(name))])
    yield "Joint goal accuracy / L2, by the hypotheses kept of each list. Brackets hold 95% intervals.", rows

    if ablations := report["ablations"]:
        families = dict.fromkeys(family for model in ablations.values() for family in model)
        rows = [["family", *(head for model in ablations for head in (f"points in {model}", "L2"))]]
        for family in families:
            found = [model.get(family) for model in ablations.values()]
            rows.append([family, *(cell for each in found for cell in (_points(each), _change(each)))])
        yield "What each family adds to a model that has all the others.", rows

    if runs := report["mismatch"]:
        rows = [["tested on", "trained on", *runs[0]["matched"]]]
        for run in runs:
            for arm, source in (("matched", "the same"), ("mismatched", "the others")):
                tested = f"{run['tested']:,} with {run['key']} {run['value']}"
                rows.append([tested, f"{run['trained']:,} of {source}", *map(_pair, run[arm].values())])
        yield "Joint goal accuracy / L2 under a mismatch, within the training dialogs.", rows


def _pair(figures: Mapping[str, float] | None) -> str:
    return "{joint_goal_accuracy:.3f} / {l2:.3f}".format(**figures) if figures else ""


def _points(gain: Mapping[str, float] | None) -> str:
    return (
        "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * gain[key] for key in ("accuracy", "low", "high"))) if gain else ""
    )


def _change(gain: Mapping[str, float] | None) -> str:
    return f"{gain['l2']:+.3f}" if gain else ""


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
        wrong, right = result.roc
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
