import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.storage.samples import AREA, exported, labels, record, sql
from turnwise.storage.db.flags import flagged
from turnwise.storage.db.overlap import disputed, hidden_from
from turnwise.storage.db.tables import DialogRow
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.names import Name
from turnwise.storage.records import Labels, Slot
from turnwise.storage.settings import TeamSettings

STARS = Slot("inn", "stars")


@pytest.fixture(autouse=True)
def all_twice(store):
    store.queue.choose_order("file")
    store.overlap.choose(TeamSettings(twice=1.0))


def hand_in(store, task, who, *turns, **options):
    stored = task.stored
    turns = [labels(turn) if isinstance(turn, str) else turn for turn in turns]
    options = {"base_revision": stored.revision, "blind": task.blind, "second": task.second, **options}
    return store.revisions.save(stored.dialog.id, turns, author=who, **options)


def label_next(store, who, *turns):
    return hand_in(store, store.queue.lease_next(who).task, who, *turns)


def area(stored):
    return (stored.dialog.turns[0].state or {}).get(AREA)


def where(store, condition):
    return [name for (name,) in store._database.rows(DialogRow.select(DialogRow.name).where(condition))]


def why_none(store, who, skipping=()):
    assignment = store.queue.lease_next(who, skipping)
    assert assignment.stored is None
    reasons = {name: getattr(assignment, name) for name in ("leased_to_others", "flagged", "for_others", "skipped")}
    assert assignment.all_done == (not any(reasons.values()))
    return {name: number for name, number in reasons.items() if number}


def test_a_second_labeler_is_someone_else_and_sees_neither_labels_nor_proposals(project, store, add):
    add(record("a"))
    first = label_next(store, "ann", "north")
    assert why_none(store, "ann") == {"for_others": 1}
    task = store.queue.lease_next("bo").task
    assert (task.second, task.blind, task.stored.revision, task.stored.dialog.has_labels) == (True, True, 0, False)
    assert (
        store.queue.lease_next("bo").task
        == task
        == store.overlap.task("a", "bo", admin=True)
        == store.overlap.task("a", "cy")
    )
    assert (
        area(store.overlap.task("a", "ann").stored) == area(store.overlap.task("a", "cy", admin=True).stored) == "north"
    )
    assert (where(store, hidden_from("bo")), where(store, hidden_from("ann"))) == (["a"], [])
    assert why_none(store, "cy") == {"leased_to_others": 1}
    assert (store.queue.lease("a", "ann"), store.queue.lease("a", "bo")) == ("ann", "bo") and store.queue.lease(
        "a", "cy"
    ) != "cy"

    second = hand_in(store, task, "bo", "south", save_id="s")
    assert hand_in(store, task, "bo", "south", save_id="s") == second
    assert store.dialogs.get("a").revision == first and "south" not in exported(project)
    assert [(one.author, other.author) for one, other in store.adjudication.pairs(9)] == [("ann", "bo")]
    assert where(store, disputed()) == ["a"] and why_none(store, "cy") == {}


@pytest.mark.parametrize("order", [("ann", "bo"), ("bo", "ann")])
def test_two_people_may_have_it_at_once_and_save_in_either_order(store, add, order):
    add(record("a"), record("b"))
    assert [store.queue.lease_next(who).stored.dialog.id for who in ("ann", "bo")] == ["a", "b"]
    tasks = {"ann": store.queue.lease_next("ann").task, "bo": store.queue.lease_next("bo", ["b"]).task}
    assert [(task.stored.dialog.id, task.blind) for task in tasks.values()] == [("a", False), ("a", True)]
    assert [store.queue.lease("a", who) for who in order] == list(order)
    assert why_none(store, "eve", ["b"]) == {"leased_to_others": 1, "skipped": 1}
    hand_in(store, tasks[order[0]], order[0], order[0])
    assert why_none(store, "eve", ["b"]) == {"leased_to_others": 1, "skipped": 1}
    assert store.queue.lease_next(order[1]).task == store.overlap.task("a", order[1], admin=True) == tasks["bo"]
    hand_in(store, tasks[order[1]], order[1], order[1])
    [pair] = store.adjudication.pairs(9)
    assert tuple(revision.turns[0].state[AREA] for revision in pair) == order


