"""A full disk, a read-only folder, a second studio, a newer database: each gets a clear message and harms nothing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import make_project, toy_dialogs, write_dialogs
from tests.storage.samples import exported, sql
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.storage.project import Project
from turnwise.studio import api
from turnwise.studio.cli import main
from turnwise.studio.services.maintenance import studio_lock

# Any user may mount a small disk in a namespace of their own, where the system allows those.
OWN_MOUNTS = ("unshare", "--user", "--map-root-user", "--mount")


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path, toy_dialogs(6, 6)) as project:
        before = exported(project)
    write_dialogs(tmp_path / "more.jsonl", toy_dialogs(300, seed=1))
    return project.path, before


def on_a_small_disk(folder, mishap):
    """Run tests/small_disk.py on a copy of the project. Gives what it reports, and the project as that left it."""
    (folder.parent / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "tmpfs", folder.parent / "disk"]
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, *mount], capture_output=True).returncode:
        pytest.skip("this system lets no user mount a disk of their own")
    command = [*OWN_MOUNTS, sys.executable, "-m", "tests.small_disk", folder, mishap]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), folder.parent / "after"


def assert_unharmed(folder, before):
    assert sql(folder, "PRAGMA integrity_check") == [("ok",)]
    with Project.open(folder) as project:
        assert exported(project) == before
    assert [path.name for path in folder.rglob("*") if "partial" in path.name or path.name == "out.jsonl"] == []


@pytest.mark.slow
@pytest.mark.parametrize(("mishap", "cause"), [("full", "space"), ("full and closed", "space"), ("read-only", "writ")])
def test_a_disk_that_takes_no_more_gets_a_clear_message_and_harms_nothing(project, mishap, cause):
    folder, before = project
    outcomes, after = on_a_small_disk(folder, mishap)
    assert outcomes.pop("rescue") == [0, before]
    assert json.loads(outcomes.pop("status")[1])["labeled"] == 6
    assert outcomes.keys() >= {"import", "export", "train", "backup", "delete", "save"}
    for command, (code, message) in outcomes.items():
        assert code in (1, 2) and cause in message.lower() and str(folder.parent / "disk") in message, command
    assert_unharmed(after, before)


def test_a_second_studio_is_sent_to_the_first(project, capsys):
    folder, before = project
    with studio_lock(folder) as announce:
        announce("http://127.0.0.1:7860/")
        assert main(["serve", "--project", str(folder), "--port", "0"]) == 1
        assert "already serving" in (message := capsys.readouterr().err) and "127.0.0.1:7860" in message
        assert main(["status", "--project", str(folder)]) == 0
    with studio_lock(folder):
        assert_unharmed(folder, before)


@pytest.mark.parametrize(
    "words",
    [["serve", "--port", "0"], ["import", "../more.jsonl"], ["train"], ["backup"], ["delete", "toy-0-0", "--yes"]],
)
def test_a_newer_releases_database_is_refused_and_left_as_it_is(project, monkeypatch, capsys, words):
    folder, _ = project
    sql(folder, "PRAGMA user_version = 999")
    before = (folder / "turnwise.db").read_bytes()
    monkeypatch.chdir(folder)
    assert main(words) == 1
    assert "newer release" in capsys.readouterr().err and (folder / "turnwise.db").read_bytes() == before


@pytest.mark.parametrize("sign", ["turnwise.db-wal", "checkpoints/sdm-1/model", "backups/turnwise-format-7.db"])
@pytest.mark.parametrize("words", [["status"], ["import", "../dialogs.jsonl"]])
def test_an_emptied_database_is_not_taken_for_a_new_project(project, monkeypatch, capsys, sign, words):
    folder, _ = project
    for name, content in {"turnwise.db": b"", "turnwise.db-shm": b"", sign: b"work"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    monkeypatch.chdir(folder)
    assert main(words) == 1
    assert "turnwise.db is empty" in capsys.readouterr().err
    assert ((folder / "turnwise.db").read_bytes(), (folder / sign).read_bytes()) == (b"", b"work")


def test_a_project_killed_before_its_first_write_opens(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "turnwise.db").touch()
    assert main(["status", "--project", str(tmp_path)]) == 0


def test_a_damaged_checkpoint_is_named_and_training_replaces_it(project, monkeypatch, capsys):
    folder, before = project
    monkeypatch.chdir(folder)
    name = api.train(folder, model="sdm")["sdm"]["checkpoint"]
    weights = folder / "checkpoints" / name / "model" / "sdm.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    assert main(["propose", "../dialogs.jsonl"]) == 1
    assert f"{name} is damaged" in capsys.readouterr().err
    assert main(["train", "--model", "sdm"]) == main(["propose", "../dialogs.jsonl"]) == 0
    assert Checkpoints(folder / "checkpoints").serving().tracker != name
    assert_unharmed(folder, before)
