import json
import zipfile
from collections import Counter

import pytest

import turnwise
from tests.storage.formats.logs.test_tables import zipped
from tests.storage.samples import record, write_lines
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.io import archives
from turnwise.storage.importing import import_files
from turnwise.studio.cli import main

LOG = "Ref,Person,Remark\n7,P1,A room\n7,P2,Where?\n"


def test_a_refused_log_changes_nothing_and_its_flags_settle_it(tmp_path, capsys):
    (tmp_path / "log.csv").write_text(LOG)
    where = ["--project", str(tmp_path / "p")]
    command = ["import", str(tmp_path / "log.csv"), *where]
    command += ["--id-column", "Ref", "--speaker-column", "Person", "--text-column", "Remark"]
    assert main(command) == 2 and "'P1', 'P2'" in capsys.readouterr().err
    assert main([*command, "--user", "P1", "--agent", "p1"]) == 2 and "both" in capsys.readouterr().err
    assert not (tmp_path / "p").exists()
    for added in (1, 0):
        assert main([*command, "--user", "P1", "--agent", "P2", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["added"] == added
    assert main(["export", *where]) == 0
    assert json.loads(capsys.readouterr().out)["turns"] == [{"user": "A room", "system": "Where?"}]


def test_the_api_takes_the_same_choices_and_tells_its_progress(tmp_path):
    (tmp_path / "log.csv").write_text(LOG + "".join(f"c{n % 200},P1,{'Hello ' * 9}\n" for n in range(4100)))
    told = {}
    report = turnwise.import_files(
        tmp_path / "p",
        tmp_path / "log.csv",
        columns={"id": "Ref", "speaker": "Person", "text": "Remark"},
        speakers={"P1": "user", "*": "agent"},
        progress=lambda stage, fraction: told.setdefault(stage, []).append(fraction),
    )
    assert report["dialogs"] == 201
    for stage in ("Reading rows", "Importing"):
        assert told[stage] == sorted(told[stage]) and told[stage][0] < 0.1 and 0.9 < told[stage][-1] <= 1
    with pytest.raises(BadInput, match="side must be user, agent or ignore"):
        turnwise.import_files(tmp_path / "p", tmp_path / "log.csv", speakers={"P1": "caller"})


def test_what_lies_beside_a_native_file_is_no_log(tmp_path):
    (folder := tmp_path / "files").mkdir()
    write_lines(folder / "c.jsonl", [record("c")])
    (folder / "faq.csv").write_text("question,answer\na,b\nc,d\n")
    (folder / "notes.txt").write_text("User: what the customer says\nAgent: the answer\n")
    report = import_files(tmp_path / "project", [folder])
    assert report.added == 1 and "faq.csv, notes.txt. If one is a raw log, import it by itself." in report.notes[0]


def test_a_folder_may_mix_logs_with_other_files(tmp_path):
    (tmp_path / "a.txt").write_text("User: Hi\nAgent: Hello\n")
    (tmp_path / "b.csv").write_text("chat,role,text\nb,user,Hi\n")
    (tmp_path / "bot.yaml").write_text("model: small\nuser: root\n")
    (tmp_path / "tags.json").write_text('["vip", "late"]')
    (tmp_path / "inn.csv").write_text("name,area\nAlder,north\n")
    (tmp_path / "README.md").write_text("They look like this:\nUser: a\nAgent: b\n")
    assert [dialog.turns[0].system for dialog in read_dialogs(tmp_path)] == ["Hello", ""]


@pytest.mark.parametrize("text", [b'"Hi', "Café".encode() + b"\xe2\x82"])
def test_a_bad_log_in_a_folder_stops_the_import(tmp_path, text):
    (tmp_path / "a.csv").write_text("chat,role,text\na,user,Hi\n")
    (tmp_path / "b.csv").write_bytes(b"chat,role,text\nb,user," + text)
    with pytest.raises(BadInput, match="b.csv, line 2"):
        list(read_dialogs(tmp_path))


def test_a_corpus_named_file_by_file_keeps_its_splits(tmp_path):
    log = [{"text": "Hi", "metadata": {}}, {"text": "Hello", "metadata": {}}]
    files = {"data.json": json.dumps({"A.json": {"goal": {}, "log": log}}), "valListFile.txt": "A.json\n"}
    files |= {"testListFile.txt": "B.json\n", "notes.txt": "Soon."}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    paths = [tmp_path / name for name in files]
    with pytest.raises(BadInput, match="notes.txt is not a format I know"):
        turnwise.import_files(tmp_path / "p", paths)
    turnwise.import_files(tmp_path / "p", paths[:3])
    turnwise.export(tmp_path / "p", tmp_path / "out.jsonl")
    assert [dialog.split for dialog in read_dialogs(tmp_path / "out.jsonl")] == ["dev"]


@pytest.mark.parametrize(
    ("limit", "message"), [("_INDEX_BYTES", "its list of files is larger"), ("_UNBOUNDED_BYTES", "packed beyond")]
)
def test_an_archive_is_refused_before_it_can_fill_the_memory(tmp_path, monkeypatch, limit, message):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a" * 200, " " * 500_000)
    monkeypatch.setattr(archives, limit, 200)
    with pytest.raises(BadInput, match=message):
        list(read_dialogs(tmp_path / "logs.zip"))


def test_the_report_names_the_reader_the_encoding_and_what_is_in_no_turn(tmp_path, capsys):
    log = "chat,role,text,private\n1,user,Proszę pokój w Łodzi,\n1,agent,VIP,yes\n1,agent,Tak,\n"
    (tmp_path / "log.csv").write_bytes(log.encode("cp1250"))
    command = ["import", str(tmp_path / "log.csv"), "--project", str(tmp_path / "p")]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "Read as a message in each row, in Windows-1250." in printed.out and "private note (1)" in printed.err
    assert main([*command, "--json"]) == 0
    left_out = [{"reason": "private note", "count": 1, "example": f"{tmp_path / 'log.csv'}, line 3: 'VIP'"}]
    assert json.loads(capsys.readouterr().out)["left_out"] == left_out


@pytest.mark.parametrize(
    ("name", "members", "flag", "splits"),
    [
        ("test.jsonl", [], None, {"test": 1}),
        ("valid-00000-of-00001.jsonl", [], None, {"dev": 1}),
        ("test.jsonl", [], "dev", {"dev": 1}),
        ("latest.jsonl", [], None, {"train": 1}),
        ("test.json.zip", ["a.json"], None, {"test": 1}),
        ("pool.json.zip", ["val.json"], None, {"train": 1}),
        ("all.zip", ["val.json", "test.json"], None, {"dev": 1, "test": 1}),
    ],
)
def test_a_file_named_for_a_split_goes_to_it(tmp_path, name, members, flag, splits):
    def chat(name):
        return json.dumps({"id": name, "messages": [{"role": "user", "content": "Hi"}]})

    (tmp_path / name).write_bytes(
        zipped(dict(zip(members, map(chat, "ab"), strict=False))) if members else chat("a").encode()
    )
    report = import_files(tmp_path / "p", [tmp_path / name], split=flag)
    turnwise.export(tmp_path / "p", tmp_path / "out.jsonl")
    assert Counter(dialog.split for dialog in read_dialogs(tmp_path / "out.jsonl")) == splits
    assert any("is named for" in note for note in report.notes) == (not flag and "train" not in splits)


def test_a_split_in_the_content_overrules_the_files_name(tmp_path):
    write_lines(tmp_path / "test.jsonl", [record("a") | {"turnwise": {"split": "dev"}}])
    assert import_files(tmp_path / "p", [tmp_path / "test.jsonl"]).notes == ()


def test_a_silent_file_is_refused_only_by_itself(tmp_path):
    for name, text in (("a.json", ""), ("b.json", "Hi")):
        (tmp_path / name).write_text(json.dumps({"messages": [{"role": "user", "content": text, "line": 1}]}))
    with pytest.raises(BadInput, match="a.json has no messages in which either side speaks"):
        import_files(tmp_path / "p", [tmp_path / "a.json"])
    assert import_files(tmp_path / "p", [tmp_path / "a.json", tmp_path / "b.json"]).added == 1
