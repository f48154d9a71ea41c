"""Slots and acts that the schema allows and no label has used, beside others that have been learned well."""

import random

import pytest

from tests.engine.sdm.ferries import dialog
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import ActKey, Dialog, Slot, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

START, END, BOAT = (Slot("hire", name) for name in ("start_date", "handback_date", "boat"))
ONTOLOGY = Ontology(Schema({START: SlotSpec(kind="date"), END: SlotSpec(kind="date"), BOAT: SlotSpec()}))


def fitted(closing):
    draw = random.Random(0)
    dialogs = []
    for number in range(30):
        boat, date = draw.choice(["canoe", "punt"]), f"{draw.choice(['May', 'June'])} {draw.randrange(4, 20)}th"
        turns = (
            ("Hello", "Which boat would you like?", {}, "hire request boat"),
            (f"A {boat}", f"Which start date would you like? {closing}", {BOAT: boat}, "hire request start_date"),
            (f"On {date}", "Booked.", {START: date}, "hire book"),
        )
        dialogs.append(dialog(str(number), *turns))
    return Sdm.fit(dialogs, ONTOLOGY)


@pytest.fixture(scope="module")
def model():
    return fitted("")


@pytest.mark.parametrize(
    ("system", "user", "state"),
    [
        ("Which start date would you like?", "On May 4th", {START: "May 4th"}),
        ("Which handback date would you like?", "On May 9th", {END: "May 9th"}),
        ("Which start date would you like?", "On May 4th, handback on May 9th", {START: "May 4th", END: "May 9th"}),
    ],
)
def test_a_slot_with_no_labels_takes_the_value_that_it_is_named_for(model, system, user, state):
    turns = Turn("A punt", system, {BOAT: "punt"}, ()), Turn(user, "Booked.")
    assert model.propose(Dialog("d", turns), ONTOLOGY)[1].state == {BOAT: "punt", **state}


def test_a_known_verb_takes_a_new_slot_unless_the_labels_passed_it_over(model):
    def acts(sdm, system):
        return {act.key for act in sdm.propose(Dialog("d", (Turn("A punt", system),)), ONTOLOGY)[0].acts}

    new = ActKey("hire", "request", "handback_date")
    assert new in acts(model, "Which handback date would you like?")
    assert new not in acts(model, "Which start date would you like?")
    assert new not in acts(fitted("Is handback at our pier fine?"), "Which handback date would you like?")
