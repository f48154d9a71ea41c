"""The list of past runs in the Train tab, and rolling back to one."""

from collections.abc import Sequence
from datetime import UTC, datetime

from turnwise.engine.jobs import rollback
from turnwise.engine.jobs.checkpoints import is_older
from turnwise.engine.jobs.lineups import Lineup
from turnwise.engine.jobs.past import PastRun
from turnwise.engine.jobs.status import EngineStatus
from turnwise.studio.page.context import Studio
from turnwise.studio.page.panel import Node, empty, heading, node, note, notice, row, table
from turnwise.studio.page.view import Action, Ask, Done, do, toolbar
from turnwise.studio.page.wording import ago, duration, percent

KINDS = {"sdm": "SDM", "vls": "VLS-GPT", rollback.KIND: "Roll-back"}
COLUMNS = ("Run", "What", "Ended", "Took", "Result", "Edits saved", "Models", "Details")


def actions(studio: Studio) -> dict[str, Action]:
    def roll_back(ask: Ask) -> Done:
        run = ask.number("run")
        # A run in progress is given up only for a roll-back that can be made.
        rollback.find_lineup(studio.project, run)
        studio.workbench.cancel()
        rollback.roll_back(studio.project, run, by=ask.who)
        # The notice of the pause says it all.
        return Done()

    return {"roll_back": roll_back, "resume": lambda ask: Done(rollback.resume(studio.project, by=ask.who))}


def pause_notice(status: EngineStatus) -> Node:
    words = f"Training is paused. The models of run {status.run} stay in use, and learn nothing from new labels."
    return toolbar(notice(words, "warning"), do("Resume training", "resume", {}, style="button primary"))


def run_table(runs: Sequence[PastRun], status: EngineStatus) -> list[Node]:
    if not runs:
        return [empty("No past runs", "Training begins once a dialog is labeled.")]
    kept = "The latest runs, and older ones whose models are kept to roll back to."
    in_use = next((past.lineup for past in runs if past.run.id == status.run), None)
    return [heading("Past runs"), note(kept), table(COLUMNS, (_row(past, in_use) for past in runs))]


def _row(past: PastRun, in_use: Lineup | None) -> Node:
    run, score, ended, took = past.run, past.edits_saved, "", ""
    if run.finished:
        finished = datetime.fromisoformat(run.finished)
        ended = ago((datetime.now(UTC) - finished).total_seconds())
        if run.kind != rollback.KIND:
            took = duration((finished - datetime.fromisoformat(run.started)).total_seconds())
    saved = node("span", percent(score.value), node("span", f" on {score.dialogs:,}", style="note")) if score else ""
    cells = (str(run.id), KINDS[run.kind], ended, took, run.state, saved, _models(past, in_use), run.message)
    return row(*cells, data_key=str(run.id))


def _models(past: PastRun, in_use: Lineup | None) -> Node | str:
    if (lineup := past.lineup) is None:
        return ""
    if lineup == in_use:
        return node("b", "In use")
    question = (
        f"Use the models of run {lineup.run} ({', '.join(lineup.names)}) for everyone? "
        "Training pauses until you resume it, and a VLS-GPT run in progress is cancelled. No label changes."
    )
    if in_use and in_use.p and not lineup.p:
        question += " There was no VLS-GPT model then, so chat will have none."
    label = "Use again" if in_use and is_older(in_use, lineup) else "Roll back"
    return do(label, "roll_back", {"run": str(lineup.run)}, confirm=question, style="link")
