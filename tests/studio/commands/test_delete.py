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
from turnwise.storage import erasing, search
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Guess, Proposal, Turn
from turnwise.storage.settings import TeamSettings
from turnwise.storage.suspects import Suspect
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


def work_on(project, add, dialog):
    """Put the dialog's words wherever the store can hold them, and leave a flag, a dispute and a suspect open."""
    store, secret = project.store, {COLOUR: "Zqxjkv"}
    proposals = [Proposal(secret, (), "sdm", 0.5)]
    store.put_guesses("vls-1", {dialog.id: [Guess(secret, (), {}, {}, {})]})
    store.put_ranking([dialog.id])
    store.choose_team(TeamSettings(twice=1.0))
    first = store.save_labels(dialog.id, [Labels(secret, ())], author="first", base_revision=0, proposals=proposals)
    second = store.save_labels(dialog.id, [Labels({COLOUR: "Zqxjkv 2"}, ())], author="second", base_revision=0)
    head = store.settle(second, [0], author="third", base_revision=first)
    add(replace(dialog, turns=(replace(dialog.turns[0], state={COLOUR: "not Zqxjkv"}),)))
    store.resolve_flag(store.flag(dialog.id, "first", "Is it Zqxjkv?"), "third", "It is Zqxjkv.")
    store.flag(dialog.id, "first", "Zqxjkv again")
    stored, run = store.get(dialog.id), store.start_run("sdm")
    store.put_judged(run, [(stored.dialog, proposals)], keep=[run])
    store.put_blind_score(head, "sdm", (1, 1, 0, 0))
    store.put_suspects(run, [stored], {dialog.id: [Suspect(0, COLOUR, "Zqxjkv 2", "Zqxjkv", 0.9)]}, thorough=True)
    store.lease(dialog.id, "second")


def tables_about_dialogs(project):
    """Those that refer to a dialog or a revision, each with its number of rows."""
    keys = "sqlite_master, pragma_foreign_key_list(name) WHERE \"table\" IN ('dialog', 'revision')"
    names = sql(project.path, f"SELECT name FROM {keys}")
    return {name: sql(project.path, f"SELECT count(*) FROM {name}")[0][0] for (name,) in names}


def test_no_byte_of_a_deleted_dialog_stays_in_the_folder_and_the_rest_is_untouched(project, add, capsys, monkeypatch):
    store, before, rows = project.store, exported(project), tables_about_dialogs(project)
    dialog, waiting = private("one"), private("two")
    add(dialog, waiting)
    work_on(project, add, dialog)
    store.put_ranking([waiting.id])
    store.put_doubts("sdm-1", {waiting.id: 1})
    monkeypatch.setattr(search, "LEFT_UNINDEXED", 0)
    store.extend_index(60)
    # A table that is added later fails this, until it is filled here.
    assert [name for name, count in tables_about_dialogs(project).items() if count == rows[name]] == []
    assert "search.db" in traces(project)

    assert report(capsys, "delete", dialog.id, waiting.id, "--yes")["deleted"] == 2
    assert traces(project) == set() and tables_about_dialogs(project) == rows
    assert exported(project) == before and store.totals().dialogs == 6
    assert sql(project.path, "PRAGMA integrity_check") == [("ok",)]
    assert add(dialog).added == 1 and store.history(dialog.id) == []


def test_the_schemas_edits_forget_the_values_that_only_deleted_dialogs_had(project, add, capsys):
    store, dialog, other = project.store, private("one"), toy_dialogs(6)[5]
    add(dialog)

    def value(text):
        return Name.of(COLOUR, text)

    for said in ("Zqxjkv", "Zqxjkv 2", "Zqxjkv 3", "mauve"):
        base = store.get(dialog.id).revision
        store.save_labels(dialog.id, [Labels({COLOUR: said}, ())], author="first", base_revision=base)
        if said == "Zqxjkv":
            store.rename(value(said), value("Mx Zqxjkv"), author="first")
            store.describe(value("Mx Zqxjkv"), "A customer")
            store.remove_name(value("Mx Zqxjkv"))
        elif said == "Zqxjkv 2":
            store.undo_merge(store.rename(value(said), value("dontcare"), author="first", merge=True).number)
        elif said == "Zqxjkv 3":
            store.rename(value(said), value("dontcare"), author="first", merge=True)
    store.save_labels(other.id, [Labels({COLOUR: "mauve"}, ())] * 3, author="first", base_revision=0)
    store.rename(value("mauve"), value("lilac"), author="first")
    store.rename(value("lilac"), value("purple"), author="first")
    store.add_name(tint := Name("bike", None, "tint"), author="first")
    merge = store.rename(Name.of(COLOUR), tint, author="first", merge=True)

    report(capsys, "delete", dialog.id, "--yes")
    assert traces(project) == set()
    assert store.get(other.id).dialog.turns[0].state == {tint.as_slot: "purple"}
    store.undo_merge(merge.number)
    assert store.get(other.id).dialog.turns[0].state == {COLOUR: "purple"}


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
    places = ([], ["beside"], ["backups/deep/er"], ["../outside"], ["../gone"])
    *whole, gone = (report(capsys, "backup", *to)["path"] for to in places)
    shutil.rmtree(gone)

    assert report(capsys, "delete", "two-Zqxjkv", "--yes")["checkpoints"] == []
    found = report(capsys, "delete", "one-Zqxjkv", "--yes")
    assert found["checkpoints"] == [str(later)]
    held = {os.path.realpath(copy["path"]): copy["dialogs"] for copy in found["backups"]}
    assert held == dict.fromkeys(map(os.path.realpath, whole), 1) | {os.path.realpath(gone): None}


def test_models_that_learned_from_them_cannot_be_rolled_back_to_and_sdm_is_due(project, add, capsys):
    checkpoints, store = Checkpoints(project.checkpoints), project.store
    dialog = private("one")
    add(replace(dialog, turns=(replace(dialog.turns[0], state={COLOUR: "Zqxjkv"}),)), private("two", "test"))
    for run in range(1, 7):
        name = checkpoints.write("sdm", run, Manifest(0, 0, 0), lambda to: (to / "x").write_text("Zqxjkv"), by="sdm")
        checkpoints.update(lambda serving, name=name: replace(serving, sdm=name), run=run)
    report(capsys, "delete", "two-Zqxjkv", "--yes")
    assert len(checkpoints.serving().earlier) == 5
    fitted_at = store.version()

    found = report(capsys, "delete", dialog.id, "--yes")
    assert checkpoints.serving().earlier == () and checkpoints.serving().sdm == "sdm-6"
    assert found["checkpoints"] == sorted(str(path.parent) for path in project.checkpoints.glob("*/x"))
    assert store.reshaped_at() > fitted_at


def test_a_deletion_that_is_cut_short_hides_all_and_is_finished_at_the_next_opening(project, add, monkeypatch):
    store = project.store
    add(private("one"), private("two"))
    work_on(project, add, private("one"))
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "sweep", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        assert main(["delete", "one-Zqxjkv", "two-Zqxjkv", "--yes"]) == 1
    assert project.store.totals().dialogs == 6 and traces(project)
    waiting = (
        store.disputes(),
        store.open_flags(),
        store.pairs(9),
        store.saves(),
        store.suspects(["train"], 9).entries,
    )
    assert not any(waiting) and store.judged(1) == []
    Project.open(project.path).close()
    assert traces(project) == set()
