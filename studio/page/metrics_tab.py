"""The Metrics tab: headline figures, plots and tables, which update by themselves."""

import threading
from collections.abc import Mapping
from typing import Any

import gradio as gr

from turnwise.engine.evaluation.labels import mean_gap
from turnwise.storage.plurals import count
from turnwise.studio.page import figures
from turnwise.studio.page.charts import COUNT, NUMBER, PROBABILITY, SHARE, TIME, Chart
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.metrics import breakdown
from turnwise.studio.page.metrics.dashboard import Board, Dashboard
from turnwise.studio.page.metrics.headline import model_cards, work_cards
from turnwise.studio.page.panel import Node, card, cards, note, panel
from turnwise.studio.page.train_tab import job_nodes
from turnwise.studio.page.view import Ask, go_to, toolbar, view
from turnwise.studio.page.wording import MODEL_NAMES

TITLE = "Metrics"
ROLE = "annotator"

REFRESH_SECONDS = 2.0
TABLES_REFRESH_SECONDS = 6.0
UNMEASURED = "Appears when a model has been measured on dialogs that it did not train on."


def build(studio: Studio, frame: Frame) -> None:
    store, dashboard = studio.project.store, Dashboard(studio.project)

    def tables(ask: Ask) -> list[Node]:
        board, is_admin = dashboard.board(), studio.is_admin(ask.who)
        nodes = breakdown.mistakes(
            board.examination, ask, lambda ids: () if is_admin else store.hidden_among(ids, ask.who)
        )
        if people := {name: pace for name, pace in board.people.items() if is_admin or name == ask.who}:
            nodes.append(breakdown.annotators(people))
        return [*nodes, toolbar(go_to("Past runs and roll-back", "Train", {}))] if is_admin else nodes

    headline, charts = panel("figures"), _charts()
    view("metrics", tables, refresh_seconds=TABLES_REFRESH_SECONDS)
    drawn, drawing = gr.State({}), _Drawing(studio, dashboard, charts)

    def refresh(last: Mapping[str, object]) -> dict[Any, object]:
        """Sends only what this viewer has not got, since a plot that is drawn again drops its tooltip."""
        nodes, specs = drawing.latest()
        updates: dict[Any, object] = {drawn: {"headline": nodes, **specs}}
        if nodes != last.get("headline"):
            updates[headline] = nodes
        for name, spec in specs.items():
            if spec != last.get(name, ""):
                updates |= charts[name].show(spec)
        return updates

    parts = [part for chart in charts.values() for part in (chart.plot, chart.words)]
    gr.on(frame.heartbeat(REFRESH_SECONDS), refresh, drawn, [drawn, headline, *parts], **QUIETLY)


def _charts() -> dict[str, Chart]:
    with gr.Row():
        learning = Chart(
            "learning",
            "Edits saved against labels",
            UNMEASURED,
            x=("labeled training dialogs", COUNT),
            y=("edits saved", SHARE),
            series="model",
            names=list(MODEL_NAMES.values()),
        )
        calibration = Chart(
            "calibration",
            "Calibration",
            UNMEASURED,
            x=("confidence", PROBABILITY),
            y=("right", PROBABILITY),
            series="claim",
            weight="cases",
        )
    with gr.Row():
        progress = Chart(
            "progress",
            "Dialogs labeled in the page",
            "Appears with the first save.",
            x=("time", TIME),
            y=("dialogs", COUNT),
        )
        accepted = Chart(
            "accepted",
            "Accepted unchanged",
            "Appears with the first save of a dialog that had proposals.",
            x=("dialog", COUNT),
            y=("accepted", SHARE),
        )
        losses = Chart(
            "loss",
            "VLS-GPT's losses",
            "Appears when VLS-GPT trains.",
            x=("step", COUNT),
            y=("loss", NUMBER),
            series="term",
        )
    return {
        "learning": learning,
        "calibration": calibration,
        "progress": progress,
        "accepted": accepted,
        "loss": losses,
    }


class _Drawing:
    """The headline and the plots, made once for all viewers of a board."""

    def __init__(self, studio: Studio, dashboard: Dashboard, charts: Mapping[str, Chart]) -> None:
        self._studio, self._dashboard, self._charts = studio, dashboard, charts
        self._lock = threading.Lock()
        self._board: Board | None = None
        self._headline: list[Node] = []
        self._specs: dict[str, str] = {}
        self._sources: dict[str, object] = {}

    def latest(self) -> tuple[list[Node], dict[str, str]]:
        with self._lock:
            if (board := self._dashboard.board()) is not self._board:
                self._board, self._headline = board, self._cards(board)
                self._plot(board)
            return self._headline, dict(self._specs)

    def _cards(self, board: Board) -> list[Node]:
        status = self._studio.workbench.status()
        name, job = (
            ("SDM", status.fast) if status.fast.state == "running" != status.slow.state else ("VLS-GPT", status.slow)
        )
        if job.state == "running":
            doing = [note(name), *job_nodes(job)]
        else:
            doing = [note(f"Paused: the models were rolled back to run {status.run}." if status.pinned else "Idle.")]
        work = work_cards(board, blind_is_on=self._studio.project.store.team().blind != "off")
        return [work, cards(*model_cards(board), card("Training", *doing))]

    def _plot(self, board: Board) -> None:
        exam, losses = board.examination, board.learning.losses
        gap = mean_gap(exam.turn_bins) or 0.0
        plots: dict[str, tuple[Any, ...]] = {
            "learning": (
                "On dialogs that the models did not learn from",
                figures.learning_curves,
                board.learning.curves,
            ),
            "calibration": (
                f"On {count(exam.dialogs, 'unseen dialog')}, a turn's confidence is off by {100 * gap:.0f} points",
                figures.calibration_curves,
                exam.turn_bins,
                exam.value_bins,
            ),
            "progress": ("Second labelings included", figures.progress_curve, board.progress),
            "accepted": (f"Each point pools {figures.WINDOW} dialogs at most", figures.acceptance_curve, board.edits),
            "loss": (f"Run {losses[0].run}" if losses else "", figures.loss_curves, losses),
        }
        for name, source in plots.items():
            if source != self._sources.get(name):
                subtitle, tabulate, *data = source
                self._specs[name], self._sources[name] = self._charts[name].spec(tabulate(*data), subtitle), source
