"""The Suspects tab: labels that a model contradicts, each to be fixed in the editor or confirmed."""

from typing import Any

import gradio as gr

from turnwise.engine.jobs.status import JobStatus
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.plurals import count
from turnwise.storage.records import Slot
from turnwise.storage.suspects import Entry, Findings
from turnwise.studio.page import label_tab
from turnwise.studio.page.access import annotator
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, bar, clipped, empty, node, note, notice, panel, row, table
from turnwise.studio.page.wording import disagreement, percent

TITLE = "Suspects"

REFRESH_SECONDS = 1.5
LISTED = 50
PREVIEW_CHARACTERS = 240
# Test labels that were corrected only where a model disagreed would flatter it.
SPLITS = ("train", "dev")
ABOUT = "Each label is checked by an SDM that never saw its dialog. The model is often the one that is wrong."
COLUMNS = ("Dialog", "Turn", "Slot or act", "Label", "Model", "Sure", "", "What was said")


def build(studio: Studio, frame: Frame) -> None:
    store, checker = studio.project.store, studio.workbench.checker
    with gr.Row(elem_id="tw-suspects-controls"):
        start = gr.Button("Check labels", variant="primary", scale=0, min_width=130)
        doing = panel("checking")
    answer, listing = panel("suspects-answer"), panel("suspects")
    drawn = gr.State(None)

    def redraw(last: object = None) -> dict[Any, object]:
        status = checker.status()
        stamp = (store.version(), status.state, status.finished)
        shown = {drawn: stamp, doing: [activity(status)], start: gr.Button(interactive=status.state != "running")}
        return shown if stamp == last else {**shown, listing: findings(store.suspects(SPLITS, LISTED))}

    def check() -> list[Node]:
        try:
            checker.start()
        except TurnwiseError as error:
            return [notice(str(error), "error")]
        return []

    def confirm(chosen: gr.EventData, request: gr.Request) -> list[Node]:
        try:
            store.confirm_suspect(int(chosen.subject), annotator(request))
        except TurnwiseError as error:
            return [notice(str(error), "error")]
        return []

    outputs = [drawn, doing, start, listing]
    chosen, tick = frame.heartbeat(REFRESH_SECONDS)
    chosen(redraw, outputs=outputs, **QUIETLY)
    tick(redraw, drawn, outputs, **QUIETLY)
    start.click(check, outputs=answer, **QUIETLY).then(redraw, outputs=outputs, **QUIETLY)
    confirmed = listing.submit(confirm, outputs=answer, trigger_mode="multiple", **QUIETLY)
    confirmed.then(redraw, outputs=outputs, trigger_mode="always_last", **QUIETLY)
    # The row has already told the editor which dialog to open.
    listing.select(lambda: gr.Tabs(selected=label_tab.TITLE), outputs=frame.tabs, **QUIETLY)


def activity(status: JobStatus) -> Node:
    if status.state == "running":
        words = f"Checking: {percent(status.fraction)}. You can go on labeling."
        return node("div", note(words), bar(status.fraction), style="checking")
    if status.state == "failed":
        return notice(f"The last check failed. {status.message}", "error")
    return notice(status.message, "warning") if status.state == "done" and status.message else note(ABOUT)


def findings(found: Findings) -> list[Node]:
    checked = f"{found.checked:,} of {count(found.checkable, 'dialog')} checked as now labeled, test dialogs aside."
    if not found.entries:
        if found.checked:
            return [empty("No suspect labels", checked)]
        return [empty("Nothing checked yet", "Press Check labels. It takes a few minutes at most.")]
    some = f", of which these are the first {LISTED}" if found.total > LISTED else ""
    caption = f"{count(found.total, 'suspect label')}{some}. {checked} Choose one to open it at that turn."
    return [note(caption), table(COLUMNS, map(_row, found.entries))]


def _row(entry: Entry) -> Node:
    dialog, suspect = entry.dialog, entry.suspect
    subject, labeled, proposed = disagreement(suspect)
    turn = dialog.turns[suspect.turn]
    said = (turn.user if isinstance(suspect.subject, Slot) else turn.system)[:PREVIEW_CHARACTERS]
    return row(
        node("button", dialog.id, style="link", title=dialog.id),
        str(suspect.turn + 1),
        *map(clipped, (subject, labeled, proposed)),
        percent(suspect.confidence),
        node("button", "Label is right", style="link", data_submit=str(entry.number)),
        node("span", said, title=said),
        data_dialog=dialog.id,
        data_turn=str(suspect.turn),
        data_hint=f"Turn {suspect.turn + 1}, {subject}. Label: {labeled}. Model: {proposed}.",
    )
