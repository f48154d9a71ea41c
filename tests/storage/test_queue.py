import time

from tests.storage.samples import AREA, labels, record
from turnwise.storage.vocabulary import Labels


def work(store, count):
    names = []
    for _ in range(count):
        stored = store.lease_next("ann").stored
        turns = [labels("x")] * len(stored.dialog.turns)
        store.save_labels(stored.dialog.id, turns, author="ann", base_revision=stored.revision)
        names.append(stored.dialog.id)
    return names


def test_the_queue_is_file_order_with_partly_labeled_dialogs_in_it(store, add):
    partly = record("m", turns=2)
    partly["turns"][0]["state"] = {}
    add(record("z", split="train"), record("done", area="x"), partly, record("a", split="test"))
    assert work(store, 3) == ["z", "m", "a"]
    assert store.lease_next("ann").all_done


def test_dev_and_test_dialogs_from_later_files_are_mixed_in(store, add):
    for split, count in (("train", 40), ("dev", 10), ("test", 10)):
        add(*(record(f"{split}{number}") for number in range(count)), split=split)
    foreseen = [dialog.id for dialog in store.queue_head(32)]
    assert work(store, 32) == foreseen
    assert [name for name in foreseen if "train" not in name] == ["dev0", "test0", "dev1", "test1", "dev2", "test2"]


def test_a_dialog_is_leased_to_one_annotator_who_gets_it_again(store, add):
    add(record("a"), record("b"))
    assert [store.lease_next(who).stored.dialog.id for who in ("ann", "bo", "ann")] == ["a", "b", "a"]
    assert store.lease("a", "bo") == "ann"
    waiting = store.lease_next("cy")
    assert (waiting.stored, waiting.all_done, waiting.leased_to_others) == (None, False, 2)
    store.release("a", "bo")
    assert store.lease_next("cy").stored is None
    store.release("a", "ann")
    assert store.lease_next("cy").stored.dialog.id == "a"


def test_skipping_frees_the_dialog_and_is_not_all_done(store, add):
    add(record("a"), record("b"))
    store.lease_next("ann")
    assert store.lease_next("ann", ["a"]).stored.dialog.id == "b"
    assert store.lease_next("bo").stored.dialog.id == "a"
    assert not store.lease_next("ann", ["a", "b"]).all_done


def test_a_lease_expires(store, add, monkeypatch):
    add(record("a"))
    store.lease_next("ann")
    later = time.time() + 60 * store.lease_minutes + 1
    monkeypatch.setattr("turnwise.storage.queue.time.time", lambda: later)
    assert store.lease_next("bo").stored.dialog.id == "a"
    assert store.lease("a", "ann") == "bo"


def test_a_partial_save_keeps_the_lease(store, add):
    add(record("a", turns=2), record("b"))
    store.lease_next("ann")
    store.save_labels("a", [Labels({AREA: "x"}), Labels()], author="ann", base_revision=0)
    assert store.lease_next("bo").stored.dialog.id == "b"


def test_the_queue_and_the_totals_do_no_more_work_in_a_larger_project(store, add):
    def steps():
        counted = []
        connection = store._database._db.connection()
        connection.set_progress_handler(lambda: counted.append(1), 10)
        store.totals(), store.queue_head(5), store.browse(0, 5), store.browse(0, 5, status="labeled"), work(store, 1)
        connection.set_progress_handler(None, 0)
        return len(counted)

    add(*(record(f"small{number}", area="x" if number < 50 else None) for number in range(200)))
    small = steps()
    add(*(record(f"large{number}", area="x" if number < 1500 else None) for number in range(3000)))
    assert steps() < 1.5 * small
