"""The Data tab's lower half: past imports, deleting, backups and restoring."""

from datetime import UTC, datetime
from pathlib import Path

from turnwise.storage.db.admin.deletion import DeletionTarget, Import
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.studio.remedies import PAGE, reword
from turnwise.studio.services import maintenance
from turnwise.studio.services.maintenance import KnownBackup
from turnwise.studio.web.context import Studio
from turnwise.studio.web.ui.nodes import Node, card, local_time, node, note, notice, row, table
from turnwise.studio.web.ui.views import (
    ActionResult,
    ViewRequest,
    action_button,
    form,
    link_button,
    submit,
    text_area,
    toolbar,
    view,
)

IMPORTS_SHOWN = 50
BACKUPS_SHOWN = 20
IDS_SHOWN = 5
REFRESH_SECONDS = 3.0
NOTHING_CHOSEN = {"chosen_ids": "", "chosen_import": "", "chosen_backup": ""}


def build(studio: Studio) -> None:
    project = studio.project

    def choose(request: ViewRequest) -> ActionResult:
        chosen = {**NOTHING_CHOSEN, "chosen_ids": request.text("ids")}
        if not _chosen(project, ViewRequest(request.actor, chosen)):
            raise BadInput("Type the id of a dialog first.")
        return ActionResult(params=chosen)

    def delete(request: ViewRequest) -> ActionResult:
        done = maintenance.delete(request.actor, project, _chosen(project, request))
        return ActionResult(reword(maintenance.deletion_summary(done), PAGE), NOTHING_CHOSEN)

    def back_up(request: ViewRequest) -> ActionResult:
        return ActionResult(reword(maintenance.backup_summary(maintenance.back_up(request.actor, project)), PAGE))

    def restore(request: ViewRequest) -> ActionResult:
        done = maintenance.restore(request.actor, project, studio.runtime, request.text("chosen_backup"))
        return ActionResult(maintenance.restore_summary(done), NOTHING_CHOSEN)

    actions = {"choose": choose, "delete": delete, "back_up": back_up, "restore": restore}
    view("care", lambda request: _show(project, request), actions, refresh_seconds=REFRESH_SECONDS)


def _chosen(project: Project, request: ViewRequest) -> list[DeletionTarget]:
    ids = [id for line in request.text("chosen_ids").split("\n") if (id := line.strip())]
    imports = [request.number("chosen_import")] if request.text("chosen_import") else []
    return maintenance.deletion_targets(request.actor, project, ids, imports)


def _show(project: Project, request: ViewRequest) -> list[Node]:
    by_id = form(
        "choose",
        {},
        text_area("ids", rows="2", placeholder="Dialog ids, one a line", aria_label="Ids to delete"),
        submit("Delete…", style="button"),
    )
    deleting = card("Delete dialogs", note("Erases their words, labels and history for good."), by_id)
    imports, backups = maintenance.imports(request.actor, project), maintenance.known_backups(request.actor, project)
    parts = node("div", _imports(imports), node("div", deleting, _backups(backups)), style="care")
    return [*_confirmation(project, request), parts]


def _confirmation(project: Project, request: ViewRequest) -> list[Node]:
    cancel = link_button("Cancel", NOTHING_CHOSEN, style="button")
    if backup := request.text("chosen_backup"):
        warning = notice(maintenance.restore_question(Path(backup)), "warning")
        return [_focused(request, toolbar(warning, action_button("Restore this backup", "restore", {}), cancel))]
    try:
        dialogs = _chosen(project, request)
    except BadInput as error:
        return [_focused(request, toolbar(notice(str(error), "error"), cancel))]
    if not dialogs:
        return []
    ids = ", ".join(dialog.id for dialog in dialogs[:IDS_SHOWN]) + (" and more" if dialogs[IDS_SHOWN:] else "")
    subject = f"Import {request.text('chosen_import')}" if request.text("chosen_import") else ids
    warning = notice(f"{subject}. {maintenance.deletion_question(dialogs)}", "warning")
    return [_focused(request, toolbar(warning, action_button("Delete for good", "delete", {}), cancel))]


def _focused(request: ViewRequest, part: Node) -> Node:
    """Wrap a confirmation so that it takes the focus, since the row that was chosen may be a screen below it."""
    return node("div", part, tabindex="-1", autofocus="", data_key=repr([*map(request.text, NOTHING_CHOSEN)]))


def _imports(imports: list[Import]) -> Node:
    if not imports:
        return card("Imports", note("None yet."))
    rows = (
        row(
            str(each.number),
            local_time(each.time),
            f"{each.dialogs:,}" + (f", and labels for {each.relabeled:,}" if each.relabeled else ""),
            link_button("Delete…", {**NOTHING_CHOSEN, "chosen_import": str(each.number)}) if each.dialogs else "",
            ", ".join(each.files),
            data_key=str(each.number),
        )
        for each in reversed(imports[-IMPORTS_SHOWN:])
    )
    more = note("'turnwise imports' lists the earlier ones.") if imports[IMPORTS_SHOWN:] else None
    return card("Imports", table(("Import", "Time", "Dialogs", "", "Files"), rows), more)


def _backups(backups: list[KnownBackup]) -> Node:
    rows = [
        row(
            local_time(datetime.fromtimestamp(backup.time, UTC).isoformat(timespec="seconds")),
            link_button("Restore…", {**NOTHING_CHOSEN, "chosen_backup": backup.name}),
            backup.name,
            data_key=backup.name,
        )
        for backup in backups[:BACKUPS_SHOWN]
    ]
    return card(
        "Backups",
        note("A copy of the project, on the server's own disk. 'turnwise backup FOLDER' writes one elsewhere."),
        table(("Time", "", "Folder"), rows) if rows else None,
        note("'turnwise restore FOLDER' restores an earlier one.") if backups[BACKUPS_SHOWN:] else None,
        toolbar(action_button("Back up now", "back_up", {})),
    )
