"""Logs that have a second, wrong reading which raises no error."""

import json

import pytest

from turnwise.storage.errors import BadInput

ASKED, ANSWERED = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
EXCHANGE = [[("a", "b")]]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_peoples_names_are_not_their_words(read):
    assert read("chat,Customer,Agent,Sender,Comment\n1,Ann,Bo,customer,a\n1,Ann,Bo,agent,b\n") == EXCHANGE
    assert read("chat,user,bot,message\n1,a,b,\n") == read("chat,user,bot,comment\n1,a,b,fine\n") == EXCHANGE
    with pytest.raises(BadInput, match="whose side 'Ann', 'Bo'"):
        read('chat,Visitor,Operator,Transcript\n1,Ann,Bo,"Ann: a\nBo: b"\n')


@pytest.mark.parametrize(
    ("header", "early", "late"),
    [
        ("timestamp", "Mon 12/01/2026 23:59", "Tue 13/01/2026 00:01"),
        ("timestamp", "23:59 12.01.2026", "00:01 13.01.2026"),
        ("timestamp", "2026-03-01 12:00 EST", "2026-03-01 09:01 PST"),
        ("created_at,time", "2026-03-01,09:00", "2026-03-01,09:01"),
        ("start_time", "9.5", "10.25"),
    ],
)
def test_rows_sort_by_their_times_and_a_note_says_so(read, header, early, late):
    assert read(f"chat,role,text,{header}\n1,user,a,{early}\n1,agent,b,{late}\n") == EXCHANGE and not read.notes
    assert read(f"chat,role,text,{header}\n1,agent,b,{late}\n1,user,a,{early}\n") == EXCHANGE
    assert "--order-column none" in read.notes


def test_a_null_time_is_an_empty_one(read):
    assert read("chat,role,text,time\n1,user,a,09:00\n1,agent,b,NULL\n") == EXCHANGE and "empty in 1" in read.notes


def test_a_spoiled_turn_number_does_not_switch_the_sorting_off(read):
    with pytest.raises(BadInput, match="line 3: '#REF!' in the column 'turn'.*--order-column"):
        read("chat,turn,user,bot\n1,3,e,f\n1,#REF!,c,d\n1,1,a,b\n")


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    assert read('chat\trole\ttext\n1\tuser\t"a\n1\tagent\t5"\n') == [[('"a', '5"')]]
    assert read('chat\trole\ttext\n1\tuser\t"a\n\tb"\n1\tagent\tc\n') == [[("a\n\tb", "c")]]


def test_chats_under_several_keys_are_all_read(read):
    content = {"train": [{"messages": [ASKED, ANSWERED]}], "tags": [{"name": "x"}], "test": [{"messages": [ASKED]}]}
    assert read(json.dumps(content)) == [*EXCHANGE, [("a", "")]]
    assert [dialog.split for dialog in read.dialogs] == ["train", "test"]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": [ASKED], "completion": [ANSWERED]},
        {"prompt": [ASKED], "rejected": [ASKED], "chosen": [ASKED, ANSWERED]},
        {"rejected": [ASKED], "chosen": [ASKED, ANSWERED]},
        {"events": [{"event": "message", "sender": who, "text": text} for who, text in (("user", "a"), ("bot", "b"))]},
    ],
)
def test_a_record_is_one_conversation(read, record):
    assert read(lines(record)) == EXCHANGE


def test_a_chat_with_its_newest_message_first_is_reversed(read):
    content = lines({"messages": [ANSWERED | {"created_at": 1772355660}, ASKED | {"created_at": 1772355600}]})
    assert read(content) == EXCHANGE and "--order-column none" in read.notes
    assert read(content, columns={"order": "none"}) == [[("", "b"), ("a", "")]]


def test_an_id_that_bare_messages_share_is_their_conversations(read):
    assert read(lines(*(each | {"id": name} for each in (ASKED, ANSWERED) for name in (1, 2)))) == EXCHANGE * 2
    numbered = [ASKED | {"id": 1}, ANSWERED | {"id": 2}]
    assert read(lines(numbered, numbered)) == EXCHANGE * 2
    assert read(lines(*numbered)) == EXCHANGE and "--id-column" in read.notes


