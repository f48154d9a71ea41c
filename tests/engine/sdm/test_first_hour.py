"""What real dialogs do, proposed from a schema and a table before any label."""

from dataclasses import replace

import pytest

from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Slot, Turn, changes_between
from turnwise.storage.schema import Ontology, Schema, SlotSpec

SIZE, CRUST, OLIVES, TOPPINGS, COUNT, DAY = (
    Slot("pizza", name) for name in ("size", "crust", "olives", "toppings", "count", "day")
)
FILM, GENRE, SHOWING, DATE = (Slot("cinema", name) for name in ("title", "genre", "day", "date"))
DAYS = ("monday", "friday")
TITLES = ["Paper Harbour", "The Ninth Lantern", "Glass Orchard"]
ONTOLOGY = Ontology(
    Schema(
        {
            SIZE: SlotSpec(values=("small", "medium", "large")),
            CRUST: SlotSpec(values=("thin", "sourdough")),
            OLIVES: SlotSpec(values=("yes", "no")),
            TOPPINGS: SlotSpec(values=("ham", "mushroom", "onion"), match="includes"),
            COUNT: SlotSpec(kind="number", aliases=("pizzas",)),
            DAY: SlotSpec(values=DAYS),
            FILM: SlotSpec(),
            GENRE: SlotSpec(),
            SHOWING: SlotSpec(values=DAYS),
            DATE: SlotSpec(kind="date"),
        }
    ),
    {"cinema": [{"title": title, "genre": ["drama", "comedy"][n % 2]} for n, title in enumerate(TITLES)]},
)


def proposal(ontology, held, system, user):
    turns = Turn("", system, held), Turn(user, "")
    return Sdm.fit([], ontology).propose(Dialog("d", turns), ontology)[1]


LARGE, DRAMA = {SIZE: "large"}, {GENRE: "drama"}


@pytest.mark.parametrize(
    ("held", "system", "user", "changes"),
    [
        (LARGE, "Anything else?", "Actually, make it small.", {SIZE: "small"}),
        (LARGE, "Anything else?", "Not large, medium.", {SIZE: "medium"}),
        (LARGE, "Anything else?", "Small instead of large.", {SIZE: "small"}),
        (LARGE, "Anything else?", "Yes, large.", {}),
        (LARGE, "Anything else?", "Forget the size.", {SIZE: ""}),
        (LARGE, "Anything else?", "I don't want large any more.", {SIZE: ""}),
        (LARGE, "Which crust?", "I don't care.", {CRUST: "dontcare"}),
        (LARGE, "Tell me the crust", "Any", {CRUST: "dontcare"}),
        (LARGE, "Which crust?", "Doesnt matter", {CRUST: "dontcare"}),
        (LARGE, "Which crust?", "Any, but thin is best.", {CRUST: "thin"}),
        (LARGE, "Which crust?", "I have no preference about the day.", {DAY: "dontcare"}),
        (LARGE, "Which crust?", "Not thin.", {}),
        (LARGE, "Would you like olives?", "Yes please.", {OLIVES: "yes"}),
        (LARGE, "Would you like olives?", "No, thanks.", {OLIVES: "no"}),
        (LARGE, "So that is without olives?", "Correct.", {OLIVES: "no"}),
        (LARGE, "Anything else?", "Without olives.", {OLIVES: "no"}),
        (LARGE, "Did you say thin?", "Yes.", {CRUST: "thin"}),
        (LARGE, "Did you say thin?", "No.", {}),
        (LARGE, "Anything else?", "Three pizzas, sourdugh.", {COUNT: "3", CRUST: "sourdough"}),
        (LARGE, "Anything else?", "With ham and onion.", {TOPPINGS: "ham, onion"}),
        (LARGE, "Anything else?", "no medium", {SIZE: "medium"}),
        (LARGE, "Anything else?", "No\nmake it medium", {SIZE: "medium"}),
        (LARGE, "Anything else?", "Why not small", {SIZE: "small"}),
        (LARGE, "Anything else?", "I will take the large one after all", {}),
        (LARGE, "Anything else?", "Don't forget the size", {}),
        (LARGE, "Anything else?", "Can I cancel a large one?", {}),
        (LARGE, "Which crust?", "Any suggestions?", {}),
        (LARGE, "The size is large, and which day?", "Whenever", {DAY: "dontcare"}),
        (LARGE, "Would you like olives?", "Absolutely not", {OLIVES: "no"}),
        (LARGE, "Would you like olives?", "No it's fine", {OLIVES: "no"}),
        (LARGE, "Anything else?", "Olives are not needed", {OLIVES: "no"}),
        ({OLIVES: "yes"}, "So olives, for friday?", "No, monday", {DAY: "monday"}),
        (LARGE, "Anything else?", "The pizza is for this Friday", {DAY: "friday"}),
        (LARGE, "How many pizzas?", "three", {COUNT: "3"}),
        (LARGE, "Anything else?", "Ham but no onion", {TOPPINGS: "ham"}),
        ({TOPPINGS: "ham"}, "Anything else?", "Also add onion", {TOPPINGS: "ham, onion"}),
        ({TOPPINGS: "ham, onion"}, "Anything else?", "Yes, onion and ham", {}),
        ({TOPPINGS: "ham, onion"}, "Anything else?", "Remove the ham", {TOPPINGS: "onion"}),
        (DRAMA, "Anything else?", "That is all for today", {}),
        (DRAMA, "Glass Orchard is not showing.", "Ok", {}),
        (DRAMA, "I suggest Glass Orchard.", "I don't think that works", {}),
        (DRAMA, "I suggest Glass Orchard.", "Sounds good.", {FILM: "Glass Orchard"}),
        (DRAMA, "I suggest Glass Orchard.", "No, something else.", {}),
        (DRAMA, "When?", "On the 3rd of March.", {DATE: "3rd of March"}),
        ({DAY: "friday"}, "Anything else?", "The cinema, on the same day as the pizza.", {SHOWING: "friday"}),
        ({DAY: "friday"}, "Anything else?", "The cinema, please.", {}),
    ],
)
def test_it_follows_the_user(held, system, user, changes):
    assert changes_between(held, proposal(ONTOLOGY, held, system, user).state) == changes


