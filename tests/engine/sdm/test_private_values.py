import json

import pytest

from tests.engine.sdm.ferries import dialog, turn_hypotheses
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Act, Dialog, Slot, SluHypothesis, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

NAME, PIN, STREET, CARD = (Slot("bank", name) for name in ("name", "pin", "street", "card"))
ONTOLOGY = Ontology(
    Schema({NAME: SlotSpec(), PIN: SlotSpec(), STREET: SlotSpec(), CARD: SlotSpec(values=("platinum",))})
)
CUSTOMERS = [
    ("Greta Yilmaz", "4821", "12 Rookery Lane"),
    ("Omar Haddad", "4821", "14 Rookery Lane"),
    ("Robert", "7730", "3 Mill Road"),
]
DIALOGS = [
    dialog(
        f"{name}-{copy}",
        (f"My name is {name}", "Your PIN?", {NAME: name}),
        (f"The usual one, {pin}", "Your street?", {PIN: pin}),
        (f"I live at {street}", "Thanks.", {STREET: street}),
    )
    for name, pin, street in CUSTOMERS
    for copy in range(4)
]


@pytest.fixture(scope="module", params=["fitted", "saved without the counts of customers"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdm")
    Sdm.fit(DIALOGS, ONTOLOGY).save(folder)
    if request.param != "fitted":
        names = json.loads((folder / "sdm.json").read_text())
        del names["customers"]
        (folder / "sdm.json").write_text(json.dumps(names))
    return Sdm.load(folder)


def offered(proposals):
    states = [
        state for each in proposals for state in (each.state, *dict(enumerate(s for s, _ in each.states)).values())
    ]
    others = [value for each in proposals for values in each.alternatives.values() for value, _ in values]
    return {*others, *(value for state in states for value in state.values())}


@pytest.mark.parametrize("name", ["Greta Yilmas", "Roberts", "private"])
def test_nothing_of_another_customer_is_offered(model, name):
    turns = (
        (f"My name is {name}", "Your PIN?", {}),
        ("The usual one", "Your street?", {}),
        ("I live at 5 Elm Lane", "", {}),
    )
    values = offered(model.propose(dialog("new", *turns), ONTOLOGY))
    assert not values & {"Greta Yilmaz", "Robert", "4821", "7730", "5 Rookery Lane"}


def test_a_guess_counts_only_if_the_text_or_the_schema_has_it(model):
    each = dialog("new", ("It is the best card, for zofia nowak.", "Thanks.", {}))
    remembered = turn_hypotheses({NAME: "Omar Haddad", PIN: "1111", CARD: "7730"})
    assert not offered(model.propose(each, ONTOLOGY, hypotheses={"q": [remembered]})) & {"Omar Haddad", "1111", "7730"}
    read = turn_hypotheses({NAME: "Zofia Nowak", CARD: "platinum"})
    assert {"zofia nowak", "platinum"} <= set(
        map(str.lower, offered(model.propose(each, ONTOLOGY, hypotheses={"q": [read]})))
    )


def test_a_value_that_this_customer_says_too_is_proposed(model):
    assert model.propose(dialog("new", ("My name is Robert", "", {})), ONTOLOGY)[0].state == {NAME: "Robert"}


def test_no_other_callers_value_comes_from_a_phrase_or_a_repeated_prompt():
    confirm = (Act("bank", "confirm", "pin", "4821"),)
    yes = (SluHypothesis(1.0, (Act("bank", "affirm"),)),)
    calls = [Dialog(str(n), (Turn(f"the usual {n}", "Is that right?", {PIN: "4821"}, confirm, yes),)) for n in range(2)]
    new = Dialog("new", (Turn("the usual", "Is that right?", nbest=yes), Turn("yes", "", nbest=yes)))
    assert "4821" not in offered(Sdm.fit(calls, ONTOLOGY).propose(new, ONTOLOGY))


@pytest.mark.parametrize("labeled", [1, 6])
def test_proposals_use_the_projects_capitals(labeled):
    topping = Slot("pizza", "topping")
    ontology = Ontology(Schema({topping: SlotSpec()}))
    said = ["Mushroom", "Onion", "Tuna", "Pepper", "Olive", "Bacon"][:labeled]
    model = Sdm.fit([dialog(each, (f"{each} please", "Sure.", {topping: each.lower()})) for each in said], ontology)
    assert model.propose(dialog("new", ("Mushroom please", "Sure.", {})), ontology)[0].state == {topping: "mushroom"}
    values = offered(
        model.propose(
            dialog("new", ("Anchovy please", "Sure.", {})),
            ontology,
            hypotheses={"q": [turn_hypotheses({topping: "Anchovy"})]},
        )
    )
    assert "anchovy" in values
    assert "Anchovy" not in values
