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


def test_in_a_script_with_no_capitals_only_shared_wording_stays():
    dialogs = [Dialog(name, (Turn(f"我叫{name}，要退款", ""),)) for name in ("张伟", "李娜", "王芳")]
    assert masked("我叫张伟，要退款", ordinary_words(dialogs)) == "我叫…，要退款"
