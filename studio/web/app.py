"""The page: a masthead and its tabs. A tab is a module with a `TITLE` and `build(studio, frame)`.

A tab is for admins alone, unless its module says `ROLE = "annotator"`.
"""

from contextlib import nullcontext

import gradio as gr

from turnwise.studio.web import static
from turnwise.studio.web.auth.permissions import Grants
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.tabs import browse, chat, data, label, metrics, people, review, schema, suspects, train
from turnwise.studio.web.ui.nodes import node, note, notice, panel

TABS = (
    label,
    browse,
    review,
    suspects,
    metrics,
    train,
    chat,
    schema,
    data,
    people,
)

DEMO_BANNER = "Demo: synthetic and model-labelled"


def build_page(studio: Studio, *, is_demo: bool, grants: Grants | None = None) -> gr.Blocks:
    """`grants` learns which parts are for annotators too."""
    grants = grants or Grants()
    with gr.Blocks(title="Turnwise", analytics_enabled=False, fill_width=True) as page:
        with grants.granting(page):
            _masthead(studio, is_demo=is_demo)
            tabs = gr.Tabs(elem_id="tw-tabs")
        with tabs:
            for module in TABS:
                is_granted = getattr(module, "ROLE", "admin") == "annotator"
                with (
                    grants.granting(page) if is_granted else nullcontext(),
                    gr.Tab(module.TITLE, id=module.TITLE) as tab,
                ):
                    module.build(*(studio, Frame(tabs, tab))[: module.build.__code__.co_argcount])
    return page


def _masthead(studio: Studio, *, is_demo: bool) -> None:
    about = notice(DEMO_BANNER, "warning") if is_demo else note(f"Project: {studio.project.path.resolve().name}")
    with gr.Row(elem_id="tw-top"):
        panel("masthead", [node("header", node("h1", "Turnwise"), about, style="masthead")])
        gr.HTML(
            html_template='<div class="tw-account"></div>',
            js_on_load=static.script("account.js"),
            apply_default_css=False,
            elem_id="tw-account",
            min_width=0,
        )
