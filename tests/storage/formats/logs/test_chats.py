import json

import pytest

from turnwise.storage.errors import BadInput

PAIRS = [("user", "A room"), ("assistant", "Where?"), ("user", "007")]
TURNS = [("A room", "Where?"), ("007", "")]
MESSAGES = [{"role": role, "content": text} for role, text in PAIRS]
EVENTS = [
    {"event": "action", "name": "action_session_start", "timestamp": 1.0},
    {"event": "user", "text": "/session_start", "timestamp": 1.5},
    {"event": "user", "text": "A room", "timestamp": 2.0, "parse_data": {"entities": []}},
    {"event": "slot", "name": "kind", "value": "room", "timestamp": 3.0},
    {"event": "bot", "text": None, "data": {"image": "a.png"}, "timestamp": 4.0},
    {"event": "bot", "text": "Where?", "timestamp": 5.0},
    {"event": "user", "text": "007", "timestamp": 6.0},
]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def two(make):
    return [make(name) for name in "ab"]


CHATS = two(lambda name: {"id": name, "messages": MESSAGES})
ROWS = [{"conversation_id": name, **message} for message in MESSAGES for name in "ab"]
SHARED = [{"from": {"user": "human", "assistant": "gpt"}[role], "value": text} for role, text in PAIRS]
PARTS = [{"role": role.replace("assistant", "model"), "parts": [{"text": text}]} for role, text in PAIRS]
NESTED = [{"author": {"type": role, "name": "Bo"}, "body": text} for role, text in PAIRS]
UTTERED = [{"speaker": role.replace("user", "customer"), "utterance": text} for role, text in PAIRS]
SHAPES = {
    "utterances": json.dumps(two(lambda name: {"dialogue_id": name, "turns": UTTERED})),
    "lines": lines(*CHATS),
    "array": json.dumps(CHATS, indent=1).encode("utf-16"),
    "wrapped": json.dumps({"tags": ["x"], "count": 2, "conversations": CHATS, "next": None}),
    "by id": json.dumps(dict.fromkeys("ab", MESSAGES)),
    "objects by id": json.dumps({name: {"messages": MESSAGES} for name in "ab"}),
    "from and value": json.dumps(two(lambda name: {"id": name, "conversations": SHARED})),
    "parts": lines(*two(lambda name: {"sessionId": name, "contents": PARTS})),
    "authors": lines(*two(lambda name: {"chat_id": name, "turns": NESTED})),
    "rows": lines(*ROWS),
    "wrapped rows": json.dumps({"count": 6, "data": ROWS}),
    "own rows": lines(*two(lambda name: {"messages": [{"chat_id": name, **each} for each in MESSAGES], "id": name})),
    "trackers": json.dumps(two(lambda name: {"sender_id": name, "slots": {"kind": "room"}, "events": EVENTS})),
    "broker": lines(*({"sender_id": name, **event} for event in reversed(EVENTS) for name in "ab")),
}


@pytest.mark.parametrize("name", SHAPES)
def test_chats_read_the_same_in_every_shape(read, name):
    assert read(SHAPES[name]) == [TURNS, TURNS]
    assert read.ids == ["a", "b"]


@pytest.mark.parametrize("content", [json.dumps(MESSAGES), lines(*MESSAGES), json.dumps([MESSAGES]), lines(EVENTS)])
def test_bare_messages_are_one_chat_whose_id_is_its_texts_hash(read, content):
    read(lines({"turns": [{"user": user, "system": system} for user, system in TURNS]}))
    native = read.ids
    assert read(content) == [TURNS] and read.ids == native


def test_each_line_may_be_a_list_of_messages(read):
    content = lines(MESSAGES, MESSAGES[:2])
    assert read(content) == read(content, columns={"text": "content", "order": "none"}) == [TURNS, TURNS[:1]]


def test_prompts_tools_and_images_are_kept_but_are_not_speech(read):
    picture = {"type": "image_url", "image_url": {"url": "a.png"}}
    others = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "This"}, picture, {"type": "text", "text": "one"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "stock"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "3"},
        {"role": "assistant", "content": [{"type": "text", "text": "A moment."}, {"type": "tool_use", "id": "2"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "2", "content": "4"}]},
    ]
    chat = {"id": 7.50, "channel": "web", "messages": [*others, {"role": "assistant", "content": " In stock. "}]}
    assert read(lines(chat).replace("7.5", "7.50")) == [[("This\none", "A moment.\n In stock. ")]]
    assert read.ids == ["7.50"] and read.dialogs[0].meta == {"channel": "web", "other_messages": others}


def test_system_is_the_agent_only_where_it_answers_and_nobody_else_does(read):
    def chat(*roles):
        return {"messages": [{"role": role, "content": role[0]} for role in roles]}

    assert read(lines(chat("system", "user"), chat("system", "user", "system"), chat("user", "system", "bot"))) == [
        [("u", "")],
        [("", "s"), ("u", "s")],
        [("u", "b")],
    ]


def test_a_chat_with_no_speech_is_counted_and_left_out(read):
    assert read(lines({"messages": []}, {"id": "x"}, CHATS[1])) == [TURNS]
    assert read.survey.left_out["conversation with no speech"] == 2


def test_a_refusal_lists_the_unknown_speakers_of_the_whole_file(read):
    content = lines(*({"messages": [{"role": role, "content": "Hi"}]} for role in ("user", "P1", "P2")))
    with pytest.raises(BadInput, match="line 2: .* 'P1', 'P2' .* --agent"):
        read(content)
    assert read(content, speakers={"P1": "user", "P2": "agent"})[1:] == [[("Hi", "")], [("", "Hi")]]


def test_flags_name_unusual_keys_and_a_code_page(read):
    content = json.dumps({"messages": [{"qui": "user", "dit": "Café"}]}, ensure_ascii=False).encode("cp1252")
    with pytest.raises(BadInput, match="--encoding"):
        read(content)
    assert read(content, encoding="cp1252", columns={"speaker": "qui", "text": "dit"}) == [[("Café", "")]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"messages": [{"role": "user", "cont', "line 2: not valid JSON.* cut short"),
        ('{"id": "x", "messages": [{"content": "Hi"}]}', "line 2: .* names no speaker"),
        ('{"messages": ["Hi"]}', "line 2: 'messages' is no list of messages"),
        ("3", "line 2: a record must be an object"),
    ],
)
def test_a_bad_chat_is_refused_with_its_place(read, second, message):
    with pytest.raises(BadInput, match=f"log.dat.*{message}"):
        read(lines(CHATS[0]) + second)
