"""The Review tab's differences: the dialogs that wait, and one of them with its two labelings side by side."""

from collections.abc import Sequence
from itertools import takewhile

from turnwise.storage.db.adjudication import Dispute
from turnwise.storage.differences import Difference, gaps
from turnwise.storage.plurals import count
from turnwise.storage.records import Labels, Turn
from turnwise.studio.formatting import authors, subject_words
from turnwise.studio.services.review import ReviewService, digest_of
from turnwise.studio.web.ui.labels import side, states_before, turn_chips, turn_words, utterances
from turnwise.studio.web.ui.nodes import Node, local_time, node, note, notice, row, table
from turnwise.studio.web.ui.views import (
    ActionResult,
    ViewRequest,
    action_button,
    form,
    link_button,
    submit,
    tab_link,
    toolbar,
)


def listing(disputes: Sequence[Dispute]) -> Node:
    rows = []
    for dispute in disputes:
        found, other = dispute.differences, dispute.other
        subjects = ", ".join(dict.fromkeys(subject_words(each.subject) for each in found))
        rows.append(
            row(
                link_button(other.dialog_id, {"dispute": str(other.number)}, style="link clipped"),
                *(node("span", name, style="clipped") for name in _names(dispute)),
                local_time(other.time),
                f"{len(found):,}",
                node("span", subjects, style="brief", title=subjects),
                data_key=str(other.number),
            )
        )
    return table(("Dialog", "Current labels", "Against", "Since", "Differences", "In"), rows)


def side_by_side(dispute: Dispute, following: int | None) -> list[Node]:
    dialog, other, found = dispute.stored.dialog, dispute.other, dispute.differences
    names, filled = _names(dispute), gaps(dialog, other)
    shown = {"dispute": str(other.number), "base": str(dispute.stored.revision), "digest": digest_of(dispute)}
    top = toolbar(
        node("h2", node("bdi", dialog.id)),
        note(count(len(found), "difference")),
        tab_link("History", "Browse", {"history": dialog.id}),
        node("button", "Open in the editor", style="link", type="button", data_dialog=dialog.id),
        link_button("Skip", {"dispute": str(following)}) if following else None,
    )
    titles = (node("b", "Current: ", node("bdi", names[0])), node("b", "Against: ", node("bdi", names[1])))
    rows = [node("div", node("span"), node("span"), *titles, style="compared titles")]
    befores = states_before(dialog.turns), states_before(other.turns)
    for number, (turn, theirs, before, their_before) in enumerate(
        zip(dialog.turns, other.turns, *befores, strict=True)
    ):
        here = [_choice(place, each, names) for place, each in enumerate(found) if each.turns.start == number]
        contested = {each.subject for each in found if number in each.turns}
        common = Labels(
            turn.state if theirs.state is not None else None, turn.acts if theirs.acts is not None else None
        )
        groups = {
            "Same in both": [each for each in turn_chips(before, common) if each[0] not in contested],
            "Only on the left": turn_chips(before, _only_in(turn, theirs)),
            "Only on the right": turn_chips(their_before, _only_in(theirs, turn)),
        }
        rest = (
            node("div", note(title), *(chip for _, chip in chips), style="chips agreed")
            for title, chips in groups.items()
            if chips
        )
        verdicts = node("div", *here, *rest, style="verdicts")
        rows.append(node("div", note(str(number + 1)), utterances(turn), verdicts, style="compared"))
    buttons = toolbar(
        submit("Settle as chosen"),
        action_button("Keep all current", "settle", shown | {"whole": "current"}),
        action_button("Take all on the right", "settle", shown | {"whole": "other"}),
        note("Space picks the left side and → the right. Tab goes on, and Enter settles."),
    )
    gap_words = f"The right side fills gaps in {count(len(filled), 'turn')}. Only “Keep all current” leaves them open."
    body = form("settle", shown | {"whole": ""}, node("div", *rows, style="contested"), buttons, style="settling")
    return [top, *([notice(gap_words)] if filled else []), body]


def settle(review: ReviewService, request: ViewRequest) -> ActionResult:
    chosen = takewhile(bool, (request.text(f"choice-{place}") for place in range(len(request.params))))
    settled = review.settle(
        request.actor,
        request.number("dispute"),
        request.text("whole") or list(chosen),
        digest=request.text("digest"),
        base_revision=request.number("base"),
    )
    return ActionResult(f"Settled {settled.dialog_id}.", {"dispute": str(settled.next or "")})


def _choice(place: int, difference: Difference, names: tuple[str, str]) -> Node:
    turns = turn_words(difference.turns)
    focus = {"current": {"autofocus": ""}} if place == 0 else {}
    options = (
        node(
            "label",
            node("input", type="radio", name=f"choice-{place}", value=value, required="", **focus.get(value, {})),
            side(difference, values),
            note(turns.lower()) if len(difference.turns) > 1 else None,
            style="choosable",
            title=name,
        )
        for value, values, name in zip(("current", "other"), (difference.ours, difference.theirs), names, strict=True)
    )
    about = f"{turns}, {subject_words(difference.subject)}"
    return node("div", *options, style="choice", role="radiogroup", aria_label=about)


def _only_in(one: Labels | Turn, other: Labels | Turn) -> Labels:
    """The kinds of label that one turn has and the other lacks."""
    return Labels(one.state if other.state is None else None, one.acts if other.acts is None else None)


def _names(dispute: Dispute) -> tuple[str, str]:
    """Whose the current labels are, and whose the others."""
    other, ours = dispute.other, authors(dispute.stored.dialog.turns) or "an import"
    if other.kind == "second":
        return ours, other.author
    return ours, f"an import ({people})" if (people := authors(other.turns)) else "an import"