def test_a_second_labeler_may_correct_their_own_work_and_a_late_third_is_kept_too(store, add, monkeypatch):
    add(record("a"))
    label_next(store, "ann", "north")
    slow = store.queue.lease_next("cy").task
    later = time.time() + 60 * store.queue.lease_minutes + 1
    monkeypatch.setattr("time.time", lambda: later)
    label_next(store, "bo", "suoth")
    again = store.overlap.task("a", "bo")
    assert (area(again.stored), again.second, where(store, hidden_from("bo"))) == ("suoth", True, ["a"])
    corrected, third = hand_in(store, again, "bo", "south"), hand_in(store, slow, "cy", "east")
    assert [dispute.other.number for dispute in store.adjudication.disputes()] == [corrected, third]
    assert [other.number for _, other in store.adjudication.pairs(9)] == [corrected]
    assert (store.adjudication.next_dispute(corrected), store.adjudication.next_dispute(third)) == (third, corrected)


def test_an_import_that_overtakes_two_labelers_loses_neither_and_hides_nothing_from_others(store, add):
    add(record("a"))
    tasks = {who: store.queue.lease_next(who).task for who in ("ann", "bo")}
    add(record("a", area="north"))
    for who, task in tasks.items():
        hand_in(store, task, who, who)
    assert (
        area(store.overlap.task("a", "cy").stored),
        store.adjudication.dispute_count(),
        store.adjudication.pairs(9),
    ) == ("north", 2, [])
    assert why_none(store, "cy") == {}


def test_ones_own_stale_save_is_a_conflict_and_never_a_second_labeling(store, add):
    add(record("a"))
    task = store.queue.lease_next("ann").task
    hand_in(store, task, "ann", "north")
    with pytest.raises(StaleSave):
        hand_in(store, task, "ann", "south", second=True)


def test_a_skipped_second_labeling_goes_to_someone_else(store, add):
    add(record("a"))
    label_next(store, "ann", "north")
    store.queue.lease_next("bo")
    assert why_none(store, "bo", ["a"]) == {"skipped": 1}
    assert not store.overlap.task("a", "bo", admin=True).second and store.queue.lease_next("cy").task.second


def test_what_a_removed_person_had_open_is_free_at_once(store, add):
    add(record("a"), record("b"))
    label_next(store, "ann", "north")
    store.accounts.add("boss", "open sesame"), store.accounts.add("Bo", "open sesame")
    store.queue.lease_next("Bo"), store.queue.lease("b", "Bo")
    store.accounts.remove("bo")
    tasks = [store.queue.lease_next(who).task for who in ("cy", "dee")]
    assert [(task.stored.dialog.id, task.second) for task in tasks] == [("a", True), ("b", False)]


def test_the_share_is_even_and_follows_changes_but_leaves_out_imported_labels(store, add):
    store.overlap.choose(TeamSettings())
    add(*(record(str(number)) for number in range(40)), record("imported", area="x"), split="train")
    for _ in range(40):
        label_next(store, "ann", "x")
    assert why_none(store, "bo") == {}
    for share in (0.25, 1.0, 0.1, 0.5):
        store.overlap.choose(TeamSettings(twice=share))
        assert abs(store.overlap.count_awaiting_second() - 40 * share) <= 1 - int(share)
    task = store.queue.lease_next("bo").task
    store.overlap.choose(TeamSettings())
    hand_in(store, task, "bo", "y")
    assert (
        store.overlap.count_awaiting_second(),
        store.adjudication.pair_count(),
        store.adjudication.dispute_count(),
    ) == (0, 1, 1)


def test_rules_out_of_bounds_are_refused(store):
    for bad in (TeamSettings(twice=1.5), TeamSettings(twice=float("nan")), TeamSettings(blind="all")):
        with pytest.raises(BadInput):
            store.overlap.choose(bad)
    assert store.overlap.settings() == TeamSettings(twice=1.0)


