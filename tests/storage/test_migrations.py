import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import peewee
import pytest

from tests.storage.samples import AREA, dump, exported, labels, record, sql
from turnwise.storage.db.migrations import STEPS, migrate
from turnwise.storage.db.search import Filter
from turnwise.storage.db.tables import Table
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Slot
from turnwise.storage.settings import TeamSettings


def unpack(release, folder):
    """Make a project of what a release saved, and give that release's export of it."""
    saved = Path(__file__).parent / release
    shutil.copy(saved / "turnwise.toml", folder)
    with closing(sqlite3.connect(folder / "turnwise.db")) as connection:
        connection.executescript((saved / "turnwise.sql").read_text(encoding="utf-8"))
    return (saved / "export.jsonl").read_text(encoding="utf-8")


def found(store, **wanted):
    return [each.dialog.id for each in store.search.find(Filter(**wanted)).rows]


def upgrade(project, *statements):
    with closing(peewee.SqliteDatabase(project.path / "turnwise.db", pragmas={"foreign_keys": 1})) as db:
        migrate(db, [*STEPS, statements])


def test_the_models_match_the_tables(project):
    for model in Table.__subclasses__():
        columns = sql(project.path, f"SELECT name FROM pragma_table_info('{model._meta.table_name}')")
        assert [name for (name,) in columns] == model._meta.sorted_field_names


def test_a_migration_backs_up_first_and_rebuilding_a_table_keeps_its_children(project, store, add, tmp_path):
    add(record("a", area="north"))
    store.runs.add_points(store.runs.start("sdm"), {"loss": 1.0})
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
    export = unpack("release_0_1", tmp_path)
    with Project.open(tmp_path) as project:
        store = project.store
        assert exported(project) == export
        assert (project.settings.vls.layers, store.dialogs.totals().dialogs, store.dialogs.totals().labeled) == (
            3,
            5,
            2,
        )
        assert [revision.kind for revision in store.revisions.history("saved")] == ["save", "save", "held"]
        first = store.revisions.saves()[0]
        assert (first.seconds, first.proposals[0].model, first.proposals[0].state) == (7.5, "sdm", {AREA: "south"})
        ontology = store.ontology()
        assert ontology.schema.slots[AREA].aliases == ("district",) and ontology.schema.roles["request"] == "request"
        assert ontology.schema.relations and ontology.tables == {"inn": [{"name": "Alder", "area": "north"}]}
        assert store.hypotheses.get("q1")["open"][0].value_odds == {AREA: {"north": 0.8}}
        assert [(run.state, store.runs.points(run=run.id)[0].value) for run in store.runs.find()] == [("done", 0.5)]
        assert (tmp_path / "backups" / "turnwise-format-1.db").is_file()
        assert "saved" in found(store, slot=AREA, annotator=first.author) and found(store, text="SAVED") == ["saved"]
        assert len(store.queue.head(5)) == 3 and store.label_errors.find(("train", "dev", "test"), 5).checked == 0
        store.queue.choose_order("informative")
        store.queue.put_ranking(["open"])
        assert [store.queue.lease_next(who).stored.dialog.id for who in ("al", "bo")] == ["chat-1", "open"]
        store.revisions.save("open", [labels("east")], author="bo", base_revision=0)
        assert store.dialogs.totals().labeled == 3


