import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.samples import AREA, dump, exported, labels, record, seeded, sql, write_lines
from turnwise.storage.db.admin.usage import Clashes
from turnwise.storage.db.label_codec import LabelCodec
from turnwise.storage.db.label_errors import Suspect
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.schema_file import read_schema, write_schema
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.records import Act, ActKey, Dialog, Labels, Proposal, Slot, Turn, TurnHypotheses
from turnwise.storage.schema import Ontology, SlotSpec

ZONE, PRICE = Slot("inn", "zone"), Slot("inn", "price")
SCHEMA = {
    "domains": {"inn": {"slots": {"area": {"values": ["north", "south"]}, "zone": {"description": "Where"}}}},
    "acts": {"inform": {"role": "inform"}},
    "relations": [{"rule": "pairs", "slots": [["inn", "area"], ["inn", "price"]], "values": [["north", "low"]]}],
}


def dialog(name, *states, split="train"):
    said = [{"domain": "inn", "act": "inform", "slot": "area", "value": "north"}]
    turns = [{"user": name, "system": "So", "state": {"inn": state}, "acts": said} for state in states]
    return {"id": name, "turns": turns, "turnwise": {"split": split}}


@pytest.fixture
def inns(add, store, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "inn.json").write_text(json.dumps([{"name": "Alder", "Area": "North"}]))
    both = dialog("both", {"zone": "east"}, {"zone": "east", "area": "north"}, {"zone": "North", "area": "north"})
    one = dialog("one", {"area": "north", "price": "low"})
    add(both, one, record("open"), schema=tmp_path / "schema.json", tables=tmp_path / "inn.json")
    return store


def states(store, name):
    return [turn.state for turn in store.dialogs.get(name).dialog.turns]


def rename(store, old, new, **options):
    return store.schema.rename(old, new, author="admin", **options)


def test_everything_follows_renames_and_no_revision_is_rewritten(inns, project):
    shown = Proposal({AREA: "north"}, (Act("inn", "inform", "area"),), "sdm", 0.5, {AREA: 0.7})
    inns.revisions.save("open", [labels("north")], author="al", base_revision=0, proposals=[shown])
    inns.hypotheses.put("q", {"open": [TurnHypotheses({AREA: "north"}, (), {AREA: 0.9}, {AREA: {"north": 0.8}}, {})]})
    inns.label_errors.put(
        1, [inns.dialogs.get("one")], {"one": [Suspect(0, AREA, "north", "south", 0.9)]}, thorough=True
    )
    revisions = sql(project.path, "SELECT * FROM revision")

    rename(inns, Name.of(AREA), Name("inn", None, "side"))
    rename(inns, Name("inn", None, "side", "north"), Name("inn", None, "side", "upper"))
    rename(inns, Name("inn"), Name("lodge"))
    rename(inns, Name(act="inform"), Name(act="tell"))

    side = Slot("lodge", "side")
    [turn] = inns.dialogs.get("one").dialog.turns
    assert turn.state == {side: "upper", Slot("lodge", "price"): "low"}
    assert turn.acts == (Act("lodge", "tell", "side", "upper"),)
    [saved] = inns.revisions.history("open")
    assert saved.turns[0].state == saved.proposals[0].state == {side: "upper"}
    assert saved.proposals[0].slot_confidence == {side: 0.7}
    assert inns.hypotheses.get("q")["open"] == [
        TurnHypotheses({side: "upper"}, (), {side: 0.9}, {side: {"upper": 0.8}}, {})
    ]
    assert [entry.suspect for entry in inns.label_errors.find(["train"], 5).entries] == [
        Suspect(0, side, "upper", "south", 0.9)
    ]
    ontology = inns.ontology()
    assert ontology.schema.slots[side] == SlotSpec(values=("upper", "south"), column="Area")
    assert ontology.schema.roles == {"tell": "inform"}
    assert [rule.pairs for [rule] in ontology.schema.rules.values()] == [{("upper", "low")}]
    assert ontology.tables == {"lodge": [{"name": "Alder", "Area": "upper"}]}
    assert not any(f'"{old}"' in exported(project) for old in ("inn", "area", "north", "inform"))
    assert sql(project.path, "SELECT * FROM revision") == revisions
    assert len(LabelCodec(inns._database).ids_under(Slot, Name.of(side))) == 4


