"""The Metrics tab: what proposals save, how the work is going, and where proposals go wrong."""

from turnwise.studio.services.metrics import MetricsService
from turnwise.studio.web.context import Studio
from turnwise.studio.web.tabs.metrics import breakdown, headline, plots
from turnwise.studio.web.ui.nodes import Node, cards, node
from turnwise.studio.web.ui.views import ViewRequest, view

TITLE = "Metrics"
ROLE = "annotator"

REFRESH_SECONDS = 3.0
CACHE_SECONDS = 1.0


def build(studio: Studio) -> None:
    service = MetricsService(studio.project, cache_seconds=CACHE_SECONDS)

    def show(request: ViewRequest) -> list[Node]:
        metrics = service.read(request.actor)
        training = headline.training(service.training(request.actor, studio.runtime), is_admin=request.actor.is_admin)
        curves = plots.progress(metrics), plots.accepted(metrics), plots.calibration(metrics.validation)
        sources = ("Except for edits saved, ", node("code", "turnwise metrics --json"), " prints every figure here.")
        return [
            node("div", headline.lead(metrics), plots.learning(metrics.evaluations), style="charts"),
            cards(*headline.work_cards(metrics), training),
            node("div", *curves, style="charts"),
            *breakdown.mistakes(metrics.validation, request),
            *([breakdown.annotators(metrics.people)] if metrics.people else []),
            node("p", *sources, style="note"),
        ]

    view("metrics", show, refresh_seconds=REFRESH_SECONDS)
