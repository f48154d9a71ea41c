import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.storage.samples import AREA, dump, labels, record, sql, write_lines
from turnwise.storage.db.search import Filter
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

PAUSING_IMPORT = """
import itertools, sys
from turnwise.storage.importing import import_files
count = itertools.count()
import_files(sys.argv[1], [sys.argv[2]], progress=lambda: next(count) == 550 and (print(flush=True), input()))
"""
ANNOTATOR = """
import sys
from turnwise.storage.project import Project
from turnwise.storage.records import Labels
store = Project.open(sys.argv[1]).store
print(flush=True), input()
while stored := store.queue.lease_next(sys.argv[2]).stored:
    store.revisions.save(stored.dialog.id, [Labels({})], author=sys.argv[2], base_revision=0)
"""


def start(script, *arguments):
    """A process, once it has reached its pause. A line of input lets it go on."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


@pytest.fixture
def big(tmp_path):
    records = [record("known", area="imported"), *(record(f"d{number}", area="x") for number in range(600))]
    return write_lines(tmp_path / "big.jsonl", records)


def test_a_running_import_is_unseen_is_not_swept_and_yields_to_a_person(project, store, add, big):
    add(record("known"))
    with start(PAUSING_IMPORT, project.path, big) as process:
        Project.open(project.path).close()
        assert sql(project.path, "SELECT count(*) FROM dialog") == [(500,)]
        assert (
            store.dialogs.totals().dialogs
            == store.search.find(Filter("room")).total
            == len(list(store.dialogs.iterate()))
            == 1
        )
        assert (
            len(store.queue.head(9)) == 1 and not store.revisions.history("known") and not store.ontology().schema.slots
        )
        with pytest.raises(BadInput):
            store.dialogs.get("d0")
        store.revisions.save("known", [labels("saved")], author="ann", base_revision=0)
        process.communicate(b"\n")
    assert (process.returncode, store.dialogs.totals().labeled) == (0, 601)
    assert store.dialogs.get("known").dialog.turns[0].state == {AREA: "saved"}
    assert [revision.kind for revision in store.revisions.history("known")] == ["held", "save"]


def test_what_a_killed_import_left_is_swept_at_the_next_opening(project, add, big):
    add(record("known"))
    before = dump(project.path)
    with start(PAUSING_IMPORT, project.path, big) as process:
        process.kill()
    assert dump(project.path) != before
    Project.open(project.path).close()
    assert dump(project.path) == before


def test_a_sweep_spares_the_names_that_a_save_shared_with_the_dead_import(project, store, add, big):
    add(record("known"))
    with start(PAUSING_IMPORT, project.path, big) as process:
        store.revisions.save("known", [labels("saved")], author="ann", base_revision=0)
        process.kill()
    with Project.open(project.path) as again:
        assert again.store.dialogs.get("known").dialog.turns[0].state == {AREA: "saved"}


def test_a_killed_first_import_makes_no_project_and_can_be_repeated(tmp_path, big):
    with start(PAUSING_IMPORT, tmp_path / "new", big) as process:
        process.kill()
    assert not Project.exists(tmp_path / "new")
    assert import_files(tmp_path / "new", [big]).added == 601
    assert not list((tmp_path / "new").glob("*.partial"))


def test_threads_and_processes_label_every_dialog_exactly_once(project, store, add):
    add(*(record(f"d{number}") for number in range(120)))

    def annotate(name):
        while stored := store.queue.lease_next(name).stored:
            store.revisions.save(stored.dialog.id, [labels(name)], author=name, base_revision=0)

    with start(ANNOTATOR, project.path, "outside") as process, ThreadPoolExecutor(9) as pool:
        outside = pool.submit(process.communicate, b"\n")
        list(pool.map(annotate, "abcdefgh"))
        outside.result()
    assert (process.returncode, store.revisions.save_count(), store.dialogs.totals().labeled) == (0, 120, 120)
    assert sql(project.path, "PRAGMA integrity_check") == [("ok",)]


def test_of_simultaneous_saves_one_wins_and_the_others_are_told(store, add):
    add(record("a"))
    with ThreadPoolExecutor(6) as pool:
        saves = [pool.submit(store.revisions.save, "a", [labels(who)], author=who, base_revision=0) for who in "abcdef"]
    assert sorted(isinstance(save.exception(), StaleSave) for save in saves) == [False] + [True] * 5


def test_simultaneous_first_imports_all_arrive(tmp_path):
    files = [write_lines(tmp_path / f"{name}.jsonl", [record(name), record("shared")]) for name in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda file: import_files(tmp_path / "new", [file]), files))
    with Project.open(tmp_path / "new") as project:
        assert sum(report.added for report in reports) == project.store.dialogs.totals().dialogs == 5


def test_simultaneous_creation_makes_one_project(tmp_path):
    def create(_):
        with Project.create(tmp_path / "new") as project:
            return project.store.runs.start("sdm")

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(create, range(4))) == [1, 2, 3, 4]