def test_a_merge_counts_its_clashes_first_and_undoing_it_brings_every_label_back(inns, project):
    before, ontology = exported(project), inns.ontology()
    plan = inns.schema.plan_rename(Name.of(ZONE), Name.of(AREA))
    assert plan.merged and inns.schema.clashes(plan) == Clashes(1, ("both",))
    with pytest.raises(BadInput, match="would be a merge"):
        rename(inns, plan.old, plan.new)
    merge = rename(inns, plan.old, plan.new, merge=True)
    assert states(inns, "both") == [{AREA: "east"}, {AREA: "north"}, {AREA: "north"}]
    assert inns.ontology().schema.slots[AREA].description == "Where"
    assert inns.schema.usage().labels[Name.of(AREA, "east")] == 1

    rename(inns, Name("inn"), Name("lodge"))
    with pytest.raises(BadInput, match="has become lodge"):
        inns.schema.undo_merge(merge.number)
    rename(inns, Name("lodge"), Name("inn"))
    inns.schema.undo_merge(merge.number)
    assert exported(project) == before
    assert inns.ontology().schema.slots[ZONE] == ontology.schema.slots[ZONE]
    with pytest.raises(BadInput, match="nothing to undo"):
        inns.schema.undo_merge(merge.number)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Name("inn"), Name("hut")),
        (Name.of(ZONE), Name.of(AREA)),
        (Name.of(AREA, "north"), Name.of(AREA, "south")),
        (Name.of(AREA, "north"), Name.of(AREA, "dontcare")),
        (Name(act="inform"), Name(act="tell")),
    ],
)
def test_undoing_a_merge_restores_the_schema_and_the_tables(inns, project, old, new):
    for name in (Name("hut", None, "area"), Name(act="tell")):
        inns.schema.add_name(name, author="admin")
    before, ontology = exported(project), inns.ontology()
    merge = rename(inns, old, new, merge=True)
    assert exported(project) != before and old not in inns.schema.catalog()
    inns.schema.undo_merge(merge.number)
    assert (exported(project), inns.ontology()) == (before, ontology)


def test_an_old_draft_an_old_export_and_an_old_schema_bring_no_name_back(inns, project, tmp_path):
    (tmp_path / "old.jsonl").write_text(exported(project))
    rename(inns, Name.of(ZONE), Name.of(AREA), merge=True)
    rename(inns, Name.of(AREA, "north"), Name.of(AREA, "upper"))
    rename(inns, Name("inn"), Name("lodge"))
    revisions, tables = sql(project.path, "SELECT * FROM revision"), inns.ontology().tables
    import_files(project, [tmp_path / "old.jsonl"], schema=tmp_path / "schema.json", tables=tmp_path / "inn.json")
    assert sql(project.path, "SELECT * FROM revision") == revisions and inns.ontology().tables == tables

    draft = [Labels({ZONE: "north", Slot("inn", "pets"): "yes"}, ())]
    assert inns.schema.new_names(draft) == ["lodge · pets"]
    inns.revisions.save("open", draft, author="al", base_revision=0)
    assert states(inns, "open") == [{Slot("lodge", "area"): "upper", Slot("lodge", "pets"): "yes"}]
    assert {name.domain for name in inns.schema.catalog()} == {"lodge", None}


@pytest.mark.parametrize(
    ("name", "part"), [(Name("inn"), "domain"), (Name.of(AREA), "slot"), (Name.of(AREA, "north"), "value")]
)
def test_a_former_name_can_be_given_to_something_new(inns, name, part):
    rename(inns, name, name._replace(**{part: "other"}))
    moved = states(inns, "one")
    inns.schema.add_name(name, author="admin")
    inns.revisions.save("open", [labels("north")], author="al", base_revision=0)
    assert states(inns, "open") == [{AREA: "north"}]
    assert states(inns, "one") == moved and moved[0].get(AREA) != "north"


def test_a_value_that_a_merge_brings_is_not_respelled_by_the_next_save(inns):
    rename(inns, Name.of(AREA, "north"), Name.of(AREA, "east"))
    rename(inns, Name.of(AREA, "east"), Name.of(AREA, "upper"))
    rename(inns, Name.of(ZONE), Name.of(AREA), merge=True)
    stored = inns.dialogs.get("both")
    inns.revisions.save("both", stored.dialog.turns, author="al", base_revision=stored.revision)
    assert states(inns, "both") == [{AREA: "east"}, {AREA: "upper"}, {AREA: "upper"}]


def test_renaming_to_a_name_that_only_a_held_import_has_is_a_merge_that_can_be_undone(inns, add):
    add(dialog("one", {"area": "south", "side": "east"}))
    [before], side = inns.adjudication.disputes(), Name("inn", None, "side")
    with pytest.raises(BadInput, match="would be a merge"):
        rename(inns, Name.of(AREA), side)
    inns.schema.undo_merge(rename(inns, Name.of(AREA), side, merge=True).number)
    assert inns.adjudication.disputes() == [before]


