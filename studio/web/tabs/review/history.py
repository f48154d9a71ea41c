"""One dialog's flags and revisions, any of which can be restored. Its id is the view's parameter `history`."""

from collections.abc import Mapping, Sequence

from turnwise.storage.db.flags import Flag
from turnwise.storage.db.overlap import ASIDE
from turnwise.storage.db.revisions import Revision, is_same
from turnwise.storage.db.store import Store
from turnwise.storage.differences import Labeling, differences, gaps
from turnwise.storage.errors import BadInput
from turnwise.storage.people import same_person
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog, Labels, Provenance
from turnwise.studio.formatting import authors, duration
from turnwise.studio.web.context import Studio
from turnwise.studio.web.tabs.review import labelings
from turnwise.studio.web.ui.nodes import Node, empty, local_time, node, note, row, table
from turnwise.studio.web.ui.views import (
    Action,
    ActionResult,
    ViewRequest,
    action_button,
    link_button,
    tab_link,
    toolbar,
)

CHANGES_LISTED = 12
GIVE_BACK = "Give the second labeling back"
DEEDS = {
    "save": "Saved by",
    "import": "Imported",
    "held": "Imported, and held for review",
    "second": "Second labeling by",
    "review": "Settled by",
    "restore": "Restored by",
    "clear": "Labels of a removed name cleared by",
}


def show(studio: Studio, request: ViewRequest) -> list[Node]:
    store, name, is_admin = studio.project.store, request.text("history"), studio.is_admin(request.who)
    task = store.overlap.task(name, request.who, admin=is_admin)
    editor = node("button", "Open in the editor", style="button", type="button", data_dialog=name)
    nodes = [toolbar(node("h2", "History of ", node("bdi", name)), editor)]
    if flags := store.adjudication.visible_flags(task, request.who):
        nodes.append(
            table(("Flag", "Raised by", "", "Comment"), (_flag(flag, request.who, is_admin) for flag in flags))
        )
    if task.second:
        hidden = empty("Hidden for now", "Two people label this dialog, and neither sees the other's work.")
        return [
            *nodes,
            hidden,
            *([toolbar(action_button(GIVE_BACK, "give_back", {"dialog": name}))] if is_admin else []),
        ]
    revisions = store.revisions.history(name)
    if not revisions:
        return [*nodes, empty("No revisions yet", "Each save and each import of labels adds one.")]

    dialog, head, settled = task.stored.dialog, task.stored.revision, store.adjudication.settlements(name)
    parents = {revision.number: revision.labels for revision in revisions}
    entries = []
    for place, revision in enumerate(revisions, 1):
        # A second labeling starts from nothing, so it says more against the labels that were current by then.
        earlier = [other.number for other in revisions[: place - 1] if other.kind not in ASIDE]
        before = parents.get(earlier[-1] if revision.kind == "second" and earlier else revision.parent)
        is_shown = request.text("revision") == str(revision.number)
        controls = [
            link_button(
                "Hide labels" if is_shown else "Show labels", {"revision": "" if is_shown else str(revision.number)}
            ),
            *_offers(revision, place, dialog, head, settled, is_admin=is_admin),
        ]
        title = toolbar(node("b", f"{place}. {_deed(revision)}"), _facts(revision, settled), *controls)
        body = [_conversation(dialog, revision.labels)] if is_shown else _changes(before, revision)
        entries.append(node("section", title, *body, style="card revision", data_key=str(revision.number)))
    return [*nodes, *reversed(entries)]


def actions(studio: Studio) -> dict[str, Action]:
    store = studio.project.store

    def restore(request: ViewRequest) -> ActionResult:
        name, number = request.text("history"), request.number("source")
        if store.overlap.task(name, request.who, admin=studio.is_admin(request.who)).second:
            raise BadInput("Two people label this dialog, so its revisions are hidden from you for now.")
        if any(revision.number == number and revision.kind in ASIDE for revision in store.revisions.history(name)):
            studio.require_admin(request.who)
        store.adjudication.restore(name, number, author=request.who, base_revision=request.number("base"))
        return ActionResult("Those labels are current again. Every other revision is kept.", {"revision": ""})

    def resolve_flag(request: ViewRequest) -> ActionResult:
        number = request.number("flag_number")
        own = (
            flag.number
            for flag in store.flags.of_dialog(request.text("history"))
            if same_person(flag.author, request.who)
        )
        if number not in own:
            studio.require_admin(request.who)
        store.flags.resolve(number, request.who)
        return ActionResult("The flag is resolved.")

    def give_back_as_admin(request: ViewRequest) -> ActionResult:
        studio.require_admin(request.who)
        return give_back(store, request)

    return {"restore": restore, "resolve_flag": resolve_flag, "give_back": give_back_as_admin}


