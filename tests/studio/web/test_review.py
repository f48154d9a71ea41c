import json

import pytest

from tests.storage.samples import AREA, labels, record, write_lines
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.access import Actor, NotAllowed
from turnwise.studio.services.browsing import BrowsingService
from turnwise.studio.services.review import ReviewService
from turnwise.studio.web.tabs import history as history_view
from turnwise.studio.web.tabs import review as review_tab
from turnwise.studio.web.ui.views import ViewRequest


@pytest.fixture
def project(tmp_path):
    """Dialog "a" has its first labeling, and "rev" is the only admin."""
    import_files(tmp_path / "project", [write_lines(tmp_path / "in.jsonl", [record("a", turns=2)])])
    with Project.open(tmp_path / "project") as project:
        project.store.overlap.choose(TeamSettings(twice=1.0))
        save(project.store, "ann", "north", "north")
        yield project


def save(store, who, *areas):
    task = store.overlap.task("a", who)
    return store.revisions.save("a", [*map(labels, areas)], author=who, base_revision=task.stored.revision)


def walk(nodes):
    for node in nodes:
        yield node
        yield from () if isinstance(node, str) else walk(node["children"])


def words(nodes):
    return " ".join(node for node in walk(nodes) if isinstance(node, str))


def offered(nodes, action):
    found = [node["attributes"] for node in walk(nodes) if not isinstance(node, str)]
    return [json.loads(each["data-with"]) for each in found if each.get("data-action") == action]


def request(who, params):
    return ViewRequest(Actor(who, "admin" if who == "rev" else "annotator"), params)


def review(project, **params):
    return review_tab.show(ReviewService(project), request("rev", params))


def history(project, who, **params):
    return history_view.show(BrowsingService(project), request(who, {"history": "a", **params}))


@pytest.mark.parametrize(("button", "areas"), [(0, ["east", "north"]), (1, ["north"] * 2), (2, ["east", "west"])])
def test_settling_by_choices_or_whole(project, button, areas):
    store = project.store
    params = offered(review(project, dispute=str(save(store, "bo", "east", "west"))), "settle")[button]
    done = review_tab.actions(ReviewService(project))["settle"](
        request("rev", params | {"choice-0": "other", "choice-1": "current"})
    )
    assert [turn.state[AREA] for turn in store.dialogs.get("a").dialog.turns] == areas
    assert "No differences to settle" in words(review(project, **done.params))


def test_choices_that_are_incomplete_or_outdated_store_nothing(project):
    store = project.store
    settle = review_tab.actions(ReviewService(project))["settle"]
    params = offered(review(project, dispute=str(save(store, "bo", "east", "west"))), "settle")[0]
    with pytest.raises(BadInput, match="every difference"):
        settle(request("rev", params | {"choice-0": "other"}))
    head = save(store, "ann", "east", "north")
    with pytest.raises(StaleSave, match="choose again"):
        settle(request("rev", params | {"choice-0": "other", "choice-1": "current"}))
    assert (store.dialogs.get("a").revision, store.adjudication.dispute_count()) == (head, 1)


def test_agreement_names_each_slot_act_and_person(project):
    store = project.store
    assert "Awaiting a second labeler: 1 dialog" in words(review(project, part="agreement"))
    save(store, "bo", "north", "west")
    shown = words(review(project, part="agreement"))
    assert "inn · area only 2 1 50% 0.33" in shown and "inn · inform only 2 0 100% –" in shown
    assert "ann 1 50%, κ 0.33 100%, κ – bo 1 50%, κ 0.33" in shown


def test_rules_take_a_percentage(project):
    store = project.store
    choose = review_tab.actions(ReviewService(project))["choose"]
    choose(request("rev", {"twice": "12.5", "blind": "test"}))
    for twice in ("", "many", "101", "-1", "nan"):
        with pytest.raises(BadInput, match="0 to 100"):
            choose(request("rev", {"twice": twice, "blind": "off"}))
    assert store.overlap.settings() == TeamSettings(0.125, "test")


def test_a_page_past_the_last_flag_shows_the_last(project, monkeypatch):
    monkeypatch.setattr(review_tab, "LISTED", 2)
    numbers = [project.store.flags.add("a", "ann", comment) for comment in "xyz"]
    assert offered(review(project, part="flags", page="7"), "resolve") == [{"flag": str(numbers[2])}]


def test_history_keeps_the_first_labels_from_a_second_labeler(project):
    store, restore = project.store, history_view.actions(BrowsingService(project), ReviewService(project))["restore"]
    head = str(store.dialogs.get("a").revision)
    assert "north" in words(history(project, "ann", revision=head))
    assert "north" in words(history(project, "rev", revision=head))
    assert "north" not in words(history(project, "bo", revision=head))
    with pytest.raises(BadInput, match="hidden"):
        restore(request("bo", {"history": "a", "source": head, "base": head}))


def test_history_keeps_other_peoples_flags_from_a_second_labeler(project):
    store = project.store
    store.flags.resolve(store.flags.add("a", "ann", "I chose north"), "rev", "Yes, uptown is north")
    store.flags.add("a", "bo", "A typo?")
    shown = words(history(project, "bo"))
    assert "A typo?" in shown and "north" not in shown
    assert "uptown is north" in words(history(project, "ann"))


def test_only_an_admin_restores_what_was_never_current(project):
    store, restore = project.store, history_view.actions(BrowsingService(project), ReviewService(project))["restore"]
    save(store, "bo", "east", "east"), save(store, "ann", "south", "south")
    second, first = ({"history": "a", **each} for each in offered(history(project, "rev"), "restore"))
    assert [each["source"] for each in offered(history(project, "ann"), "restore")] == [first["source"]]
    with pytest.raises(NotAllowed):
        restore(request("ann", second))
    restore(request("rev", second))
    assert (store.dialogs.get("a").dialog.turns[0].state, store.adjudication.dispute_count()) == ({AREA: "east"}, 0)
    restore(request("ann", first | {"base": str(store.dialogs.get("a").revision)}))
    assert store.dialogs.get("a").dialog.turns[0].state == {AREA: "north"}


def test_an_annotator_resolves_only_their_own_flags(project):
    store, resolve = (
        project.store,
        history_view.actions(BrowsingService(project), ReviewService(project))["resolve_flag"],
    )
    params = {"history": "a", "flag_number": str(store.flags.add("a", "ann", "Odd"))}
    with pytest.raises(NotAllowed):
        resolve(request("bo", params))
    resolve(request("ann", params))
    assert "Resolved by ann" in words(history(project, "rev"))