def test_blind_splits_and_a_correction_of_assisted_labels_is_not_blind(store, add):
    splits = ("train", "dev", "test")
    add(*(record(split, split=split) for split in splits))
    hand_in(store, store.overlap.task("dev", "ann"), "ann", "x")
    add(record("fresh", split="dev"))
    for blind, expected in (("off", []), ("test", ["test"]), ("dev-and-test", ["test", "fresh"])):
        store.overlap.choose(TeamSettings(blind=blind))
        assert [name for name in (*splits, "fresh") if store.overlap.task(name, "ann").blind] == expected
    hand_in(store, store.overlap.task("test", "ann"), "ann", "x")
    assert store.overlap.task("test", "bo").blind


def test_agreeing_labelings_need_no_review_nor_do_those_that_come_to_agree(store, add):
    add(record("a"), record("b"))
    for first, second in (("North", "north "), ("east", "west")):
        label_next(store, "ann", first)
        label_next(store, "bo", second)
    assert where(store, disputed()) == ["b"]
    hand_in(store, store.overlap.task("b", "ann"), "ann", "west")
    assert store.adjudication.dispute_count() == 0 and store.adjudication.pairs(1)[0][0].turns[0].state == {
        AREA: "east"
    }


def test_settling_mixes_the_two_in_a_new_revision_and_only_once(store, add):
    add(record("a", turns=3))
    head = label_next(store, "ann", Labels({AREA: "n"}), Labels({AREA: "e"}), Labels({AREA: "e"}))
    other = label_next(store, "bo", Labels({AREA: "n"}), Labels({AREA: "w"}), Labels({AREA: "w", STARS: "4"}))
    assert [(each.subject, each.turns) for each in store.adjudication.dispute(other).differences] == [
        (AREA, range(1, 3)),
        (STARS, range(2, 3)),
    ]
    with pytest.raises(StaleSave):
        store.adjudication.settle(other, [0], author="rev", base_revision=0)
    with pytest.raises(BadInput):
        store.adjudication.settle(other, [2], author="rev", base_revision=head)
    saves, settled = (
        store.revisions.save_count(),
        store.adjudication.settle(other, [0], author="rev", base_revision=head),
    )
    turns = store.dialogs.get("a").dialog.turns
    assert [(turn.state[AREA], turn.stamp.author) for turn in turns] == [("n", "ann"), ("w", "bo"), ("w", "rev")]
    assert STARS not in turns[2].state and store.revisions.save_count() == saves + 1
    assert [revision.kind for revision in store.revisions.history("a")] == ["save", "second", "review"]
    assert store.adjudication.settlements("a")[other].author == "rev" and not store.overlap.task("a", "bo").second
    with pytest.raises(StaleSave, match="settled in the meantime"):
        store.adjudication.settle(other, [1], author="late", base_revision=settled)


@pytest.mark.parametrize(("taken", "areas"), [(None, ["East", None]), ([], ["East", "east"]), ([0], ["east", "east"])])
def test_an_import_that_differs_is_reviewed_and_a_repeat_of_it_is_not(store, add, taken, areas):
    add(record("a", turns=2))
    head = store.revisions.save("a", [labels("East"), Labels()], author="ann", base_revision=0)
    add(record("a", area="east", turns=2))
    [dispute] = store.adjudication.disputes()
    store.adjudication.settle(dispute.other.number, taken, author="rev", base_revision=head)
    assert [turn.state and turn.state[AREA] for turn in store.dialogs.get("a").dialog.turns] == areas
    add(record("a", area="east", turns=2))
    assert store.adjudication.disputes() == []


def test_a_rename_reaches_second_labelings_drafts_and_restored_revisions(store, add):
    add(record("a"))
    first = label_next(store, "ann", "north")
    task, zone = store.queue.lease_next("bo").task, Slot("inn", "zone")
    store.schema.rename(Name.of(AREA), Name.of(zone), author="rev")
    second = hand_in(store, task, "bo", "south", save_id="s")
    assert hand_in(store, task, "bo", "south", save_id="s") == second
    assert [each.subject for each in store.adjudication.dispute(second).differences] == [zone]
    settled = store.adjudication.settle(second, [0], author="rev", base_revision=first)
    store.adjudication.restore("a", first, author="rev", base_revision=settled)
    assert store.dialogs.get("a").dialog.turns[0].state == {zone: "north"}


