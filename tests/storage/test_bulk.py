import pytest

from tests.storage.samples import dump, request
from turnwise.engine.jobs.splits import Snapshot, unlabeled_text
from turnwise.storage import limits
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.names import Name
from turnwise.storage.records import Labels


def labels(store):
    return {each.id: (each.checked_labels, each.bulk_labels) for each in store.dialogs.iterate()}


def save(store, name, given, **details):
    details.setdefault("base_revision", store.dialogs.get(name).revision)
    return store.revisions.save(name, [Labels()], labels=given, author="ann", **details)


def test_an_accept_fills_gaps_and_replaces_only_earlier_accepts(store, add):
    add(request("given", "lost"), request("other", mood="calm"), request("none") | {"labels": {}}, request("raw"))
    ids = ["given", "other", "none", "raw", "deleted"]
    store.bulk.accept("reason", dict.fromkeys(ids, "early"), author="bo")
    accept = store.bulk.accept("reason", dict.fromkeys(ids, "late"), author="bo")
    assert (accept.changed, accept.kept) == (2, 2)
    assert labels(store) == {
        "given": ({"reason": "lost"}, {}),
        "other": ({"mood": "calm"}, {"reason": "late"}),
        "none": ({}, {}),
        "raw": ({}, {"reason": "late"}),
    }
    assert store.bulk.accept("reason", {"raw": "late"}, author="bo").changed == 0
    assert [(each.author, each.dialogs) for each in store.bulk.latest(5)] == [("bo", 2), ("bo", 2)]
    assert [*store.ontology().schema.labels["reason"]] == ["late", "lost"]
    assert store.queue.lease_next("ann").stored.dialog.id == "raw"


def test_undoing_puts_back_what_was_there_but_for_what_a_person_has_checked_since(store, add):
    add(request("a"), request("b"), request("c"))
    first = store.bulk.accept("reason", {"a": "early"}, author="bo")
    second = store.bulk.accept("reason", dict.fromkeys("abc", "late"), author="bo")
    save(store, "c", {"reason": "late"})
    store.schema.rename(Name(label="reason"), Name(label="why"), author="bo")
    assert store.bulk.undo(second.id, author="bo") == 2
    assert labels(store) == {"a": ({}, {"why": "early"}), "b": ({}, {}), "c": ({"why": "late"}, {})}
    assert (store.dialogs.get("b").status, store.bulk.undo(second.id, author="bo")) == ("unlabeled", 0)
    store.adjudication.restore("a", 0, author="bo", base_revision=store.dialogs.get("a").revision)
    assert not store.dialogs.get("a").dialog.has_labels and store.bulk.undo(first.id, author="bo") == 0


def test_a_person_who_had_the_dialog_open_saves_over_an_accept_but_not_over_a_colleague(store, add):
    add(request("a"))
    store.bulk.accept("reason", {"a": "late"}, author="bo")
    store.bulk.accept("mood", {"a": "calm"}, author="bo")
    save(store, "a", {"reason": "lost"}, base_revision=0)
    assert labels(store) == {"a": ({"reason": "lost"}, {"mood": "calm"})}
    with pytest.raises(StaleSave):
        save(store, "a", {"reason": "stolen"}, base_revision=0)


def test_an_import_replaces_a_bulk_label_without_a_dispute(store, add):
    add(request("a"))
    store.bulk.accept("reason", {"a": "late"}, author="bo")
    assert add(request("a", "lost")).attached == 1
    assert labels(store) == {"a": ({"reason": "lost"}, {})} and store.queue.randomly_drawn() == {"a"}


def test_a_blind_dialog_stays_blind_and_does_not_show_the_accepted_label(store, add):
    add(request("a", split="test"))
    store.bulk.accept("reason", {"a": "late"}, author="bo")
    task = store.overlap.task("a", "ann")
    assert task.blind and task.stored.dialog.labels is None
    assert store.metrics.test_label_count(limit=5) == 0 and store.model_ontology().schema.labels == {}


def test_bulk_labels_train_up_to_a_sample_and_never_validate(project, store, add, monkeypatch):
    monkeypatch.setattr("turnwise.engine.jobs.splits.MOST_IN_BULK", 30)
    raw = [request(str(number), split="dev" if number < 5 else "train") for number in range(60)]
    add(request("given", "lost", split="dev"), *raw)
    text = [each.id for each in unlabeled_text(project)]
    store.bulk.accept("reason", {each["id"]: "late" for each in raw}, author="bo")
    snapshot = Snapshot.take(project)
    assert (len(snapshot.train), [each.id for each in snapshot.validation()]) == (30, ["given"])
    assert [each.id for each in unlabeled_text(project) if not each.has_labels] == text


@pytest.mark.parametrize("value", [" ", "lost", "one too many"])
def test_a_bad_value_is_refused_before_anything_is_written(project, store, add, monkeypatch, value):
    monkeypatch.setattr("turnwise.storage.db.admin.bulk.PAGE", 1)
    monkeypatch.setattr(limits, "LABEL_VALUES", 2)
    add(request("a"), request("b"), request("c", "lost"))
    store.schema.remove_name(Name(label="reason", value="lost"))
    before = dump(project.path)
    with pytest.raises(BadInput):
        store.bulk.accept("reason", {"a": "late", "b": value}, author="bo")
    assert dump(project.path) == before


@pytest.mark.parametrize(("order", "is_drawn"), [("random", True), ("file", False), ("informative", False)])
def test_only_imported_labels_and_those_of_a_random_queue_are_a_fair_sample(store, add, order, is_drawn):
    add(request("imported", "lost"), *(request(name) for name in ("browsed", "a", "b", "c")))
    store.queue.choose_order(order)
    store.bulk.accept("reason", dict.fromkeys("abc", "late"), author="bo")
    store.queue.lease("browsed", "ann")
    assert store.queue.lease_next("ann").stored.dialog.id == "browsed"
    save(store, "browsed", {"reason": "lost"})
    queued = store.queue.lease_next("ann").stored.dialog.id
    assert store.queue.randomly_drawn() == {"imported"}
    save(store, queued, {"reason": "lost"})
    assert store.queue.randomly_drawn() == {"imported", *[queued] * is_drawn}
