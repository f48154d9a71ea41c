"""The Data tab: upload dialogs with a preview, and download them with their labels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from json import dumps
from pathlib import Path
from urllib.parse import quote

import gradio as gr

from turnwise.storage.errors import TurnwiseError
from turnwise.storage.exporting import FORMATS
from turnwise.studio import api
from turnwise.studio.page import static
from turnwise.studio.page.context import PATIENTLY, QUIETLY, Frame, Studio
from turnwise.studio.page.data import data_care, upload_view
from turnwise.studio.page.data.uploads import Uploads
from turnwise.studio.page.panel import Node, bar, heading, node, note, notice, panel
from turnwise.studio.page.transfers import prepare_download
from turnwise.studio.page.view import view

TITLE = "Data"

PROPOSERS = [("Best", "best"), ("SDM alone", "sdm"), ("q_φ alone", "vls")]
PROGRESS_SECONDS = 1.0
UPLOAD_HELP = (
    "Logs as CSV, Excel, chat JSON or transcripts; labeled JSONL or a corpus, zipped or not; "
    "a schema; or entity tables, each named for its domain."
)


def build(studio: Studio, frame: Frame) -> None:
    uploads = Uploads(studio.scratch)
    with gr.Row():
        with gr.Column(scale=3):
            _upload_form(uploads)
            _download_form(studio)
        with gr.Column(scale=8, elem_id="tw-upload"):
            actions = upload_view.actions(studio.project, uploads)
            view(TITLE.lower(), partial(upload_view.show, uploads), actions, refresh_seconds=PROGRESS_SECONDS)
    data_care.build(studio, frame)


def _upload_form(uploads: Uploads) -> None:
    panel("upload-help", [node("div", heading("Upload"), note(UPLOAD_HELP))])
    files = gr.File(label="Files", show_label=False, file_count="multiple", height=120, elem_id="tw-files")
    token = gr.Textbox(visible="hidden")

    def take(paths: list[str] | None) -> tuple[None, str]:
        return None, uploads.add(list(map(Path, paths))).token if paths else ""

    module = dumps(f"{static.ADDRESS}/navigation.js")
    show = f"(upload) => import(new URL({module}, document.baseURI)).then((to) => to.goTo('{TITLE}', {{ upload }}))"
    files.upload(take, files, [files, token], **QUIETLY).success(None, token, js=show, **QUIETLY)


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