def test_restoring_adds_a_revision_and_keeps_who_labeled_it(store, add):
    add(record("a", turns=2), record("b", area="x"))
    partial = store.revisions.save("a", [labels("north"), Labels()], author="ann", base_revision=0)
    whole = store.revisions.save("a", [labels("south")] * 2, author="bo", base_revision=partial)
    with pytest.raises(StaleSave):
        store.adjudication.restore("a", partial, author="cy", base_revision=partial)
    with pytest.raises(BadInput, match="no such revision"):
        store.adjudication.restore("a", store.dialogs.get("b").revision, author="cy", base_revision=whole)
    restored = store.adjudication.restore("a", partial, author="cy", base_revision=whole)
    first, _, last = store.revisions.history("a")
    assert (last.kind, last.author, last.parent, last.turns) == ("restore", "cy", whole, first.turns)
    assert store.adjudication.restore("a", partial, author="cy", base_revision=restored) == restored
    assert (store.dialogs.totals().labeled, store.overlap.count_awaiting_second()) == (1, 0)
    assert area(store.queue.lease_next("dee").stored) == "north"
    store.adjudication.restore("a", whole, author="cy", base_revision=restored)
    assert store.overlap.count_awaiting_second() == 1


def test_a_flagged_dialog_leaves_the_queue_until_all_its_flags_are_resolved(store, add):
    add(record("a"))
    store.queue.choose_order("informative"), store.queue.put_ranking(["a"]), store.queue.lease_next("ann")
    for turn, comment in ((1, ""), (-1, ""), (0, "x" * 5000)):
        with pytest.raises(BadInput):
            store.flags.add("a", "ann", comment, turn)
    one, again, two = (store.flags.add("a", "ann", comment, 0) for comment in ("Two guests?", "Two guests?", "Spam"))
    assert one == again and where(store, flagged()) == ["a"]
    assert why_none(store, "ann") == {"flagged": 1} and store.queue.head(5) == []
    store.flags.resolve(one, "rev", "One")
    with pytest.raises(BadInput, match="already resolved"):
        store.flags.resolve(one, "late", "Two")
    assert why_none(store, "bo") == {"flagged": 1} and [flag.number for flag in store.flags.open()] == [two]
    store.flags.resolve(two, "rev")
    assert store.flags.of_dialog("a") == [] and [flag.answer for flag in store.flags.of_dialog("a", resolved=True)] == [
        "One",
        "",
    ]
    label_next(store, "bo", "x")
    store.flags.add("a", "bo", "Unsure")
    assert why_none(store, "ann") == {"flagged": 1}


def test_deleting_a_dialog_takes_its_pair_settlement_and_flags(project, store, add):
    add(record("a"))
    label_next(store, "ann", "x"), label_next(store, "bo", "x"), store.flags.add("a", "bo", "Private")
    counts = "SELECT (SELECT count(*) FROM pair), (SELECT count(*) FROM settlement), (SELECT count(*) FROM flag)"
    assert sql(project.path, counts) == [(1, 1, 1)]
    with store._database.writing():
        store._database.change(DialogRow.delete())
    assert sql(project.path, counts) == [(0, 0, 0)]


@pytest.mark.parametrize("seed", range(4))
def test_in_any_interleaving_no_save_is_refused_and_all_done_is_true_only_at_the_end(store, add, seed):
    rng, names = random.Random(seed), list("abcdefgh")
    store.overlap.choose(TeamSettings(twice=0.5))
    add(*map(record, names))
    needed = {name: 1 + store.overlap.is_doubled(number) for number, name in enumerate(names, 1)}
    labelers, tasks = {name: [] for name in names}, {}
    while True:
        who = rng.choice("wxyz")
        if who in tasks and rng.random() < 0.5:
            task = tasks.pop(who)
            hand_in(store, task, who, who)
            labelers[task.stored.dialog.id].append(who)
            continue
        tasks.pop(who, None)
        assignment = store.queue.lease_next(who, rng.sample(names, rng.choice((0, 4))))
        assert assignment.all_done == all(len(labelers[name]) == needed[name] for name in names)
        assert min(assignment.skipped, assignment.for_others) >= 0
        if assignment.all_done:
            break
        if assignment.stored:
            assert not assignment.stored.dialog.has_labels
            tasks[who] = assignment.task
        holders = Counter(task.stored.dialog.id for task in tasks.values())
        assert all(holders[name] + len(labelers[name]) <= needed[name] for name in names)
    assert all(len(set(people)) == needed[name] for name, people in labelers.items())
    assert (
        store.adjudication.pair_count() == store.adjudication.dispute_count() == sum(needed.values()) - len(names) == 4
    )


