"""Tables and JSON of no known maker: nested fields, JSON in cells, and what stands apart from a list of messages."""

import io
import json
from datetime import datetime

import pyarrow
import pyarrow.parquet
import pytest

from tests.storage.formats.corpus_samples import workbook
from tests.storage.formats.logs.exports import lines, table
from tests.storage.formats.logs.test_tables import saved, zipped
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs.messages import Reason

ASKED, ANSWERED = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
BOTH, EXCHANGE = [ASKED, ANSWERED], [[("a", "b")]]


def parquet(*records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(records)), stream := io.BytesIO())
    return stream.getvalue()


SHAPES = {
    "JSON in a cell": table(("id", "messages"), (7, json.dumps(BOTH))),
    "an object in a cell": table(("id", "payload"), (7, json.dumps({"messages": BOTH}))),
    "pandas's cell": table(("id", "chat"), (7, repr(BOTH))),
    "a message in a cell": table(("session_id", "message"), *((7, json.dumps(each)) for each in BOTH)),
    "Parquet": parquet({"id": 7, "messages": BOTH, "score": float("nan"), "day": datetime(2026, 3, 1)}),
    "zipped Parquet": zipped({"a.parquet": parquet({"id": 7, "messages": BOTH})}),
    "nested list": lines({"id": 7, "data": {"thread": {"messages": BOTH}}}),
    "pairs": lines({"id": 7, "dialog": [["customer", "a"], ["action", "found"], ["agent", "b"]]}),
    "columns": lines({"id": 7, "turns": {"speaker": ["USER", "SYSTEM"], "utterance": ["a", "b"]}}),
    "columns of the record": lines({"id": 7, "speaker": ["USER", "SYSTEM"], "text": ["a", "b"]}),
    "lines of a transcript": lines({"id": 7, "dialog": ["User: a", "Agent: b"]}),
    "speakers by id": lines(
        {"id": 7, "participants": [{"id": 1, "role": "customer"}, {"id": 2, "role": "agent"}]}
        | {"messages": [{"author_id": 1, "text": "a"}, {"author_id": 2, "text": "b"}]}
    ),
    "events": lines(
        {"id": 7, "messages": [{"type": "typing"}, ASKED, {"type": "join", "role": "agent", "text": "x"}, ANSWERED]}
    ),
    "opening apart": lines({"id": 7, "first_message": ASKED, "messages": [ANSWERED]}),
    "answer apart": lines({"id": 7, "messages": [ASKED], "response": {"choices": [{"message": ANSWERED}]}}),
    "answer as text": lines({"id": 7, "prompt": [ASKED], "chosen": "b", "rejected": "c"}),
    "answer after a tool": lines(
        {"id": 7, "input": [ASKED, {"type": "function_call", "call_id": "1"}], "output": [ANSWERED]}
    ),
    "a ticket's description": lines(
        {"id": 7, "description_text": "a", "conversations": [{"body_text": "b", "incoming": False}]}
    ),
    "the id beside a nested list": lines({"conversation": {"id": 7, "messages": BOTH}}),
    "answer twice": lines({"id": 7, "messages": BOTH, "chosen": BOTH}),
    "preference": lines(
        {"id": 7, "input": {"messages": [ASKED]}, "preferred_output": [ANSWERED], "non_preferred_output": [ASKED]}
    ),
    "refusal": lines({"id": 7, "messages": [ASKED, {"role": "assistant", "content": None, "refusal": "b"}]}),
    "refusal as a part": lines(
        {"id": 7, "messages": [ASKED, ANSWERED | {"content": [{"type": "refusal", "refusal": "b"}]}]}
    ),
    "deep wrapper": json.dumps({"users": [{"id": 1}], "result": {"items": [{"id": 7, "messages": BOTH}]}}),
    "edited question": lines(
        {"id": 7}
        | {
            "messages": [
                ASKED | {"id": 1, "parent_id": None, "content": "x"},
                ASKED | {"id": 2, "parent_id": None},
                ANSWERED | {"id": 3, "parent_id": 2},
            ]
        }
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_one_exchange_reads_the_same_in_every_shape(read, name):
    assert read(SHAPES[name]) == EXCHANGE and read.ids == ["7"]


def test_a_rejected_answer_is_kept_and_counted(read):
    read(SHAPES["preference"])
    assert read.dialogs[0].meta["non_preferred_output"] == [ASKED] and read.survey.left_out == {Reason.OTHER_FIELD: 1}


def test_replies_among_people_are_no_branches(read):
    said = [("user", None), ("agent", 0), ("agent", 0)]
    messages = [{"id": n, "parent_id": parent, "role": role, "text": str(n)} for n, (role, parent) in enumerate(said)]
    assert read(lines({"messages": messages})) == [[("0", "1\n2")]]


def test_a_wrapper_larger_than_the_sample_is_streamed(read):
    chats = [{"id": number, "messages": [ASKED | {"content": "a" * 2000}, ANSWERED]} for number in range(700)]
    users = [{"name": "a" * 2000}] * 700
    assert len(read(json.dumps({"users": users, "chats": chats}))) == len(read(json.dumps({"a": {"b": chats}}))) == 700


def test_paths_reach_nested_fields_and_json_in_a_cell(read):
    columns = {"id": "info.ref", "speaker": "info.by.kind", "text": "what.0"}
    records = [{"info": {"ref": 7, "by": {"kind": each["role"]}}, "what": [each["content"], "x"]} for each in BOTH]
    assert read(lines(*records), columns=columns) == EXCHANGE
    cells = (map(json.dumps, record.values()) for record in records)
    assert read(table(("info", "what"), *cells), columns=columns) == EXCHANGE and read.ids == ["7"]


def test_two_lists_of_messages_need_a_choice(read):
    content = json.dumps([{"raw": BOTH, "masked": [ASKED]}])
    with pytest.raises(BadInput, match="'raw' or 'masked'.* --text-column"):
        read(content)
    assert read(content, columns={"text": "raw.content"}) == EXCHANGE


def test_broken_json_in_a_cell_is_refused_at_its_line(read):
    with pytest.raises(BadInput, match="line 3: 'messages' is no list of messages in valid JSON"):
        read(table(("id", "messages"), (1, json.dumps(BOTH)), (2, json.dumps(BOTH)[:-5])))


def test_a_damaged_parquet_file_is_refused(read):
    with pytest.raises(BadInput, match="damaged or incomplete Parquet"):
        read(SHAPES["Parquet"][:-20])


def test_tool_calls_keep_their_place_in_the_answer(read):
    call = {
        "role": "assistant",
        "content": "A moment.",
        "tool_calls": [{"function": {"name": "find", "arguments": "{}"}}],
    }
    result = {"role": "user", "content": [{"type": "tool_result", "content": "3 left"}]}
    assert read(lines({"messages": [*BOTH, ASKED, call, result, ANSWERED]})) == [[("a", "b"), ("a", "A moment.\nb")]]
    asides = [{"kind": "tool call", "text": "find({})", "at": 9}, {"kind": "tool result", "text": "3 left", "at": 9}]
    assert [turn.extra for turn in read.dialogs[0].turns] == [{}, {"asides": asides}]


def test_a_reply_of_no_weight_is_never_an_answer(read):
    assert read(
        lines({"messages": [ASKED, ANSWERED | {"content": "x", "weight": 0}, ASKED, ANSWERED | {"weight": 1}]})
    ) == [[("a", ""), ("a", "b")]]
    assert read.dialogs[0].turns[0].extra == {"asides": [{"kind": "reply not to be trained on", "text": "x", "at": 0}]}


@pytest.mark.parametrize(
    "roles", [("end-user", "user"), ("end-user", "bot", "user"), ("Visitor 1", "Visitor 2"), ("bot", "agent")]
)
def test_two_names_on_one_side_are_asked_about(read, roles):
    content = table(("chat", "role", "text"), *((1, role, role) for role in roles))
    with pytest.raises(BadInput, match=f"{roles[0].lower()}' and '{roles[-1].lower()}' would both be .* --agent NAME"):
        read(content)
    [[(asked, _)]] = read(content, speakers={roles[0]: "user", roles[-1]: "agent"})
    assert asked == roles[0]


def test_a_log_of_one_side_is_read_with_a_note(read):
    assert read("chat,role,text\n1,Visitor 1,a\n2,Visitor 2,b\n") and "the agent never speaks" in read.notes


@pytest.mark.parametrize(
    "content", ["chat,role,text\n2.15469E+14,user,a\n", "From,To,Body,Direction\n4.47701E+11,1,a,inbound\n"]
)
def test_an_id_that_a_spreadsheet_rounded_is_refused(read, content):
    with pytest.raises(BadInput, match="line 2: a spreadsheet has rounded an id"):
        read(content)


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7700900123, r"00000\ 000000", "07700 900123"),
        (501, "00000;@", "00501"),
        (1234567, "000", "1234567"),
        (42, '"A-"0000', "A-0042"),
        (2025550111, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(202) 555-0111"),
        (4.5, "0.00", "4.50"),
        (1200, "#,##0", "1200"),
    ],
)
def test_a_number_comes_as_its_sheet_shows_it(read, value, number_format, shown):
    book = workbook(Log=[["chat", "role", "text"], [1, "user", value]])
    book["Log"]["C2"].number_format = number_format
    assert read(saved(book)) == [[(shown, "")]]


