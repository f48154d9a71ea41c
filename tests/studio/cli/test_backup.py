import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from tests.projects import eventually, make_project, save, toy_dialogs
from tests.storage.samples import exported, sql
from turnwise.engine.runtime.backups import back_up
from turnwise.engine.serving.checkpoints import Checkpoints, Manifest
from turnwise.storage.project import Project
from turnwise.studio.cli import main


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path, toy_dialogs(3, 3), queue={"lease_minutes": 7}) as project:
        yield project


def promote(project):
    checkpoints = Checkpoints(project.checkpoints)
    run = project.store.runs.start("sdm")
    name = checkpoints.write("sdm", run, Manifest(0, 0, 0), lambda folder: (folder / "x").write_text("x"))
    checkpoints.update(lambda serving: serving.with_models(sdm=name))
    return name


def test_a_backup_is_the_whole_project(project, tmp_path):
    name = promote(project)
    (tmp_path / "it's empty").mkdir()
    assert main(["backup", str(tmp_path / "it's empty"), "--project", str(project.path)]) == 0
    with Project.open(tmp_path / "it's empty") as copy:
        assert exported(copy) == exported(project) and copy.settings.queue.lease_minutes == 7
        assert Checkpoints(copy.checkpoints).serving().tracker == name and Checkpoints(copy.checkpoints).is_sound(name)
    bare = back_up(project, models=False)
    assert bare.path.parent == project.path / "backups" and list((bare.path / "checkpoints").iterdir()) == []


def test_backups_made_during_saves_and_promotions_are_each_one_moment(project):
    stop, dialog = threading.Event(), toy_dialogs(6)[5]

    def work():
        while not stop.wait(0.001):
            save(project, dialog)
            promote(project)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            eventually(lambda: project.store.revisions.save_count() > 1)
            backups = [(project.store.revisions.save_count(), back_up(project)) for _ in range(4)]
        finally:
            stop.set()
    working.result()
    for confirmed, backup in backups:
        assert sql(backup.path, "PRAGMA integrity_check") == [("ok",)]
        with Project.open(backup.path) as copy:
            served = Checkpoints(copy.checkpoints).serving().tracker
            assert Checkpoints(copy.checkpoints).is_sound(served)
            assert int(served.removeprefix("sdm-")) <= copy.store.runs.find(limit=1)[0].id
            assert copy.store.revisions.save_count() >= confirmed
            assert copy.store.dialogs.get(dialog.id).revision == copy.store.revisions.history(dialog.id)[-1].number


@pytest.mark.parametrize("target", [".", "turnwise.db", "checkpoints/sdm-9"])
def test_a_backup_replaces_nothing(project, monkeypatch, capsys, target):
    monkeypatch.chdir(project.path)
    before = sorted(project.path.rglob("*"))
    assert main(["backup", target]) == 2
    assert "folder" in capsys.readouterr().err and sorted(project.path.rglob("*")) == before


def test_a_backup_removes_the_draft_that_a_killed_one_left_but_not_a_live_one(project):
    dead, live = (project.path / "backups" / f"turnwise-{digit * 8}.partial" for digit in "01")
    for draft in (dead, live):
        (draft / "files").mkdir(parents=True)
    with FileLock(live / "lock"):
        made = back_up(project).path
    assert {*made.parent.iterdir()} == {live, made}
