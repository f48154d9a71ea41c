"""Values that no list holds, proposed from a schema alone or from a few labels."""

from dataclasses import replace

import pytest

from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Act, Dialog, Slot, Turn, changes_between
from turnwise.storage.schema import Ontology, Schema, SlotSpec


def schema(*names, **specs):
    specs = dict.fromkeys(names, SlotSpec()) | specs
    return Ontology(Schema({Slot("desk", name): spec for name, spec in specs.items()}))


BANK = schema("name", "account_number", "pin", "date_of_birth", "email", "phone", "amount", "address")
TRIP = schema("origin", "destination", "departure_date", "return_date", "hotel_name", "pickup_time")


def state(**values):
    return {Slot("desk", name): value for name, value in values.items()}


def changes(ontology, system, user, *, held=None, acts=None, model=None):
    turns = Turn("Hello", system, held or {}, acts), Turn(user, "")
    proposal = (model or Sdm.fit([], ontology)).propose(Dialog("d", turns), ontology)[1]
    return {slot.name: value for slot, value in changes_between(held or {}, proposal.state).items()}


@pytest.mark.parametrize(
    ("system", "user", "expected"),
    [
        ("Your account number and PIN?", "3051682753, but I can't remember my PIN", {"account_number": "3051682753"}),
        ("Your account number and PIN?", "3051 6827 53 and 4410", {"account_number": "3051 6827 53", "pin": "4410"}),
        ("And your phone number?", "3051682753", {"phone": "3051682753"}),
        ("Your date of birth?", "February 29, 1980", {"date_of_birth": "February 29, 1980"}),
        ("Who am I speaking to?", "ariel odom", {"name": "ariel odom"}),
        ("May I have your name?", "kavisri", {"name": "kavisri"}),
        ("Hello", "this is ana ruiz, write to ana@example.com", {"name": "ana ruiz", "email": "ana@example.com"}),
        ("Hello", "account 77120 pin 4410", {"account_number": "77120", "pin": "4410"}),
        ("How much?", "250", {"amount": "250"}),
        ("Hello", "I moved to 12 Mill Road, Leeds", {"address": "12 Mill Road, Leeds"}),
        ("I am Maria. How can I help?", "Hi Maria, my card is lost", {}),
        ("It is done.", "gracias", {}),
        ("May I have your name?", "Why do you need that?", {}),
    ],
)
def test_with_no_labels_a_value_goes_to_the_slot_that_fits_or_was_asked_for(system, user, expected):
    assert changes(BANK, system, user) == expected


@pytest.mark.parametrize(
    ("system", "user", "expected"),
    [
        ("Hello", "To Oslo from San Diego", {"origin": "San Diego", "destination": "Oslo"}),
        ("Where are you leaving from?", "Denver", {"origin": "Denver"}),
        ("When?", "On May 4th", {"departure_date": "May 4th"}),
        ("When?", "From May 4th until May 9th", {"departure_date": "May 4th", "return_date": "May 9th"}),
        ("At what time?", "4PM", {"pickup_time": "4PM"}),
    ],
)
def test_slots_of_one_kind_are_told_apart(system, user, expected):
    assert changes(TRIP, system, user) == expected


@pytest.mark.parametrize("value", ["Alder Lodge", ""])
@pytest.mark.parametrize(
    ("act", "user", "taken"),
    [
        ("offer", "That works for me.", True),
        ("offer", "Is there another one?", False),
        ("offer", "How far is it?", False),
        ("confirm", "Yes. How far is it?", True),
        ("confirm", "No, wait.", False),
    ],
)
def test_what_the_system_puts_forward_counts_once_the_user_goes_along(act, user, taken, value):
    proposed = changes(TRIP, "There is the Alder Lodge.", user, acts=(Act("desk", act, "hotel_name", value),))
    assert proposed == ({"hotel_name": "Alder Lodge"} if taken else {})


def test_a_read_back_leaves_the_users_wording():
    acts = (Act("desk", "confirm", "departure_date", "May 4th"),)
    assert changes(TRIP, "On May 4th?", "Yes", held=state(departure_date="the 4th"), acts=acts) == {}


@pytest.mark.parametrize("said", ["4 pm", "4PM", "four in the afternoon"])
def test_a_declared_spelling_holds_from_the_start(said):
    assert changes(schema(time=SlotSpec(spelling="HH:MM")), "When?", f"At {said}") == {"time": "16:00"}


def test_a_learned_spelling_is_saved_and_yields_to_a_declared_one(tmp_path):
    ontology = schema("born")
    labeled = [
        Dialog(str(day), (Turn(f"I was born on May {day}, 1990", "", state(born=f"1990-05-{day}")),))
        for day in (11, 12, 13)
    ]
    Sdm.fit(labeled, ontology).save(tmp_path)
    model, user = Sdm.load(tmp_path), "I was born on 15 th june 2018"
    assert changes(ontology, "", user, model=model) == {"born": "2018-06-15"}
    assert changes(schema(born=SlotSpec(spelling="DD/MM/YYYY")), "", user, model=model) == {"born": "15/06/2018"}


def test_bare_answers_follow_the_order_of_the_labels():
    def call(number):
        first, second = f"{1000 + 37 * number}", f"{5000 + 41 * number}"
        turns = (
            Turn("hi", "", {}),
            Turn(first, "", state(alpha=first)),
            Turn(second, "", state(alpha=first, beta=second)),
        )
        return Dialog(str(number), turns)

    model, new = Sdm.fit([call(number) for number in range(8)], Ontology()), call(50)
    unlabeled = replace(new, turns=tuple(Turn(turn.user, "") for turn in new.turns))
    assert [each.state for each in model.propose(unlabeled, Ontology())] == [turn.state for turn in new.turns]


def test_a_slot_is_asked_for_by_a_word_of_its_description():
    ontology = schema("order_id", ref=SlotSpec(description="The number of the customer's policy"))
    assert changes(ontology, "Which policy is it?", "Sure, 55120983") == {"ref": "55120983"}
