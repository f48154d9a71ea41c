"""Known programs' exports in their less usual forms, and other logs that only look like them."""

import pytest

from tests.storage.formats.logs.exports import iso, lines, table
from tests.storage.formats.logs.test_tables import zipped
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_placed

ASKED, ANSWERED = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
EXCHANGE = [[("a", "b")]]
SAID = [("customer", "a"), ("agent", "b")]
TWEET = ("tweet_id", "author_id", "text", "in_response_to_tweet_id")


@pytest.mark.parametrize(
    "message",
    [
        lambda chat, who: {"id": chat, "from": who, "to": "x", "direction": "in" if who == "customer" else "out"},
        lambda chat, who: {"conversation_id": chat, "inbox": "web", "message_type": "text", "sender": who},
        lambda chat, who: {"ticket_id": chat, "inbox_id": 1, "message_type": int(who == "agent")},
        lambda chat, who: {"conversation": chat, "type": "message", "from": {"role": who}},
        lambda chat, who: {"session_id": chat, "event": "user" if who == "customer" else "bot"},
    ],
)
def test_messages_that_resemble_an_export_keep_their_conversations(read, message):
    def record(chat, who, text):
        return (fields := message(chat, who)) | {"content" if "message_type" in fields else "text": text}

    assert read(lines(*(record(chat, *each) for chat in "12" for each in SAID))) == EXCHANGE * 2
    assert read.ids == ["1", "2"]


def test_a_named_column_of_ids_overrules_the_makers(read):
    events = [{"sender_id": "s", "visit": n, "event": "user", "text": "a"} for n in (1, 2)]
    assert read(lines(*events), columns={"id": "visit"}) == [[("a", "")]] * 2


def test_comments_that_name_their_sides_are_not_zendesks(read):
    comments = [{"author_id": 1, "author_type": who, "body": text} for who, text in SAID]
    assert read(lines({"id": 1, "comments": comments})) == EXCHANGE


def test_zendesks_pages_give_the_roles_of_tickets_and_audits(read):
    users = [{"id": 2, "role": "end-user"}, {"id": 3, "role": "agent"}]
    comments = [{"author_id": 2, "body": "a"}, {"author_id": 3, "body": "b"}]
    tickets = [{"id": 8, "requester_id": 1, "comments": []}, {"id": 9, "requester_id": 1, "comments": comments}]
    assert read(lines({"tickets": tickets, "users": users})) == EXCHANGE
    audits = [{"ticket_id": 9, "author_id": 3, "events": [each]} for each in (*comments, {"type": "Change"})]
    assert read(lines({"audits": audits, "users": users})) == EXCHANGE
    assert read.ids == ["9"] and read.survey.left_out["event or notice"] == 1


def test_a_conversation_runs_on_over_pages_that_overlap(read):
    asked, answered = (
        {"id": n, "conversation_id": 4, "inbox_id": 1, "message_type": n, "content": text, "created_at": iso(n)}
        for n, text in enumerate("ab")
    )
    pages = {"1.json": lines({"payload": [answered]}), "2.json": lines({"payload": [asked, answered]})}
    assert read(zipped(pages)) == EXCHANGE and read.survey.left_out == {"repeat of a message": 1}


def test_a_tracker_may_open_with_any_event_and_stand_among_chats(read):
    events = [{"event": "restart"}, {"event": "user", "text": "a"}, {"event": "bot", "text": "b"}]
    assert read(lines({"sender_id": "s", "events": events}, {"messages": [ASKED, ANSWERED]})) == EXCHANGE * 2


@pytest.mark.parametrize("key", ["received", "posted_at", "sentOn", "inserted_at", "time_sent"])
def test_newest_first_is_told_by_any_usual_time(read, key):
    assert read(lines({"messages": [ANSWERED | {key: iso(2)}, ASKED | {key: iso(1)}]})) == EXCHANGE


def test_text_messages_sort_by_any_usual_time(read):
    rows = [("+1", "+2", "b", "outbound", iso(2)), ("+2", "+1", "a", "inbound", iso(1))]
    assert read(table(("from", "to", "body", "direction", "created_at"), *rows)) == EXCHANGE


def test_a_chain_of_tweets_holds_when_the_agent_is_everyone_else(read):
    content = table(TWEET, (1, "jo", "a", ""), (2, "Shop", "b", 1))
    assert read(content, speakers={"jo": "user", "*": "agent"}) == EXCHANGE