def test_removing_a_slot_says_how_many_labels_use_it_and_destroys_none(inns, project):
    inns.label_errors.put(
        1, [inns.dialogs.get("one")], {"one": [Suspect(0, AREA, "north", "south", 0.9)]}, thorough=True
    )
    before, ontology = exported(project), inns.ontology()
    assert inns.schema.remove_name(Name.of(AREA)) == 3 + 4  # values, and acts about it
    assert exported(project) == before and inns.label_errors.find(["train"], 5).total == 0
    inns.revisions.save("open", [labels("west")], author="al", base_revision=0)
    assert states(inns, "open") == [{AREA: "west"}] and inns.schema.new_names([labels("west")]) == []
    schema = inns.model_ontology().schema
    assert ({*schema.slots}, schema.acts, schema.relations) == ({ZONE, PRICE}, (ActKey("inn", "inform"),), ())

    rename(inns, Name("inn"), Name("lodge"))
    assert Slot("lodge", "area") not in inns.ontology().schema.slots
    rename(inns, Name("lodge"), Name("inn"))
    inns.schema.restore_name(Name.of(AREA))
    assert inns.ontology().schema.relations == ontology.schema.relations
    assert inns.ontology().schema.slots[AREA].values == ("north", "south")


def test_a_rename_does_not_show_models_what_only_test_dialogs_have(inns, add):
    add(dialog("secret", {"pets": "yes"}, split="test"))
    rename(inns, Name("inn"), Name("lodge"))
    assert inns.ontology().schema.slots.keys() - inns.model_ontology().schema.slots.keys() == {Slot("lodge", "pets")}


def test_an_import_that_runs_across_a_rename_follows_it(inns):
    late = [Dialog(f"d{n}", (Turn(f"{n}", "", {Slot("inn", "pets"): "yes"}),), "train") for n in range(260)]
    with inns.imports.batch(["late"]) as batch:
        for each in late:
            batch.add(each, "late")
        rename(inns, Name("inn"), Name("lodge"))
        batch.finish(Ontology())
    assert states(inns, "d0") == states(inns, "d259") == [{Slot("lodge", "pets"): "yes"}]
    assert {slot.domain for slot in inns.ontology().schema.slots} == {"lodge"}


def test_counts_keep_up_with_saves(inns):
    assert (inns.schema.usage().labels[Name.of(ZONE)], inns.schema.usage().dialogs[Name.of(ZONE)]) == (3, 1)
    inns.revisions.save(
        "one", [Labels({ZONE: "east"}, ())], author="al", base_revision=inns.dialogs.get("one").revision
    )
    usage = inns.schema.usage()
    assert (usage.labels[Name.of(ZONE)], usage.dialogs[Name.of(ZONE, "east")]) == (4, 2)
    assert Name.of(PRICE) not in usage.labels


def test_bad_edits_say_why_and_change_nothing(inns, project):
    inns.schema.remove_name(Name.of(PRICE))
    before = dump(project.path)
    for cause, edit in {
        "is empty": lambda: rename(inns, Name("inn"), Name("  ")),
        "the limit is": lambda: rename(inns, Name("inn"), Name("x" * 2000)),
        "half a character": lambda: inns.schema.add_name(Name("\ud800"), author="admin"),
        "has no hut": lambda: rename(inns, Name("hut"), Name("shed")),
        "that name already": lambda: rename(inns, Name("inn"), Name(" inn ")),
        "another sort": lambda: rename(inns, Name("inn"), Name.of(AREA)),
        "Restore it first": lambda: rename(inns, Name.of(AREA), Name.of(PRICE), merge=True),
        "Restore it instead": lambda: inns.schema.add_name(Name.of(PRICE), author="admin"),
        "already has": lambda: inns.schema.add_name(Name.of(AREA, "north"), author="admin"),
        "reserved": lambda: inns.schema.remove_name(Name.of(AREA, "dontcare")),
        "must be one of": lambda: inns.schema.describe_slot(Name.of(AREA), SlotSpec(match="near")),
    }.items():
        with pytest.raises(BadInput, match=cause):
            edit()
    assert dump(project.path) == before


