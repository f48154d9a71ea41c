"""The Train tab: start and stop training, order the queue, and see what the two learners are doing and have done."""

from turnwise.engine.jobs.past import past_runs
from turnwise.engine.jobs.status import EngineStatus, JobStatus, ServedModel
from turnwise.storage.plurals import count
from turnwise.storage.settings import ORDERS
from turnwise.studio.page import run_list
from turnwise.studio.page.context import Frame, Studio
from turnwise.studio.page.metrics.training import TrainingCharts
from turnwise.studio.page.panel import Node, bar, card, cards, node, note, notice
from turnwise.studio.page.view import Ask, Done, do, toolbar, view
from turnwise.studio.page.wording import duration, percent

TITLE = "Train"

REFRESH_SECONDS = 1.5
RUNS_SHOWN = 8
STAGES = {"supervised": "supervised training", "semi-vl": "Semi-VL", "semi-st": "Semi-ST"}


def build(studio: Studio, frame: Frame) -> None:
    workbench, store = studio.workbench, studio.project.store
    charts = TrainingCharts(store)

    def show(_: Ask) -> list[Node]:
        status = workbench.status()
        runs = run_list.run_table(past_runs(studio.project, latest=RUNS_SHOWN), status)
        return [_controls(studio, status), *learners(status), *runs, charts.node()]

    def retrain(_: Ask) -> Done:
        workbench.retrain_now()
        # A message would outlast the run. The cards follow it as it goes.
        return Done()

    def set_periodic(ask: Ask) -> Done:
        store.choose_training(periodic=bool(ask.text("on")))
        return Done()

    def set_order(ask: Ask) -> Done:
        store.choose_order(ask.text("order"))
        return Done(f"The queue is in {store.order()} order for everyone, from their next dialog on.")

    actions = {
        "retrain": retrain,
        "cancel": lambda _: Done(workbench.cancel()),
        "periodic": set_periodic,
        "order": set_order,
    }
    view("train", show, actions | run_list.actions(studio), refresh_seconds=REFRESH_SECONDS)


def _controls(studio: Studio, status: EngineStatus) -> Node:
    rule, chosen = studio.project.settings.retrain, studio.project.store.order()
    when = f"after {count(rule.vls_after_labels, 'new label')}, or after {duration(60 * rule.vls_after_minutes)}"
    periodic = do(
        f"Retrain periodically: {when} if anything has changed",
        "periodic",
        {"on": "" if status.periodic else "on"},
        style="check",
    )
    periodic["attributes"] |= {"role": "checkbox", "aria-checked": str(status.periodic).lower()}
    orders = [do(name, "order", {"order": name}) for name in ORDERS]
    for name, button in zip(ORDERS, orders, strict=True):
        button["attributes"]["aria-pressed"] = str(name == chosen).lower()
    return toolbar(
        _enabled(do("Retrain now", "retrain", {}, style="button primary"), not status.pinned),
        _enabled(do("Cancel", "cancel", {}), status.slow.state == "running" or status.slow.queued),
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
        notices.append(run_list.pause_notice(status))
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
