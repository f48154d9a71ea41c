"""The page: a masthead and its tabs. A tab is a module with a `TITLE` and `build(studio, frame)`."""

import gradio as gr

from turnwise.studio.page import (
    browse_tab,
    chat_tab,
    data_tab,
    label_tab,
    metrics_tab,
    people_tab,
    review_tab,
    schema_tab,
    suspects_tab,
    train_tab,
)
from turnwise.studio.page.context import Frame, Studio
from turnwise.studio.page.panel import node, note, notice, panel

TABS = (
    label_tab,
    browse_tab,
    review_tab,
    suspects_tab,
    metrics_tab,
    train_tab,
    chat_tab,
    schema_tab,
    data_tab,
    people_tab,
)

DEMO_BANNER = "Demo: these dialogs are synthetic and model-labelled."


def build_page(studio: Studio, *, is_demo: bool) -> gr.Blocks:
    with gr.Blocks(title="Turnwise", analytics_enabled=False, fill_width=True) as page:
        about = notice(DEMO_BANNER, "warning") if is_demo else note(f"Project: {studio.project.path.resolve().name}")
        panel("masthead", [node("header", node("h1", "Turnwise"), about, style="masthead")])
        with gr.Tabs(elem_id="tw-tabs") as tabs:
            for module in TABS:
                with gr.Tab(module.TITLE, id=module.TITLE) as tab:
                    module.build(studio, Frame(tabs, tab))
    return page
