"""The plots of the Metrics tab."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from turnwise.engine.evaluation.labels import Bin, mean_gap
from turnwise.storage.db.metrics import Evaluation
from turnwise.storage.plurals import count
from turnwise.studio.formatting import ago, percent
from turnwise.studio.services.metrics import ACCEPTANCE_WINDOW, Metrics, Validation
from turnwise.studio.web.tabs.metrics.headline import leads_with_labels
from turnwise.studio.web.ui.charts import FEW, Axis, Dot, chart, count_axis, share_axis
from turnwise.studio.web.ui.nodes import Node, local_time, node, note


def learning(evaluations: Sequence[Evaluation]) -> Node:
    """The lead figure as labels grow: edits saved or, where no turn is labeled, label accuracy."""
    if evaluations and leads_with_labels(evaluations[-1]):
        return _label_learning(evaluations)
    dots = [
        Dot(
            each.labeled,
            each.edits_saved,
            f"{each.edits_saved:.1%} ({percent(each.low)} to {percent(each.high)}) on "
            f"{count(each.dialogs, 'test dialog')}, with {each.labeled:,} to learn from",
            each.dialogs,
            (each.low, each.high),
        )
        for each in sorted(evaluations, key=lambda each: each.labeled)
        if each.edits_saved is not None and each.low is not None and each.high is not None
    ]
    return chart(
        "learning",
        "Edits saved as labels grow",
        note(f"Bars are 95% intervals. A hollow point rests on fewer than {FEW} test dialogs."),
        {"": dots},
        x=count_axis("labeled training dialogs"),
        y=share_axis(),
        advice="Appears with the first figure for edits saved.",
    )


def _label_learning(evaluations: Sequence[Evaluation]) -> Node:
    dots = [
        Dot(each.labeled, share, f"{share:.1%} on {count(each.dialogs, 'test dialog')}", each.dialogs)
        for each in sorted(evaluations, key=lambda each: each.labeled)
        if (share := each.label_accuracy) is not None
    ]
    about = note(f"A hollow point rests on fewer than {FEW} test dialogs.")
    x = count_axis("labeled training dialogs")
    return chart("learning", "Label accuracy as labels grow", about, {"": dots}, x=x, y=share_axis(), advice="")


def progress(metrics: Metrics) -> Node:
    now = time.time()
    dots = [Dot(when, total, f"{count(total, 'dialog')}, {ago(now - when)}") for when, total in metrics.progress]
    first, last = (_when(dots[end].x) if dots else None for end in (0, -1))
    return chart(
        "progress",
        "Dialogs labeled in the page",
        node("p", "From ", first, " to ", last, ", second labelings included.", style="note"),
        {"": dots},
        x=Axis("time"),
        y=count_axis(),
        advice="Appears with the first save.",
    )


def accepted(metrics: Metrics) -> Node:
    dots = [
        Dot(end, each.share or 0.0, f"{percent(each.share)} over {count(each.dialogs, 'dialog')}", each.dialogs)
        for end, each in metrics.accepted_curve.items()
    ]
    return chart(
        "accepted",
        "Accepted unchanged over time",
        note(f"Each point pools the last {ACCEPTANCE_WINDOW} dialogs, and a hollow one fewer."),
        {"": dots},
        x=count_axis("dialogs labeled from proposals"),
        y=share_axis(),
        advice="Appears with the first save of a dialog that had proposals.",
    )


def calibration(validation: Validation) -> Node:
    def dots(bins: Sequence[Bin], noun: str) -> list[Dot]:
        words = "{} sure, and right in {} of {}"
        return [
            Dot(
                each.confidence,
                each.right,
                words.format(percent(each.confidence), percent(each.right), count(each.count, noun)),
                each.count,
            )
            for each in bins
        ]

    basis, gap = count(validation.dialogs, "validation dialog"), mean_gap(validation.turn_bins or validation.class_bins)
    series = {
        "a turn's state": dots(validation.turn_bins, "turn"),
        "a new value": dots(validation.value_bins, "value"),
        "an intent or dialog label": dots(validation.class_bins, "case"),
    }
    whose = "a turn's" if validation.turn_bins else "a proposal's"
    return chart(
        "calibration",
        "How often proposals are right",
        note(
            f"On {basis}, {whose} confidence is off by {100 * (gap or 0):.0f} points. "
            f"A hollow point has under {FEW} cases."
        ),
        series,
        x=share_axis("confidence"),
        y=share_axis(),
        advice="Appears when proposals have been measured on validation dialogs.",
        diagonal=True,
    )


def _when(seconds: float) -> Node:
    return local_time(datetime.fromtimestamp(seconds, UTC).isoformat())
