"""Line charts, as Vega-Lite for `gr.Plot`. `gr.LinePlot` draws no points, so a first measurement would be invisible."""

import json
from typing import Any

import gradio as gr
import pandas as pd
from gradio.components.plot import AltairPlotData

from turnwise.studio.page.panel import empty, panel

HEIGHT = 236
# Okabe and Ito's colours, which stay apart with colour blindness and on a dark page.
COLOURS = ["#3b8fd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]

COUNT: dict[str, Any] = {
    "type": "quantitative",
    "axis": {"format": ",d", "labelExpr": "datum.value % 1 ? '' : datum.label"},
}
NUMBER: dict[str, Any] = {"type": "quantitative"}
SHARE: dict[str, Any] = {"type": "quantitative", "axis": {"format": ".0%"}, "scale": {"domainMax": 1}}
TIME: dict[str, Any] = {"type": "temporal", "axis": {"format": "%d %b %H:%M", "tickCount": 4}}

# A column of the data, and one of the kinds above.
Axis = tuple[str, dict[str, Any]]


class Chart:
    """A plot, in whose place stand a few words until it has points."""

    def __init__(self, name: str, title: str, advice: str, *, x: Axis, y: Axis, series: str = "") -> None:
        self._title, self._x, self._y, self._series = title, x, y, series
        with gr.Column(elem_classes="tw-chart"):
            self.plot = gr.Plot(label=title, show_label=False, visible=False, elem_id=f"tw-{name}-plot")
            self.words = panel(f"{name}-empty", [empty(title, advice)])

    def show(self, points: pd.DataFrame) -> dict[Any, object]:
        if points.empty:
            return {}
        # Naming a kind of chart makes Gradio theme it. As a "line" it would also replace the layers' colours.
        plot = AltairPlotData(chart="scatter", plot=json.dumps(self._spec(points)))
        return {self.plot: gr.update(value=plot, visible=True), self.words: gr.update(visible=False)}

    def _spec(self, points: pd.DataFrame) -> dict[str, Any]:
        by_series = {"field": self._series, "title": None, "scale": {"range": COLOURS}}
        colour = by_series if self._series else {"value": COLOURS[0]}
        dots = {"type": "circle", "size": 60 if len(points) < 60 else 12, "opacity": 0.85, "stroke": None}
        return {
            "title": self._title,
            "height": HEIGHT,
            "padding": 10,
            "background": "transparent",
            "data": {"values": points.round(3).to_dict("records")},
            "encoding": {
                "x": {"field": self._x[0], **self._x[1]},
                "y": {"field": self._y[0], **self._y[1]},
                "tooltip": [{"field": column, "type": "nominal"} for column in points.columns],
            },
            "layer": [{"mark": mark, "encoding": {"color": colour}} for mark in ("line", dots)],
            "usermeta": {"embedOptions": {"actions": False, "renderer": "svg"}},
        }
