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
    "no first heading": f"{ONE}Conversation 2\n{OTHER}",
    "banners": f"=== Chat 1 ===\n{ONE}=== Chat 2 ===\n{OTHER}",
    "times first": each_line("[Mar 1 09:00] {}: {}"),
    "bare times": each_line("01/03/2026, 9:00 am - {}: {}"),
    "dates and markdown": each_line("[2026-03-01 09:00:00] **{}:** {}"),
    "times after": each_line("{} (09:00:05): {}"),
    "markdown": each_line("**{}:** {}"),
    "colours": each_line("\x1b[1;32m{}:\x1b[0m {}"),
    "text below": each_line("{}:\n{}"),
    "prompt style": each_line("### {}: {}"),
    "brackets": each_line("[{}]: {}"),
    "spelled dates": each_line("Mar 1, 2026 9:00 AM {}: {}"),
    "slashes": ONE.strip().replace("\n", " / ") + "\n\n" + OTHER.replace("\n", " / ", 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_transcript_reads_the_same_however_it_was_typed(read, name):
    assert read(SAVED[name]) == TURNS


def test_a_message_runs_on_over_colons_paragraphs_and_markdown(read):
    answer = "Here:\nAddress: 5 High St\n\n## Hours\n---\nhttps://example.org\n  9:00 to 5"
    assert read(f"User: Where?\nAgent: {answer}\nUser: Thanks\n") == [[("Where?", answer), ("Thanks", "")]]
    assert "'Address:'" in read.notes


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


@pytest.mark.parametrize("agent", ["Agent", "System"])
@pytest.mark.parametrize("item", ["Model: XPS 13", "Contact: ann@example.org", "1. Client: web", "Room: 12"])
def test_an_item_of_a_message_is_no_speaker_and_no_heading(read, agent, item):
    content = f"Chat ID: 1\nUser: a\n{agent}: Yours:\n{item}\nUser: b\n{agent}: c\n"
    assert read(content) == [[("a", f"Yours:\n{item}"), ("b", "c")]]


def test_such_words_are_speakers_and_headings_where_the_file_uses_them_so(read):
    assert read("System: Be brief\nGuest: a\nModel: b\n") == [[("a", "b")]]
    assert read("User: a\n> Bot: b\nUser: c\nSupport: d\n", speakers={"Support": "agent"}) == [[("a", "b"), ("c", "d")]]
    assert read(f"Ticket ID: 1\n{ONE}Ticket ID: 2\n{OTHER}") == TURNS and read.ids == ["1", "2"]


def test_names_above_a_chat_and_notices_within_it_are_not_speech(read):
    chat = "Customer: Ann\nAgent: Bo\n\n[09:00] Customer: a\n[09:00] Bo has joined\n[09:01] Agent: b\n"
    assert read(f"Chat ID: 1\n{chat}\nChat ID: 2\n{chat}") == [[("a", "b")]] * 2 and read.ids == ["1", "2"]
    assert read.dialogs[1].meta == {
        "Customer's name": "Ann",
        "Agent's name": "Bo",
        "other_messages": [{"role": "(notice)", "content": "Bo has joined"}],
    }
    with pytest.raises(BadInput, match="'Ann', 'Bo' are"):
        read("Chat ID: 1\nCustomer: Ann\nAgent: Bo\n\n[09:00] Ann: a\n[09:01] Bo: b\n")