def test_answers_that_are_not_taken_as_they_may_be_meant_are_noted(read):
    assert read(lines({"turns": [{"user": "a", "agent": "b"}]})) == [[("a", "")]] and '"agent"' in read.notes
    assert read("chat,bot_message,user_message\n1,b,a\n") == EXCHANGE and "stands first" in read.notes


def as_table(field, messages):
    return f"chat,role,text,{field}\n" + "".join(f"1,{who},{text},{mark}\n" for who, text, mark in messages)


def as_chat(field, messages):
    return lines({"messages": [{"role": who, "content": text, field: mark} for who, text, mark in messages]})


def as_records(field, messages):
    return lines(*({"chat_id": 1, "role": who, "text": text, field: mark} for who, text, mark in messages))


@pytest.mark.parametrize("shape", [as_table, as_chat, as_records])
@pytest.mark.parametrize(("field", "note", "speech"), [("private", True, False), ("Is Public", "No", "YES")])
def test_a_private_note_is_kept_but_is_not_speech(read, shape, field, note, speech):
    messages = [("user", "a", speech), ("agent", "refund risk", note), ("agent", "b", "")]
    assert read(shape(field, messages)) == EXCHANGE
    assert read.dialogs[0].meta["other_messages"] == [{"role": "agent", "content": "refund risk", "private": True}]
    assert read.survey.left_out == {"private note": 1}


@pytest.mark.parametrize("shape", [as_table, as_chat, as_records])
def test_a_private_conversation_is_speech(read, shape):
    assert read(shape("private", [("user", "a", True), ("agent", "b", True)])) == EXCHANGE
    assert not read.survey.left_out


@pytest.mark.parametrize("shape", [as_table, as_chat, as_records])
@pytest.mark.parametrize(
    ("field", "note", "speech"),
    [("part_type", "note", "comment"), ("Visibility", "Internal", "all"), ("public", "FALSCH", "WAHR")],
)
def test_other_marks_of_a_note(read, shape, field, note, speech):
    assert read(shape(field, [("user", "a", speech), ("agent", "risk", note), ("agent", "b", speech)])) == EXCHANGE
    assert "left out the column" not in read.notes


@pytest.mark.parametrize("shape", [as_table, as_chat, as_records])
def test_one_private_message_from_the_user_does_not_make_notes_speech(read, shape):
    assert read(shape("public", [("user", "a", False), ("agent", "risk", False), ("agent", "b", True)])) == EXCHANGE


def test_a_note_is_found_with_a_column_for_each_side(read):
    assert read("chat,user,agent,private\n1,a,,\n1,,risk,1.0\n1,,b,\n") == EXCHANGE


def test_the_first_note_may_come_late_among_flat_records(read):
    said = [
        {"chat_id": n, "role": who, "text": text} for n in range(150) for who, text in (("user", "a"), ("bot", "b"))
    ]
    assert read(lines(*said, {"chat_id": 0, "role": "agent", "text": "risk", "private": True})) == EXCHANGE * 150


def test_text_beside_empty_content_is_speech(read):
    said = [{"sender": "human", "text": "a", "content": []}, {"sender": "assistant", "text": "x", "content": "b"}]
    assert read(lines({"messages": said})) == EXCHANGE


def test_a_models_reasoning_is_kept_but_is_not_speech(read):
    step = {"type": "reasoning", "summary": [], "content": "hmm"}
    assert (
        read(lines({"messages": [{"role": "user", "content": "a"}, step, {"role": "bot", "content": "b"}]})) == EXCHANGE
    )
    assert read.dialogs[0].meta == {"other_messages": [step]}


def test_mongodbs_ids_and_times_are_read(read):
    said = [
        {"role": who, "text": text, "created_at": {"$date": f"2026-03-01T09:00:0{second}Z"}}
        for who, text, second in (("agent", "b", 5), ("user", "a", 1))
    ]
    assert read(lines(*({"chat_id": {"$oid": "f1"}, **each} for each in said))) == EXCHANGE and read.ids == ["f1"]
    assert read(lines({"_id": {"$oid": "f1"}, "messages": said})) == EXCHANGE and read.ids == ["f1"]
