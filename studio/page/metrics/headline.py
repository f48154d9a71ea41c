"""The figures at the top of the Metrics tab. Each says how many dialogs it rests on."""

from turnwise.engine.jobs.blind import BlindFigure
from turnwise.storage.plurals import count
from turnwise.storage.runs import Point
from turnwise.studio.page import figures
from turnwise.studio.page.metrics.dashboard import Board
from turnwise.studio.page.metrics.pace import HOUR, Pace
from turnwise.studio.page.panel import Node, bar, card, cards, figure, note
from turnwise.studio.page.wording import MODEL_NAMES, duration, percent

# Under this many dialogs, a figure moves by ten points or so from chance alone.
FEW_DIALOGS = 20


def work_cards(board: Board, *, blind_is_on: bool) -> Node:
    accepted = figures.accepted_unchanged(board.edits)
    basis = f"Last {count(accepted.dialogs, 'dialog')}. Accepting unread also scores 100%."
    return cards(
        _progress(board),
        _pace(board.team),
        card(
            "Accepted unchanged",
            figure(percent(accepted.share)),
            note(basis if accepted.dialogs else "No dialog has been labeled from proposals yet."),
        ),
        _blind(board.blind, is_on=blind_is_on),
    )


def model_cards(board: Board) -> list[Node]:
    return [_model(name, board.learning.served.get(model)) for model, name in MODEL_NAMES.items()]


def caution(dialogs: int) -> str:
    return " Too few to trust." if dialogs < FEW_DIALOGS else ""


def _progress(board: Board) -> Node:
    totals, left, words = board.totals, board.seconds_of_work, []
    if board.seconds_waiting:
        words.append(f"{count(board.seconds_waiting, 'second labeling')} to do.")
    if left:
        people = sum(pace.last_hour > 0 for pace in board.people.values())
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


def _blind(blind: BlindFigure, *, is_on: bool) -> Node:
    if blind.dialogs:
        words = f"On {count(blind.dialogs, 'dialog')} labeled without proposals.{caution(blind.dialogs)}"
        if blind.outdated:
            words += f" {blind.outdated:,} scored with earlier models."
    elif blind.waiting:
        words = f"{count(blind.waiting, 'dialog')} to be scored, once there is a model."
    elif is_on:
        words = "No dialog has been labeled blind yet."
    else:
        words = "Blind labeling is off. An admin can turn it on in the Review tab."
    return card("Edits saved on blind labels", figure(percent(blind.edits.saved)), note(words))


def _model(name: str, point: Point | None) -> Node:
    if point is None:
        return card(f"Edits saved: {name}", figure(percent(None)), note("Not measured yet."))
    basis = f"On {count(point.dialogs, 'unseen dialog')}, with {point.labeled:,} to learn from.{caution(point.dialogs)}"
    return card(f"Edits saved: {name}", figure(percent(point.value)), note(basis))