def test_a_first_row_of_data_is_no_header(read):
    columns, speakers = {"id": "column 1", "speaker": "column 2", "text": "column 3"}, {"P1": "user", "P2": "agent"}
    assert read("c,P1,a\nc,P2,b\n", columns=columns, speakers=speakers) == EXCHANGE


def test_a_blank_or_repeated_header_can_be_chosen(read):
    content = "chat,,text,text\n1,user,x,a\n1,agent,x,b\n"
    with pytest.raises(BadInput, match=r"'text \(column 3\)' or 'text \(column 4\)'"):
        read(content)
    assert read(content, columns={"speaker": "column 2", "text": "text (column 4)"}) == EXCHANGE


def test_an_escaped_star_is_no_wildcard(read):
    content = "chat,from,text\n1,J***,a\n1,Jo,b\n"
    assert read(content, speakers={r"J\*\*\*": "user", "*": "agent"}) == EXCHANGE


@pytest.mark.parametrize(
    ("time", "dates", "started"),
    [
        ("2026-03-01 10:00:00+01:00", None, "2026-03-01T09:00:00Z"),
        ("1772355600000", None, "2026-03-01T09:00:00Z"),
        ("01/03/2026 09:00", "day-first", "2026-03-01T09:00:00Z"),
        ("01/03/2026 09:00", None, None),
        ("09:00", None, None),
    ],
)
def test_a_dialog_has_the_date_of_its_first_message_where_that_is_sure(read, time, dates, started):
    read(f"chat,role,text,timestamp\n1,user,a,{time}\n", dates=dates)
    assert (read.dialogs[0].meta or {}).get("started") == started
