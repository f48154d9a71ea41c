"""The Data tab: browse the dialogs, upload more, and download them with their labels."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr

from turnwise.storage.dialogs import Stored
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.exporting import FORMATS
from turnwise.storage.store import Store
from turnwise.storage.vocabulary import Status
from turnwise.studio import api
from turnwise.studio.page import label_tab
from turnwise.studio.page.context import PATIENTLY, QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, bar, empty, heading, node, note, notice, panel, row, table
from turnwise.studio.page.transfers import Content, prepare_download, take_upload

TITLE = "Data"

PAGE_SIZE = 14
PREVIEW_CHARACTERS = 160
STATUSES = [("Any status", ""), ("Unlabeled", "unlabeled"), ("Partly labeled", "partial"), ("Labeled", "labeled")]
CONTENTS = [("Dialogs", "dialogs"), ("Tables", "tables"), ("Schema", "schema")]
PROPOSERS = [("Best", "best"), ("SDM alone", "sdm"), ("q_φ alone", "vls")]
PROGRESS_SECONDS = 1.0
UPLOAD_HELP = (
    "Dialogs as JSONL, or as MultiWOZ, Schema-Guided, ConvLab, CrossWOZ or DSTC2, zipped or not. "
    "Entity tables as JSON or CSV, each named for its domain."
)


def build(studio: Studio, frame: Frame) -> None:
    with gr.Row():
        with gr.Column(scale=7):
            with gr.Row(equal_height=True):
                text = gr.Textbox(
                    label="Search", placeholder="Search ids and words", container=False, max_lines=1, scale=3
                )
                status = gr.Dropdown(STATUSES, value="", label="Status", container=False, filterable=False, scale=1)
                back = gr.Button("Previous", scale=0, min_width=90, interactive=False)
                forward = gr.Button("Next", scale=0, min_width=90, interactive=False)
            listing = panel("listing")
        with gr.Column(scale=3):
            uploaded = _upload_form(studio)
            _download_form(studio)
    page = gr.State(0)

    def turn_to(step: int | None, words: str, wanted: Status, current: int) -> tuple[object, ...]:
        nodes, shown, last = browse(studio.project.store, words, wanted, 0 if step is None else current + step)
        return nodes, shown, gr.Button(interactive=shown > 0), gr.Button(interactive=shown < last)

    # How far each trigger turns the page. None goes back to the first.
    moves: dict[int | None, list[Any]] = {
        None: [text.change, status.change],
        0: [frame.tab.select, uploaded.then],
        -1: [back.click],
        1: [forward.click],
    }
    for step, triggers in moves.items():
        for trigger in triggers:
            outputs = [listing, page, back, forward]
            trigger(partial(turn_to, step), [text, status, page], outputs, trigger_mode="always_last", **QUIETLY)
    # The row has already told the editor which dialog to open.
    listing.select(lambda: gr.Tabs(selected=label_tab.TITLE), outputs=frame.tabs, **QUIETLY)


def browse(store: Store, text: str, status: Status | None, page: int) -> tuple[list[Node], int, int]:
    """A page of results, its number and the last page's. A page past either end gives the nearest that exists."""
    page = max(page, 0)
    listing = store.browse(page * PAGE_SIZE, PAGE_SIZE, text.strip(), status)
    if not listing.total:
        if store.totals().dialogs:
            return [empty("No dialog matches", "Try other words, or any status.")], 0, 0
        return [empty("No dialogs yet", "Upload a file to begin.")], 0, 0
    last = math.ceil(listing.total / PAGE_SIZE) - 1
    if page > last:
        return browse(store, text, status, last)
    first = page * PAGE_SIZE + 1
    caption = f"{first:,} to {first + len(listing.rows) - 1:,} of {listing.total:,}. Choose a dialog to open it."
    return [table(("Dialog", "Status", "Split", "Turns", "Begins"), map(_row, listing.rows)), note(caption)], page, last


def _row(stored: Stored) -> Node:
    dialog = stored.dialog
    opening = (dialog.turns[0].user or dialog.turns[0].system)[:PREVIEW_CHARACTERS]
    name = node("button", dialog.id, style="link", title=dialog.id)
    return row(name, stored.status, dialog.split or "", str(len(dialog.turns)), opening, data_dialog=dialog.id)


def _upload_form(studio: Studio) -> gr.events.Dependency:
    panel("upload-help", [node("div", heading("Upload"), note(UPLOAD_HELP))])
    content = gr.Radio(CONTENTS, value="dialogs", label="The files hold", container=False)
    files = gr.File(label="Files", show_label=False, file_count="multiple", height=120, elem_id="tw-files")
    start = gr.Button("Import", variant="primary")
    outcome = panel("upload")

    def upload(paths: list[str] | None, kind: Content) -> tuple[list[Node], None]:
        try:
            return [notice(take_upload(studio.project, [Path(path) for path in paths or ()], kind), "success")], None
        except TurnwiseError as error:
            return [notice(f"{error}\nNothing was imported.", "error")], None

    started = start.click(lambda: [notice("Importing…")], outputs=outcome, **QUIETLY)
    return started.then(upload, [files, content], [outcome, files], **PATIENTLY)


def _download_form(studio: Studio) -> None:
    panel("download-help", [node("div", heading("Download"), note("All the dialogs, with their current labels."))])
    with gr.Row(equal_height=True):
        format = gr.Dropdown(list(FORMATS), label="Format", container=False, filterable=False, min_width=100)
        start = gr.Button("Export", min_width=100)
    proposals = gr.Checkbox(label="Add a model's proposals", container=False)
    with gr.Row(visible=False) as choices:
        least = gr.Number(0, label="Least confidence", step=0.05, min_width=100)
        model = gr.Dropdown(PROPOSERS, label="Model", filterable=False, min_width=100)
    outcome = panel("download")

    def download(chosen: str, wanted: bool, confidence: float | None, name: str) -> Iterator[list[Node]]:
        try:
            proposing = api.proposing(studio.project, True, confidence, name) if wanted else None
            total, done = studio.project.store.totals().dialogs, 0

            def advance() -> None:
                nonlocal done
                done += 1

            with ThreadPoolExecutor(1) as pool:
                job = pool.submit(
                    prepare_download, studio.project, chosen, studio.scratch, proposing=proposing, progress=advance
                )
                while wait([job], timeout=PROGRESS_SECONDS).not_done:
                    yield [node("div", notice("Exporting…"), bar(done / max(total, done, 1)))]
            ready = job.result()
        except TurnwiseError as error:
            yield [notice(str(error), "error")]
            return
        address = f"gradio_api/file={quote(ready.path.as_posix())}"
        link = node("a", f"Download {ready.path.name}", style="link", href=address, download=ready.path.name)
        yield [node("div", link, note(ready.summary))]

    proposals.change(lambda wanted: gr.Row(visible=wanted), proposals, choices, **QUIETLY)
    started = start.click(lambda: [notice("Exporting…")], outputs=outcome, **QUIETLY)
    started.then(download, [format, proposals, least, model], outcome, **PATIENTLY)
