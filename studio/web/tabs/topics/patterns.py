"""The slots and acts that the agents' recurring sentences suggest, each to be accepted with Enter."""

from collections.abc import Sequence

from turnwise.storage.plurals import count
from turnwise.storage.topics import Pattern
from turnwise.studio.services.topics import Overview, TopicService
from turnwise.studio.web.ui.nodes import Node, empty, node, note
from turnwise.studio.web.ui.views import Action, ActionResult, ViewRequest, action_button, form, submit, text_box

PARTS = {"slots": "slot", "acts": "act"}
CHARACTERS_SHOWN = 160
ABOUT = {
    "slots": "Agents keep asking for these. Accepting one adds the slot, and the act that asks for it.",
    "acts": "Agents keep saying these. Accepting one adds the act.",
}
KEYS = "The editor then proposes it. Press Enter to accept the highlighted one, after changing its name if you like."
KINDS = {
    **{"email": "an e-mail address", "date": "a date", "weekday": "a weekday", "time": "a time", "amount": "a sum"},
    **{"address": "an address", "phone": "a phone number", "digits": "a long number", "code": "a code"},
    **{"place": "a place", "name": "a person's name", "title": "a proper name", "number": "a number"},
}


def actions(service: TopicService) -> dict[str, Action]:
    def accept_pattern(request: ViewRequest) -> ActionResult:
        service.accept_pattern(request.actor, request.number("pattern"), request.text("name"))
        return ActionResult()

    def dismiss_pattern(request: ViewRequest) -> ActionResult:
        service.dismiss_pattern(request.actor, request.number("pattern"))
        return ActionResult()

    return {"accept_pattern": accept_pattern, "dismiss_pattern": dismiss_pattern}


def of(overview: Overview, part: str) -> list[Pattern]:
    """The part's patterns that were not dismissed."""
    wanted = (each for each in overview.grouping.patterns if bool(each.slot) == (part == "slots"))
    return [each for each in wanted if each.decision != "dismissed"]


def show(overview: Overview, part: str) -> list[Node]:
    if not (found := of(overview, part)):
        return [empty(f"No {part} to suggest", "They come from sentences that agents say to several customers.")]
    chips = (node("span", each.name, style="chip", dir="auto") for each in found if each.decision == "accepted")
    accepted = node("div", *chips, style="chips")
    if accepted["children"]:
        accepted["children"].insert(0, node("span", "Accepted", style="accepted"))
    waiting = [each for each in found if each.decision == "open"]
    rows = (_row(each, overview.quotes[each.id], is_first=each is waiting[0]) for each in waiting)
    return [note(f"{ABOUT[part]} {KEYS}"), accepted, node("div", *rows, style="patterns")]


def _row(pattern: Pattern, quotes: Sequence[tuple[str, str]], *, is_first: bool) -> Node:
    """The first row's key differs, so that one which moves up to there is made anew, and takes the focus."""
    about = {"pattern": str(pattern.id)}
    name = text_box("name", pattern.name, required="", aria_label="Name", **({"autofocus": ""} if is_first else {}))
    lines = (
        node(
            "li",
            node("bdi", said[:CHARACTERS_SHOWN]),
            node("small", reply[:CHARACTERS_SHOWN], dir="auto") if pattern.slot and reply else None,
        )
        for said, reply in (quotes if pattern.slot else dict(quotes).items())
    )
    row = form(
        "accept_pattern",
        about,
        node("div", name, note(f"In {count(pattern.dialogs, 'dialog')}. {_takes(pattern)}")),
        node("ul", *lines),
        node("div", submit("Accept", style="button"), action_button("Dismiss", "dismiss_pattern", about, style="link")),
        style="pattern",
    )
    row["attributes"] |= {"data-key": "first" if is_first else "", "aria-label": pattern.name}
    return row


def _takes(pattern: Pattern) -> str:
    if not (spec := pattern.spec):
        return ""
    return f"Takes {', '.join(spec.values) or KINDS.get(spec.kind, 'any text')}."
