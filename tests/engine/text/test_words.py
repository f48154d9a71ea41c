import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnwise.engine.text.gazetteer import Gazetteer
from turnwise.engine.text.words import key_of, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Three at 7 pm", ["3", "at", "19:00"]),
        ("12am or 12:30 p.m.", ["00:00", "or", "12:30"]),
        ("9:05, not 123:45", ["09:05", ",", "not", "123", ":", "45"]),
        ("4 amazing rooms at 4.50", ["4", "amazing", "rooms", "at", "4.50"]),
        ("两个人ok", ["2", "个", "人", "ok"]),
        ("Twenty-five or thirty for 1,200.50", ["25", "or", "30", "for", "1200.50"]),
        ("十二人周五十点三百零五", ["12", "人", "周", "5", "10", "点", "305"]),
        ("-5 in 15-17, C# or A-", ["-5", "in", "15", "-", "17", ",", "c#", "or", "a-"]),
        ("ＡＢ１２ होटल", ["ab12", "होटल"]),
    ],
)
def test_numbers_and_times_get_one_spelling(text, expected):
    assert [word.text for word in words(text)] == expected


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_words_cover_all_but_the_spaces_in_order(text):
    assert "".join(text[word.start : word.end] for word in words(text)).replace(" ", "") == "".join(text.split())
    assert key_of(text) == key_of(f" {text} ")


def test_keys_ignore_spacing_but_keep_numbers_apart():
    assert key_of("The King 's Head") == key_of("kingshead")
    assert key_of("1 2") != key_of("12")


def test_values_that_differ_in_a_symbol_have_different_keys():
    values = ["C", "C#", "C++", "A+", "A-", "5", "-5", "$5", "5%", "$", "$$", "👍", "👎", "?", "#"]
    assert len({key_of(value) for value in values} - {""}) == len(values)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("a guest house please", [("guest house", "exact")]),
        ("two guesthouses", [("guesthouses", "inflected")]),
        ("a guesthuose", [("guesthuose", "typo")]),
        ("a ghost house", []),
        ("room AB1235", []),
    ],
)
def test_the_gazetteer_forgives_endings_and_typos_but_not_digits(text, found):
    hits = Gazetteer(["guesthouse", "ab1234"]).find(text)
    assert [(text[hit.start : hit.end], hit.how) for hit in hits] == found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Two hundred and five nights", ["205", "nights"]),
        ("a thousand", ["1000"]),
        ("twenty-five thousand three hundred and forty two", ["25342"]),
        ("two hundred and more", ["200", "and", "more"]),
        ("a hundredth", ["a", "hundredth"]),
    ],
)
def test_a_large_number_in_words_is_one_word(text, expected):
    assert [word.text for word in words(text)] == expected
