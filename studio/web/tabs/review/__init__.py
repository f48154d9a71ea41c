"""The Review tab: differences to settle, flags to answer, agreement, and the team's rules."""

from collections.abc import Callable
from functools import partial

from turnwise.storage.db.flags import COMMENT_CHARACTERS
from turnwise.storage.errors import BadInput
from turnwise.storage.plurals import count
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.review import OpenFlag, ReviewService, TeamRules
from turnwise.studio.web.context import Studio
from turnwise.studio.web.tabs import history
from turnwise.studio.web.tabs.review import adjudication, agreement
from turnwise.studio.web.ui.labels import utterances
from turnwise.studio.web.ui.nodes import Node, empty, local_time, node, note, notice
from turnwise.studio.web.ui.views import (
    Action,
    ActionResult,
    ViewRequest,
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


def build(studio: Studio) -> None:
    review = ReviewService(studio.project)
    view("review", partial(show, review), actions(review))


def show(review: ReviewService, request: ViewRequest) -> list[Node]:
    backlog = review.backlog(request.actor)
    disputes, flags = backlog.disputes, backlog.flags
    parts: dict[str, tuple[str, Callable[[], list[Node]]]] = {
        "differences": (f"Differences ({disputes:,})", lambda: _differences(review, request, disputes)),
        "flags": (f"Flags ({flags:,})", lambda: _flags(review, request, flags)),
        "agreement": ("Agreement", lambda: agreement.show(review, request.actor)),
        "rules": ("Rules", lambda: _rules(review.rules(request.actor))),
    }
    chosen = request.text("part") if request.text("part") in parts else "differences"
    buttons = [
        switch(title, {"part": part, "page": "", "dispute": ""}, on=part == chosen)
        for part, (title, _) in parts.items()
    ]
    return [toolbar(*buttons), *parts[chosen][1]()]


def actions(review: ReviewService) -> dict[str, Action]:
    def resolve(request: ViewRequest) -> ActionResult:
        review.answer_flag(request.actor, request.number("flag"), request.text("answer"))
        return ActionResult("The flag is resolved.")

    def choose(request: ViewRequest) -> ActionResult:
        try:
            share = float(request.text("twice")) / 100
        except ValueError:
            raise BadInput("The share labeled twice must be a number from 0 to 100.") from None
        review.set_rules(request.actor, TeamSettings(share, request.text("blind")))
        return ActionResult("The rules are saved. They apply to each dialog from when it is next opened.")

    settle, give_back = partial(adjudication.settle, review), partial(history.give_back, review)
    return {"settle": settle, "resolve": resolve, "give_back": give_back, "choose": choose}


def _differences(review: ReviewService, request: ViewRequest, total: int) -> list[Node]:
    number = request.number("dispute")
    if dispute := review.dispute(request.actor, number):
        return adjudication.side_by_side(dispute, review.next_dispute(request.actor, number))
    nodes = [notice("Those differences no longer wait for a review.")] if number else []
    if not total:
        advice = "A dialog comes here when its two labelers differ, or an import contradicts its labels."
        return [*nodes, empty("No differences to settle", advice)]
    start, pager = paged(request, total, LISTED)
    return [*nodes, adjudication.listing(review.disputes(request.actor, start, LISTED)), *pager]


def _flags(review: ReviewService, request: ViewRequest, total: int) -> list[Node]:
    if not total:
        return [empty("No open flags", "Annotators flag a dialog in the editor when they need a decision.")]
    start, pager = paged(request, total, LISTED)
    about = note("A flagged dialog stays out of the queue until its flags are resolved. Its id opens it in the editor.")
    return [about, *map(_flag, review.open_flags(request.actor, start, LISTED)), *pager]


def _flag(found: OpenFlag) -> Node:
    flag = found.flag
    where = "" if flag.turn is None else f"Turn {flag.turn + 1} · "
    opening = {"data_dialog": flag.dialog_id, "data_turn": str(flag.turn or 0), "data_hint": flag.comment}
    title = toolbar(
        node("button", flag.dialog_id, style="link clipped", type="button", title="Open in the editor", **opening),
        node("p", where, node("bdi", flag.author), " · ", local_time(flag.time), style="note"),
    )
    comment = node("p", flag.comment, style="comment", dir="auto") if flag.comment else note("No comment.")
    box = text_box("answer", placeholder="Answer (optional)", aria_label="Answer", maxlength=str(COMMENT_CHARACTERS))
    answer = form("resolve", {"flag": str(flag.number)}, box, submit("Resolve", style="button"))
    if found.is_hidden:
        reason = note("You were handed this dialog's second labeling, so the flag is hidden: it may reveal the first.")
        comment, answer = reason, toolbar(history.give_back_button(flag.dialog_id))
        title = toolbar(node("b", flag.dialog_id, style="clipped"))
    body = node("div", node("div", title, comment, answer, style="pile"), utterances(found.turn), style="halves")
    return node("section", body, style="card flag-card", data_key=str(flag.number))


def _rules(rules: TeamRules) -> list[Node]:
    team, waiting = rules.settings, rules.awaiting_second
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