def test_a_project_from_the_second_release_opens_whole(tmp_path):
    export = unpack("release_0_2", tmp_path)
    with Project.open(tmp_path) as project:
        store = project.store
        assert exported(project) == export and (store.dialogs.totals().dialogs, store.dialogs.totals().labeled) == (
            7,
            5,
        )
        assert store.accounts.check_password("admin", "the fixture's password").role == "admin"
        assert store.accounts.find("annotator").role == "annotator"

        assert store.overlap.settings() == TeamSettings(1.0, "test") and (
            store.adjudication.pair_count(),
            store.overlap.count_awaiting_second(),
        ) == (2, 2)
        first, second, review = store.revisions.history("settled")
        assert (first.seconds, first.proposals[0].state, review.kind) == (7.5, {AREA: "south"}, "review")
        assert store.adjudication.settlements("settled")[second.number].author == "admin"
        waiting = [(each.other.dialog_id, each.other.kind) for each in store.adjudication.disputes()]
        assert waiting == [("disputed", "second"), ("once", "held")]
        flags = [(flag.comment, flag.turn, flag.answer) for flag in store.flags.of_dialog("flagged", resolved=True)]
        assert flags == [("Is it an inn?", None, "It is."), ("Which area?", 0, "")]

        assert (
            store.schema.guidelines() == "Label what was said.\nAsk when unsure."
            and store.schema.annotators_may_extend()
        )
        price, pets, ontology = Slot("inn", "price"), Slot("inn", "pets"), store.ontology()
        assert {*ontology.schema.slots} == {AREA, price} and ontology.tables["inn"][0]["name"] == "Alder"
        assert store.dialogs.get("odd").dialog.turns[0].state == {AREA: "north", price: "low", pets: "yes"}

        [run] = store.runs.find()
        assert [(dialog.id, said[0].state) for dialog, said in store.metrics.judged(run.id)] == [
            ("settled", {AREA: "south"})
        ]
        assert store.label_errors.find(["train"], 5).entries[0].suspect.proposed == "south"
        assert store.hypotheses.get("vls-1")["open"][0].value_odds == {AREA: {"north": 0.8}}
        assert found(store, text="北京") == found(store, slot=price) == found(store, annotator="importer") == ["odd"]
        assert found(store, marks=("unsure",)) == store.queue.ranking() == ["open"]

        store.schema.undo_merge(store.schema.renames(1)[0].rename.number)
        assert store.dialogs.get("odd").dialog.turns[0].state[Slot("inn", "zone")] == "north"
        store.revisions.save("once", [labels("north")], author="admin", base_revision=0)
        store.revisions.save("open", [labels("east")], author="admin", base_revision=0)
        assert (store.adjudication.pair_count(), store.dialogs.totals().labeled) == (3, 6)


@pytest.mark.parametrize("release", ["release_0_1", "release_0_2"])
def test_an_upgraded_project_has_the_tables_of_a_new_one_so_no_released_step_has_changed(project, tmp_path, release):
    unpack(release, tmp_path)
    Project.open(tmp_path).close()
    layout = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(tmp_path, layout) == sql(project.path, layout)


def format_7(folder):
    unpack("release_0_2", folder)
    with closing(peewee.SqliteDatabase(folder / "turnwise.db")) as db:
        migrate(db, STEPS[:7])


@pytest.mark.parametrize(
    ("chosen", "in_the_file", "expected"),
    [("off", "", "test"), ("off", "off", "off"), ("dev-and-test", "", "dev-and-test"), ("test", "off", "test")],
)
def test_the_blind_default_reaches_an_older_project_and_overrules_no_choice(tmp_path, chosen, in_the_file, expected):
    format_7(tmp_path)
    sql(tmp_path, f"UPDATE document SET body = json_set(body, '$.chosen.blind', '{chosen}') WHERE kind = 'team'")
    (tmp_path / "turnwise.toml").write_text(f"[team]\nblind = '{in_the_file}'" if in_the_file else "")
    with Project.open(tmp_path) as project:
        assert project.store.overlap.settings().blind == expected


def test_a_dialog_that_one_person_labeled_twice_under_two_spellings_awaits_a_second_labeler_again(tmp_path):
    format_7(tmp_path)
    sql(tmp_path, "UPDATE pair SET author = upper(author)")
    seconder = "SELECT upper(author) FROM revision WHERE id = pair.second"
    sql(tmp_path, f"UPDATE pair SET author = ({seconder}) WHERE second = (SELECT max(second) FROM pair)")
    with Project.open(tmp_path) as project:
        assert (project.store.adjudication.pair_count(), project.store.overlap.count_awaiting_second()) == (1, 3)
        assert sql(tmp_path, "SELECT * FROM pair WHERE author != lower(author)") == []
