"""The figures at the top of the Metrics tab. Each says how many dialogs it rests on."""

from turnwise.engine.runtime.status import EngineStatus
from turnwise.engine.runtime.test_scoring import MOST_SCORED
from turnwise.storage.db.metrics import Evaluation
from turnwise.storage.plurals import count
from turnwise.studio.formatting import duration, percent
from turnwise.studio.remedies import PAGE, reword
from turnwise.studio.services.metrics import HOUR, Metrics, Pace
from turnwise.studio.web.ui.charts import FEW
from turnwise.studio.web.ui.nodes import Node, bar, card, figure, node, note, notice
from turnwise.studio.web.ui.views import tab_link, toolbar

MEANING = "The share of an annotator's edits that proposals spare, against starting from a blank editor."
LABEL_MEANING = "The share of dialog labels for which the proposed value is the right one."


def leads_with_labels(evaluation: Evaluation) -> bool:
    """Whether the test dialogs have only dialog labels, so that there are no edits to save."""
    return evaluation.edits_saved is None and evaluation.label_accuracy is not None


def lead(metrics: Metrics) -> Node:
    """Edits saved, with its parts, or else label accuracy."""
    latest, body = metrics.evaluation, list[Node | None]()
    title, meaning, share = "Edits saved", MEANING, latest and latest.edits_saved
    if latest and leads_with_labels(latest):
        title, meaning, share = "Label accuracy", LABEL_MEANING, latest.label_accuracy
    if not metrics.test_dialogs:
        body = [note("Appears once a test dialog is labeled. The queue hands one out about every tenth dialog.")]
    elif latest is None:
        body = [note("Appears when the models have learned from labels and read the test dialogs.")]
    elif share is None:
        body = [note(f"The labels of {count(latest.dialogs, 'test dialog')} need no edits, so there are none to save.")]
    else:
        dialogs = count(latest.dialogs, "test dialog")
        if metrics.test_dialogs > MOST_SCORED:
            dialogs = f"the {dialogs} last labeled"
        interval = "" if latest.low is None else f" 95% interval: {percent(latest.low)} to {percent(latest.high)}."
        corrected = f"{latest.from_proposals:,} of them were labeled from proposals, which flatters the figure."
        source = (
            " gives the same figure." if metrics.is_current else " will agree once the latest changes are measured."
        )
        body = [
            _by_layer(latest),
            node("p", f"On {dialogs}, which no model learns from.{interval}{caution(latest.dialogs)}"),
            note(corrected) if latest.from_proposals else None,
            node("p", node("code", metrics.command), source, style="note"),
        ]
    value = "–" if share is None else f"{share:.1%}"
    is_rough = latest is None or latest.dialogs < FEW
    return card(title, node("p", value, style="figure lead" + " few" * is_rough), note(meaning), *body)


def work_cards(metrics: Metrics) -> list[Node]:
    accepted, basis = metrics.accepted, "No dialog has been labeled from proposals yet."
    if accepted.dialogs:
        basis = f"Last {count(accepted.dialogs, 'dialog')}. Accepting unread also scores 100%."
    return [
        _progress(metrics),
        _pace(metrics.team),
        card("Accepted unchanged", figure(percent(accepted.share)), note(basis)),
    ]


def training(status: EngineStatus, *, is_admin: bool) -> Node:
    """What is running, what has gone wrong, and what this person can do about it."""
    jobs = [("Updating the proposals", status.tracker_job)]
    jobs += [("Training the bot and the proposals", job) for job in status.background_jobs.values()]
    causes = {f"{name} failed.": job.message for name, job in jobs if job.state == "failed"}
    if status.problem:
        causes["The models have a problem."] = status.problem
    # A cause may quote the server's paths, and only an admin can act on it.
    body = [notice(f"{words} {reword(cause, PAGE)}" if is_admin else words, "error") for words, cause in causes.items()]
    for name, job in jobs:
        if job.state == "running":
            left = "" if job.seconds_left is None else f", about {duration(job.seconds_left)} left"
            body += [note(f"{name}: {percent(job.fraction)}{left}."), bar(job.fraction)]
    if status.pinned:
        body.append(note(f"Paused: the models were rolled back to run {status.run}."))
    elif not status.training:
        body.append(note("Off: this studio was started with --no-train."))
    body = body or [note("Idle. The proposals learn again after a few more saves.")]
    if is_admin:
        label = "Try again in Train" if causes and status.training else "Past runs and roll-back"
        body.append(toolbar(tab_link("Resume in Train" if status.pinned else label, "Train", {})))
    elif causes or status.pinned:
        body.append(note("You can go on labeling, and your saves are kept. Ask an admin to look at the Train tab."))
    return card("Training", *body)


def caution(dialogs: int) -> str:
    return " Too few to trust." if dialogs < FEW else ""


def _by_layer(latest: Evaluation) -> Node | None:
    shares = {
        "State edits saved": latest.state_edits_saved,
        "Act edits saved": latest.act_edits_saved,
        "Intent edits saved": latest.intent_edits_saved,
        "Label accuracy": latest.label_accuracy,
    }
    parts = [
        node("div", node("b", percent(share)), note(title)) for title, share in shares.items() if share is not None
    ]
    return node("div", *parts, style="by-layer") if len(parts) > 1 else None


def _progress(metrics: Metrics) -> Node:
    totals, left, words = metrics.totals, metrics.seconds_of_work, []
    if metrics.awaiting_second:
        words.append(f"{count(metrics.awaiting_second, 'second labeling')} to do.")
    if left:
        people = metrics.working
        shared = f", or {duration(left / people)} each for {people} people" if people > 1 else ""
        words.append(f"About {duration(left)} of work left{shared}.")
    return card(
        "Labeled",
        figure(f"{totals.labeled:,} of {totals.dialogs:,}"),
        bar(totals.labeled / totals.dialogs if totals.dialogs else 0.0),
        note(" ".join(words)) if words else None,
    )


def _pace(team: Pace) -> Node:
    if team.seconds_a_dialog is None:
        return card("Pace", figure("–"), note("No dialog has been labeled in the page yet."))
    return card(
        "Pace",
        figure(f"{HOUR / team.seconds_a_dialog:,.0f} an hour"),
        note(f"For one person, over {count(team.timed, 'dialog')}. {team.last_hour:,} labeled in the last hour."),
    )
