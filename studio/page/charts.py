"""Line charts, as Vega-Lite for `gr.Plot`. `gr.LinePlot` draws no points, so a first measurement would be invisible."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr
import pandas as pd
from gradio.components.plot import AltairPlotData

from turnwise.studio.page.panel import empty, panel

HEIGHT = 270
# Okabe and Ito's colours, which stay apart with colour blindness and on a dark page.
COLOURS = ["#3b8fd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down"]
GREY = "#8b95a5"

COUNT: dict[str, Any] = {
    "type": "quantitative",
    "axis": {"format": ",d", "labelExpr": "datum.value % 1 ? '' : datum.label", "tickCount": 6},
}
NUMBER: dict[str, Any] = {"type": "quantitative", "axis": {"tickCount": 6}}
SHARE: dict[str, Any] = {"type": "quantitative", "axis": {"format": ".0%", "tickCount": 6}, "scale": {"domainMax": 1}}
PROBABILITY: dict[str, Any] = {**SHARE, "scale": {"domain": [0, 1]}}
TIME: dict[str, Any] = {
    "type": "temporal",
    "title": None,
    "axis": {"format": "%H:%M, %d %b", "labelExpr": "split(datum.label, ', ')", "tickCount": 4},
}

# A column of the data, and one of the kinds above.
Axis = tuple[str, dict[str, Any]]


class Chart:
    """A plot, in whose place stand a few words until it has points.

    `names` fixes the order, and so the colour, of the `series`. The column `weight` sizes the points.
    """

    def __init__(
        self,
        name: str,
        title: str,
        advice: str,
        *,
        x: Axis,
        y: Axis,
        series: str = "",
        names: Sequence[str] = (),
        weight: str = "",
    ) -> None:
        self._title, self._x, self._y = title, x, y
        self._series, self._names, self._weight = series, names, weight
        with gr.Column(elem_classes="tw-chart"):
            self.plot = gr.Plot(label=title, show_label=False, visible=False, elem_id=f"tw-{name}-plot")
            self.words = panel(f"{name}-empty", [empty(title, advice)])

    def spec(self, points: pd.DataFrame, subtitle: str) -> str:
        """Empty if there are no points."""
        if points.empty:
            return ""
        lines: dict[str, Any] = {"color": {"value": COLOURS[0]}}
        dots: dict[str, Any] = {"tooltip": [self._tip(column) for column in points.columns]}
        if self._series:
            domain = list(self._names or points[self._series].unique())
            by_series = {"field": self._series, "title": None, "legend": {"orient": "bottom", "symbolSize": 70}}
            lines["color"] = {**by_series, "scale": {"domain": domain, "range": COLOURS}}
            dots["shape"] = {**by_series, "scale": {"domain": domain, "range": SHAPES}}
        if self._weight:
            dots["size"] = {
                "field": self._weight,
                "type": "quantitative",
                "scale": {"range": [20, 320]},
                "legend": None,
            }
        mark = {
            "type": "point",
            "filled": True,
            "size": 60 if len(points) < 30 else 18,
            "opacity": 0.85,
            "stroke": None,
        }
        layers: list[dict[str, Any]] = [{"mark": "line", "encoding": lines}, {"mark": mark, "encoding": lines | dots}]
        if self._x[1] is self._y[1] is PROBABILITY:
            ideal = {"values": [{self._x[0]: end, self._y[0]: end} for end in (0, 1)]}
            layers.insert(0, {"data": ideal, "mark": {"type": "line", "color": GREY, "strokeDash": [4, 4]}})
        return json.dumps(
            {
                "title": {"text": self._title, "subtitle": subtitle, "subtitleColor": GREY, "subtitleFontSize": 12},
                "height": HEIGHT,
                "padding": 10,
                "background": "transparent",
                "data": {"values": points.round(3).to_dict("records")},
                "encoding": {"x": {"field": self._x[0], **self._x[1]}, "y": {"field": self._y[0], **self._y[1]}},
                "layer": layers,
                "usermeta": {"embedOptions": {"actions": False, "renderer": "svg"}},
            }
        )

    def show(self, spec: str) -> dict[Any, object]:
        if not spec:
            return {self.plot: gr.update(visible=False), self.words: gr.update(visible=True)}
        # Naming a kind of chart makes Gradio theme it. As a "line" it would also replace the layers' colours.
        plot = AltairPlotData(chart="scatter", plot=spec)
        return {self.plot: gr.update(value=plot, visible=True), self.words: gr.update(visible=False)}

    def _tip(self, column: str) -> dict[str, str]:
        kind = dict((self._x, self._y)).get(column, {})
        written = {"format": kind["axis"]["format"]} if "format" in kind.get("axis", {}) else {}
        return {"field": column, "type": kind.get("type", "nominal"), **written}
