"""The Data tab's lower half: past imports, deleting, backups and restoring."""

from datetime import UTC, datetime
from pathlib import Path

from turnwise.engine.runtime.backups import back_up, check_restorable, opened_backup, restore, restore_question
from turnwise.engine.runtime.deletion import delete, question
from turnwise.storage.db.backups import database_of
from turnwise.storage.db.deletion import DeletionTarget, Import
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.studio.web.context import Frame, Studio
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


def build(studio: Studio, frame: Frame) -> None:
    project = studio.project

    def choose(request: ViewRequest) -> ActionResult:
        chosen = {**NOTHING_CHOSEN, "chosen_ids": request.text("ids")}
        if not _chosen(project, ViewRequest(request.who, chosen)):
            raise BadInput("Type the id of a dialog first.")
        return ActionResult(params=chosen)

    def restore_chosen(request: ViewRequest) -> ActionResult:
        path = _listed_backups(project).get(request.text("chosen_backup"))
        if path is None:
            raise BadInput("That backup is no longer there. Nothing was restored.")
        check_restorable(path, project.path)
        with opened_backup(path) as backup, studio.runtime.paused():
            return ActionResult(restore(project, backup).summary(), NOTHING_CHOSEN)

    actions = {
        "choose": choose,
        "delete": lambda request: ActionResult(delete(project, _chosen(project, request)).summary(), NOTHING_CHOSEN),
        "back_up": lambda _: ActionResult(back_up(project).summary()),
        "restore": restore_chosen,
    }
    view("care", lambda request: _show(project, request), actions, refresh_seconds=REFRESH_SECONDS)


def _chosen(project: Project, request: ViewRequest) -> list[DeletionTarget]:
    ids = [id for line in request.text("chosen_ids").split("\n") if (id := line.strip())]
    return project.store.deletions.targets(
        ids, [request.number("chosen_import")] if request.text("chosen_import") else []
    )


def _show(project: Project, request: ViewRequest) -> list[Node]:
    by_id = form(
        "choose",
        {},
        text_area("ids", rows="2", placeholder="Dialog ids, one a line", aria_label="Ids to delete"),
        submit("Delete…", style="button"),
    )
    erasing = card("Delete dialogs", note("Erases their words, labels and history for good."), by_id)
    parts = node(
        "div", _imports(project.store.deletions.imports()), node("div", erasing, _backups(project)), style="care"
    )
    return [*_confirmation(project, request), parts]


def _confirmation(project: Project, request: ViewRequest) -> list[Node]:
    cancel = link_button("Cancel", NOTHING_CHOSEN, style="button")
    if backup := request.text("chosen_backup"):
        warning = notice(restore_question(Path(backup)), "warning")
        return [_in_sight(request, toolbar(warning, action_button("Restore this backup", "restore", {}), cancel))]
    try:
        dialogs = _chosen(project, request)
    except BadInput as error:
        return [_in_sight(request, toolbar(notice(str(error), "error"), cancel))]
    if not dialogs:
        return []
    ids = ", ".join(dialog.id for dialog in dialogs[:IDS_SHOWN]) + (" and more" if dialogs[IDS_SHOWN:] else "")
    subject = f"Import {request.text('chosen_import')}" if request.text("chosen_import") else ids
    warning = notice(f"{subject}. {question(dialogs)}", "warning")
    return [_in_sight(request, toolbar(warning, action_button("Delete for good", "delete", {}), cancel))]


def _in_sight(request: ViewRequest, part: Node) -> Node:
    """Each choice makes a new node, which takes the focus, as the row that was chosen may be a screen below."""
    return node("div", part, tabindex="-1", autofocus="", data_key=repr([*map(request.text, NOTHING_CHOSEN)]))


def _imports(imports: list[Import]) -> Node:
    if not imports:
        return card("Imports", note("None yet."))
    rows = (
        row(
            str(each.number),
            local_time(each.time),
            f"{each.dialogs:,}",
            link_button("Delete…", {**NOTHING_CHOSEN, "chosen_import": str(each.number)}),
            ", ".join(each.files),
            data_key=str(each.number),
        )
        for each in reversed(imports[-IMPORTS_SHOWN:])
    )
    more = note("'turnwise imports' lists the earlier ones.") if imports[IMPORTS_SHOWN:] else None
    return card("Imports", table(("Import", "Time", "Dialogs", "", "Files"), rows), more)


def _listed_backups(project: Project) -> dict[str, Path]:
    """By the names that the page shows. The browser can name no other path."""
    paths = (path for path in project.store.backups.all() if path.suffix != ".partial" and database_of(path).is_file())
    return {str(path.relative_to(project.path) if path.is_relative_to(project.path) else path): path for path in paths}


def _backups(project: Project) -> Node:
    made = [(database_of(path).stat().st_mtime, name) for name, path in _listed_backups(project).items()]
    rows = [
        row(
            local_time(datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")),
            link_button("Restore…", {**NOTHING_CHOSEN, "chosen_backup": name}),
            name,
            data_key=name,
        )
        for time, name in sorted(made, reverse=True)[:BACKUPS_SHOWN]
    ]
    return card(
        "Backups",
        note("A copy of the project, on the server's own disk. 'turnwise backup FOLDER' writes one elsewhere."),
        table(("Time", "", "Folder"), rows) if rows else None,
        note("'turnwise restore FOLDER' restores an earlier one.") if made[BACKUPS_SHOWN:] else None,
        toolbar(action_button("Back up now", "back_up", {})),
    )