def give_back(store: Store, request: ViewRequest) -> ActionResult:
    store.overlap.give_back(request.text("dialog"), request.who)
    return ActionResult("Someone else will make the second labeling. You now see the dialog's labels and flags.")


def _flag(flag: Flag, who: str, is_admin: bool) -> Node:
    state: Node | str = "Open"
    if flag.resolved_by is not None:
        state = f"Resolved by {flag.resolved_by}"
    elif is_admin or same_person(flag.author, who):
        state = action_button("Resolve", "resolve_flag", {"flag_number": str(flag.number)}, style="link")
    return row(
        "Whole dialog" if flag.turn is None else f"Turn {flag.turn + 1}",
        node("span", node("bdi", flag.author), ", ", local_time(flag.time)),
        state,
        node(
            "div",
            node("p", flag.comment, style="comment", dir="auto"),
            node("p", "Answer: ", node("bdi", flag.answer), style="note") if flag.answer else None,
        ),
    )


def _deed(revision: Revision) -> str:
    if revision.kind not in ("import", "held"):
        return f"{DEEDS[revision.kind]} {revision.author}"
    people = authors(revision.labels)
    return DEEDS[revision.kind] + (f" (labeled by {people})" if people else "")


def _facts(revision: Revision, settled: Mapping[int, Provenance]) -> Node:
    models = ", ".join(dict.fromkeys(proposal.model for proposal in revision.proposals if proposal))
    reviewer = settled[revision.number].author if revision.number in settled else ""
    facts = (
        revision.seconds is not None and f"took {duration(revision.seconds)}",
        "blind" if revision.blind else models and f"proposed by {models}",
        reviewer and f"reviewed by {reviewer}",
    )
    return node("p", local_time(revision.time), *(f" · {fact}" for fact in facts if fact), style="note")


def _offers(
    revision: Revision, place: int, dialog: Dialog, head: int, settled: Mapping[int, Provenance], *, is_admin: bool
) -> list[Node]:
    if revision.number == head:
        return [node("span", "Current", style="current")]
    offers = []
    if revision.kind in ASIDE and revision.number not in settled:
        review = tab_link("Review", "Review", {"dispute": str(revision.number)})
        offers.append(review if is_admin else note("Awaits review"))
    if all(map(is_same, revision.labels, dialog.turns)):
        offers.append(note("Same as the current labels"))
    elif is_admin or revision.kind not in ASIDE:
        question = f"Make revision {place} current? The labels that it replaces stay in the history."
        offers.append(
            action_button("Restore", "restore", {"source": str(revision.number), "base": str(head)}, confirm=question)
        )
    return offers


def _changes(before: Labeling | None, revision: Revision) -> list[Node]:
    labels = revision.labels
    before = before or [Labels()] * len(labels)
    found = differences(before, labels, exact=True)
    lines = [
        node(
            "div",
            note(labelings.turn_words(each.turns)),
            labelings.side(each, each.ours),
            "→",
            labelings.side(each, each.theirs),
            style="chips",
        )
        for each in found[:CHANGES_LISTED]
    ]
    if len(found) > CHANGES_LISTED:
        lines.append(note(f"And {count(len(found) - CHANGES_LISTED, 'more change')}."))
    if filled := gaps(before, labels):
        lines.append(note(f"Labels {count(len(filled), 'turn')}."))
    if revision.kind not in ASIDE and (emptied := gaps(labels, before)):
        lines.append(note(f"Takes labels off {count(len(emptied), 'turn')}."))
    return lines or [note("No differences.")]


def _conversation(dialog: Dialog, labels: Sequence[Labels]) -> Node:
    rows = []
    for number, (turn, before, own) in enumerate(
        zip(dialog.turns, labelings.states_before(labels), labels, strict=True), 1
    ):
        chips = [chip for _, chip in labelings.turn_chips(before, own)]
        shown = node("div", *chips, note("No state labeled") if own.state is None else None, style="chips")
        rows.append(node("div", note(str(number)), labelings.said(turn), shown, style="compared"))
    return node("div", *rows)
