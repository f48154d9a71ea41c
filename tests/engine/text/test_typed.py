import random

import pytest

from turnwise.engine.text.typed.finder import KINDS, readings, typed_spans
from turnwise.engine.text.typed.forms import Profile, form_of
from turnwise.engine.text.typed.slots import kind_of_slot
from turnwise.engine.text.typed.spelling import learn_spellings, respell
from turnwise.engine.text.words import words
from turnwise.storage.records import Dialog, Slot, Turn
from turnwise.storage.schema import SPELLINGS, SlotSpec


def sure(text):
    return [(span.kind, text[span.start : span.end]) for span in typed_spans(text) if span.sure]


VALUES = {
    "date": "Friday next week|the 21st of this month|March 3rd|the day after tomorrow|March twenty-third|2026-03-04|"
    "February 29, 1980|15 th june 2018|Monday, 3 Feb 2020|12/05/2018|12.05.2018|septmber 4|下周三|3月12号",
    "weekday": "Tuesday|周三",
    "time": "quarter past five in the evening|7 o'clock|4PM|five pm|1145 am|16:30|下午三点半",
    "amount": "$1,250|six hundred and ten pounds|12.50 EUR|Rs. 500",
    "email": "jo.b+x@example.co.uk|ana dot ruiz at example dot com|ana 90 gmailcom",
    "phone": "+44 20 7946 0958|(415) 555-2671",
    "digits": "3051682753|4111 1111 1111 1111|4111-1111-1111-1111|0235|five five one two",
    "code": "X7K2PQ|AB-1234|kyf 176|a 4 df 23",
    "address": "221B Baker Street, London NW1 6XE|99 east main street in waco texas 56856|no 45 hill road",
    "place": "Paris, France|Portland, OR|new york",
    "name": "ariel odom|Dr. Lawrence J. Mcdonald|Bill Smith",
    "title": "Lucca Bar & Grill|House of Prime Rib",
}


@pytest.mark.parametrize(("kind", "value"), [(kind, each) for kind in VALUES for each in VALUES[kind].split("|")])
def test_a_value_is_found_whole(kind, value):
    assert sure(f"Well, {value}; thank you.") == [(kind, value)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("3051682753, but I can't remember my PIN", [("digits", "3051682753")]),
        ("my name is mark", [("name", "mark")]),
        ("Mark Brown here", [("name", "Mark Brown")]),
        ("Will Brown", [("name", "Will Brown")]),
        ("Flat 2, 10 Downing St.", [("address", "Flat 2, 10 Downing St")]),
        ("please mark it as paid", []),
        ("Send it to Amir's account", [("name", "Amir")]),
        ("harish tgr 567", [("code", "tgr 567")]),
        ("zip 11238 1111111111", [("digits", "11238"), ("digits", "1111111111")]),
        ("We leave on the 2nd.", [("date", "the 2nd")]),
        ("A room on the 2nd floor", []),
        ("I may be late, it's a 5 minute drive", []),
        ("# @ & dollars, 2 of us, marching on", []),
        ("I WANT MY MONEY BACK NOW", []),
    ],
)
def test_context_decides(text, found):
    assert sure(text) == found


def test_a_slots_own_word_is_no_part_of_a_code():
    assert "code" in {each.kind for each in readings("ssn 259")}
    assert "code" not in {each.kind for each in readings("ssn 259", frozenset({"ssn"}))}


def test_any_text_gives_ordered_spans_and_can_be_respelled():
    pieces = [*"|".join(VALUES.values()).replace("|", " ").split(), *"-'.,&@/#:’\n", "İ", "ﷺ", "²", "٣٤٥٦", "'s", "99"]
    draw = random.Random(0)
    for _ in range(600):
        text = "".join(draw.choice(pieces) + draw.choice(["", " ", " "]) for _ in range(draw.randrange(6)))
        spans = typed_spans(text)
        bounds = [at for span in spans for at in (span.start, span.end)]
        assert bounds == sorted(bounds) and all(span.kind in KINDS and span.start < span.end for span in spans)
        assert all(0 <= each.first < each.stop <= len(words(text)) for each in readings(text))
        for spelling in SPELLINGS:
            assert respell(once := respell(text, spelling), spelling) == once