def test_the_written_schema_makes_the_same_schema_in_a_new_project(inns, tmp_path):
    inns.schema.add_name(Name("酒店"), author="admin")
    inns.schema.describe(Name.of(AREA, "north"), "Above the river")
    inns.schema.describe(Name(act="inform"), "Gives a fact", role="Offer")
    inns.schema.describe_slot(Name.of(ZONE), SlotSpec(kind="Place", open=False, aliases=("part",), match="includes"))
    (tmp_path / "out.json").write_text(write_schema(inns.ontology().schema), encoding="utf-8")
    notes = []
    assert read_schema(tmp_path / "out.json", notes) == inns.ontology().schema and notes == []
    import_files(tmp_path / "new", [], schema=tmp_path / "out.json")
    with Project.open(tmp_path / "new") as new:
        assert new.store.ontology().schema == inns.ontology().schema


def test_a_table_joins_the_domain_that_differs_only_in_case(add, store, tmp_path):
    for name in ("Alder", "Birch"):
        (tmp_path / "Inn.json").write_text(json.dumps([{"name": name}]))
        add(record("a", area="north"), tables=tmp_path / "Inn.json")
        assert store.ontology().tables == {"inn": [{"name": name}]}


WORDS = st.sampled_from("abc")
STATES = st.dictionaries(st.builds(Slot, WORDS, WORDS), WORDS, max_size=4)
EDITS = st.tuples(st.sampled_from(["domain", "slot", "value", "save"]), st.integers(0, 8), WORDS, WORDS)


@settings(seeded, max_examples=20)
@given(first=st.lists(STATES, min_size=2, max_size=2), edits=st.lists(EDITS, min_size=5, max_size=8))
def test_any_run_of_renames_reads_as_if_the_labels_had_been_rewritten(tmp_path_factory, first, edits):
    folder = tmp_path_factory.mktemp("renames")
    import_files(folder / "project", [write_lines(folder / "in.jsonl", [record("d", turns=2)])])
    with Project.open(folder / "project") as project:
        store, expected = project.store, [dict(state) for state in first]
        store.revisions.save("d", [Labels(state) for state in first], author="al", base_revision=0)
        for kind, pick, word, other in edits:
            held = sorted({label for state in expected for label in state.items()})
            if kind == "save" or not held:
                turns = [replace(turn, acts=()) for turn in store.dialogs.get("d").dialog.turns]
                store.revisions.save("d", turns, author="al", base_revision=store.dialogs.get("d").revision)
                assert states(store, "d") == expected
                continue
            slot, value = held[pick % len(held)]
            old, new = {
                "domain": (Name(slot.domain), Name(word)),
                "slot": (Name.of(slot), Name.of(Slot(other, word))),
                "value": (Name.of(slot, value), Name.of(slot, word)),
            }[kind]
            if old == new:
                continue
            rename(store, old, new, merge=True)
            for state in expected:
                for each, said in list(state.items()):
                    if kind == "value" and (each, said) == (slot, value):
                        state[each] = word
                    elif kind == "slot" and each == slot:
                        state.setdefault(new.as_slot, state.pop(each))
                    elif kind == "domain" and each.domain == slot.domain:
                        state.setdefault(Slot(word, each.name), state.pop(each))
            assert states(store, "d") == expected
            counted = {name: count for name, count in store.schema.usage().labels.items() if name.value}
            flat = [Name.of(*label) for state in expected for label in state.items()]
            assert counted == {name: flat.count(name) for name in flat}


@pytest.mark.parametrize("how", ["restore", "settle"])
def test_a_spelling_that_only_an_earlier_revision_had_comes_back_as_its_history_shows_it(inns, how):
    def save(state, author="al", **options):
        base = 0 if options else inns.dialogs.get("open").revision
        return inns.revisions.save("open", [Labels(state, ())], author=author, base_revision=base, **options)

    old = save({ZONE: "south"})
    head = save({ZONE: "west"})
    second = save({ZONE: "south"}, "bo", second=True)
    rename(inns, Name.of(AREA, "south"), Name.of(AREA, "lower"))
    rename(inns, Name.of(ZONE), Name.of(AREA), merge=True)
    assert inns.revisions.history("open")[0].turns[0].state == {AREA: "south"}
    assert inns.ontology().names.state({AREA: "south"}) == {AREA: "lower"}

    if how == "restore":
        inns.adjudication.restore("open", old, author="al", base_revision=head)
    else:
        inns.adjudication.settle(second, [0], author="admin", base_revision=head)
    assert states(inns, "open") == [{AREA: "south"}]
    assert inns.ontology().names.state({AREA: "south"}) == {AREA: "south"}
    save({AREA: "south", PRICE: "low"})
    assert states(inns, "open") == [{AREA: "south", PRICE: "low"}]
