import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.samples import AREA, exported, record, seeded, write_lines
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.io import json_values
from turnwise.storage.formats.native import dialog_from_json, dialog_to_json
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Act, Proposal, SluHypothesis

GOOD = json.dumps(record("good"))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "in.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_dialogs(tmp_path / "in.txt"))

    return read


def test_unlabeled_differs_from_empty_and_a_proposal_is_no_label(read):
    turns = [
        {"user": " Any ", "state": {"inn": {"area": "dontcare", "day": "", "stars": None}, "cab": {}}},
        {"system": "Bye", "acts": [], "state": None, "proposal": {"state": {"inn": {"area": "x"}}}},
        {"user": "", "state": {}},
    ]
    [dialog] = read(json.dumps({"turns": turns}))
    assert [(turn.user, turn.state, turn.acts, turn.extra) for turn in dialog.turns] == [
        (" Any ", {AREA: "dontcare"}, None, {}),
        ("", None, (), {}),
        ("", {}, None, {}),
    ]


def test_numbers_keep_their_spelling(project, tmp_path):
    meta = '"meta": {"n": [1.10, 1e5, -0, 1e999, 0.12345678901234567890, ' + "9" * 5000 + "]}"
    turns = '"turns": [{"user": 7, "state": {"inn": {"area": 1e5, "price": 4.50}}}]'
    (tmp_path / "in").write_text(f'{{"id": 1.0, {meta}, {turns}}}')
    import_files(project, [tmp_path / "in"])
    line = exported(project)
    assert meta in line and '"id": "1.0"' in line and '"user": "7"' in line and '"1e5", "price": "4.50"' in line


def test_unknown_keys_survive_at_every_level(project, add):
    act = {"domain": "inn", "act": "bye", "span": [0, 3]}
    turn = {"user": "a", "system": "b", "acts": [act], "nbest": [{"score": 0.5, "acts": [act], "asr": "a"}], "at": 1}
    original = {"id": "a", "meta": {}, "turns": [turn], "tags": None}
    add(original)
    written = json.loads(exported(project))
    assert written.pop("turnwise")["format"] == 1 and written == original


def test_a_missing_id_depends_on_the_text_alone(read):
    same, labeled, other = read(
        '{"turns":[{"user":"a"}]} {"turns":[{"user":"a","acts":[]}]} {"turns":[{"system":"a"}]}'
    )
    assert same.id == labeled.id != other.id


