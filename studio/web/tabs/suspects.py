"""The Suspects tab: labels that a model contradicts, each to be fixed in the editor or confirmed."""

from turnwise.engine.runtime.status import JobStatus
from turnwise.storage.db.label_errors import SuspectEntry, SuspectList
from turnwise.storage.plurals import count
from turnwise.studio.formatting import disagreement, percent
from turnwise.studio.remedies import PAGE, reword
from turnwise.studio.services import suspects
from turnwise.studio.web.context import Studio
from turnwise.studio.web.ui.labels import place_of, quoted
from turnwise.studio.web.ui.nodes import Node, bar, clipped, empty, node, note, notice, row, table
from turnwise.studio.web.ui.views import ActionResult, ViewRequest, action_button, toolbar, view

TITLE = "Suspects"

REFRESH_SECONDS = 1.5
LISTED = 50
PREVIEW_CHARACTERS = 240
ABOUT = "Each label is checked by a model that never saw its dialog. The model is often the one that is wrong."
COLUMNS = ("Dialog", "Turn", "About", "Label", "Model", "Sure", "", "What was said")


def build(studio: Studio) -> None:
    def show(request: ViewRequest) -> list[Node]:
        status = suspects.check_status(request.actor, studio.runtime)
        start = action_button("Check labels", "check", {}, style="button primary", enabled=status.state != "running")
        doing = node("div", activity(status), id="tw-checking")
        return [toolbar(start, doing), *findings(suspects.find(request.actor, studio.project, limit=LISTED))]

    def check(request: ViewRequest) -> ActionResult:
        suspects.start_check(request.actor, studio.runtime)
        return ActionResult()

    def confirm(request: ViewRequest) -> ActionResult:
        suspects.confirm(request.actor, studio.project, request.number("suspect"))
        return ActionResult()

    view("suspects", show, {"check": check, "confirm": confirm}, refresh_seconds=REFRESH_SECONDS)


def activity(status: JobStatus) -> Node:
    """How the current check is going, or what came of the last."""
    message = reword(status.message, PAGE)
    if status.state == "running":
        words = f"Checking: {percent(status.fraction)}. You can go on labeling."
        return node("div", note(words), bar(status.fraction), style="checking")
    if status.state == "failed":
        return notice(f"The last check failed. {message} Press Check labels to try again.", "error")
    return notice(message, "warning") if status.state == "done" and message else note(ABOUT)


def findings(found: SuspectList) -> list[Node]:
    checked = f"{found.checked:,} of {count(found.checkable, 'dialog')} checked as now labeled, test dialogs aside."
    if not found.entries:
        if found.checked:
            return [empty("No suspect labels", checked)]
        if not found.checkable:
            return [empty("No labels to check yet", "Label some dialogs in the Label tab, or import labeled ones.")]
        return [empty("Nothing checked yet", "Press Check labels. It takes a few minutes at most.")]
    some = f", of which these are the first {LISTED}" if found.total > LISTED else ""
    caption = f"{count(found.total, 'suspect label')}{some}. {checked} Choose one to open it at that turn."
    return [note(caption), table(COLUMNS, map(_row, found.entries))]


def _row(entry: SuspectEntry) -> Node:
    dialog, suspect = entry.dialog, entry.suspect
    subject, labeled, proposed = disagreement(suspect)
    where, turn = place_of(suspect.subject, dialog, suspect.turn)
    said = quoted(suspect.subject, dialog.turns[suspect.turn])[:PREVIEW_CHARACTERS]
    return row(
        node("button", dialog.id, style="link", title=dialog.id),
        str(turn + 1) if turn < len(dialog.turns) else "All",
        *map(clipped, (subject, labeled, proposed)),
        percent(suspect.confidence),
        action_button("Label is right", "confirm", {"suspect": str(entry.number)}, style="link"),
        node("span", said, title=said),
        data_key=str(entry.number),
        data_dialog=dialog.id,
        data_turn=str(turn),
        data_hint=f"{where}, {subject}. Label: {labeled}. Model: {proposed}.",
    )
