"""The Train tab: start and stop training, order the queue, and see what the two learners are doing and have done."""

from collections.abc import Callable

import gradio as gr

from turnwise.engine.jobs.past import past_runs
from turnwise.engine.jobs.status import EngineStatus, JobStatus, ServedModel
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.plurals import count
from turnwise.storage.settings import ORDERS
from turnwise.studio.page import run_list
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, bar, card, cards, node, note, notice, panel
from turnwise.studio.page.view import Ask, view
from turnwise.studio.page.wording import duration, percent

TITLE = "Train"

REFRESH_SECONDS = 1.5
RUNS_SHOWN = 8
STAGES = {"supervised": "supervised training", "semi-vl": "Semi-VL", "semi-st": "Semi-ST"}


def build(studio: Studio, frame: Frame) -> None:
    workbench, store, rule = studio.workbench, studio.project.store, studio.project.settings.retrain
    with gr.Row(elem_id="tw-train-controls"):
        retrain = gr.Button("Retrain now", variant="primary", scale=0, min_width=130)
        cancel = gr.Button("Cancel", scale=0, min_width=100, interactive=False)
        periodic = gr.Checkbox(
            label=f"Retrain periodically: after {count(rule.vls_after_labels, 'new label')}, "
            f"or after {duration(60 * rule.vls_after_minutes)} if anything has changed",
            value=workbench.periodic,
            interactive=workbench.status().training,
            container=False,
        )
        order = gr.Dropdown(
            [(f"Queue: {name} order", name) for name in ORDERS],
            value=store.order(),
            label="Queue order",
            container=False,
            filterable=False,
            interactive=True,
            scale=0,
            min_width=230,
        )
    answer = panel("train-answer")

    def board(_: Ask) -> list[Node]:
        status = workbench.status()
        return [*learners(status), *run_list.run_table(past_runs(studio.project, latest=RUNS_SHOWN), status)]

    view("train", board, run_list.actions(studio), refresh_seconds=REFRESH_SECONDS)

    def refresh() -> tuple[gr.Button, gr.Button, bool]:
        status = workbench.status()
        can_cancel = status.slow.state == "running" or status.slow.queued
        return gr.Button(interactive=not status.pinned), gr.Button(interactive=can_cancel), status.periodic

    def set_periodic(on: bool) -> None:
        workbench.periodic = on

    def set_order(name: str) -> list[Node]:
        try:
            store.choose_order(name)
        except TurnwiseError as error:
            return [notice(str(error), "error")]
        return [notice(f"The queue is in {name} order for everyone, from their next dialog on.")]

    shown = [retrain, cancel, periodic]
    gr.on(frame.heartbeat(REFRESH_SECONDS), refresh, outputs=shown, **QUIETLY)
    frame.tab.select(lambda: ([], store.order()), outputs=[answer, order], **QUIETLY)
    order.input(set_order, order, answer, trigger_mode="always_last", **QUIETLY)
    periodic.input(set_periodic, periodic, trigger_mode="always_last", **QUIETLY)
    for button, action in ((retrain, workbench.retrain_now), (cancel, workbench.cancel)):
        button.click(_answering(action), outputs=answer, **QUIETLY).then(refresh, outputs=shown, **QUIETLY)


def _answering(action: Callable[[], str]) -> Callable[[], list[Node]]:
    def act() -> list[Node]:
        try:
            return [notice(action())]
        except TurnwiseError as error:
            return [notice(str(error), "error")]

    return act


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
