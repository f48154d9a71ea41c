"""The Train tab: start and stop training, order the queue, and see what the two learners are doing and have done."""

from collections.abc import Sequence
from datetime import UTC, datetime

from turnwise.engine.runtime.status import EngineStatus, JobStatus, PastRun, ServedModel, past_runs
from turnwise.engine.serving import rollback
from turnwise.engine.serving.checkpoints import ModelSet, is_older
from turnwise.storage.db.runs import MetricPoint
from turnwise.storage.db.store import Store
from turnwise.storage.plurals import count
from turnwise.storage.settings import ORDERS
from turnwise.studio.services.metrics import latest_losses, validation_curves
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.ui.charts import FEW, Axis, Dot, chart, count_axis, share_axis
from turnwise.studio.web.ui.formatting import MODEL_NAMES, ago, duration, percent
from turnwise.studio.web.ui.nodes import Node, bar, card, cards, empty, heading, node, note, notice, row, table
from turnwise.studio.web.ui.views import Action, ActionResult, ViewRequest, action_button, toolbar, view


class TrainingCharts:
    """Drawn again only when a run has recorded something new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._drawn: tuple[list[MetricPoint], Node] | None = None

    def node(self) -> Node:
        latest, drawn = self._store.runs.points(limit=1), self._drawn
        if drawn is None or drawn[0] != latest:
            charts = node("div", _validation(self._store), _losses(latest_losses(self._store)), style="charts")
            drawn = self._drawn = latest, charts
        return drawn[1]


def _validation(store: Store) -> Node:
    def dot(point: MetricPoint) -> Dot:
        tooltip = f"Run {point.run}: {point.value:.1%} on {count(point.dialogs, 'dialog')}"
        return Dot(point.labeled, point.value, tooltip, point.dialogs)

    return chart(
        "validation",
        "Edits saved on validation dialogs",
        note(f"A hollow point rests on fewer than {FEW} dialogs. 'turnwise metrics --json' prints the points."),
        {MODEL_NAMES[model]: list(map(dot, points)) for model, points in validation_curves(store).items()},
        x=count_axis("labeled training dialogs"),
        y=share_axis(),
        advice="Appears when a model has been measured on dialogs that it did not train on.",
    )


def _losses(points: Sequence[MetricPoint]) -> Node:
    lines: dict[str, list[Dot]] = {}
    for point in points:
        term = point.name.removeprefix("loss/")
        lines.setdefault(term, []).append(Dot(point.step, point.value, f"{term}: {point.value:.3f}"))
    return chart(
        "loss",
        "VLS-GPT's losses",
        note(f"Run {points[0].run}." if points else ""),
        lines,
        x=count_axis("step"),
        y=Axis(write="{:g}".format, includes=(0,)),
        advice="Appears when VLS-GPT trains.",
    )


KINDS = {"sdm": "SDM", "vls": "VLS-GPT", rollback.KIND: "Roll-back"}
COLUMNS = ("Run", "What", "Ended", "Took", "Result", "Edits saved", "Models", "Details")


def rollback_actions(studio: Studio) -> dict[str, Action]:
    def roll_back(request: ViewRequest) -> ActionResult:
        run = request.number("run")
        # A run in progress is given up only for a roll-back that can be made.
        rollback.find_lineup(studio.project, run)
        studio.runtime.cancel()
        rollback.roll_back(studio.project, run, by=request.who)
        # The notice of the pause says it all.
        return ActionResult()

    return {
        "roll_back": roll_back,
        "resume": lambda request: ActionResult(rollback.resume(studio.project, by=request.who)),
    }


def pause_notice(status: EngineStatus) -> Node:
    words = f"Training is paused. The models of run {status.run} stay in use, and learn nothing from new labels."
    return toolbar(notice(words, "warning"), action_button("Resume training", "resume", {}, style="button primary"))


def run_table(runs: Sequence[PastRun], status: EngineStatus) -> list[Node]:
    if not runs:
        return [empty("No past runs", "Training begins once a dialog is labeled.")]
    kept = "The latest runs, and older ones whose models are kept to roll back to."
    in_use = next((past.model_set for past in runs if past.run.id == status.run), None)
    return [heading("Past runs"), note(kept), table(COLUMNS, (_row(past, in_use) for past in runs))]


def _row(past: PastRun, in_use: ModelSet | None) -> Node:
    run, score, ended, took = past.run, past.edits_saved, "", ""
    if run.finished:
        finished = datetime.fromisoformat(run.finished)
        ended = ago((datetime.now(UTC) - finished).total_seconds())
        if run.kind != rollback.KIND:
            took = duration((finished - datetime.fromisoformat(run.started)).total_seconds())
    saved = node("span", percent(score.value), node("span", f" on {score.dialogs:,}", style="note")) if score else ""
    cells = (str(run.id), KINDS[run.kind], ended, took, run.state, saved, _models(past, in_use), run.message)
    return row(*cells, data_key=str(run.id))


def _models(past: PastRun, in_use: ModelSet | None) -> Node | str:
    if (model_set := past.model_set) is None:
        return ""
    if model_set == in_use:
        return node("b", "In use")
    question = (
        f"Use the models of run {model_set.run} ({', '.join(model_set.names)}) for everyone? "
        "Training pauses until you resume it, and a VLS-GPT run in progress is cancelled. No label changes."
    )
    if in_use and in_use.p and not model_set.p:
        question += " There was no VLS-GPT model then, so chat will have none."
    label = "Use again" if in_use and is_older(in_use, model_set) else "Roll back"
    return action_button(label, "roll_back", {"run": str(model_set.run)}, confirm=question, style="link")


TITLE = "Train"

REFRESH_SECONDS = 1.5
RUNS_SHOWN = 8
STAGES = {"supervised": "supervised training", "semi-vl": "Semi-VL", "semi-st": "Semi-ST"}


def build(studio: Studio, frame: Frame) -> None:
    runtime, store = studio.runtime, studio.project.store
    charts = TrainingCharts(store)

    def show(_: ViewRequest) -> list[Node]:
        status = runtime.status()
        runs = run_table(past_runs(studio.project, latest=RUNS_SHOWN), status)
        return [_controls(studio, status), *learners(status), *runs, charts.node()]

    def retrain(_: ViewRequest) -> ActionResult:
        runtime.retrain_now()
        # A message would outlast the run. The cards follow it as it goes.
        return ActionResult()

    def set_periodic(request: ViewRequest) -> ActionResult:
        store.runs.choose_training(periodic=bool(request.text("on")))
        return ActionResult()

    def set_order(request: ViewRequest) -> ActionResult:
        store.queue.choose_order(request.text("order"))
        return ActionResult(f"The queue is in {store.queue.order()} order for everyone, from their next dialog on.")

    actions = {
        "retrain": retrain,
        "cancel": lambda _: ActionResult(runtime.cancel()),
        "periodic": set_periodic,
        "order": set_order,
    }
    view("train", show, actions | rollback_actions(studio), refresh_seconds=REFRESH_SECONDS)


def _controls(studio: Studio, status: EngineStatus) -> Node:
    rule, chosen = studio.project.settings.retrain, studio.project.store.queue.order()
    when = f"after {count(rule.vls_after_labels, 'new label')}, or after {duration(60 * rule.vls_after_minutes)}"
    periodic = action_button(
        f"Retrain periodically: {when} if anything has changed",
        "periodic",
        {"on": "" if status.periodic else "on"},
        style="check",
    )
    periodic["attributes"] |= {"role": "checkbox", "aria-checked": str(status.periodic).lower()}
    orders = [action_button(name, "order", {"order": name}) for name in ORDERS]
    for name, button in zip(ORDERS, orders, strict=True):
        button["attributes"]["aria-pressed"] = str(name == chosen).lower()
    return toolbar(
        _enabled(action_button("Retrain now", "retrain", {}, style="button primary"), not status.pinned),
        _enabled(action_button("Cancel", "cancel", {}), status.slow.state == "running" or status.slow.queued),
        _enabled(periodic, status.training),
        node("div", note("Queue order"), *orders, style="bar orders", role="group", aria_label="Queue order"),
    )


def _enabled(button: Node, is_enabled: bool) -> Node:
    if not is_enabled:
        button["attributes"]["disabled"] = ""
    return button


def learners(status: EngineStatus) -> list[Node]:
    notices = [notice(status.problem, "error")] if status.problem else []
    if status.pinned:
        notices.append(pause_notice(status))
    elif not status.training:
        notices.append(notice("This studio was started with --no-train, so its models stay as they are."))
    fast = card(
        "SDM",
        note("Refits in seconds, after every few saves. It makes the proposals, and weighs q_φ's hypotheses."),
        *job_nodes(status.fast),
        _served("SDM", status.sdm),
    )
    slow = card(
        "VLS-GPT",
        note("Trains for minutes, in the background. q_φ proposes labels, and p_θ answers in the chat."),
        *job_nodes(status.slow),
        _served("q_φ", status.q),
        _served("p_θ", status.p),
    )
    return [*notices, cards(fast, slow)]


def job_nodes(job: JobStatus) -> list[Node]:
    if job.state == "failed":
        return [notice(f"The last run failed. {job.message}", "error")]
    if job.state != "running":
        return [node("p", "Idle", style="doing")]
    parts = [f"Running: {STAGES.get(job.stage, job.stage) or 'starting'}", percent(job.fraction)]
    if job.seconds_left is not None:
        parts.append(f"about {duration(job.seconds_left)} left")
    if job.queued:
        parts.append("another run is queued")
    return [node("p", " · ".join(parts), style="doing"), bar(job.fraction)]


def _served(name: str, model: ServedModel | None) -> Node:
    if model is None:
        return note(f"{name} in use: none yet")
    return note(f"{name} in use: {model.name}, from {count(model.labeled, 'labeled training dialog')}")
