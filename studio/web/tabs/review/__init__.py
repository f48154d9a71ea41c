"""The Review tab: differences to settle, flags to answer, agreement, and the team's rules."""

from collections.abc import Callable
from functools import partial

from turnwise.storage.db.flags import COMMENT_CHARACTERS, Flag
from turnwise.storage.db.store import Store
from turnwise.storage.errors import BadInput
from turnwise.storage.plurals import count
from turnwise.storage.settings import TeamSettings
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.tabs.review import adjudication, agreement, history, labelings
from turnwise.studio.web.ui.nodes import Node, empty, local_time, node, note, notice
from turnwise.studio.web.ui.views import (
    Action,
    ActionResult,
    ViewRequest,
    action_button,
    form,
    labeled,
    menu,
    paged,
    submit,
    switch,
    text_box,
    toolbar,
    view,
)

TITLE = "Review"

LISTED = 25
BLIND_CHOICES = (("None", "off"), ("Test dialogs", "test"), ("Dev and test dialogs", "dev-and-test"))


def build(studio: Studio, frame: Frame) -> None:
    store = studio.project.store
    view("review", partial(show, store), actions(store))


def show(store: Store, request: ViewRequest) -> list[Node]:
    disputes, flags = store.adjudication.dispute_count(), store.flags.count_open()
    parts: dict[str, tuple[str, Callable[[], list[Node]]]] = {
        "differences": (f"Differences ({disputes:,})", lambda: _differences(store, request, disputes)),
        "flags": (f"Flags ({flags:,})", lambda: _flags(store, request, flags)),
        "agreement": ("Agreement", lambda: agreement.show(store)),
        "rules": ("Rules", lambda: _rules(store)),
    }
    chosen = request.text("part") if request.text("part") in parts else "differences"
    buttons = [
        switch(title, {"part": part, "page": "", "dispute": ""}, on=part == chosen)
        for part, (title, _) in parts.items()
    ]
    return [toolbar(*buttons), *parts[chosen][1]()]


def actions(store: Store) -> dict[str, Action]:
    def resolve(request: ViewRequest) -> ActionResult:
        store.flags.resolve(request.number("flag"), request.who, request.text("answer"))
        return ActionResult("The flag is resolved.")

    def choose(request: ViewRequest) -> ActionResult:
        try:
            share = float(request.text("twice")) / 100
        except ValueError:
            raise BadInput("The share labeled twice must be a number from 0 to 100.") from None
        store.overlap.choose(TeamSettings(share, request.text("blind")))
        return ActionResult("The rules are saved. They apply to each dialog from when it is next opened.")

    settle, give_back = partial(adjudication.settle, store), partial(history.give_back, store)
    return {"settle": settle, "resolve": resolve, "give_back": give_back, "choose": choose}


def _differences(store: Store, request: ViewRequest, total: int) -> list[Node]:
    number = request.number("dispute")
    if dispute := store.adjudication.dispute(number):
        return adjudication.side_by_side(dispute, store.adjudication.next_dispute(number))
    nodes = [notice("Those differences no longer wait for a review.")] if number else []
    if not total:
        advice = "A dialog comes here when its two labelers differ, or an import contradicts its labels."
        return [*nodes, empty("No differences to settle", advice)]
    start, pager = paged(request, total, LISTED)
    return [*nodes, adjudication.listing(store.adjudication.disputes(start, LISTED)), *pager]


def _flags(store: Store, request: ViewRequest, total: int) -> list[Node]:
    if not total:
        return [empty("No open flags", "Annotators flag a dialog in the editor when they need a decision.")]
    start, pager = paged(request, total, LISTED)
    about = note("A flagged dialog stays out of the queue until its flags are resolved. Its id opens it in the editor.")
    return [about, *(_flag(store, flag, request.who) for flag in store.flags.open(start, LISTED)), *pager]


def _flag(store: Store, flag: Flag, who: str) -> Node:
    where = "" if flag.turn is None else f"Turn {flag.turn + 1} · "
    opening = {"data_dialog": flag.dialog_id, "data_turn": str(flag.turn or 0), "data_hint": flag.comment}
    title = toolbar(
        node("button", flag.dialog_id, style="link clipped", type="button", title="Open in the editor", **opening),
        node("p", where, node("bdi", flag.author), " · ", local_time(flag.time), style="note"),
    )
    comment = node("p", flag.comment, style="comment", dir="auto") if flag.comment else note("No comment.")
    box = text_box("answer", placeholder="Answer (optional)", aria_label="Answer", maxlength=str(COMMENT_CHARACTERS))
    answer = form("resolve", {"flag": str(flag.number)}, box, submit("Resolve", style="button"))
    if flag not in store.adjudication.visible_flags(store.overlap.task(flag.dialog_id, who, admin=True), who):
        reason = note("You were handed this dialog's second labeling, so the flag is hidden: it may reveal the first.")
        comment, answer = reason, toolbar(action_button(history.GIVE_BACK, "give_back", {"dialog": flag.dialog_id}))
        title = toolbar(node("b", flag.dialog_id, style="clipped"))
    turn = labelings.said(store.dialogs.get(flag.dialog_id).dialog.turns[flag.turn or 0])
    body = node("div", node("div", title, comment, answer, style="pile"), turn, style="halves")
    return node("section", body, style="card flag-card", data_key=str(flag.number))


def _rules(store: Store) -> list[Node]:
    team, waiting = store.overlap.settings(), store.overlap.count_awaiting_second()
    twice = text_box("twice", f"{100 * team.twice:g}", type="number", min="0", max="100", step="any", required="")
    return [
        form(
            "choose",
            {},
            labeled("Labeled twice, in %", twice),
            note(
                "A second person labels this share of the dialogs, with neither the first labels nor proposals. "
                "It includes dialogs that people have already labeled here."
                + (f" Waiting now: {count(waiting, 'dialog')}." if waiting else "")
            ),
            labeled("Labeled blind", menu("blind", BLIND_CHOICES, team.blind)),
            note("These get no proposals, so that the figures measured on them do not flatter the models."),
            submit("Save the rules"),
            style="rules",
        )
    ]
