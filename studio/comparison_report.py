"""What `compare` reports, as a JSON document and as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnwise.engine.speech.comparison import DM, FOCUS, LISTS, OURS, PBM, SDM, TOP, Comparison, Results
from turnwise.engine.speech.trials import Result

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
