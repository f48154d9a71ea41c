"""The Review tab's figures: how well people agree on each subject, and with each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from turnwise.engine.evaluation.agreement import Agreement, AgreementCounts
from turnwise.storage.plurals import count
from turnwise.storage.records import ActKey, Intent, LabelName, Slot, Subject
from turnwise.studio.formatting import percent, subject_words
from turnwise.studio.services.access import Actor
from turnwise.studio.services.review import PersonAgreement, ReviewService
from turnwise.studio.web.ui.labels import KINDS
from turnwise.studio.web.ui.nodes import Node, card, cards, empty, figure, node, note, row, table

FEW_CASES = 10
ABOUT = (
    "Agreed: of the turns where either person changed the slot or gave the act or intent, and of the dialogs to which "
    "both gave the label, those where both did the same. κ: 0 is chance, 1 is perfect. Both are from before any review."
)


def show(review: ReviewService, actor: Actor) -> list[Node]:
    report, rules = review.agreement(actor), review.rules(actor)
    to_come = f"Awaiting a second labeler: {count(rules.awaiting_second, 'dialog')}." if rules.awaiting_second else ""
    if report is None:
        advice = "Figures appear once two people have labeled the same dialog."
        advice = advice if rules.settings.twice else "Set a share in Rules."
        return [empty("Nothing labeled twice yet", to_come or advice)]
    found = {kind: subjects for kind, subjects in _by_kind(report.overall).items() if subjects}
    basis = f"The figures rest on the latest {report.measured:,}." if report.labeled_twice > report.measured else ""
    summary = cards(
        card("Labeled twice", figure(count(report.labeled_twice, "dialog")), note(f"{basis} {to_come}".strip())),
        *(_overall(kind, _totals(report.overall)[kind]) for kind in found),
    )
    tables = node("div", *(_by_subject(*pair) for pair in found.items()), style="halves")
    return [summary, note(ABOUT), _by_person(report.people, list(found)), tables]


def _by_kind(found: Agreement) -> dict[type[Subject], Mapping[Any, AgreementCounts]]:
    return {LabelName: found.labels, Intent: found.intents, Slot: found.slots, ActKey: found.acts}


def _totals(found: Agreement) -> dict[type[Subject], AgreementCounts]:
    return {LabelName: found.on_labels, Intent: found.on_intents, Slot: found.on_slots, ActKey: found.on_acts}


def _overall(kind: type[Subject], counts: AgreementCounts) -> Node:
    basis = count(counts.used, "change" if kind is Slot else KINDS[kind].noun)
    return card(f"{KINDS[kind].title} agreed", figure(percent(counts.raw)), note(f"κ {_kappa(counts)}, on {basis}"))


def _by_subject(kind: type[Subject], subjects: Mapping[Any, AgreementCounts]) -> Node:
    """Those with the most differences first, since clearer guidelines would save most there."""
    rows = (
        row(
            subject_words(subject),
            ("only " if counts.used < FEW_CASES else "") + f"{counts.used:,}",
            f"{counts.differing:,}",
            percent(counts.raw),
            _kappa(counts),
        )
        for subject, counts in sorted(subjects.items(), key=lambda item: (-item[1].differing, item[0]))
    )
    columns = (KINDS[kind].noun.capitalize(), "Dialogs" if kind is LabelName else "Turns", "Differ", "Agreed", "κ")
    return node("div", table(columns, rows), style="tally")


def _by_person(people: Sequence[PersonAgreement], kinds: Sequence[type[Subject]]) -> Node:
    rows = []
    for person in people:
        totals = (_totals(person.agreement)[kind] for kind in kinds)
        rows.append(
            row(person.name, f"{person.dialogs:,}", *(f"{percent(one.raw)}, κ {_kappa(one)}" for one in totals))
        )
    columns = ("Person, against the others", "Dialogs", *(KINDS[kind].title for kind in kinds))
    return node("div", table(columns, rows), style="tally")


def _kappa(counts: AgreementCounts) -> str:
    return "–" if counts.kappa is None else f"{counts.kappa:z.2f}"
