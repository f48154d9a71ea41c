import time

import pytest

from tests.storage.samples import AREA, labels, record
from turnwise.storage.db.search import Filter
from turnwise.storage.records import Dialog, Labels, Turn
from turnwise.storage.settings import ORDERS


@pytest.fixture(autouse=True)
def file_order(store):
    store.queue.choose_order("file")


def head(store, count):
    return [dialog.id for dialog in store.queue.head(count)]


def work(store, count):
    names = []
    for _ in range(count):
        stored = store.queue.lease_next("ann").stored
        turns = [labels("x")] * len(stored.dialog.turns)
        store.revisions.save(stored.dialog.id, turns, author="ann", base_revision=stored.revision)
        names.append(stored.dialog.id)
    return names


def test_file_order_has_partly_labeled_dialogs_in_it(store, add):
    partly = record("m", turns=2)
    partly["turns"][0]["state"] = {}
    add(record("z", split="train"), record("done", area="x"), partly, record("a", split="test"))
    assert work(store, 3) == ["z", "m", "a"]
    assert store.queue.lease_next("ann").all_done


@pytest.mark.parametrize("order", ORDERS)
def test_dev_and_test_dialogs_are_mixed_in_at_random_whatever_is_ranked(store, add, order):
    store.queue.choose_order(order)
    for split, count in (("train", 40), ("dev", 30), ("test", 30)):
        add(*(record(f"{split}{number}") for number in range(count)), split=split)
    unranked = head(store, 32)
    store.queue.put_ranking(["dev7", "test7", "train7"])
    foreseen = head(store, 32)
    assert work(store, 32) == foreseen
    holdout = {place: name for place, name in enumerate(foreseen) if "train" not in name}
    assert [name.rstrip("0123456789") for name in holdout.values()] == ["dev", "test"] * 3
    assert holdout == {place: unranked[place] for place in (10, 11, 20, 21, 30, 31)}
    assert [name for name in holdout.values() if "dev" in name] != ["dev0", "dev1", "dev2"]
    assert len({*foreseen, *work(store, 68)}) == 100 and store.queue.lease_next("ann").all_done


def test_random_order_draws_evenly_from_the_whole_file(store, add):
    store.queue.choose_order("random")
    add(*(record(str(number)) for number in range(1000)), split="train")
    drawn = [int(name) for name in head(store, 200)]
    assert drawn != sorted(drawn)
    for group in (lambda number: number // 250, lambda number: number % 4):
        assert all(30 <= list(map(group, drawn)).count(each) <= 70 for each in range(4))


def test_the_ranking_is_followed_around_leases_and_skips_and_then_random_order_takes_over(store, add):
    add(*(record(name) for name in "abcdefgh"), split="train")
    store.queue.choose_order("random")
    store.queue.put_ranking(["h", "gone", "a", "c", "h", "e"])
    shuffled = head(store, 8)
    store.queue.choose_order("informative")
    assert store.queue.lease_next("bo").stored.dialog.id == "h"
    assert store.queue.lease_next("cy", ["a"]).stored.dialog.id == "c"
    assert work(store, 6) == ["a", "e", *(name for name in shuffled if name in "bdfg")]
    assert store.queue.ranking() == ["h", "c"]
    store.queue.put_ranking(["c"])
    assert store.queue.lease_next("bo").stored.dialog.id == "h"


def test_candidates_are_waiting_training_dialogs_from_anywhere_in_the_random_order(store, add):
    add(*(record(str(number)) for number in range(20)), record("done", area="x"), split="train")
    add(record("dev", split="dev"), record("test", split="test"))
    first, later = ([dialog.id for dialog in store.queue.candidates(30, start=start)] for start in (0.0, 0.6))
    assert sorted(map(int, first)) == list(range(20))
    assert later != first and " ".join(later) in " ".join(first * 2)
    assert [dialog.id for dialog in store.queue.candidates(15, start=0.6)] == later[:15]


def test_a_dialog_is_leased_to_one_annotator_who_gets_it_again(store, add):
    add(record("a"), record("b"))
    assert [store.queue.lease_next(who).stored.dialog.id for who in ("ann", "bo", "ann")] == ["a", "b", "a"]
    assert store.queue.lease("a", "bo") == "ann"
    waiting = store.queue.lease_next("cy")
    assert (waiting.stored, waiting.all_done, waiting.leased_to_others) == (None, False, 2)
    store.queue.lease_next("ann", skipping=["a"])
    assert store.queue.lease_next("cy").stored.dialog.id == "a"


def test_skipping_frees_the_dialog_and_is_not_all_done(store, add):
    add(record("a"), record("b"))
    store.queue.lease_next("ann")
    assert store.queue.lease_next("ann", ["a"]).stored.dialog.id == "b"
    assert store.queue.lease_next("bo").stored.dialog.id == "a"
    assert not store.queue.lease_next("ann", ["a", "b"]).all_done


def test_a_lease_expires(store, add, monkeypatch):
    add(record("a"))
    store.queue.lease_next("ann")
    later = time.time() + 60 * store.queue.lease_minutes + 1
    monkeypatch.setattr("turnwise.storage.db.queue.time.time", lambda: later)
    assert store.queue.lease_next("bo").stored.dialog.id == "a"
    assert store.queue.lease("a", "ann") == "bo"


def test_a_partial_save_keeps_the_lease(store, add):
    add(record("a", turns=2), record("b"))
    store.queue.lease_next("ann")
    store.revisions.save("a", [Labels({AREA: "x"}), Labels()], author="ann", base_revision=0)
    assert store.queue.lease_next("bo").stored.dialog.id == "b"


@pytest.mark.parametrize("order", ORDERS)
def test_the_queue_and_the_totals_do_no_more_work_in_a_larger_project(store, add, order):
    store.queue.choose_order(order)

    def steps():
        counted = []
        connection = store._database._db.connection()
        connection.set_progress_handler(lambda: counted.append(1), 10)
        store.queue.put_ranking([dialog.id for dialog in store.queue.candidates(5, start=0.5)])
        (
            store.dialogs.totals(),
            store.queue.head(5),
            store.search.find(Filter(), 0, 5),
            store.search.find(Filter(status="labeled"), 0, 5),
            work(store, 1),
        )
        connection.set_progress_handler(None, 0)
        return len(counted)

    add(*(record(f"small{number}", area="x" if number < 50 else None) for number in range(200)))
    small = steps()
    add(*(record(f"large{number}", area="x" if number < 1500 else None) for number in range(3000)))
    assert steps() < 1.5 * small


@pytest.mark.parametrize("order", ORDERS)
def test_chats_come_first_and_only_once(store, add, order):
    store.queue.choose_order(order)
    add(record("a", split="dev"), record("b", split="train"), record("c") | {"turnwise": {"origin": "chat"}})
    first, second, again = (store.imports.add_chat(Dialog("", (Turn(text, "Hello"),))) for text in ("Hi", "Hey", "Hi"))
    store.queue.put_ranking(["b", second])
    assert (again, head(store, 9)[:2], len(head(store, 9))) == (first, [first, second], 5)
    assert store.queue.lease_next("bob").stored.dialog.id == first
    assert work(store, 1) == [second]
    assert store.queue.lease_next("ann").stored.dialog.id in ("a", "b", "c")
    store.flags.add(first, "bob", "Junk")
    assert store.queue.lease_next("bob").stored.dialog.id in ("a", "b", "c")
    assert first not in head(store, 9)
