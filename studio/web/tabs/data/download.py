"""The Data tab's download form, with the progress of an export and then its link."""

import logging
import threading
from dataclasses import dataclass
from urllib.parse import quote

from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.exporting import FORMATS, Proposing
from turnwise.studio import api
from turnwise.studio.services.downloads import Download, is_withdrawn, prepare_download
from turnwise.studio.web.context import Studio
from turnwise.studio.web.ui.nodes import Node, bar, heading, node, note, notice
from turnwise.studio.web.ui.views import (
    ActionResult,
    ViewRequest,
    action_button,
    labeled,
    menu,
    text_box,
    tick,
    toolbar,
)

PROPOSERS = [("Best", "best"), ("SDM alone", "sdm"), ("q_φ alone", "vls")]
# A small export is over before the page is drawn again.
WAIT_SECONDS = 0.5


@dataclass
class _Export:
    total: int
    done: int = 0
    outcome: Download | TurnwiseError | None = None


class DownloadForm:
    """Each person's latest export runs in the background, so it outlasts a reload or a lost connection."""

    def __init__(self, studio: Studio) -> None:
        self._studio, self._store = studio, studio.project.store
        self._lock = threading.Lock()
        self._latest: dict[str, _Export] = {}

    def show(self, request: ViewRequest) -> list[Node]:
        formats = menu("format", ((name, name) for name in FORMATS), request.text("format"), aria_label="Format")
        least = text_box("least", request.text("least") or "0", type="number", step="0.05", min="0", max="1")
        choices = toolbar(
            labeled("Least confidence", least), labeled("Model", menu("model", PROPOSERS, request.text("model")))
        )
        return [
            node("div", heading("Download"), note("All the dialogs, with their current labels.")),
            toolbar(formats, action_button("Export", "export", {})),
            tick("proposals", "Add a model's proposals", bool(request.text("proposals"))),
            *([choices] if request.text("proposals") else []),
            *self._outcome(request.who),
        ]

    def export(self, request: ViewRequest) -> ActionResult:
        format = request.text("format") or next(iter(FORMATS))
        if format not in FORMATS:
            raise BadInput("The page sent a format that it does not offer. Reload it.")
        proposing = self._proposing(request)
        with self._lock:
            if (before := self._latest.get(request.who)) and before.outcome is None:
                raise Busy("Your last export is still running.")
            export = self._latest[request.who] = _Export(self._store.dialogs.totals().dialogs)
        if before and isinstance(before.outcome, Download):
            before.outcome.discard()
        thread = threading.Thread(target=self._run, args=(export, format, proposing), daemon=True)
        thread.start()
        thread.join(WAIT_SECONDS)
        return ActionResult()

    def _proposing(self, request: ViewRequest) -> Proposing | None:
        if not request.text("proposals"):
            return None
        try:
            least = float(request.text("least") or 0)
        except ValueError:
            raise BadInput("The least confidence must be a number from 0 to 1.") from None
        return api.proposing(self._studio.project, True, least, request.text("model") or None)

    def _run(self, export: _Export, format: str, proposing: Proposing | None) -> None:
        def advance() -> None:
            export.done += 1

        project, scratch = self._studio.project, self._studio.scratch
        try:
            export.outcome = prepare_download(project, format, scratch, proposing=proposing, progress=advance)
        except TurnwiseError as error:
            export.outcome = error
        except Exception as error:
            # Nobody joins this thread, and the page must not wait for ever.
            logging.getLogger("turnwise").exception("The export failed.")
            export.outcome = TurnwiseError(f"The export failed: {error}")

    def _outcome(self, who: str) -> list[Node]:
        epoch = self._store.epoch()
        for each in list(self._latest.values()):
            if isinstance(each.outcome, Download) and is_withdrawn(each.outcome.path, epoch):
                each.outcome.discard()
        if not (export := self._latest.get(who)):
            return []
        outcome = export.outcome
        if outcome is None:
            return [node("div", notice("Exporting…"), bar(export.done / max(export.total, export.done, 1)))]
        if isinstance(outcome, TurnwiseError):
            return [notice(str(outcome), "error")]
        if is_withdrawn(outcome.path, epoch):
            return [note("Your last download was withdrawn, as dialogs were deleted or restored. Export again.")]
        if not outcome.path.exists():
            return [note("Your last download has expired. Export again.")]
        name, address = outcome.path.name, f"gradio_api/file={quote(outcome.path.as_posix())}"
        link = node("a", f"Download {name}", style="link", href=address, download=name)
        return [node("div", link, note(outcome.summary))]