def test_people_working_at_once_label_each_dialog_exactly_twice(store, add):
    add(*(record(str(number)) for number in range(12)))

    def work(who):
        while task := store.queue.lease_next(who).task:
            hand_in(store, task, who, who)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "wxyz"))
    assert why_none(store, "w") == {} and len(store.revisions.saves(kinds=("save", "second"))) == 24
    assert [one.author != other.author for one, other in store.adjudication.pairs(99)] == [True] * 12


def test_handing_out_does_no_more_work_with_a_long_wait_for_second_labelers(project, store, add):
    def steps(prefix, count):
        add(*(record(f"{prefix}{number}", area="x") for number in range(count)), split="train")
        add(*(record(f"{prefix}-open{number}") for number in range(5)), split="train")
        copy = "INSERT OR IGNORE INTO pair SELECT id, 'mo', head, NULL, NULL FROM dialog WHERE head"
        sql(project.path, copy)
        counted, connection = [], store._database._db.connection()
        connection.set_progress_handler(lambda: counted.append(1), 10)
        for who in ("mo", "al", "zed"):
            store.queue.lease_next(who), label_next(store, who, "y")
        connection.set_progress_handler(None, 0)
        return len(counted)

    assert 1.5 * steps("small", 20) > steps("large", 1500)


def test_one_person_under_two_spellings_is_not_her_own_second_labeler(store, add):
    add(record("a"), record("b"))
    assert store.queue.lease_next("Änn").stored.dialog.id == store.queue.lease_next("änn").stored.dialog.id == "a"
    assert store.queue.lease("a", "ÄNN") == "ÄNN"
    assert store.flags.add("b", "Änn", "Why?") == store.flags.add("b", "änn", "Why?")
    label_next(store, "Änn", "north")
    assert why_none(store, "änn") == {"for_others": 1, "flagged": 1}
    assert not store.overlap.task("a", "änn").second and store.overlap.hidden_among(["a"], "änn") == set()
    label_next(store, "Bo", "south")
    hand_in(store, store.overlap.task("a", "BO"), "BO", "west")
    [(first, second)], [dispute] = store.adjudication.pairs(5), store.adjudication.disputes()
    assert (first.author, second.turns[0].state, dispute.other.number) == ("Änn", {AREA: "west"}, second.number)


@pytest.mark.parametrize("taken", [None, [0]])
def test_a_second_labelers_save_after_the_settlement_leaves_the_agreement_as_it_was(store, add, taken):
    add(record("a"))
    first, task = label_next(store, "ann", "north"), store.queue.lease_next("bo").task
    second, before = hand_in(store, task, "bo", "south"), store.adjudication.pairs(5)
    store.adjudication.settle(second, taken, author="admin", base_revision=first)
    late = hand_in(store, task, "bo", "east")
    assert store.adjudication.pairs(5) == before and [each.other.number for each in store.adjudication.disputes()] == [
        late
    ]


def test_an_admin_who_gives_a_second_labeling_back_sees_the_dialog_and_is_never_handed_it_again(store, add):
    add(record("a"))
    label_next(store, "ann", "north")
    assert store.queue.lease_next("Admin").task.second
    flag = store.flags.add("a", "ann", "North?")
    store.overlap.give_back("a", "admin")
    task = store.overlap.task("a", "Admin", admin=True)
    assert area(task.stored) == "north" and len(store.adjudication.visible_flags(task, "Admin")) == 1
    store.flags.resolve(flag, "Admin", "Yes.")
    assert why_none(store, "Admin") == {"for_others": 1} and store.queue.lease_next("bo").task.second
