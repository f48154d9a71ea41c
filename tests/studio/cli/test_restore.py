import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.projects import eventually, make_project, save, toy_dialogs
from tests.storage.samples import exported
from tests.storage.test_durability import export_of, save_and_die
from tests.storage.test_migrations import unpack
from tests.studio.cli.test_backup import promote
from turnwise.engine.runtime.backups import back_up, opened_backup, restore
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import training_lock
from turnwise.storage.db.admin.backups import Backups
from turnwise.storage.errors import StaleSave, TurnwiseError
from turnwise.storage.project import Project
from turnwise.studio.cli import main
from turnwise.studio.services.maintenance import studio_lock

LATER = toy_dialogs(6)[5]


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path, toy_dialogs(3, 3), queue={"lease_minutes": 7}) as project:
        promote(project)
        yield project


@pytest.fixture
def backup(project):
    return back_up(project).path


def restored(capsys, backup, folder):
    assert main(["restore", str(backup), "--project", str(folder), "--yes", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def served(folder):
    checkpoints = Checkpoints(folder / "checkpoints")
    assert checkpoints.is_sound(name := checkpoints.serving().tracker)
    return name


def test_a_restore_after_a_kill_gives_the_backup_and_keeps_what_it_replaces(project, backup, capsys):
    before, first, untouched = exported(project), served(project.path), files(backup)
    second = promote(project)
    (project.path / "turnwise.toml").write_text("[queue]\nlease_minutes = 9")
    project.close()
    save_and_die(project.path, LATER.id)

    kept = restored(capsys, backup, project.path)["kept"]
    with Project.open(project.path) as again:
        assert (exported(again), served(again.path), again.settings.queue.lease_minutes) == (before, first, 7)
        assert not (again.checkpoints / second).exists() and files(backup) == untouched
    restored(capsys, kept, project.path)
    with Project.open(project.path) as again:
        assert "later" in exported(again) and (served(again.path), again.settings.queue.lease_minutes) == (second, 9)


def test_open_stores_follow_a_restore_and_no_number_or_old_password_comes_back(project):
    store = project.store
    store.accounts.add("gone", "an old password")
    path = back_up(project).path
    store.accounts.add("admin", "a new password", "admin")
    store.accounts.remove("gone")
    save(project, LATER)
    revision, name, version, epoch = (
        store.dialogs.get(LATER.id).revision,
        promote(project),
        store.version(),
        store.epoch(),
    )
    with Project.open(project.path) as other, opened_backup(path) as backup:
        restore(other, backup)
    assert store.dialogs.get(LATER.id).revision == 0 and store.schema.edited_at() > version and store.epoch() > epoch
    assert [account.name for account in store.accounts.all()] == ["admin"]
    save(project, LATER)
    assert promote(project) > name
    with pytest.raises(StaleSave):
        store.revisions.save(LATER.id, LATER.turns, author="open editor", base_revision=revision)


def test_every_save_confirmed_around_a_restore_is_in_the_project_or_in_what_was_kept(project, backup):
    confirmed, done = [], []

    def work():
        while not done:
            confirmed.append(project.store.flags.add(LATER.id, "ann", str(len(confirmed))))
            time.sleep(0.005)

    with ThreadPoolExecutor(1) as pool, opened_backup(backup) as opened:
        working = pool.submit(work)
        try:
            eventually(lambda: confirmed)
            kept = restore(project, opened).kept
        finally:
            done.append(True)
        working.result()
    with Project.open(kept) as earlier:
        assert [
            flag.number for each in (earlier, project) for flag in each.store.flags.of_dialog(LATER.id)
        ] == confirmed


@pytest.mark.parametrize("remains", [b"", b"not a database " * 100, None])
def test_a_damaged_or_lost_database_is_restored_and_its_remains_are_kept(project, backup, capsys, remains):
    before, file = exported(project), project.path / "turnwise.db"
    project.close()
    file.unlink() if remains is None else file.write_bytes(remains)
    kept = project.path / restored(capsys, backup, project.path)["kept"]
    assert export_of(project.path) == before and served(project.path) == served(kept)
    assert remains is None or (kept / "turnwise.db").read_bytes() == remains


@pytest.mark.parametrize("part", [".", "turnwise.db"])
def test_an_earlier_releases_backup_restores_into_a_new_folder(tmp_path, capsys, part):
    (old := tmp_path / "old").mkdir()
    before, untouched = unpack("release_0_2", old), files(old)
    assert restored(capsys, old / part, tmp_path / "new")["kept"] is None
    with Project.open(tmp_path / "new") as project:
        assert exported(project) == before and project.store.accounts.find("admin") and files(old) == untouched


def test_a_refused_restore_changes_nothing(project, backup, tmp_path, monkeypatch, capsys):
    save(project, LATER)
    before, name = exported(project), promote(project)
    damaged = shutil.copytree(backup, tmp_path / "damaged")
    whole = (damaged / "turnwise.db").read_bytes()
    (damaged / "turnwise.db").write_bytes(whole[:-4096] + bytes(4096))

    def refusal(source, *flags):
        return main(["restore", str(source), "--project", str(project.path), *flags]), capsys.readouterr().err

    for source, cause in ((damaged, "damaged"), (tmp_path / "absent", "not a backup"), (project.path, "itself")):
        code, message = refusal(source, "--yes")
        assert code == 2 and cause in message
    for answer, code in (("", 2), ("no\n", 1)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert refusal(backup)[0] == code
    for work, cause in ((studio_lock(project.path), "Data tab"), (training_lock(project.checkpoints, "vls"), "train")):
        with work:
            code, message = refusal(backup, "--yes")
        assert code == 1 and cause in message
    assert project.store.backups.all() == [backup]

    def fail(*_):
        raise TurnwiseError("The disk is full.")

    monkeypatch.setattr(Backups, "replace_with", fail)
    assert refusal(backup, "--yes")[0] == 1
    assert exported(project) == before and served(project.path) == name


def test_a_command_with_its_output_closed_ends_quietly(project, monkeypatch):
    monkeypatch.setattr("sys.stdout", None)
    assert main(["status", "--project", str(project.path)]) == 0


def test_an_llm_that_was_turned_off_since_the_backup_stays_off(project):
    project.store.llm.configure(url="http://127.0.0.1:9/v1", model="small")
    backup = back_up(project).path
    project.store.llm.configure(url="")
    project.store.queue.choose_order("file")
    with opened_backup(backup) as opened:
        restore(project, opened)
    assert not project.store.llm.settings().is_on and project.store.queue.order() == "random"
