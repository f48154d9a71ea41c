"""The Report tab: what customers ask, and the same as one HTML file."""

from base64 import b64encode

from turnwise.studio.services.reporting import ReportService
from turnwise.studio.web.context import Studio
from turnwise.studio.web.ui.nodes import Node, bar, node, note, notice
from turnwise.studio.web.ui.report import as_html, report_nodes
from turnwise.studio.web.ui.views import ActionResult, ViewRequest, action_button, toolbar, view

TITLE = "Report"

REFRESH_SECONDS = 1.5


def build(studio: Studio) -> None:
    reports = ReportService(studio.project)

    def show(request: ViewRequest) -> list[Node]:
        status, is_stale = reports.latest(request.actor)
        items: list[Node] = []
        if status.report and status.report.labels:
            file = b64encode(as_html(status.report, studio.project.path.resolve().name).encode()).decode()
            address = f"data:text/html;base64,{file}"
            items.append(node("a", "Download report.html", style="link", href=address, download="report.html"))
        if status.fraction is not None:
            items += [note("Reading the dialogs. You can go on labeling."), bar(status.fraction)]
        elif status.failure:
            items += [action_button("Try again", "update", {}), notice(status.failure, "error")]
        elif is_stale:
            items += [action_button("Update", "update", {}), note("Dialogs or labels have changed since this report.")]
        return [toolbar(*items), *(report_nodes(status.report, links=True) if status.report else [])]

    def update(request: ViewRequest) -> ActionResult:
        reports.update(request.actor)
        return ActionResult()

    view("report", show, {"update": update}, refresh_seconds=REFRESH_SECONDS)
