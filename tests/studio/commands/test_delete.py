import io
import json
import os
import shutil
import time
from dataclasses import replace

import pytest

from tests.projects import make_project, toy_dialogs, write_dialogs
from tests.storage.samples import dump, exported, sql
from tests.tiny import COLOUR
from turnwise.engine.jobs.checkpoints import Checkpoints, Manifest
from turnwise.storage import erasing
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Guess, Turn
from turnwise.storage.vocabulary import Labels
from turnwise.studio.cli import main

# As they are stored, and as the search index has them.
SECRETS = ("Zqxjkv", "zqxjkv", "zqx", "qxj")


def private(name, split="train"):
    return Dialog(f"{name}-Zqxjkv", (Turn(f"I am Zqxjkv, {name}. " * 400, "Hello, Zqxjkv."),), split)


@pytest.fixture
def project(tmp_path, monkeypatch):
    with make_project(tmp_path, toy_dialogs(3, 3)) as project:
        monkeypatch.chdir(project.path)
        yield project


@pytest.fixture
def add(project, tmp_path):
    return lambda *dialogs: import_files(project, [write_dialogs(tmp_path / "Zqxjkv.jsonl", dialogs)])


def traces(project):
    files = (path for path in project.path.rglob("*") if path.is_file())
    return {path.name for path in files for secret in SECRETS if secret.encode() in path.read_bytes()}


def report(capsys, *words):
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_no_byte_of_a_deleted_dialog_stays_in_the_folder_and_the_rest_is_untouched(project, add, capsys):
    store, before, dialog = project.store, exported(project), private("one")
    add(dialog)
    labels = [Labels({COLOUR: "Zqxjkv"}, ())]
    store.put_guesses("vls-1", {dialog.id: [Guess({COLOUR: "Zqxjkv"}, (), {}, {}, {})]})
    store.lease(dialog.id, "tester")
    store.save_labels(dialog.id, labels, author="tester", base_revision=0)
    add(replace(dialog, turns=(replace(dialog.turns[0], state={COLOUR: "not Zqxjkv"}),)))
    # MORE
    assert traces(project)

    assert report(capsys, "delete", dialog.id, "--yes")["deleted"] == 1
    assert traces(project) == set()
    assert exported(project) == before and store.totals().dialogs == 6
    assert sql(project.path, "PRAGMA integrity_check") == [("ok",)]
    assert add(dialog).added == 1 and store.history(dialog.id) == []


def test_an_import_goes_whole_but_the_labels_that_it_gave_to_other_dialogs_stay(project, add, capsys):
    known = toy_dialogs(6)[5]
    add(private("one"), known, private("two"))
    _, second = report(capsys, "imports")["imports"]
    assert (second["files"], second["dialogs"]) == (["Zqxjkv.jsonl"], 2)
    assert report(capsys, "delete", "--import", str(second["number"]), "--yes")["deleted"] == 2
    assert project.store.get(known.id).dialog.labeled and len(report(capsys, "imports")["imports"]) == 1


@pytest.mark.parametrize(("answer", "code"), [("yes\n", 0), ("no\n", 1), ("\n", 1), ("", 2)])
def test_it_asks_first(project, monkeypatch, capsys, tmp_path, answer, code):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    (tmp_path / "ids.txt").write_bytes("toy-0-0\r\n\r\ntoy-0-4\r\n".encode("utf-16"))
    assert main(["delete", "toy-0-0", "--ids-from", str(tmp_path / "ids.txt")]) == code
    assert "deletes 2 dialogs for good. With labels: 1." in capsys.readouterr().err
    assert project.store.totals().dialogs == (6 if code else 4)


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "Nothing to delete"), (["toy-0-0", "typo"], "'typo'"), (["toy-0-0", "--import", "9" * 30], "import 999")],
)
def test_one_wrong_name_deletes_nothing(project, capsys, words, message):
    before = dump(project.path)
    assert main(["delete", *words, "--yes"]) == 2
    assert message in capsys.readouterr().err and dump(project.path) == before


def test_it_names_the_checkpoints_and_backups_that_may_hold_them(project, add, capsys, tmp_path):
    checkpoints = Checkpoints(project.checkpoints)

    def train(learner):
        return project.checkpoints / checkpoints.write(learner, 1, Manifest(0, 0, 0), lambda _: None, by=learner)

    os.utime(train("vls"), (time.time() - 60,) * 2)
    report(capsys, "backup", "--no-models")
    add(private("one"), private("two", "test"))
    later, _ = train("vls"), train("sdm")
    inside, outside, gone = (report(capsys, "backup", *to)["path"] for to in ([], ["../outside"], ["../gone"]))
    shutil.rmtree(gone)

    assert report(capsys, "delete", "two-Zqxjkv", "--yes")["checkpoints"] == []
    found = report(capsys, "delete", "one-Zqxjkv", "--yes")
    assert found["checkpoints"] == [str(later)]
    held = {os.path.realpath(copy["path"]): copy["dialogs"] for copy in found["backups"]}
    assert held == {os.path.realpath(path): count for path, count in ((inside, 1), (outside, 1), (gone, None))}


def test_a_deletion_that_is_cut_short_hides_all_and_is_finished_at_the_next_opening(project, add, monkeypatch):
    add(private("one"), private("two"))
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "sweep", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        assert main(["delete", "one-Zqxjkv", "two-Zqxjkv", "--yes"]) == 1
    assert project.store.totals().dialogs == 6 and traces(project)
    Project.open(project.path).close()
    assert traces(project) == set()