@pytest.mark.parametrize(
    ("system", "user", "value"),
    [("要什么口味？", "要微辣的", "微辣"), ("要什么口味？", "随便吧", "dontcare"), ("是微辣吗？", "对，谢谢", "微辣"),
     ("要什么口味？", "不要微辣，要清淡的", "清淡")],
)  # fmt: skip
def test_it_follows_the_user_in_chinese(system, user, value):
    taste = Slot("外卖", "口味")
    ontology = Ontology(Schema({taste: SlotSpec(values=("微辣", "清淡"))}))
    assert proposal(ontology, {}, system, user).state == {taste: value}


def declaring(rule, first, second, **more):
    relation = {"rule": rule, "slots": [list(first), list(second)], **more}
    return replace(ONTOLOGY, schema=replace(ONTOLOGY.schema, relations=(relation,)))


@pytest.mark.parametrize(("allowed", "size"), [("small", "small"), ("medium", "medium")])
def test_declared_pairs_settle_a_tie(allowed, size):
    ontology = declaring("pairs", CRUST, SIZE, values=[["Thin", allowed]])
    assert proposal(ontology, {CRUST: "thin"}, "", "Small or medium").state == {CRUST: "thin", SIZE: size}


@pytest.mark.parametrize(("rule", "day"), [("equal", "friday"), ("different", "monday")])
def test_a_declared_relation_reaches_a_domain_that_is_not_under_discussion(rule, day):
    held = DRAMA | {DAY: "friday"}
    turns = Turn("", "", {DAY: "friday"}), Turn("Cinema", "", held), Turn("Cinema on monday or friday", "")
    ontology = declaring(rule, DAY, SHOWING)
    assert Sdm.fit([], ontology).propose(Dialog("d", turns), ontology)[2].state[SHOWING] == day


def test_a_declared_order_tells_two_times_apart():
    tea, talk = Slot("room", "tea"), Slot("room", "talk")
    for first, second in (tea, talk), (talk, tea):
        relation = {"rule": "at_most", "slots": [list(first), list(second)]}
        spec = SlotSpec(kind="time", values=("09:00", "11:00"))
        ontology = Ontology(Schema({tea: spec, talk: spec}, relations=(relation,)))
        assert proposal(ontology, {}, "", "9 am, 11 am").states[0][0] == {first: "09:00", second: "11:00"}


def test_the_users_word_outweighs_a_declared_relation():
    ontology = declaring("pairs", CRUST, SIZE, values=[["thin", "small"]])
    held = {CRUST: "thin", SIZE: "small"}
    assert proposal(ontology, held, "", "Actually make it large").state == held | {SIZE: "large"}


def test_slots_that_share_a_word_are_told_apart():
    time, place, drop = (Slot("van", name) for name in ("pickup_time", "pickup_place", "drop_off"))
    ontology = Ontology(Schema(dict.fromkeys((time, place, drop), SlotSpec())))
    held = {time: "09:00", place: "Oban", drop: "Coll"}
    assert changes_between(held, proposal(ontology, held, "", "Forget the pickup time").state) == {time: ""}
    assert proposal(ontology, held, "", "The drop off is fine").state == held


def test_a_date_slot_stays_one_whatever_its_first_label():
    first = Dialog("first", (Turn("Cinema on Friday", "When?", {DATE: "Friday"}),))
    dialog = Dialog("d", (Turn("Cinema on March 3rd", ""),))
    assert Sdm.fit([first], ONTOLOGY).propose(dialog, ONTOLOGY)[0].state == {DATE: "March 3rd"}


def test_a_relation_with_an_unknown_slot_has_no_effect():
    odd = ({"rule": "equal", "slots": [["a", "b"], ["pizza", "size"]]},)
    ontology = replace(ONTOLOGY, schema=replace(ONTOLOGY.schema, relations=odd))
    assert proposal(ontology, {}, "", "A small pizza") == proposal(ONTOLOGY, {}, "", "A small pizza")


def test_whole_states_are_ranked_and_agree_with_the_slots():
    vague = proposal(ONTOLOGY, {CRUST: "thin"}, "", "Small or medium")
    states, odds = zip(*vague.states, strict=True)
    assert {state.get(SIZE) for state in states[:2]} == {"small", "medium"}
    assert list(odds) == sorted(odds, reverse=True) and 0.7 < sum(odds) <= 1
    assert odds[0] == pytest.approx(vague.turn_confidence, abs=0.01)
