import csv
import io
import json

import pytest

from turnwise.storage.errors import BadInput

FIRST, SECOND = "User: A room, please\r\nAgent: Where?\r\nAddress: none\r\n\r\n---\r\nUser: NA", "User: a / Agent: b"
BOTH = [[("A room, please", "Where?\nAddress: none\n\n---"), ("NA", "")], [("a", "b")]]


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("header", ["transcript", "Conversation", "text", "Verlauf"])
def test_each_row_is_a_conversation(read, header):
    assert read(table(["id", "name", header], ["007", "Visitor 1", FIRST], ["7", "", SECOND])) == BOTH
    assert read.ids == ["007", "7"] and [dialog.meta for dialog in read.dialogs] == [{"name": "Visitor 1"}, None]


def test_a_lone_column_and_json_records_are_read(read):
    assert read(table(["transcript"], [FIRST], [SECOND])) == BOTH
    assert read(json.dumps([{"id": 1, "text": FIRST}, {"id": 2, "text": SECOND}])) == BOTH and read.ids == ["1", "2"]


def test_peoples_names_beside_a_transcript_are_not_speech(read):
    assert read(table(["customer", "agent", "conversation"], ["A", "B", FIRST], ["C", "B", SECOND])) == BOTH


@pytest.mark.parametrize("header", ["context", "chat_log"])
def test_a_turns_history_is_not_its_conversation(read, header):
    rows = [["chat_id", header, "user", "agent"], [1, "", "a", "b"], [1, SECOND, "c", "d"]]
    assert read(table(*rows)) == [[("a", "b"), ("c", "d")]]


def test_messages_that_quote_a_transcript_stay_messages(read):
    assert read(table(["chat", "role", "text"], [1, "user", SECOND], [1, "agent", SECOND])) == [[(SECOND, SECOND)]]


@pytest.mark.parametrize("title", ["", "Monday\n", "Transcript\n", "Chats of Monday, May 4\n"])
def test_a_plain_transcript_is_no_table(read, title):
    text = title + "User: a / Agent: b, c\nUser: d / Agent: e, f\n"
    assert read(text) == [[("a", "b, c"), ("d", "e, f")]]


def test_unknown_speakers_are_asked_about(read):
    text = table(["id", "transcript"], [1, "P1: a\nP2: b"])
    with pytest.raises(BadInput, match="line 2: I cannot tell whose side 'P1', 'P2'"):
        read(text)
    assert read(text, speakers={"P1": "user", "P2": "agent"}) == [[("a", "b")]]


def test_two_columns_of_transcripts_need_a_choice(read):
    text = table(["raw", "masked"], [SECOND, FIRST])
    with pytest.raises(BadInput, match="--text-column"):
        read(text)
    assert read(text, columns={"text": "masked"}) == BOTH[:1]


def test_a_row_without_speakers_is_noted(read):
    assert read(table(["id", "text"], [1, SECOND], [2, "missed call"], [3, FIRST])) == BOTH[::-1]
    assert "line 3" in read.survey.examples["conversation with no speech"]


def test_text_above_the_first_speaker_is_kept_and_noted(read):
    assert read(table(["id", "text"], [1, f"Chat started\n{SECOND}"])) == BOTH[1:]
    assert read.dialogs[0].meta == {"title": "Chat started"} and read.survey.left_out == {
        "text above the first speaker": 1
    }
