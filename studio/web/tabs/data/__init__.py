"""The Data tab: upload dialogs with a preview, and download them with their labels."""

import html
from functools import partial
from pathlib import Path

import gradio as gr
from pydantic import BaseModel

from turnwise.studio.services.editor_messages import Json
from turnwise.studio.services.uploads import Uploads
from turnwise.studio.web import static
from turnwise.studio.web.auth.middleware import LARGEST_UPLOAD, TOO_LARGE
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.tabs.data import maintenance, upload
from turnwise.studio.web.tabs.data.download import DownloadForm
from turnwise.studio.web.ui.nodes import heading, node, note, panel
from turnwise.studio.web.ui.rpc import server_functions
from turnwise.studio.web.ui.views import view

TITLE = "Data"

PROGRESS_SECONDS = 1.0
UPLOAD_HELP = (
    "Logs as CSV, Excel, chat JSON or transcripts; labeled JSONL or a corpus, zipped or not; "
    "a schema; or entity tables, each named for its domain."
)


class _Uploaded(BaseModel):
    paths: list[Path]


def build(studio: Studio, frame: Frame) -> None:
    uploads, downloads = Uploads(studio.scratch), DownloadForm(studio)
    with gr.Row():
        with gr.Column(scale=3):
            _upload_form(uploads)
            view("download", downloads.show, {"export": downloads.export}, refresh_seconds=PROGRESS_SECONDS)
        with gr.Column(scale=8, elem_id="tw-upload"):
            actions = upload.actions(studio.project, uploads)
            show = partial(upload.show, studio.project, uploads)
            view(TITLE.lower(), show, actions, refresh_seconds=PROGRESS_SECONDS)
    maintenance.build(studio, frame)


def _upload_form(uploads: Uploads) -> None:
    def take(_: str, sent: object) -> Json:
        return {"upload": uploads.add(uploads.received(_Uploaded.model_validate(sent).paths)).token}

    panel("upload-help", [node("div", heading("Upload"), note(UPLOAD_HELP))])
    limits = f'data-largest="{LARGEST_UPLOAD}" data-too-large="{html.escape(TOO_LARGE)}"'
    gr.HTML(
        html_template=f'<div class="tw-files" {limits}></div>',
        js_on_load=static.script("files.js"),
        server_functions=server_functions({"take": take}),
        apply_default_css=False,
        elem_id="tw-files",
    )
