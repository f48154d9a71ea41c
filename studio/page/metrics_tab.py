"""The Metrics tab: headline figures and four plots, which update by themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from turnwise.storage.dialogs import Totals
from turnwise.storage.runs import Point
from turnwise.studio.page import figures
from turnwise.studio.page.charts import COUNT, NUMBER, SHARE, TIME, Chart
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, bar, card, cards, figure, note, panel
from turnwise.studio.page.wording import MODEL_NAMES, count, percent

TITLE = "Metrics"

REFRESH_SECONDS = 2.0
SAVES_PLOTTED = 500


def build(studio: Studio, frame: Frame) -> None:
    store = studio.project.store
    headline = panel("figures")
    with gr.Row():
        learning = Chart(
            "learning",
            "Edits saved against labels",
            "Appears when a model has been measured on dialogs that it did not train on.",
            x=("labeled training dialogs", COUNT),
            y=("edits saved", SHARE),
            series="model",
        )
        losses = Chart(
            "loss",
            "Losses of the latest VLS-GPT run",
            "Appears when VLS-GPT trains.",
            x=("step", COUNT),
            y=("loss", NUMBER),
            series="term",
        )
    with gr.Row():
        progress = Chart(
            "progress", "Saves in the page", "Appears with the first save.", x=("time", TIME), y=("saves", COUNT)
        )
        accepted = Chart(
            "accepted",
            f"Accepted unchanged, over the last {figures.WINDOW} dialogs",
            "Appears with the first save of a dialog that had proposals.",
            x=("dialog", COUNT),
            y=("accepted", SHARE),
        )
    drawn = gr.State(None)

    def refresh(last: object) -> dict[Any, object]:
        stamp = (store.version(), store.points(limit=1))
        if stamp == last:
            return {drawn: stamp}
        curves, saves = studio.workbench.curves(), store.saves(limit=SAVES_PLOTTED)
        edits = figures.edits_made(saves)
        return {
            drawn: stamp,
            headline: [headline_cards(store.totals(), figures.accepted_unchanged(edits), curves.edits_saved)],
            **learning.show(figures.learning_curves(curves.edits_saved)),
            **losses.show(figures.loss_curves(curves.losses)),
            **progress.show(figures.progress_curve(saves, total=store.save_count())),
            **accepted.show(figures.acceptance_curve(edits)),
        }

    parts = [part for chart in (learning, losses, progress, accepted) for part in (chart.plot, chart.words)]
    gr.on(frame.heartbeat(REFRESH_SECONDS), refresh, drawn, [drawn, headline, *parts], **QUIETLY)


def headline_cards(totals: Totals, accepted: figures.Acceptance, edits_saved: Mapping[str, Sequence[Point]]) -> Node:
    done = totals.labeled / totals.dialogs if totals.dialogs else 0.0
    basis = f"Last {count(accepted.dialogs, 'dialog')}. Accepting unread also scores 100%."
    return cards(
        card("Labeled", figure(f"{totals.labeled:,} of {totals.dialogs:,}"), bar(done)),
        card(
            "Accepted unchanged", figure(percent(accepted.share)), note(basis if accepted.dialogs else "No saves yet")
        ),
        *(_model_card(name, edits_saved.get(model, ())) for model, name in MODEL_NAMES.items()),
    )


def _model_card(name: str, points: Sequence[Point]) -> Node:
    if not points:
        return card(f"Edits saved: {name}", figure(percent(None)), note("Not measured yet"))
    latest = points[-1]
    basis = f"On {count(latest.dialogs, 'unseen dialog')}, with {latest.labeled:,} to learn from"
    return card(f"Edits saved: {name}", figure(percent(latest.value)), note(basis))