def test_proposals_are_written_only_on_turns_that_lack_a_label():
    dialog = dialog_from_json({"turns": [{"user": "a", "state": {}, "acts": []}, {"user": "b"}]})
    proposal = Proposal({AREA: "north"}, (Act("inn", "bye"),), "sdm", 0.8, {AREA: 0.9})
    first, second = dialog_to_json(dialog, [proposal] * 2)["turns"]
    assert "proposal" not in first
    assert second["proposal"] == {
        "state": {"inn": {"area": "north"}},
        "acts": [{"domain": "inn", "act": "bye"}],
        "intents": [],
        "confidence": {"turn": 0.8, "cumulative": 0.8, "state": {"inn": {"area": 0.9}}, "acts": [], "intents": {}},
        "alternatives": {},
        "states": [],
        "model": "sdm",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("layout", ["\r\n{0}\r\n \r\n{1}", "{0}\r{1}\r", "[{0},\n {1}]\n", "{0}\n\ufeff{1}\n"])
def test_a_file_reads_the_same_however_it_was_saved(read, encoding, layout):
    records = [record("café 🙂\u2028\r\n"), record("北", area="x")]
    text = layout.format(*(json.dumps(record, ensure_ascii=False) for record in records))
    assert read(text.encode(encoding)) == list(map(dialog_from_json, records))


FAULTS = {
    "cut short": '{"id": "b", "turns": [{"user": "Hi',
    "not valid JSON": '{"id": "b", "turns": [\n' + GOOD + "\n" + GOOD,
    "must be an object": "7",
    'no "turns"': '{"id": "b"}',
    "has no turns": '{"turns": []}',
    "turn 1.*neither": '{"turns": [{"text": "Hi"}]}',
    'turn 2: "user" must be text': '{"turns": [{"user": "a"}, {"user": ["b"]}]}',
    "inn.area must be text": '{"turns": [{"user": "a", "state": {"inn": {"area": ["x"]}}}]}',
    "act's name is empty": '{"turns": [{"user": "a", "acts": [{"domain": "inn"}]}]}',
    "score.* must be a number": '{"turns": [{"user": "a", "nbest": [{"score": "high"}]}]}',
    "NaN": '{"turns": [{"user": NaN}]}',
    "'user' appears twice": '{"turns": [{"user": "a", "user": "b"}]}',
    "lone surrogate": '{"turns": [{"user": "a"}], "meta": {"k": "\\ud83d"}}',
    "nested more": '{"turns": [{"user": "a"}], "k": ' + "[" * 100 + "]" * 100 + "}",
    "levels deep": '{"k": ' + "[" * 200_000,
    "limit is 2,000": json.dumps({"turns": [{"user": ""}] * 2001}),
    "limit is 100,000": json.dumps({"turns": [{"user": "a" * 100_001}]}),
    "upgrade Turnwise": '{"turns": [{"user": "a"}], "turnwise": {"format": 2}}',
    "split must be": '{"turns": [{"user": "a"}], "turnwise": {"split": "val"}}',
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_file_and_line(read, message):
    with pytest.raises(BadInput, match=f"in.txt, line 3: .*{message}"):
        read(f"{GOOD}\n\n{FAULTS[message]}")


def test_a_fault_on_the_first_line_is_not_taken_for_another_format(read):
    with pytest.raises(BadInput, match='line 1: the dialog has no "turns"'):
        read('{"id": "a"}\n' + GOOD)


def test_a_legacy_code_page_is_refused_with_its_line(read):
    with pytest.raises(BadInput, match="line 2: this is not UTF-8"):
        read(f'{GOOD}\n{{"turns": [{{"user": "café"}}]}}'.encode("cp1252"))


@pytest.mark.parametrize("start", ['{"k": "', ""])
def test_an_endless_value_or_blank_is_refused_at_the_limit(read, start):
    with pytest.raises(BadInput, match="line 2: .*longer than the limit"):
        read(f"{GOOD}\n{start}" + " " * (limits.DIALOG_CHARACTERS + 3 * limits.MEGABYTE))


@pytest.mark.parametrize(
    "content",
    [
        '[{"name": "Alder", "area": "north"}]',
        "Just some prose.\n",
        b"\x89PNG\r\n\x1a\n\xff",
    ],
)
def test_other_formats_are_refused_as_such(read, content):
    with pytest.raises(BadInput, match="in.txt.* is not a format I know"):
        read(content)


texts = st.text(max_size=8)
names = texts.filter(str.strip)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
acts = st.lists(
    st.fixed_dictionaries({"domain": texts, "act": names}, optional={"slot": texts, "value": texts, "own": anything}),
    max_size=2,
)
turns = st.fixed_dictionaries(
    {"user": texts, "system": texts},
    optional={
        "state": st.dictionaries(names, st.dictionaries(names, texts | st.integers(), max_size=2), max_size=2),
        "acts": acts,
        "nbest": st.lists(st.fixed_dictionaries({"score": st.floats(0, 1), "acts": acts}), max_size=2),
        "turnwise": st.fixed_dictionaries({"author": texts, "time": texts}),
        "own": anything,
    },
)
dialogs = st.fixed_dictionaries(
    {"id": names, "turns": st.lists(turns, min_size=1, max_size=3)},
    optional={"meta": st.dictionaries(texts, anything, max_size=2), "own": anything},
)
files = st.lists(dialogs, min_size=1, max_size=3, unique_by=lambda dialog: dialog["id"])


@settings(seeded, max_examples=30)
@given(files)
def test_export_import_export_gives_the_same_bytes_and_the_exact_text(tmp_path, records):
    # Copying an empty project is much quicker than creating one.
    if not Project.exists(tmp_path / "empty"):
        Project.create(tmp_path / "empty").close()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first, second = (shutil.copytree(tmp_path / "empty", folder / each) for each in ("one", "two"))
        with Project.open(first) as one, Project.open(second) as two:
            import_files(one, [write_lines(folder / "in", records)])
            (folder / "out").write_bytes(exported(one).encode())
            import_files(two, [folder / "out"])
            assert exported(two) == exported(one)
            for written, original in zip(map(json.loads, exported(two).splitlines()), records, strict=True):
                assert all(written.get(key) == original.get(key) for key in ("id", "meta", "own"))
                assert [(t["user"], t["system"]) for t in written["turns"]] == [
                    (t["user"], t["system"]) for t in original["turns"]
                ]


@settings(seeded, max_examples=30)
@given(files, st.integers(1, 40), st.sampled_from([None, 2]))
def test_where_the_buffer_ends_changes_nothing(read, monkeypatch, records, chunk, indent):
    monkeypatch.setattr(json_values, "_CHUNK", chunk)
    text = "\n".join(json.dumps(record, indent=indent) for record in records)
    assert read(text) == list(map(dialog_from_json, records))


@seeded
@given(st.sampled_from(["id", "meta", "turns", "turnwise", "user", "state", "acts", "nbest"]), anything, st.booleans())
def test_any_value_anywhere_is_read_or_refused_by_place(read, key, value, on_turn):
    dialog = record("a", area="x")
    (dialog["turns"][0] if on_turn else dialog)[key] = value
    try:
        assert len(read(f"{GOOD}\n{json.dumps(dialog)}")) == 2
    except BadInput as error:
        assert "in.txt, line 2: " in str(error)


@pytest.mark.parametrize(
    ("hypothesis", "cause"),
    [
        ('{"score": "0.5"}', "must be a number, but is text"),
        ('{"score": true}', "must be a number"),
        ('{"acts": []}', "must be a number, but is null"),
        ('{"score": 1e999}', "too large"),
    ],
)
def test_a_bad_hypothesis_is_refused(tmp_path, hypothesis, cause):
    (tmp_path / "in.jsonl").write_text(f'{{"turns": [{{"user": "Hi", "nbest": [{hypothesis}]}}]}}')
    with pytest.raises(BadInput, match=f"line 1: turn 1: .*{cause}"):
        list(read_dialogs(tmp_path / "in.jsonl"))


def test_a_hypothesis_may_have_a_log_score_and_a_nameless_act(read):
    [dialog] = read('{"turns": [{"user": "Hi", "nbest": [{"score": -0.5, "acts": [{"slot": "area"}]}]}]}')
    assert dialog.turns[0].nbest == (SluHypothesis(-0.5, (Act("", "", "area"),)),)
