"""The plots of the Train tab: each model's edits saved on validation dialogs, and VLS-GPT's losses."""

from collections.abc import Sequence

from turnwise.storage.plurals import count
from turnwise.storage.runs import Point
from turnwise.storage.store import Store
from turnwise.studio.page.charts import FEW, Axis, Dot, chart, count_axis, share_axis
from turnwise.studio.page.metrics.dashboard import latest_losses, validation_curves
from turnwise.studio.page.panel import Node, node, note
from turnwise.studio.page.wording import MODEL_NAMES


class TrainingCharts:
    """Drawn again only when a run has recorded something new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._drawn: tuple[list[Point], Node] | None = None

    def node(self) -> Node:
        latest, drawn = self._store.points(limit=1), self._drawn
        if drawn is None or drawn[0] != latest:
            charts = node("div", _validation(self._store), _losses(latest_losses(self._store)), style="charts")
            drawn = self._drawn = latest, charts
        return drawn[1]


def _validation(store: Store) -> Node:
    def dot(point: Point) -> Dot:
        tooltip = f"Run {point.run}: {point.value:.1%} on {count(point.dialogs, 'dialog')}"
        return Dot(point.labeled, point.value, tooltip, point.dialogs)

    return chart(
        "validation",
        "Edits saved on validation dialogs",
        note(f"A hollow point rests on fewer than {FEW} dialogs. 'turnwise metrics --json' prints the points."),
        {MODEL_NAMES[model]: list(map(dot, points)) for model, points in validation_curves(store).items()},
        x=count_axis("labeled training dialogs"),
        y=share_axis(),
        advice="Appears when a model has been measured on dialogs that it did not train on.",
    )


def _losses(points: Sequence[Point]) -> Node:
    lines: dict[str, list[Dot]] = {}
    for point in points:
        term = point.name.removeprefix("loss/")
        lines.setdefault(term, []).append(Dot(point.step, point.value, f"{term}: {point.value:.3f}"))
    return chart(
        "loss",
        "VLS-GPT's losses",
        note(f"Run {points[0].run}." if points else ""),
        lines,
        x=count_axis("step"),
        y=Axis(write="{:g}".format, includes=(0,)),
        advice="Appears when VLS-GPT trains.",
    )