@pytest.mark.parametrize(
    ("name", "description", "kind"),
    [
        ("phonenumber", "", "phone"),
        ("email_address", "", "email"),
        ("accountNumber", "", "digits"),
        ("account_type", "The account of the user", ""),
        ("order_number", "", "code"),
        ("order_id", "", "code"),
        ("card_no", "", "digits"),
        ("number_of_days", "", "number"),
        ("date_of_birth", "", "date"),
        ("recipient_account_name", "", "name"),
        ("hotel_name", "", "title"),
        ("zip_code", "", "pin"),
        ("pickup", "City where the car is collected", "place"),
        ("flavour", "", ""),
    ],
)
def test_a_slots_kind_follows_from_its_name_or_description(name, description, kind):
    assert kind_of_slot(name, SlotSpec(description=description)) == kind
    assert kind_of_slot(name, SlotSpec(kind="time", description=description)) == "time"


def test_labels_outweigh_what_a_slots_name_suggests():
    profile = Profile.of("date", {f"{n:04}": 1 for n in range(20)})
    assert profile.chance("short") > 0.8 > 0.1 > profile.chance("date")
    assert profile.length_odds(form_of("7001")) > 0 > profile.length_odds(form_of("700123"))


@pytest.mark.parametrize(
    ("spelling", "said", "written"),
    [
        *(("HH:MM", said, "16:00") for said in ("4 pm", "4PM", "four pm", "4 in the afternoon", "下午4点")),
        ("HH:MM", "quarter to five in the morning", "04:45"),
        ("HH:MM", "1145 am", "11:45"),
        ("HH:MM", "12 at night", "00:00"),
        ("H:MM am", "00:30", "12:30 am"),
        ("YYYY-MM-DD", "15 th june 2018", "2018-06-15"),
        ("YYYY-MM-DD", "25/12/2020", "2020-12-25"),
        ("YYYY-MM-DD", "March twenty-third, 2020", "2020-03-23"),
        ("YYYY-MM-DD", "2020年3月12号", "2020-03-12"),
        ("DD/MM/YYYY", "3/4/2020", "03/04/2020"),
        ("MM/DD/YYYY", "2020-03-04", "03/04/2020"),
        ("digits", "+44 20 7946 0958", "+442079460958"),
        ("digits", "five five one two", "5512"),
        ("number", "$1,250.50", "1250.50"),
        ("number", "2.5 million dollars", "2500000"),
        ("code", "ab-1234", "AB1234"),
    ],
)
def test_a_value_is_respelled(spelling, said, written):
    assert respell(said, spelling) == written


@pytest.mark.parametrize("said", ["half past four", "March 3rd", "tomorrow", "3/4/2020", "February 30, 2020", "soon"])
def test_what_a_value_leaves_open_is_not_made_up(said):
    assert respell(said, "HH:MM") == respell(said, "YYYY-MM-DD") == said


def test_each_spelling_writes_its_own_example():
    said = ["4PM", "February 29, 1980", "415 555 2671", "$1,250.50", "ab-1234"]
    assert all(example in {respell(each, name) for each in said} for name, example in SPELLINGS.items())


@pytest.mark.parametrize(
    ("pairs", "spelling"),
    [
        ([("at 4 pm", "16:00"), ("at 17:30", "17:30")], "HH:MM"),
        ([("at 4 pm", "4 pm"), ("at 17:30", "17:30")], "as said"),
        ([("it is 4111 1111", "41111111")], "digits"),
        ([("it is 4111 1111", "4111 1111")], "as said"),
        ([("it is 41111111", "41111111")], None),
        ([("born 2 May 1990", "02/05/1990")], "DD/MM/YYYY"),
    ],
)
def test_a_spelling_is_learned_only_from_labels_that_show_it(pairs, spelling):
    slot = Slot("desk", "detail")
    dialogs = [Dialog(text, (Turn(text, "", {slot: label}),)) for text, label in pairs]
    assert learn_spellings(dialogs).get(slot) == spelling
