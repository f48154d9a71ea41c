"""The Metrics tab: what proposals save, how the work is going, and where proposals go wrong."""

from turnwise.storage.people import same_person
from turnwise.studio.services.metrics import Dashboard
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.tabs.metrics import breakdown, headline, plots
from turnwise.studio.web.ui.nodes import Node, cards, node
from turnwise.studio.web.ui.views import ViewRequest, view

TITLE = "Metrics"
ROLE = "annotator"

REFRESH_SECONDS = 3.0


def build(studio: Studio, frame: Frame) -> None:
    store, dashboard = studio.project.store, Dashboard(studio.project)

    def show(request: ViewRequest) -> list[Node]:
        board, is_admin = dashboard.board(), studio.is_admin(request.who)
        training = headline.training(studio.runtime.status(), is_admin=is_admin)
        nodes = [
            node("div", headline.edits_saved(board), plots.learning(board.evaluations), style="charts"),
            cards(*headline.work_cards(board), training),
            node(
                "div",
                plots.progress(board),
                plots.accepted(board),
                plots.calibration(board.examination),
                style="charts",
            ),
            *breakdown.mistakes(
                board.examination, request, lambda ids: () if is_admin else store.overlap.hidden_among(ids, request.who)
            ),
        ]
        if people := {name: pace for name, pace in board.people.items() if is_admin or same_person(name, request.who)}:
            nodes.append(breakdown.annotators(people))
        sources = ("Except for edits saved, ", node("code", "turnwise metrics --json"), " prints every figure here.")
        return [*nodes, node("p", *sources, style="note")]

    view("metrics", show, refresh_seconds=REFRESH_SECONDS)
