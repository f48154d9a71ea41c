"""The Data tab's lower half: past imports, deleting, and backups."""

from turnwise.engine.jobs.backing_up import back_up
from turnwise.engine.jobs.deleting import delete, question
from turnwise.storage.erasing import Doomed, Import
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.studio.page.context import Frame, Studio
from turnwise.studio.page.panel import Node, card, node, note, notice, row, table
from turnwise.studio.page.view import Ask, Done, do, form, go, submit, text_area, toolbar, view
from turnwise.studio.page.wording import minute

IMPORTS_SHOWN = 50
BACKUPS_SHOWN = 8
IDS_SHOWN = 5
REFRESH_SECONDS = 3.0
NOTHING_CHOSEN = {"chosen_ids": "", "chosen_import": ""}


def build(studio: Studio, frame: Frame) -> None:
    project = studio.project

    def choose(ask: Ask) -> Done:
        chosen = {**NOTHING_CHOSEN, "chosen_ids": ask.text("ids")}
        if not _chosen(project, Ask(ask.who, chosen)):
            raise BadInput("Type the id of a dialog first.")
        return Done(params=chosen)

    actions = {
        "choose": choose,
        "delete": lambda ask: Done(delete(project, _chosen(project, ask)).summary(), NOTHING_CHOSEN),
        "back_up": lambda _: Done(back_up(project).summary()),
    }
    view("care", lambda ask: _show(project, ask), actions, refresh_seconds=REFRESH_SECONDS)


def _chosen(project: Project, ask: Ask) -> list[Doomed]:
    ids = [id for line in ask.text("chosen_ids").split("\n") if (id := line.strip())]
    return project.store.doomed(ids, [ask.number("chosen_import")] if ask.text("chosen_import") else [])


def _show(project: Project, ask: Ask) -> list[Node]:
    by_id = form(
        "choose",
        {},
        text_area("ids", rows="2", placeholder="Dialog ids, one a line", aria_label="Ids to delete"),
        submit("Delete…", style="button"),
    )
    erasing = card("Delete dialogs", note("Erases their words, labels and history for good."), by_id)
    parts = node("div", _imports(project.store.imports()), node("div", erasing, _backups(project)), style="care")
    return [*_confirmation(project, ask), parts]


def _confirmation(project: Project, ask: Ask) -> list[Node]:
    cancel = go("Cancel", NOTHING_CHOSEN, style="button")
    try:
        dialogs = _chosen(project, ask)
    except BadInput as error:
        return [_in_sight(ask, toolbar(notice(str(error), "error"), cancel))]
    if not dialogs:
        return []
    ids = ", ".join(dialog.id for dialog in dialogs[:IDS_SHOWN]) + (" and more" if dialogs[IDS_SHOWN:] else "")
    subject = f"Import {ask.text('chosen_import')}" if ask.text("chosen_import") else ids
    warning = notice(f"{subject}. {question(dialogs)}", "warning")
    return [_in_sight(ask, toolbar(warning, do("Delete for good", "delete", {}), cancel))]


def _in_sight(ask: Ask, part: Node) -> Node:
    """Each choice makes a new node, which takes the focus, as the row that was chosen may be a screen below."""
    return node("div", part, tabindex="-1", autofocus="", data_key=repr([*map(ask.text, NOTHING_CHOSEN)]))


def _imports(imports: list[Import]) -> Node:
    if not imports:
        return card("Imports", note("None yet."))
    rows = (
        row(
            str(each.number),
            minute(each.time),
            f"{each.dialogs:,}",
            go("Delete…", {**NOTHING_CHOSEN, "chosen_import": str(each.number)}),
            ", ".join(each.files),
            data_key=str(each.number),
        )
        for each in reversed(imports[-IMPORTS_SHOWN:])
    )
    more = note("'turnwise imports' lists the earlier ones.") if imports[IMPORTS_SHOWN:] else None
    return card("Imports", table(("Import", "Time (UTC)", "Dialogs", "", "Files"), rows), more)


def _backups(project: Project) -> Node:
    paths = project.store.backups()[-BACKUPS_SHOWN:]
    names = (str(path.relative_to(project.path) if path.is_relative_to(project.path) else path) for path in paths)
    return card(
        "Backups",
        note("A copy of the project, on the server's own disk. 'turnwise backup FOLDER' writes one elsewhere."),
        *(node("p", name) for name in names),
        toolbar(do("Back up now", "back_up", {})),
    )
