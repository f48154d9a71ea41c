import json

import pytest

KINDS = {"system": "System", "human": "Human", "ai": "AI", "tool": "Tool"}
CHAT = [
    ("system", {"content": "Be brief"}),
    ("human", {"content": "007"}),
    ("ai", {"content": "", "additional_kwargs": {"function_call": {"name": "find"}}}),
    ("tool", {"content": "found", "tool_call_id": "1"}),
    ("ai", {"content": [{"type": "text", "text": "Booked."}], "tool_calls": []}),
    ("human", {"content": "Thanks", "name": "agent"}),
]
TURNS = [("007", "Booked."), ("Thanks", "")]


def as_dict(kind, fields):
    return {"type": kind, "data": {"type": kind, "name": None, "id": None, **fields}}


def as_constructor(kind, fields):
    path = ["langchain", "schema", "messages", f"{KINDS[kind]}Message"]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


@pytest.mark.parametrize("shape", [as_dict, as_constructor])
@pytest.mark.parametrize("wrap", [list, lambda messages: {"messages": messages}, lambda messages: {"s1": messages}])
def test_serialised_messages_are_read(read, shape, wrap):
    messages = [shape(*each) for each in CHAT]
    assert read(json.dumps(wrap(messages))) == [TURNS]
    assert read.dialogs[0].meta["other_messages"] == [{"role": "system", "content": "Be brief"}, *messages[2:4]]


def test_messages_with_a_session_are_regrouped(read):
    said = [("a", "human", "1"), ("b", "human", "2"), ("a", "AIMessageChunk", "3"), ("b", "ai", "4")]
    rows = [json.dumps({"session_id": key, **as_dict(kind, {"content": text})}) for key, kind, text in said]
    assert read("\n".join(rows)) == [[("1", "3")], [("2", "4")]] and read.ids == ["a", "b"]


def test_a_chat_message_has_its_own_role(read):
    messages = [as_dict("chat", {"role": role, "content": role}) for role in ("customer", "operator")]
    assert read(json.dumps(messages)) == [[("customer", "operator")]]


def test_rows_of_a_history_table_are_read(read):
    messages = [as_dict("human", {"content": "a"}), {"type": "ai", "content": "b"}]
    assert read(json.dumps([{"session_id": "s", "message": each} for each in messages[:1] * 2])) == [[("a\na", "")]]
    assert read(json.dumps([{"session_id": "s", "message": messages[1]}])) == [[("", "b")]] and read.ids == ["s"]
