"""Every reader accounts for every entry of its file, and reads a known program's export by that program's rules."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.formats.logs.exports import WRITERS, lines, table
from tests.storage.formats.logs.test_tables import zipped
from tests.storage.samples import seeded
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs.messages import html_text
from turnwise.storage.formats.registry import RECORD_READERS

WORDS = st.sampled_from(["ok", "007", "Łódź", 'a, "b"; c', "at 7:30", "NA", "😡"])


def test_every_named_reader_has_a_sample():
    assert {reader.name for reader in RECORD_READERS} <= {reader for reader, *_ in WRITERS.values()}


@pytest.mark.parametrize("name", WRITERS)
@settings(seeded, max_examples=12)
@given(st.data())
def test_every_entry_is_in_a_turn_or_counted_by_its_reason(read, name, data):
    reader, _, reasons, write = WRITERS[name]
    kinds = data.draw(
        st.permutations(
            ["user", "agent", *data.draw(st.lists(st.sampled_from(["user", "agent", *reasons]), max_size=8))]
        )
    )
    entries = [(kind, f"m{number} {data.draw(WORDS)}") for number, kind in enumerate(kinds)]
    [turns] = read(write(entries))
    said = [
        (side, text)
        for turn in turns
        for side, texts in zip(("user", "agent"), turn, strict=True)
        for text in texts.splitlines()
    ]
    assert said == [entry for entry in entries if entry[0] not in reasons]
    assert read.survey.left_out == Counter(reasons[kind] for kind in kinds if kind in reasons)
    assert read.survey.examples.keys() == read.survey.left_out.keys()
    assert read.survey.readers == [reader]


@pytest.mark.parametrize(
    ("body", "seen"),
    [
        ("<p>Order <b>R</b>-204 &amp; more</p><p>Line<br>break</p>", "Order R-204 & more\n\nLine\nbreak"),
        ('<style>p {}</style><div>Hi <a href="https://example.org">there</a></div>', "Hi there"),
        ("a < b\nand <order_id>", "a < b\nand <order_id>"),
    ],
)
def test_an_html_body_becomes_what_the_customer_saw(body, seen):
    assert html_text(body) == seen


def test_only_a_body_is_taken_for_html(read):
    assert read("chat,role,body\n1,user,<p>a</p>\n") == [[("a", "")]]
    assert read("chat,role,text\n1,user,<p>a</p>\n") == [[("<p>a</p>", "")]]


def test_zendesks_copied_customers_are_users_and_bare_comments_are_asked_about(read):
    comments = [{"author_id": author, "body": str(author), "public": True} for author in (1, 2, 3)]
    assert read(lines({"id": 9, "requester_id": 1, "collaborator_ids": [2], "comments": comments})) == [[("1\n2", "3")]]
    users = [{"id": 1, "role": "end-user"}, {"id": 2, "role": "agent"}, {"id": 3, "role": "admin"}]
    assert read(lines({"comments": comments, "users": users})) == [[("1", "2\n3")]]
    with pytest.raises(BadInput, match="whose side '1', '2', '3'"):
        read(lines({"comments": comments}))


def test_connects_interactive_message_is_its_question(read):
    picker = json.dumps({"templateType": "ListPicker", "data": {"content": {"title": "Which card?"}}})
    item = {"ParticipantRole": "SYSTEM", "ContentType": "application/vnd.amazonaws.connect.message.interactive"}
    assert read(lines({"Transcript": [item | {"Content": picker}]})) == [[("", "Which card?")]]


def test_a_flag_overrules_a_makers_side(read):
    content = WRITERS["connect"][3]([("agent", "Welcome"), ("user", "a"), ("agent", "b")])
    assert read(content, speakers={"system": "ignore"}) == [[("a", "b")]]


def test_slacks_threads_run_on_over_its_daily_files(read):
    def said(user, text, time, **more):
        return {"type": "message", "user": user, "text": text, "ts": time, **more}

    monday = [
        said("U1", "See <https://example.org|this> &amp; that", "1.1", thread_ts="1.1"),
        said("U1", "Hello", "2.1"),
    ]
    files = {"users.json": '[{"id": "U1", "name": "a"}]', "help/1.json": json.dumps(monday)}
    files["help/2.json"] = json.dumps([said("U2", "Done", "9.1", thread_ts="1.1", user_profile={"real_name": "Sam"})])
    assert read(zipped(files), speakers={"U2": "agent", "*": "user"}) == [
        [("See this & that", "Done")],
        [("Hello", "")],
    ]
    assert read.ids[0] == "help/1.1" and "Sam (U2)" in read.survey.messages


def test_customers_who_reply_to_one_tweet_stay_apart(read):
    rows = [(1, "Shop", False, "Sale", ""), (2, "a", True, "When?", 1), (3, "b", True, "Where?", 1)]
    rows += [
        (4, "Shop", False, "Leeds", 3),
        (5, "c", True, "Me too", 4),
        (6, "b", True, "Thanks", 4),
        (7, "d", True, "Loop", 7),
    ]
    assert read(table(("tweet_id", "author_id", "inbound", "text", "in_response_to_tweet_id"), *rows)) == [
        [("", "Sale"), ("When?", "")],
        [("Where?", "Leeds"), ("Thanks", "")],
        [("Me too", "")],
        [("Loop", "")],
    ]


def test_a_column_of_conversations_overrules_twilios_pairs(read):
    rows = "1,+1,+2,a,inbound\n2,+1,+2,b,inbound\n"
    assert read(f"conversation_id,From,To,Body,Direction\n{rows}") == [[("a", "")], [("b", "")]]


def test_a_labeling_tools_annotations_are_kept_and_are_no_labels(read):
    assert read(WRITERS["label_studio"][3]([("user", "a"), ("agent", "b")])) == [[("a", "b")]]
    assert read.ids == ["7"] and read.dialogs[0].meta == {"label_studio": {"annotations": [{"result": []}]}}


@pytest.mark.parametrize(
    "content", ['{"segments": [{"start": 0, "end": 1, "text": "Hi"}]}', "1\n00:00:01,000 --> 00:00:02,000\nHi\n"]
)
def test_a_recording_without_speakers_is_refused_for_that(read, content):
    with pytest.raises(BadInput, match="name no speakers"):
        read(content)


def test_a_cue_may_have_two_voices_or_none(read):
    cues = ["<v Agent>Fish &amp; chips?</v> <v Customer>Yes,</v>", "<i>at 7:30</i>\n12", "Agent: Note: cash only"]
    content = "WEBVTT\n" + "".join(f"\n00:0{n}.000 --> 00:0{n}.500 align:start\n{cue}\n" for n, cue in enumerate(cues))
    assert read(content) == [[("", "Fish & chips?"), ("Yes,\nat 7:30\n12", "Note: cash only")]]


@pytest.mark.parametrize(
    "stamp",
    [
        "[12.3.2026 klo 14.08.18] ",
        "2026/3/12 下午2:08 - ",
        "12.03.26, 14:08 - ",
        "2026. 3. 12. 오후 2:08 - ",
        "[3/12/26, 2:08:18\u202fPM] ",
    ],
)
@pytest.mark.parametrize("name", ["\u202a+44 7700 900123\u202c", "Brook, Dana 🌷", "~ 24h Taxi"])
def test_whatsapp_has_any_clock_and_any_name(read, stamp, name):
    content = f"{stamp}{name}: a\nCustomer: pasted\n\nend\n{stamp}Support: b\n{stamp}Support: c\n"
    assert read(content, speakers={"*": "user"}) == [[("a\nCustomer: pasted\n\nend", "b\nc")]]


@pytest.mark.parametrize(
    "head", ["{}  0:02", "{} (00:00:02)", "{} - 10:02 AM", "[{}] 10:00:02", "{} 0:02", "00:00:02 {}"]
)
def test_a_name_and_a_time_may_stand_above_the_words(read, head):
    said = [("Dana Brook", "When?"), ("Customer", "At 7:30\nor about 9:15"), ("Dana Brook", "Address: 5 High St")]
    content = "\n".join(f"{head.format(name)}\n{text}\n" for name, text in said)
    assert read(content, speakers={"*": "agent"}) == [[("", "When?"), ("At 7:30\nor about 9:15", "Address: 5 High St")]]
