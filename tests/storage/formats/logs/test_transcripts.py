import pytest

from turnwise.storage.errors import BadInput

ONE = "User: A room, for 2\nAgent: Where?\nUser: Café St\nUser: at 9:15\n"
OTHER = "Agent: Hello\nUser: NA\nAgent: Bye\n"
TURNS = [[("A room, for 2", "Where?"), ("Café St\nat 9:15", "")], [("", "Hello"), ("NA", "Bye")]]
BOTH = f"{ONE}\n{OTHER}"


def each_line(pattern):
    return "".join(pattern.format(*line.split(": ", 1)) + "\n" if line else "\n" for line in BOTH.splitlines())


SAVED = {
    "plain": BOTH,
    "windows": f"\n{BOTH}\n\n".replace("\n", "\r\n").encode("cp1252"),
    "unicode": BOTH.replace("User:", "CUSTOMER :").replace("Agent: ", "bot:").encode("utf-16"),
    "double spaced": BOTH.replace("\n", "\n\n"),
    "rules": f"{ONE}---\n{OTHER}=====\n".replace("Where?\n", "Where?\n\n"),
    "headings": f"Chats of May\n\n# Conversation 1\n\n{ONE}\nConversation 2:\n{OTHER}",
    "tight headings": f"Dialog 1\n{ONE}Dialog 2\n{OTHER}",
    "banners": f"=== Chat 1 ===\n{ONE}=== Chat 2 ===\n{OTHER}",
    "times first": each_line("[Mar 1 09:00] {}: {}"),
    "bare times": each_line("01/03/2026, 9:00 am - {}: {}"),
    "times after": each_line("{} (09:00:05): {}"),
    "markdown": each_line("**{}:** {}"),
    "colours": each_line("\x1b[1;32m{}:\x1b[0m {}"),
    "text below": each_line("{}:\n{}"),
    "slashes": ONE.strip().replace("\n", " / ") + "\n\n" + OTHER.replace("\n", " / ", 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_transcript_reads_the_same_however_it_was_typed(read, name):
    assert read(SAVED[name]) == TURNS


def test_a_message_runs_on_over_colons_paragraphs_and_markdown(read):
    answer = "Here:\nAddress: 5 High St\n\n## Hours\n---\nhttps://example.org\n  9:00 to 5"
    assert read(f"User: Where?\nAgent: {answer}\nUser: Thanks\n") == [[("Where?", answer), ("Thanks", "")]]
    assert "'Address:'" in read.notes and "line 3" in read.notes


def test_fields_above_a_conversation_give_its_id_and_meta(read):
    assert read(f"Chat ID: 007\nDate: 1 May\n{ONE}\nChat ID: 7\nQueue: sales\n\n{OTHER}") == TURNS
    assert [(dialog.id, dialog.meta) for dialog in read.dialogs] == [
        ("007", {"Date": "1 May"}),
        ("7", {"Queue": "sales"}),
    ]


def test_blank_lines_between_exchanges_are_reported_and_can_be_kept(read):
    content = "User: a\nBot: b\n\nUser: c\nBot: d\n"
    assert read(content) == [[("a", "b")], [("c", "d")]] and "--blank-lines keep" in read.notes
    assert read(content, blank_lines="keep") == [[("a", "b"), ("c", "d")]]
    assert read(f"{content}\n\nUser: e\n") == [[("a", "b"), ("c", "d")], [("e", "")]]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("A: Hi, Bo\nB: Hi, Ann\n", "line 1: .* 'A', 'B' are"),
        ("Customer: Hi\nB: Hi\n", "line 2: .* 'B' is"),
        ("[9:00] User: Hi\n[9:01] Bot: Wait\n[9:02] B: Hi\n", "line 3: .* 'B' is"),
    ],
)
def test_unknown_speakers_are_refused_until_they_are_given_a_side(read, content, names):
    with pytest.raises(BadInput, match=f"log.dat, {names}"):
        read(content)
    [[(_, answer)]] = read(content, speakers={"A": "user", "*": "agent"})
    assert "Hi" in answer


@pytest.mark.parametrize("content", ["Dear all,\nthe logs follow soon.\nNote: not today\n", b"%PDF-1.7\n%\xe2\xe3\n"])
def test_prose_is_no_transcript(read, content):
    with pytest.raises(BadInput, match="not a format I know"):
        read(content)


def test_an_endless_message_is_refused_where_it_starts(read):
    with pytest.raises(BadInput, match="line 3: the text from here .* limit"):
        read("User: Hi\nAgent: Hello\n" + ("more " * 20 + "\n") * 2100)
