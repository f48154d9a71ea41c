import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import peewee
import pytest

from tests.storage.samples import AREA, dump, exported, labels, record, sql
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.migrations import STEPS, migrate
from turnwise.storage.project import Project
from turnwise.storage.tables import Table

RELEASED = Path(__file__).parent / "release_0_1"


def upgrade(project, *statements):
    with closing(peewee.SqliteDatabase(project.path / "turnwise.db", pragmas={"foreign_keys": 1})) as db:
        migrate(db, [*STEPS, statements])


def test_the_models_match_the_tables(project):
    for model in Table.__subclasses__():
        columns = sql(project.path, f"SELECT name FROM pragma_table_info('{model._meta.table_name}')")
        assert [name for (name,) in columns] == model._meta.sorted_field_names


def test_a_migration_backs_up_first_and_rebuilding_a_table_keeps_its_children(project, store, add, tmp_path):
    add(record("a", area="north"))
    store.add_points(store.start_run("sdm"), {"loss": 1.0})
    before = dump(project.path)
    upgrade(
        project,
        "CREATE TABLE rebuilt (id INTEGER PRIMARY KEY)",
        "INSERT INTO rebuilt SELECT id FROM run",
        "DROP TABLE run",
        "ALTER TABLE rebuilt RENAME TO run",
    )
    assert sql(project.path, "PRAGMA user_version") == [(len(STEPS) + 1,)]
    assert sql(project.path, "SELECT count(*) FROM point") == [(1,)]
    shutil.copy(project.path / "backups" / f"turnwise-format-{len(STEPS)}.db", tmp_path / "turnwise.db")
    assert dump(tmp_path) == before


@pytest.mark.parametrize(
    ("fault", "error"), [("NONSENSE", peewee.OperationalError), ("DELETE FROM batch", TurnwiseError)]
)
def test_a_failed_migration_changes_nothing(project, add, fault, error):
    add(record("a", area="north"))
    before = dump(project.path)
    with pytest.raises(error):
        upgrade(project, "ALTER TABLE dialog ADD COLUMN more TEXT", fault)
    assert dump(project.path) == before and sql(project.path, "PRAGMA user_version") == [(len(STEPS),)]


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 999", "newer release"), ("application_id = 7", "another program")]
)
def test_a_database_that_this_release_cannot_read_is_refused_untouched(project, pragma, message):
    project.close()
    sql(project.path, f"PRAGMA {pragma}")
    before = (project.path / "turnwise.db").read_bytes()
    with pytest.raises(TurnwiseError, match=message):
        Project.open(project.path)
    assert (project.path / "turnwise.db").read_bytes() == before


def test_a_damaged_database_is_explained(tmp_path):
    (tmp_path / "turnwise.db").write_bytes(b"not a database " * 100)
    with pytest.raises(TurnwiseError, match="turnwise.db.*Restore"):
        Project.open(tmp_path)


def test_a_project_from_the_first_release_opens_whole(tmp_path):
    shutil.copy(RELEASED / "turnwise.toml", tmp_path)
    with closing(sqlite3.connect(tmp_path / "turnwise.db")) as connection:
        connection.executescript((RELEASED / "turnwise.sql").read_text(encoding="utf-8"))
    with Project.open(tmp_path) as project:
        store = project.store
        assert exported(project) == (RELEASED / "export.jsonl").read_text(encoding="utf-8")
        assert (project.settings.vls.layers, store.totals().dialogs, store.totals().labeled) == (3, 5, 2)
        assert [revision.kind for revision in store.history("saved")] == ["save", "save", "held"]
        first = store.saves()[0]
        assert (first.seconds, first.proposals[0].model, first.proposals[0].state) == (7.5, "sdm", {AREA: "south"})
        ontology = store.ontology()
        assert ontology.schema.slots[AREA].aliases == ("district",) and ontology.schema.roles["request"] == "request"
        assert ontology.schema.relations and ontology.tables == {"inn": [{"name": "Alder", "area": "north"}]}
        assert store.guesses("q1")["open"][0].value_odds == {AREA: {"north": 0.8}}
        assert [(run.state, store.points(run=run.id)[0].value) for run in store.runs()] == [("done", 0.5)]
        assert (tmp_path / "backups" / "turnwise-format-1.db").is_file()
        assert len(store.queue_head(5)) == 3 and store.suspects(("train", "dev", "test"), 5).checked == 0
        store.put_ranking(["open"])
        assert [store.lease_next(who).stored.dialog.id for who in ("al", "bo")] == ["chat-1", "open"]
        store.save_labels("open", [labels("east")], author="bo", base_revision=0)
        assert store.totals().labeled == 3
