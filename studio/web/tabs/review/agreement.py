"""The Review tab's figures: how well people agree on each slot and act, and with each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from turnwise.engine.evaluation.agreement import AgreementCounts, Pair, Subject, agreement
from turnwise.storage.db.revisions import Revision
from turnwise.storage.db.store import Store
from turnwise.storage.people import distinct_people, fold
from turnwise.storage.plurals import count
from turnwise.studio.formatting import percent, subject_words
from turnwise.studio.web.ui.nodes import Node, card, cards, empty, figure, node, note, row, table

PAIRS_READ = 1000
FEW_TURNS = 10
ABOUT = (
    "Agreed: of the turns where either person changed the slot or gave the act, those where both did the same. "
    "κ: 0 is chance, 1 is perfect. Both are from before any review."
)


def show(store: Store) -> list[Node]:
    pairs, total, waiting = (
        store.adjudication.pairs(PAIRS_READ),
        store.adjudication.pair_count(),
        store.overlap.count_awaiting_second(),
    )
    to_come = f"Awaiting a second labeler: {count(waiting, 'dialog')}." if waiting else ""
    if not pairs:
        advice = "Figures appear once two people have labeled the same dialog."
        return [
            empty(
                "Nothing labeled twice yet",
                to_come or (advice if store.overlap.settings().twice else "Set a share in Rules."),
            )
        ]
    found = agreement([(first.labels, second.labels) for first, second in pairs])
    basis = f"The figures rest on the latest {len(pairs):,}." if total > len(pairs) else ""
    summary = cards(
        card("Labeled twice", figure(count(total, "dialog")), note(f"{basis} {to_come}".strip())),
        _overall("Slots agreed", found.on_slots, "change"),
        _overall("Acts agreed", found.on_acts, "act"),
    )
    left = node("div", _by_person(pairs), _by_subject("Slot", found.slots), style="pile")
    return [summary, note(ABOUT), node("div", left, _by_subject("Act", found.acts), style="halves")]


def _overall(title: str, concord: AgreementCounts, noun: str) -> Node:
    return card(title, figure(percent(concord.raw)), note(f"κ {_kappa(concord)}, on {count(concord.used, noun)}"))


def _by_subject(title: str, concords: Mapping[Subject, AgreementCounts]) -> Node | None:
    """Those with the most differences first, since clearer guidelines would save most there."""
    rows = (
        row(
            subject_words(subject),
            ("only " if concord.used < FEW_TURNS else "") + f"{concord.used:,}",
            f"{concord.differing:,}",
            percent(concord.raw),
            _kappa(concord),
        )
        for subject, concord in sorted(concords.items(), key=lambda item: (-item[1].differing, item[0]))
    )
    return node("div", table((title, "Turns", "Differ", "Agreed", "κ"), rows), style="tally") if concords else None


def _by_person(pairs: Sequence[tuple[Revision, Revision]]) -> Node:
    shared: defaultdict[str, list[Pair]] = defaultdict(list)
    for first, second in pairs:
        shared[fold(first.author)].append((first.labels, second.labels))
        shared[fold(second.author)].append((second.labels, first.labels))
    rows = []
    for name in sorted(distinct_people(revision.author for pair in pairs for revision in pair), key=fold):
        labelings = shared[fold(name)]
        found = agreement(labelings)
        figures = (f"{percent(concord.raw)}, κ {_kappa(concord)}" for concord in (found.on_slots, found.on_acts))
        rows.append(row(name, f"{len(labelings):,}", *figures))
    return node("div", table(("Person, against the others", "Dialogs", "Slots", "Acts"), rows), style="tally")


def _kappa(concord: AgreementCounts) -> str:
    return "–" if concord.kappa is None else f"{concord.kappa:z.2f}"
