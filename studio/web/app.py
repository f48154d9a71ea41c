"""The page: a masthead and its tabs. A tab is a module with a `TITLE` and `build(studio)`.

A tab is for admins alone, unless its module says `ROLE = "annotator"`. Every role gets the same empty frame, and a
tab's content comes only through calls, which check the role.
"""

import gradio as gr

from turnwise.studio.web import static
from turnwise.studio.web.context import Studio
from turnwise.studio.web.tabs import (
    browse,
    chat,
    data,
    label,
    metrics,
    people,
    report,
    review,
    schema,
    suspects,
    topics,
    train,
)
from turnwise.studio.web.ui.nodes import node, note, notice
from turnwise.studio.web.ui.rpc import Calls, panel

TABS = (label, topics, browse, review, suspects, report, metrics, train, chat, schema, data, people)

DEMO_BANNER = "Demo: synthetic and model-labelled"


def build_page(studio: Studio, calls: Calls, *, is_demo: bool) -> gr.Blocks:
    """Build the page, and register its widgets' handlers with `calls`."""
    admins_tabs = []
    with gr.Blocks(title="Turnwise", analytics_enabled=False, fill_width=True) as page:
        _masthead(studio, is_demo=is_demo)
        with gr.Tabs(elem_id="tw-tabs"):
            for module in TABS:
                for_annotators = getattr(module, "ROLE", "admin") == "annotator"
                tab = gr.Tab(module.TITLE, id=module.TITLE, visible=for_annotators)
                with tab, calls.collecting(for_annotators=for_annotators):
                    module.build(studio)
                if not for_annotators:
                    admins_tabs.append(tab)
        show = static.module_call("auth/account.js", f"showAdminTabs({len(admins_tabs)})")
        page.load(None, outputs=admins_tabs, js=f"() => {show}")
    return page


def _masthead(studio: Studio, *, is_demo: bool) -> None:
    about = notice(DEMO_BANNER, "warning") if is_demo else note(f"Project: {studio.project.path.resolve().name}")
    with gr.Row(elem_id="tw-top"):
        panel("masthead", [node("header", node("h1", "Turnwise"), about, style="masthead")])
        gr.HTML(
            html_template='<div class="tw-account"></div>',
            js_on_load=static.module_call("auth/account.js", "mount({ element })"),
            apply_default_css=False,
            elem_id="tw-account",
            min_width=0,
        )
