"""The tables of the Metrics tab: accuracy by subject, confusions with their dialogs, and each annotator's pace."""

import time
from collections.abc import Mapping, Sequence
from json import dumps

from turnwise.engine.evaluation.error_analysis import Accuracy, Case, Confusion
from turnwise.storage.plurals import count
from turnwise.storage.records import LabelName, Slot, Subject
from turnwise.studio.formatting import absence, ago, duration, percent, subject_words
from turnwise.studio.services.metrics import PACE_WINDOW, Pace, Validation
from turnwise.studio.web.tabs.metrics.headline import caution
from turnwise.studio.web.ui.labels import KINDS, Kind, place_of, quoted
from turnwise.studio.web.ui.nodes import Node, bar, card, clipped, empty, node, note, row, table
from turnwise.studio.web.ui.views import ViewRequest, link_button, menu, toolbar

ROWS = 8
MOST_ROWS = 200
LONGEST_QUOTE = 200
# What each kind's accuracy is counted over, unless it is the turns where the label or the proposal has it.
COUNTED = {Slot: "the turns where the label or the proposal changes it", LabelName: "the dialogs that have it"}


def mistakes(validation: Validation, request: ViewRequest) -> list[Node]:
    if not validation.dialogs:
        advice = "Appear when proposals have been measured on validation dialogs."
        return [empty("Accuracy by slot, and confusions", advice)]
    present = {type(each.subject) for each in validation.accuracies} or {Slot}
    kinds = {kind.title.lower(): kind for subject, kind in KINDS.items() if subject in present}
    kind = kinds.get(request.text("kind")) or next(iter(kinds.values()))
    accuracies = [each for each in validation.accuracies if isinstance(each.subject, kind.layer.subject)]
    chosen = next((each.subject for each in accuracies if dumps(each.subject) == request.text("subject")), None)
    confusions = [
        each
        for each in validation.confusions
        if isinstance(each.subject, kind.layer.subject) and chosen in (None, each.subject)
    ]
    withheld = validation.withheld
    basis = f"Proposals of run {validation.run}, on {count(validation.dialogs, 'validation dialog')}."
    choice = menu("kind", [(each.title, key) for key, each in kinds.items()], kind.title.lower(), aria_label="Layer")
    return [
        toolbar(choice, note(basis + caution(validation.dialogs))),
        node(
            "div",
            _accuracy_card(kind, accuracies, chosen, request),
            _confusion_card(kind.noun, confusions, chosen, request),
            style="card-pair",
        ),
        *([note(f"Confusions leave out {count(withheld, 'dialog')} being labeled twice.")] if withheld else []),
    ]


def annotators(people: Mapping[str, Pace]) -> Node:
    now = time.time()
    rows = (
        row(
            clipped(name),
            f"{pace.labeled:,}",
            f"{pace.last_hour:,}",
            "–" if pace.seconds_a_dialog is None else duration(pace.seconds_a_dialog),
            f"{pace.corrections:,}",
            duration(pace.seconds),
            ago(now - (pace.last_save or now)),
        )
        for name, pace in people.items()
    )
    columns = ("Annotator", "Labeled", "Last hour", "Per dialog", "Corrections", "Active for", "Last save")
    basis = f"The time per dialog is the mean of a person's last {PACE_WINDOW}, without long pauses."
    return card("Pace by annotator", table(columns, rows), note(basis))


def _accuracy_card(kind: Kind, accuracies: Sequence[Accuracy], chosen: Subject | None, request: ViewRequest) -> Node:
    noun, mistakes = kind.noun, ("Missed", "Extra", "Wrong value")[: 3 if kind.layer.is_mapping else 2]
    title = f"Accuracy by {noun}"
    if not accuracies:
        return card(title, note(f"These dialogs have no {noun}s."))
    shown, more = _shortened(len(accuracies), "all_subjects", request)
    rows = (
        row(
            link_button(
                subject_words(each.subject),
                {"subject": "" if each.subject == chosen else dumps(each.subject), "confusion": ""},
                style="link clipped",
            ),
            node("span", bar(each.share), percent(each.share), style="share"),
            f"{each.right:,} of {each.right + each.wrong:,}",
            *(f"{number:,}" for number in (each.missed, each.spurious, each.mistaken)[: len(mistakes)]),
            aria_current=str(each.subject == chosen).lower(),
            title=f"{subject_words(each.subject)}, in {count(each.dialogs, 'dialog')}",
        )
        for each in accuracies[:shown]
    )
    columns = (noun.capitalize(), "Accuracy", "Right", *mistakes)
    counted = COUNTED.get(kind.layer.subject, "the turns where the label or the proposal has it")
    words = f"Over {counted}. The most edits come first."
    return card(title, note(words), table(columns, rows), more)


def _confusion_card(noun: str, confusions: Sequence[Confusion], chosen: Subject | None, request: ViewRequest) -> Node:
    if chosen:
        scope = toolbar(note(f"Only {subject_words(chosen)}."), link_button(f"Show every {noun}", {"subject": ""}))
    else:
        scope = note("Choose one to see its dialogs.")
    if not confusions:
        return card("Commonest confusions", scope if chosen else None, note("None in these dialogs."))
    shown, more = _shortened(len(confusions), "all_confusions", request)
    rows = []
    for each in confusions[:shown]:
        key = dumps([each.subject, each.labeled, each.proposed])
        is_open = key == request.text("confusion")
        unit = "dialog" if isinstance(each.subject, LabelName) else "turn"
        opener = node("button", count(len(each.cases), unit), style="link opener", aria_expanded=dumps(is_open))
        sides = (_value(each.labeled, each.subject), _value(each.proposed, each.subject))
        subject = clipped(subject_words(each.subject))
        rows.append(row(subject, *sides, opener, data_set=dumps({"confusion": "" if is_open else key})))
        if is_open:
            rows.append(node("tr", node("td", *_cases(each.cases), colspan="4"), style="cases"))
    return card("Commonest confusions", scope, table((noun.capitalize(), "Label", "Proposed", "Where"), rows), more)


def _cases(cases: Sequence[Case]) -> list[Node]:
    links = []
    for case in cases[:MOST_ROWS]:
        subject, (where, turn) = case.subject, place_of(case.subject, case.dialog, case.turn)
        sides = f"Label: {case.labeled or absence(subject)}. Proposed: {case.proposed or absence(subject)}."
        link = node(
            "button",
            node("bdi", case.dialog.id),
            f", {where.lower()}",
            style="link",
            data_dialog=case.dialog.id,
            data_turn=str(turn),
            data_hint=f"{where}, {subject_words(subject)}. {sides}",
        )
        quote = node("p", quoted(subject, case.dialog.turns[case.turn])[:LONGEST_QUOTE], dir="auto")
        links.append(node("div", toolbar(link, note(sides) if KINDS[type(subject)].layer.is_mapping else None), quote))
    return links


def _shortened(total: int, parameter: str, request: ViewRequest) -> tuple[int, Node | None]:
    """How many rows to show, and the button for more or fewer."""
    if total <= ROWS:
        return total, None
    if request.text(parameter):
        return MOST_ROWS, toolbar(link_button("Show fewer", {parameter: ""}))
    label = f"Show all {total:,}" if total <= MOST_ROWS else f"Show the first {MOST_ROWS} of {total:,}"
    return ROWS, toolbar(link_button(label, {parameter: "on"}))


def _value(value: str | None, subject: Subject) -> Node:
    if value is None:
        return node("span", "various", style="no-value")
    if value:
        return clipped(value)
    return node("span", absence(subject), style="no-value")
