"""The schema changes while a dialog is open in the editor."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PATIENCE_MS
from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project
from turnwise.storage.names import Name
from turnwise.storage.records import Act, Dialog, Slot, Turn


def trip(domain):
    """Each test has a domain of its own."""
    start, end = Slot(domain, "from"), Slot(domain, "to")
    first = Turn("From Ely", "Where to?", {start: "Ely"}, (Act(domain, "request", "to"),))
    second = Turn("To York", "York?", {start: "Ely", end: "York"}, (Act(domain, "confirm", "to", "York"),))
    return Dialog(domain, (first, second), "test")


@pytest.fixture(scope="module")
def studio(browser, tmp_path_factory):
    dialogs = [trip(domain) for domain in ("bus", "cab", "ship", "tram")]
    with make_project(tmp_path_factory.mktemp("reshaped"), dialogs) as project, hosted(project) as url:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        editor = Editor(page)
        expect(editor.empty).to_contain_text("All done")
        yield SimpleNamespace(page=page, editor=editor, store=project.store)
        page.close()


def rename(store, domain, old, new):
    store.rename(Name(domain, None, old), Name(domain, None, new), author="admin", merge=True)


def states(store, domain):
    return [{slot.name: value for slot, value in turn.state.items()} for turn in store.get(domain).dialog.turns]


def add_value(editor, typed):
    editor.press("v")
    editor.page.keyboard.type(typed)
    editor.press("Enter")


def test_saving_a_dialog_that_was_open_during_a_swap_keeps_the_swap(studio):
    editor, store = studio.editor.jump("bus"), studio.store
    for old, new in (("from", "spare"), ("to", "from"), ("spare", "to")):
        rename(store, "bus", old, new)
    editor.save()
    assert states(store, "bus") == [{"to": "Ely"}, {"to": "Ely", "from": "York"}]
    assert store.get("bus").dialog.turns[0].acts == (Act("bus", "request", "from"),)


def test_a_draft_follows_a_chain_of_renames_and_takes_edits_in_the_new_names(studio):
    editor, store = studio.editor.jump("cab"), studio.store
    add_value(editor, "cab seats 2")
    rename(store, "cab", "from", "start")
    rename(store, "cab", "to", "from")
    studio.page.reload()
    expect(editor.values(1).filter(has_text="Ely")).to_contain_text("start")
    add_value(editor, "cab from Hull")
    editor.save()
    first = {"start": "Ely", "seats": "2", "from": "Hull"}
    assert states(store, "cab") == [first, first | {"from": "York"}]


def test_a_merge_says_which_value_it_took_from_the_open_dialog_before_that_is_saved(studio):
    editor, store = studio.editor.jump("ship"), studio.store
    york = store.add_name(Name("ship", None, "from", "York"), author="admin")
    store.rename(york, york._replace(value="Jorvik"), author="admin")
    rename(store, "ship", "to", "from")
    editor.press("Enter")
    expect(editor.status).to_contain_text("ship · to · York")
    assert len(store.history("ship")) == 1
    editor.save()
    assert states(store, "ship") == [{"from": "Ely"}] * 2
    assert store.get("ship").dialog.turns[1].acts == (Act("ship", "confirm", "from", "York"),)


def test_a_removed_slot_survives_a_save_and_is_not_offered(studio):
    editor, store = studio.editor, studio.store
    store.remove_name(Name("tram", None, "to"))
    go_to(studio.page, "Schema")
    with studio.page.expect_response(lambda answer: '"vocabulary"' in (answer.request.post_data or "")):
        go_to(studio.page, "Label")
    editor.jump("tram").press("v")
    studio.page.keyboard.type("tram")
    options = editor.root.get_by_role("option")
    expect(options.filter(has_text="Ely").first).to_be_visible()
    assert options.filter(has_text="York").count() == 0
    editor.press("Escape")
    editor.save()
    assert states(store, "tram") == [{"from": "Ely"}, {"from": "Ely", "to": "York"}]
