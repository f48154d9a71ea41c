"""Projects that cannot be opened where they lie. test_mishaps.py has the real read-only and full disks."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.projects import make_project, save, toy_dialogs
from tests.storage.samples import exported, sql
from turnwise.storage.db.admin.backups import spare_copy
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.project import DATABASE, Project


@pytest.fixture
def unwritable(monkeypatch):
    def refuse(path):
        raise TurnwiseError("read-only")

    monkeypatch.setattr(Project, "find", refuse)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("left_out", [(), ("*-shm",)])
def test_saves_that_only_the_log_holds_are_read(tmp_path, unwritable, left_out):
    with make_project(tmp_path, toy_dialogs(0, 3)) as project:
        unlabeled = exported(project)
        save(project, toy_dialogs(3)[-1])
        expected = exported(project)
        archive = shutil.copytree(project.path, tmp_path / "archive", ignore=shutil.ignore_patterns(*left_out))
    assert (archive / f"{DATABASE}-wal").stat().st_size
    with Project.reading(archive) as project:
        assert exported(project) == expected != unlabeled
    assert (archive / f"{DATABASE}-wal").stat().st_size


def test_an_older_release_is_upgraded_only_in_the_copy(tmp_path, unwritable):
    release = Path(__file__).with_name("release_0_2")
    with closing(sqlite3.connect(tmp_path / DATABASE)) as database:
        database.executescript((release / "turnwise.sql").read_text(encoding="utf-8"))
    before = files(tmp_path)
    with Project.reading(tmp_path) as project:
        assert exported(project) == (release / "export.jsonl").read_text(encoding="utf-8")
    assert files(tmp_path) == before


def test_a_refusal_names_the_original(tmp_path, unwritable):
    (project := make_project(tmp_path, toy_dialogs(1))).close()
    sql(project.path, "PRAGMA user_version = 999")
    with pytest.raises(TurnwiseError, match="newer release") as refusal, Project.reading(project.path):
        pass
    assert str(project.path / DATABASE) in str(refusal.value)


@pytest.mark.parametrize("part", ["", "-wal"])
def test_files_that_change_while_they_are_copied_are_refused(tmp_path, monkeypatch, part):
    (database := tmp_path / DATABASE).write_bytes(b"old")

    def copy_then_write(source, target):
        Path(target).write_bytes(Path(source).read_bytes())
        Path(f"{database}{part}").write_bytes(b"new")

    monkeypatch.setattr(shutil, "copyfile", copy_then_write)
    with pytest.raises(Busy, match="changed"), spare_copy(database):
        pass


def test_the_copy_is_removed(tmp_path):
    (database := tmp_path / DATABASE).write_bytes(b"words")
    with spare_copy(database) as copy:
        assert copy.read_bytes() == b"words"
    assert not copy.parent.exists()


def test_a_save_and_a_checkpoint_during_the_copying_leave_the_copy_whole(tmp_path, unwritable, monkeypatch):
    copy = shutil.copyfile

    def copy_then_save(source, target):
        copy(source, target)
        if str(source).endswith(DATABASE):
            save(live, toy_dialogs(3)[-1])
            sql(live.path, "PRAGMA wal_checkpoint(PASSIVE)")

    with make_project(tmp_path, toy_dialogs(0, 3)) as live:
        save(live, toy_dialogs(3)[0])
        monkeypatch.setattr(shutil, "copyfile", copy_then_save)
        with Project.reading(live.path) as project:
            assert project.store.dialogs.totals().labeled == 2
