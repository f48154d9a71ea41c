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
    dialogs = [trip(domain) for domain in ("bus", "cab", "ship", "tram", "van", "jet", "sled", "raft", "kart", "boat")]
    with make_project(tmp_path_factory.mktemp("reshaped"), dialogs) as project, hosted(project) as url:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        # The editor looks for changes on a timer too, which would race with the tests' own steps.
        page.add_init_script("const every = setInterval; setInterval = (run, ms) => ms === 5000 || every(run, ms)")
        page.goto(url)
        editor = Editor(page)
        expect(editor.empty).to_contain_text("All done")
        yield SimpleNamespace(page=page, editor=editor, store=project.store)
        page.close()


def rename(store, domain, old, new):
    store.schema.rename(Name(domain, None, old), Name(domain, None, new), author="admin", merge=True)


def states(store, domain):
    return [{slot.name: value for slot, value in turn.state.items()} for turn in store.dialogs.get(domain).dialog.turns]


def opened(studio, domain):
    """The editor, once it has made the look for changes that follows each opening."""
    with studio.page.expect_response(lambda answer: f'"id":"{domain}","skipped"' in (answer.request.post_data or "")):
        studio.editor.jump(domain)
    return studio.editor.read()


def come_back(studio):
    go_to(studio.page, "Schema")
    go_to(studio.page, "Label")


def merge_value(store, domain, old, new):
    return store.schema.rename(
        Name(domain, None, "from", old), Name(domain, None, "from", new), author="admin", merge=True
    )


def add_value(editor, typed):
    editor.press("v")
    editor.page.keyboard.type(typed)
    editor.press("Enter")


def test_saving_a_dialog_that_was_open_during_a_swap_keeps_the_swap(studio):
    editor, store = opened(studio, "bus"), studio.store
    for old, new in (("from", "spare"), ("to", "from"), ("spare", "to")):
        rename(store, "bus", old, new)
    editor.save()
    assert states(store, "bus") == [{"to": "Ely"}, {"to": "Ely", "from": "York"}]
    assert store.dialogs.get("bus").dialog.turns[0].acts == (Act("bus", "request", "from"),)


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
    editor, store = opened(studio, "ship"), studio.store
    add_value(editor, "ship seats 2")
    york = store.schema.add_name(Name("ship", None, "from", "York"), author="admin")
    store.schema.rename(york, york._replace(value="Jorvik"), author="admin")
    rename(store, "ship", "to", "from")
    editor.press("Enter")
    expect(editor.status).to_contain_text("ship · to · York")
    assert len(store.revisions.history("ship")) == 1
    editor.save()
    assert states(store, "ship") == [{"from": "Ely", "seats": "2"}] * 2
    assert store.dialogs.get("ship").dialog.turns[1].acts == (Act("ship", "confirm", "from", "York"),)


def test_a_removed_slot_survives_a_save_and_is_not_offered(studio):
    editor, store = studio.editor, studio.store
    store.schema.remove_name(Name("tram", None, "to"))
    go_to(studio.page, "Schema")
    with studio.page.expect_response("**/call/editor/vocabulary"):
        go_to(studio.page, "Label")
    expect(editor.jump("tram").values(2)).to_have_text("tram to York removed")
    editor.press("v")
    studio.page.keyboard.type("tram")
    options = editor.root.get_by_role("option")
    expect(options.filter(has_text="Ely").first).to_be_visible()
    assert options.filter(has_text="York").count() == 0
    editor.press("Escape")
    editor.save()
    assert states(store, "tram") == [{"from": "Ely"}, {"from": "Ely", "to": "York"}]
    editor.jump("tram").root.get_by_role("button", name="Clear 3 removed").click()
    editor.save()
    assert states(store, "tram") == [{"from": "Ely"}] * 2
    assert [turn.acts for turn in store.dialogs.get("tram").dialog.turns] == [(), ()]


def test_a_merge_that_was_undone_leaves_no_mark_on_a_dialog_opened_afterwards(studio):
    store = studio.store
    store.schema.add_name(Name("van", None, "from", "Hull"), author="admin")
    merge = merge_value(store, "van", "Ely", "Hull")
    expect(opened(studio, "van").values(1)).to_have_text("van from Hull")
    opened(studio, "bus")
    store.schema.undo_merge(merge.number)
    opened(studio, "van").save()
    assert states(store, "van")[0] == {"from": "Ely"}


def test_undoing_a_merge_under_an_edited_dialog_restores_its_labels_and_keeps_the_edit(studio):
    store = studio.store
    merge = store.schema.rename(Name("jet", None, "to"), Name("jet", None, "from"), author="admin", merge=True)
    editor = opened(studio, "jet")
    add_value(editor, "jet seats 2")
    store.schema.undo_merge(merge.number)
    editor.press("Enter")
    expect(editor.status).to_contain_text("A merge was undone")
    editor.save()
    assert states(store, "jet") == [{"from": "Ely", "seats": "2"}, {"from": "Ely", "to": "York", "seats": "2"}]
    assert store.dialogs.get("jet").dialog.turns[1].acts == (Act("jet", "confirm", "to", "York"),)


def test_a_restored_revision_shows_on_coming_back(studio):
    editor, store = opened(studio, "sled"), studio.store
    add_value(editor, "sled from Hull")
    editor.save()
    expect(opened(studio, "sled").values(1)).to_have_text("sled from Hull")
    first, second = store.revisions.history("sled")
    store.adjudication.restore("sled", first.number, author="admin", base_revision=second.number)
    come_back(studio)
    expect(editor.values(1)).to_have_text("sled from Ely")


def test_the_type_ahead_shows_what_a_former_or_removed_name_would_store(studio):
    store = studio.store
    merge_value(store, "raft", "Ely", "Isle")
    store.schema.remove_name(Name("raft", "confirm", "to"))
    editor = opened(studio, "raft")
    for key, query, first in (
        ("a", "raft confirm to", "raft · confirm · toremoved from the schema"),
        ("v", "raft from Ely", "raft · from · Isleformerly raft · from · Ely"),
    ):
        editor.press(key)
        editor.root.get_by_role("combobox").fill(query)
        expect(editor.root.get_by_role("option").first).to_have_text(first)
        editor.press("Escape")


def test_a_customers_value_is_not_offered_in_the_next_dialog_unless_that_says_it(studio):
    editor = opened(studio, "kart")
    for typed in ("bank pin 4711", "bank town york"):
        add_value(editor, typed)
    editor.save()
    opened(studio, "boat").press("v")
    editor.root.get_by_role("combobox").fill("bank")
    options = editor.root.get_by_role("option")
    expect(options.filter(has_text="town · york")).to_have_count(1)
    assert options.filter(has_text="4711").count() == 0
    editor.press("Escape")
