"""A project, a backup and a bot that release 0.2.0 wrote open whole, serve and train on."""

import shutil

import pytest

import turnwise
from tests.fixtures import unpack_release
from tests.projects import toy_dialogs, write_dialogs
from tests.storage.samples import exported
from tests.tiny import COLOUR
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.studio.cli import main


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def release(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "release")


@pytest.fixture
def new_dialogs(tmp_path):
    return write_dialogs(tmp_path / "new.jsonl", toy_dialogs(10, seed=1))


@pytest.mark.parametrize("name", ["project", "backup"])
def test_the_export_is_what_the_release_exported(release, name):
    turnwise.export(release / name, release / "now.jsonl")
    assert (release / "now.jsonl").read_bytes() == (release / f"{name}.jsonl").read_bytes()


def test_the_backup_restores_over_the_upgraded_project_with_its_settings(release):
    with Project.open(release / "project") as project:
        project.store.queue.choose_order("informative")
    assert main(["restore", str(release / "backup"), "--project", str(release / "project"), "--yes"]) == 0
    with Project.open(release / "project") as project:
        assert exported(project) == (release / "backup.jsonl").read_text(encoding="utf-8")
        assert (project.settings.team.twice, project.settings.queue.order) == (1.0, "file")


def test_what_no_export_holds_is_there_too(release):
    with Project.open(release / "project") as project:
        store = project.store
        assert store.accounts.check_password("admin", "the fixture's password").role == "admin"
        assert store.accounts.check_password("annotator", "another password").role == "annotator"
        history = [
            (each.kind, each.author, each.turns[0].state[COLOUR]) for each in store.revisions.history("toy-0-30")
        ]
        right = store.dialogs.get("toy-0-30").dialog.turns[0].state[COLOUR]
        assert history == [("save", "admin", "purple"), ("save", "admin", right), ("second", "annotator", "purple")]
        assert [dispute.other.dialog_id for dispute in store.adjudication.disputes()] == ["toy-0-30"]
        assert [flag.comment for flag in store.flags.of_dialog("toy-0-31")] == ["Is this a bike?"]
        assert [each.rename.new for each in store.schema.renames(5)] == [Name("bike", None, "frame")]
        assert (store.overlap.settings().twice, store.queue.order()) == (1.0, "file")


@pytest.mark.parametrize(("model", "name"), [("vls", "vls-2"), ("sdm", "sdm-2"), ("best", "vls-2+sdm-2")])
def test_the_models_propose_as_well_as_they_did(release, new_dialogs, model, name):
    scores = turnwise.evaluate(release / "project", on=new_dialogs, model=model, responses=False)
    assert (scores["model"], scores["edits_saved"]) == (name, 1)


def test_the_paper_presets_model_proposes_as_well_as_it_did(release, new_dialogs):
    scores = turnwise.evaluate(release / "paper-project", on=new_dialogs, model="vls", responses=False)
    assert scores["edits_saved"] == pytest.approx(0.657, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["project", "paper-project"])
def test_training_goes_on_from_the_checkpoint(release, name):
    assert turnwise.train(release / name, model="vls", steps=2)["vls"]["resumed_from"] == "vls-2"


@pytest.mark.parametrize("exported_again", [False, True])
def test_the_bot_answers_as_it_did(release, exported_again):
    if exported_again:
        turnwise.export_bot(release / "project", release / "again")
    chat = turnwise.load_bot(release / ("again" if exported_again else "bot")).chat()
    replies = [chat.say(message)["system"] for message in ("I want a red bike", "Make it small")]
    assert replies == ["Which size?", "Try the Swift, serial BK4100."]
