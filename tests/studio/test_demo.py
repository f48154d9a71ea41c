from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import pytest

from turnwise.assets.demo.corpus import demo_dialogs
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.storage.records import Slot
from turnwise.studio.services.access import Actor
from turnwise.studio.services.datasets import open_demo


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNWISE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def dialog_count():
    with open_demo(Actor.local()) as project:
        return project.store.dialogs.totals().dialogs


def test_the_demo_holds_the_corpus_with_its_schema_and_tables(home):
    with open_demo(Actor.local()) as project:
        assert project.path == home / "demo"
        stored, ontology = list(project.store.dialogs.iterate()), project.store.ontology()
    for dialog, written in zip(stored, demo_dialogs(), strict=True):
        assert dialog == replace(written, split=written.split or dialog.split)
    assert ontology.tables.keys() == {"ferry", "stay", "tour"}
    assert ontology.schema.slots[Slot("ferry", "arrive")].match == "at_most"


def test_a_persons_labels_survive_a_restart():
    state = {Slot("stay", "area"): "dunes"}
    with open_demo(Actor.local()) as project:
        stored = project.store.dialogs.get("demo-002")
        turns = [replace(turn, state=state, acts=()) for turn in stored.dialog.turns]
        project.store.revisions.save("demo-002", turns, author="tester", base_revision=stored.revision)
    with open_demo(Actor.local()) as project:
        assert project.store.dialogs.totals().labeled == 201
        assert project.store.dialogs.get("demo-002").dialog.turns[0].state == state


def test_a_failed_first_start_leaves_no_half_made_demo(home, monkeypatch):
    good = list(islice(demo_dialogs(), 2))
    with monkeypatch.context() as patch, pytest.raises(BadInput):
        patch.setattr("turnwise.assets.demo.corpus.demo_dialogs", lambda: [*good, replace(good[1], id=good[0].id)])
        open_demo(Actor.local())
    assert not Project.exists(home / "demo")
    assert dialog_count() == 600


def test_two_first_starts_at_once_share_one_demo():
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(dialog_count) for _ in range(2)]
    assert [start.result() for start in starts] == [600, 600]
