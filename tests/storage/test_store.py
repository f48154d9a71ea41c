import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.samples import AREA, labels, record, seeded, write_lines
from turnwise.storage.content import digest, split_of
from turnwise.storage.db.search import Filter
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import ActKey, Dialog, Labels, Turn, TurnHypotheses

HYPOTHESES = TurnHypotheses(
    {AREA: "x"}, (ActKey("inn", "bye"),), {AREA: 0.9}, {AREA: {"x": 0.7, "": 0.3}}, {ActKey("inn", "bye"): 1}
)


def ids(dialogs):
    return [dialog.id for dialog in dialogs]


def test_dialogs_are_filtered_and_ordered(store, add):
    add(record("a", split="train"), record("b", area="x", split="train"), record("c", area="x", split="test"))
    store.revisions.save("a", [Labels(acts=())], author="ann", base_revision=0)
    add(record("d", split="dev"))
    assert ids(store.dialogs.iterate()) == ["a", "b", "c", "d"]
    assert ids(store.dialogs.iterate(splits=["train"], has_labels=True)) == ["a", "b"]
    assert ids(store.dialogs.iterate(has_labels=False)) == ["d"]
    assert ids(store.dialogs.iterate(newest_first=True, limit=2)) == ["a", "c"]


def test_search_ignores_case_and_takes_wildcards_and_quotes_as_text(store, add):
    add(record("Straße", area="x"), record("100%"), record("o'_k"), record("plain"))

    def found(text, status=None, **page):
        listing = store.search.find(Filter(text, status), **page)
        return [row.dialog.id for row in listing.rows], listing.total

    assert found("STRASSE") == (["Straße"], 1)
    assert found("%") == (["100%"], 1)
    assert found("'_") == (["o'_k"], 1)
    assert found("room", status="unlabeled", offset=1, limit=1) == (["o'_k"], 3)
    assert found("", status="labeled") == (["Straße"], 1)


def test_the_hashes_that_projects_rest_on_never_change():
    assert digest([Turn("Hi", "Héllo")]) == "be339c7bd8849186cc55c2c7eb7bcbe2"
    splits = [split_of(Dialog(str(number), ())) for number in range(2000)]
    assert [splits.count(split) for split in ("train", "dev", "test")] == [1598, 202, 200]


def test_a_chat_is_an_unlabeled_training_dialog(store):
    name = store.imports.add_chat(Dialog("", (Turn("Hi", "Hello", {AREA: "x"}),), split="test"))
    dialog = store.dialogs.get(name).dialog
    assert (dialog.origin, dialog.split, dialog.has_labels) == ("chat", "train", False)
    with pytest.raises(BadInput, match="different text"):
        store.imports.add_chat(Dialog(name, (Turn("Other", "words"),)))


def test_the_version_follows_data_and_nothing_else(store, add):
    empty = store.version()
    add(record("a"))
    imported = store.version()
    add(record("a"))
    store.queue.lease_next("ann")
    store.hypotheses.put("m", {"a": [HYPOTHESES]})
    store.runs.add_points(store.runs.start("sdm"), {"loss": 1.0})
    assert empty < imported == store.version()
    store.revisions.save("a", [labels("x")], author="ann", base_revision=0)
    assert store.version() > imported


def test_hypotheses_are_kept_by_model(store, add):
    add(record("a"), record("b", area="x"))
    store.hypotheses.put("old", {"a": [HYPOTHESES]})
    store.hypotheses.put("new", {"a": [HYPOTHESES], "b": [HYPOTHESES], "unknown": [HYPOTHESES]})
    store.revisions.save("a", [labels("x")], author="ann", base_revision=0)
    store.hypotheses.drop(keep=["new"])
    assert store.hypotheses.get("old") == {}
    assert store.hypotheses.get("new", ["b", "unknown"]) == {"b": [HYPOTHESES]}
    assert list(store.hypotheses.get("new")) == ["a", "b"]


def test_runs_and_their_points_are_recorded(store):
    first, second = store.runs.start("vls", details={"seed": 1}), store.runs.start("sdm")
    store.runs.update(first, progress=0.5, details={"stage": "supervised"})
    store.runs.add_points(first, {"loss": 2.0, "broken": float("nan"), "absent": None}, step=3, labeled=20, dialogs=4)
    store.runs.finish(first, "failed", message="Out of memory")
    [run] = store.runs.find(kind="vls")
    assert (run.state, run.message, run.progress) == ("failed", "Out of memory", 0.5)
    assert run.finished and run.details == {"seed": 1, "stage": "supervised"}
    assert [run.id for run in store.runs.find(state="running")] == [second]
    assert [(p.name, p.value, p.step, p.labeled, p.dialogs) for p in store.runs.points(run=first)] == [
        ("loss", 2, 3, 20, 4)
    ]


def test_two_projects_in_one_process_stay_apart(store, add, tmp_path):
    with Project.create(tmp_path / "other") as other:
        add(record("a"))
        assert (store.dialogs.totals().dialogs, other.store.dialogs.totals().dialogs) == (1, 0)


areas = st.lists(st.sampled_from([None, "north", "east"]), min_size=2, max_size=2)


@settings(seeded, max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["import", "save", "stale"]), st.sampled_from("abc"), areas), max_size=12))
def test_after_any_imports_and_saves_no_label_is_overwritten_and_the_totals_are_true(steps):
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        store, expected = project.store, {}

        def current(name):
            return [turn.state and turn.state[AREA] for turn in store.dialogs.get(name).dialog.turns]

        for action, name, offered in steps:
            turns = [Labels(area and {AREA: area}) for area in offered]
            if action == "import" or name not in expected:
                dialog = record(name, turns=2)
                for turn, area in zip(dialog["turns"], offered, strict=True):
                    turn["state"] = area and {"inn": {"area": area}}
                import_files(project, [write_lines(Path(folder) / "in.jsonl", [dialog])])
                for old, new, now in zip(expected.get(name, offered), offered, current(name), strict=True):
                    assert now == old or (old is None and now == new)
                expected[name] = current(name)
            elif action == "save":
                store.revisions.save(name, turns, author="ann", base_revision=store.dialogs.get(name).revision)
                expected[name] = offered
            else:
                with pytest.raises(StaleSave):
                    store.revisions.save(name, turns, author="ann", base_revision=store.dialogs.get(name).revision + 1)
        assert {name: current(name) for name in expected} == expected
        waiting = [name for name, areas in expected.items() if None in areas]
        totals = store.dialogs.totals()
        assert (totals.dialogs, totals.turns, totals.unlabeled) == (len(expected), 2 * len(expected), len(waiting))
        store.queue.choose_order("file")
        assert ids(store.queue.head(5)) == waiting
