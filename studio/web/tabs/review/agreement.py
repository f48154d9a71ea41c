"""The Review tab's figures: how well people agree on each slot and act, and with each other."""

from collections.abc import Mapping, Sequence

from turnwise.engine.evaluation.agreement import AgreementCounts, Subject
from turnwise.storage.plurals import count
from turnwise.studio.formatting import percent, subject_words
from turnwise.studio.services.access import Actor
from turnwise.studio.services.review import PersonAgreement, ReviewService
from turnwise.studio.web.ui.nodes import Node, card, cards, empty, figure, node, note, row, table

FEW_TURNS = 10
ABOUT = (
    "Agreed: of the turns where either person changed the slot or gave the act, those where both did the same. "
    "κ: 0 is chance, 1 is perfect. Both are from before any review."
)


def show(review: ReviewService, actor: Actor) -> list[Node]:
    report, rules = review.agreement(actor), review.rules(actor)
    to_come = f"Awaiting a second labeler: {count(rules.awaiting_second, 'dialog')}." if rules.awaiting_second else ""
    if report is None:
        advice = "Figures appear once two people have labeled the same dialog."
        advice = advice if rules.settings.twice else "Set a share in Rules."
        return [empty("Nothing labeled twice yet", to_come or advice)]
    found = report.overall
    basis = f"The figures rest on the latest {report.measured:,}." if report.labeled_twice > report.measured else ""
    summary = cards(
        card("Labeled twice", figure(count(report.labeled_twice, "dialog")), note(f"{basis} {to_come}".strip())),
        _overall("Slots agreed", found.on_slots, "change"),
        _overall("Acts agreed", found.on_acts, "act"),
    )
    left = node("div", _by_person(report.people), _by_subject("Slot", found.slots), style="pile")
    return [summary, note(ABOUT), node("div", left, _by_subject("Act", found.acts), style="halves")]


def _overall(title: str, counts: AgreementCounts, noun: str) -> Node:
    return card(title, figure(percent(counts.raw)), note(f"κ {_kappa(counts)}, on {count(counts.used, noun)}"))


def _by_subject(title: str, subjects: Mapping[Subject, AgreementCounts]) -> Node | None:
    """Those with the most differences first, since clearer guidelines would save most there."""
    rows = (
        row(
            subject_words(subject),
            ("only " if counts.used < FEW_TURNS else "") + f"{counts.used:,}",
            f"{counts.differing:,}",
            percent(counts.raw),
            _kappa(counts),
        )
        for subject, counts in sorted(subjects.items(), key=lambda item: (-item[1].differing, item[0]))
    )
    return node("div", table((title, "Turns", "Differ", "Agreed", "κ"), rows), style="tally") if subjects else None


def _by_person(people: Sequence[PersonAgreement]) -> Node:
    rows = []
    for person in people:
        both = (person.agreement.on_slots, person.agreement.on_acts)
        figures = (f"{percent(counts.raw)}, κ {_kappa(counts)}" for counts in both)
        rows.append(row(person.name, f"{person.dialogs:,}", *figures))
    return node("div", table(("Person, against the others", "Dialogs", "Slots", "Acts"), rows), style="tally")


def _kappa(counts: AgreementCounts) -> str:
    return "–" if counts.kappa is None else f"{counts.kappa:z.2f}"
