import sqlite3
import subprocess
import sys

import pytest

from tests.storage.samples import AREA, dump, labels, record, sql
from turnwise.storage.errors import BadInput, StaleSave, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Act, ActKey, Labels, Proposal, Slot


def test_a_save_records_who_when_how_long_and_what_was_proposed(store, add):
    add(record("a", split="dev"))
    proposal = Proposal({AREA: "south"}, (Act("inn", "bye"),), "sdm", 0.4, {AREA: 0.5}, {ActKey("inn", "bye"): 0.7})
    number = store.revisions.save(
        "a", [labels("north")], author="ann", base_revision=0, proposals=[proposal], seconds=4.5
    )
    [save] = store.revisions.saves()
    assert (save.number, save.dialog_id, save.split, save.author, save.seconds) == (number, "a", "dev", "ann", 4.5)
    assert save.proposals == (proposal,)
    stored = store.dialogs.get("a")
    assert (stored.revision, stored.status, stored.dialog.turns[0].state) == (number, "labeled", {AREA: "north"})
    assert stored.dialog.turns[0].stamp.time == save.time


def test_labels_extend_the_schema_and_proposals_do_not(store, add):
    add(record("a"))
    proposal = Proposal({Slot("inn", "guessed"): "x"}, (Act("inn", "guessed"),), "sdm", 0.4)
    before = store.ontology()
    store.revisions.save("a", [labels("north")], author="ann", base_revision=0, proposals=[proposal])
    schema = store.ontology().schema
    assert (list(schema.slots), schema.acts, schema.roles) == ([AREA], (ActKey("inn", "inform"),), {"inform": ""})
    assert not before.schema.slots and store.ontology() is store.ontology()


def test_a_correction_keeps_the_earlier_revision_and_the_stamps_of_untouched_turns(store, add):
    add(record("a", turns=2))
    first = store.revisions.save("a", [labels("north")] * 2, author="ann", base_revision=0)
    store.revisions.save("a", [labels("north"), labels("east")], author="bo", base_revision=first, blind=True)
    assert [(r.parent, r.blind, r.turns[1].state[AREA]) for r in store.revisions.history("a")] == [
        (0, False, "north"),
        (first, True, "east"),
    ]
    assert [turn.stamp.author for turn in store.dialogs.get("a").dialog.turns] == ["ann", "bo"]
    assert (
        [save.author for save in store.revisions.saves(after=first)]
        == [save.author for save in store.revisions.saves(limit=1)]
        == ["bo"]
    )


def test_a_stale_save_is_refused_and_says_who_came_first(project, store, add):
    add(record("a"))
    store.revisions.save("a", [labels("north")], author="ann", base_revision=0)
    before = dump(project.path)
    with pytest.raises(StaleSave, match="saved by ann"):
        store.revisions.save("a", [Labels({Slot("new", "slot"): "x"})], author="bo", base_revision=0)
    assert dump(project.path) == before


def test_a_repeated_save_is_stored_once_but_other_labels_are_never_swallowed(store, add):
    add(record("a"))
    first = store.revisions.save("a", [labels("north")], author="ann", base_revision=0, save_id="s")
    assert store.revisions.save("a", [labels("north")], author="ann", base_revision=0, save_id="s") == first
    with pytest.raises(StaleSave):
        store.revisions.save("a", [labels("east")], author="ann", base_revision=first, save_id="s")
    assert store.revisions.save_count() == 1


@pytest.mark.parametrize(
    ("name", "turns", "options", "message"),
    [
        ("missing", [labels("x")], {}, "no dialog with the id"),
        ("\ud83d", [labels("x")], {}, "surrogate"),
        ("a", [labels("x")] * 2, {}, "has 1 turns"),
        ("a", [labels("\ud83d")], {}, "surrogate"),
        ("a", [labels("x" * 10_001)], {}, "limit"),
        ("a", [Labels({Slot("inn", " "): "x"})], {}, "name is empty"),
        ("a", [labels("x")], {"seconds": float("nan")}, "seconds"),
        ("a", [labels("x")], {"proposals": [None, None]}, "2 proposals"),
    ],
)
def test_a_malformed_save_is_refused(store, add, name, turns, options, message):
    add(record("a"))
    with pytest.raises(BadInput, match=message):
        store.revisions.save(name, turns, author="ann", base_revision=0, **options)
    assert store.revisions.history("a") == []


def test_the_database_itself_refuses_to_rewrite_a_revision(project, add):
    add(record("a", area="north"))
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(project.path, "UPDATE revision SET labels = '[]'")


def test_labels_follow_a_renamed_slot_and_outlive_a_removed_one(project, add):
    add(record("a", area="north"))
    sql(project.path, "UPDATE slot SET name = 'district', listed = 0")
    with Project.open(project.path) as again:
        assert again.store.dialogs.get("a").dialog.turns[0].state == {Slot("inn", "district"): "north"}
        assert not again.store.ontology().schema.slots


def test_commits_wait_for_the_disk(project):
    """In a process of its own, as the tests turn the waiting off."""
    script = "from turnwise.storage.project import Project; print(Project.find(None).store._database._db.synchronous)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.path).strip() == b"2"


def test_a_full_disk_is_explained_and_harms_nothing(store, add):
    add(record("a", turns=30))
    db = store._database._db
    db.pragma("max_page_count", db.pragma("page_count"))
    with pytest.raises(TurnwiseError, match="Free some space"):
        store.revisions.save("a", [labels("x" * 9000)] * 30, author="ann", base_revision=0)
    db.pragma("max_page_count", 1_000_000)
    assert store.revisions.history("a") == []
    assert store.revisions.save("a", [labels("x" * 9000)] * 30, author="ann", base_revision=0)
