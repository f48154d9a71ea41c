"""The Review tab's differences: the dialogs that wait, and one of them with its two labelings side by side."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from turnwise.storage.db.adjudication import Dispute
from turnwise.storage.differences import Difference, gaps, label_gaps
from turnwise.storage.layers import labels_of
from turnwise.storage.plurals import count
from turnwise.storage.records import Labels, Turn
from turnwise.studio.formatting import authors, subject_words
from turnwise.studio.services.review import ReviewService, digest_of
from turnwise.studio.web.ui.labels import (
    label_chips,
    side,
    states_before,
    turn_chips,
    turn_words,
    utterances,
    whole_row,
)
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
    names = _names(dispute)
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
    rows += _compared(dispute, names)
    buttons = toolbar(
        submit("Settle as chosen"),
        action_button("Keep all current", "settle", shown | {"whole": "current"}),
        action_button("Take all on the right", "settle", shown | {"whole": "other"}),
        note("Space picks the left side and → the right. Tab goes on, and Enter settles."),
    )
    turns = gaps(dialog, other)
    filled = " and ".join([*([count(len(turns), "turn")] if turns else []), *label_gaps(dialog, other)])
    gap_words = f"The right side fills gaps in {filled}. Only “Keep all current” leaves them open."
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


def _compared(dispute: Dispute, names: tuple[str, str]) -> list[Node]:
    """A row for the dialog's labels, if either side has any, and one for each turn."""
    dialog, other, found = dispute.stored.dialog, dispute.other, dispute.differences
    choices = [(each, _choice(place, each, names)) for place, each in enumerate(found)]
    rows = []
    if dialog.labels or other.labels:
        left, right = label_chips(dialog), label_chips(other)
        whole = {each.subject[0]: choice for each, choice in choices if not each.turns}
        same = [chip for name, chip in left.items() if name in right and name not in whole]
        only = ([one[name] for name in one if name not in two] for one, two in ((left, right), (right, left)))
        rows.append(whole_row(_verdicts(whole.values(), same, *only)))
    sides = zip(dialog.turns, other.turns, states_before(dialog.turns), states_before(other.turns), strict=True)
    for number, (turn, theirs, before, their_before) in enumerate(sides):
        contested = {each.subject for each in found if number in each.turns}
        common = turn_chips(before, _layers_of(turn, theirs, shared=True))
        verdicts = _verdicts(
            [choice for each, choice in choices if each.turns and each.turns.start == number],
            [chip for subject, chip in common if subject not in contested],
            [chip for _, chip in turn_chips(before, _layers_of(turn, theirs, shared=False))],
            [chip for _, chip in turn_chips(their_before, _layers_of(theirs, turn, shared=False))],
        )
        rows.append(node("div", note(str(number + 1)), utterances(turn), verdicts, style="compared"))
    return rows


def _verdicts(choices: Iterable[Node], *undisputed: Sequence[Node]) -> Node:
    """A row's choices, and then the chips that both sides have, that only the left has, and that only the right has."""
    groups = zip(("Same in both", "Only on the left", "Only on the right"), undisputed, strict=True)
    rest = (node("div", note(title), *chips, style="chips agreed") for title, chips in groups if chips)
    return node("div", *choices, *rest, style="verdicts")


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


def _layers_of(one: Labels | Turn, other: Labels | Turn, *, shared: bool) -> Labels:
    """One turn's labels in the layers that the other has too, or else in those that it lacks."""
    theirs = labels_of(other)
    return Labels(**{name: label for name, label in labels_of(one).items() if (theirs[name] is not None) == shared})


def _names(dispute: Dispute) -> tuple[str, str]:
    """Whose the current labels are, and whose the others."""
    other, ours = dispute.other, authors(dispute.stored.dialog) or "an import"
    if other.kind == "second":
        return ours, other.author
    return ours, f"an import ({people})" if (people := authors(other)) else "an import"
