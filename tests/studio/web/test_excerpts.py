import pytest

from turnwise.storage.records import Dialog, Turn
from turnwise.studio.web.tabs.browse import Excerpt, excerpt

DIALOG = Dialog("id", (Turn("", "Hello"), Turn("Große 😀 Straße, bitte", "one two three four five six seven 北京 end")))


@pytest.mark.parametrize(
    ("needle", "expected"),
    [
        ("", Excerpt(0, "", "", "Hello")),
        ("id", Excerpt(0, "", "", "Hello")),
        ("STRASSE", Excerpt(1, "Große 😀 ", "Straße", ", bitte")),
        ("ros", Excerpt(1, "G", "roß", "e 😀 Straße, bitte")),
        ("北京", Excerpt(1, "…four five six seven ", "北京", " end")),
    ],
)
def test_an_excerpt_marks_the_words_as_they_were_written(needle, expected):
    assert excerpt(DIALOG, needle) == expected
