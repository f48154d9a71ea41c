import pytest

from turnwise.engine.report.examples import masked, ordinary_words
from turnwise.storage.records import Dialog, Turn


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Mei Kowalski", "[name]"),
        ("mei kowalski", "[name]"),
        ("Mark", "[name]"),
        ("A party for my buddy Mark please", "A party for my buddy [name] please"),
        ("Call 305 168 2753 or write to mk@example.com", "Call [digits] or write to [email]"),
        ("Good afternoon. Hope you can help, I need a ferry", "Good afternoon. Hope you can help, I need a ferry"),
    ],
)
def test_personal_details_go_and_ordinary_words_stay(text, shown):
    turns = (Turn("mei kowalski", "Good afternoon, Mark. Which ferry?"),)
    assert masked(text, ordinary_words([Dialog(name, turns) for name in "abc"])) == shown