def test_a_rounded_parent_does_not_break_a_chain_unsaid(read):
    with pytest.raises(BadInput, match="line 3: a spreadsheet has rounded an id to 1.2e"):
        read(table(TWEET, (12 * 10**17 + 1, "customer", "a", ""), (5, "agent", "b", "1.2e+18")))


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "a", "chosen": "b", "rejected": "c"},
        {"prompt": "a", "chosen": [ANSWERED], "rejected": [ANSWERED | {"content": "c"}]},
        {"prompt": "\n\nHuman: a\n\nAssistant:", "chosen": " b", "rejected": " c"},
        {"initial_message": "a", "messages": [ANSWERED]},
        {"question": "a", "messages": [ANSWERED]},
        {"first_message": "a", "messages": [ASKED, ANSWERED]},
        {"history": [ASKED, ANSWERED], "question": "a", "answer": "b"},
        {"prompt": "You are kind.", "source": "web", "messages": [ASKED, None, ANSWERED]},
        {"request": {"messages": [ASKED]}, "response": {"choices": [{"message": ANSWERED}]}},
        {"segments": [{"start": 0, "end": 1, "speaker_label": who, "text": text} for who, text in SAID]},
    ],
)
def test_a_record_is_read_whole_and_once(read, record):
    assert read(lines(record, None)) == EXCHANGE


def test_a_question_and_its_answer_follow_their_history(read):
    record = {"history": [ASKED, ANSWERED], "query": "c", "response": "d"}
    assert read(lines(record, record | {"history": []})) == [[("a", "b"), ("c", "d")], [("c", "d")]]


def test_a_completion_marked_as_bad_is_no_target(read):
    records = ({"prompt": [ASKED], "completion": [ANSWERED], "label": label} for label in (True, False))
    assert read(lines(*records)) == [*EXCHANGE, [("a", "")]]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("<Medien ausgeschlossen>", "a"),
        ("\u200e<attached: 0001-PHOTO.jpg>", "a"),
        ("This message was deleted", "a"),
        ("IMG-20260309-WA0001.jpg (file attached)\nthe lid", "a\nthe lid"),
        ("the lid \u200e<This message was edited>", "a\nthe lid"),
        ("<order id>\n-----", "a\n<order id>\n-----"),
    ],
)
@pytest.mark.parametrize("stamp", ["3/9/26, 7:01 PM - ", "\u200f9\u200f/3\u200f/2026، 7:01 م - "])
def test_a_whatsapp_export_is_one_chat_without_the_phones_own_words(read, stamp, sent, kept):
    entries = ["Messages are encrypted.", "+44\xa0123: a", f"+44\xa0123: {sent}", "Support: b"]
    assert read("".join(f"{stamp}{entry}\n" for entry in entries), speakers={"+44 123": "user"}) == [[(kept, "b")]]
    assert read.survey.left_out.total() == 1 + (kept == "a")


@pytest.mark.parametrize(
    ("outer", "inner", "split"), [("Archive", "test", "test"), ("pool", "val", None), ("train", "test", "train")]
)
def test_a_test_file_zipped_alone_is_not_trained_on(tmp_path, outer, inner, split):
    (path := tmp_path / f"{outer}.zip").write_bytes(zipped({f"{inner}.json": lines({"messages": [ASKED, ANSWERED]})}))
    assert [dialog.split for _, dialog in read_placed(path, split_by_name=True)] == [split]


def cues(*texts):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},500\n{text}\n\n" for n, text in enumerate(texts, 1))


def test_a_dash_in_a_cue_marks_a_speaker(read):
    assert read(cues("- Customer: a\n- Agent: b", "CUSTOMER: c")) == [[("a", "b"), ("c", "")]]


def test_a_third_name_in_the_cues_is_asked_about(read):
    with pytest.raises(BadInput, match="whose side 'Dana Brook'"):
        read(cues("Agent: b", "Customer: a", "Dana Brook: c"))


def test_subtitles_without_speech_do_not_refuse_their_archive(read):
    assert read(zipped({"1.srt": cues("[music]"), "2.srt": cues("Customer: a", "Agent: b")})) == EXCHANGE
    assert "no dialogs in 1.srt" in read.notes
