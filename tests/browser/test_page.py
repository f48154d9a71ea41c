"""What holds in every tab: through a reload, an ended login, a proxy, and on a phone."""

import json
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.nginx import nginx
from tests.projects import make_project, toy_dialogs
from tests.tiny import COLOUR, SIZE
from turnwise.storage.names import Name
from turnwise.studio.web.app import TABS
from turnwise.studio.web.auth.sessions import Login

PASSWORD = "open sesame"
# The words that are broken over two lines or more.
BROKEN_WORDS = """() => {
  const [broken, walker] = [[], document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/\\p{L}{2,14}/gu)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with (
        make_project(tmp_path_factory.mktemp("page"), toy_dialogs(4, 20)) as project,
        hosted(project, login=Login(PASSWORD, generated=False)) as url,
    ):
        yield SimpleNamespace(store=project.store, url=url)


def log_in(page, url, name="ann"):
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Password").press("Enter")
    expect(page.get_by_title(f"Logged in as {name}")).to_be_visible()


def test_typed_forms_and_the_tab_outlast_a_reload_but_not_passwords_or_a_change_of_person(page, studio):
    log_in(page, studio.url)
    go_to(page, "People")
    page.get_by_label("Name", exact=True).fill("boss")
    page.get_by_label("Password again").fill("a secret word")
    go_to(page, "Schema")
    tab = page.locator("#tw-schema")
    text, guidelines = tab.get_by_label("Guidelines, shown"), tab.get_by_role("button", name="Guidelines")
    guidelines.click()
    text.fill("Half a thought")
    tab.get_by_role("button", name="Acts").click()
    expect(text).to_have_count(0)
    studio.store.schema.set_guidelines("Another admin's")
    guidelines.click()
    expect(text).to_have_value("Half a thought")
    page.reload()
    expect(text).to_have_value("Half a thought")
    expect(tab.locator(".tw-schema-theirs")).to_have_text("Another admin's")
    go_to(page, "People")
    expect(page.get_by_label("Name", exact=True)).to_have_value("boss")
    assert "secret" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    for name, shown in (("bob", "Another admin's"), ("ann", "Half a thought")):
        page.context.clear_cookies()
        log_in(page, f"{studio.url}?{name}#schema", name)
        guidelines.click()
        expect(text).to_have_value(shown)
    tab.get_by_role("button", name="Discard changes").click()
    expect(text).to_have_value("Another admin's")
    expect(tab.locator(".tw-schema-theirs")).to_have_count(0)


def test_suspects_downloads_and_uploads_say_that_the_login_has_ended(page, studio):
    log_in(page, studio.url)
    go_to(page, "Data")
    expect(page.get_by_role("button", name="Export")).to_be_visible()
    go_to(page, "Suspects")
    expect(page.locator("#tw-suspects")).to_contain_text("Nothing checked yet")
    page.context.clear_cookies()
    page.get_by_role("button", name="Check labels").click()
    expect(page.locator("#tw-suspects")).to_contain_text("Your login has ended")
    go_to(page, "Data")
    page.locator("#tw-files input").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"a,b"})
    for part in ("#tw-download", "#tw-files"):
        expect(page.locator(part)).to_contain_text("Your login has ended")


def test_the_slot_filter_follows_a_rename_and_removed_labels_are_found_and_cleared(page, studio):
    log_in(page, f"{studio.url}#browse")
    browse, schema, tint = page.locator("#tw-browse"), page.locator("#tw-schema"), Name("bike", None, "tint")
    browse.get_by_label("Slot", exact=True).select_option(json.dumps(COLOUR))
    expect(browse).to_contain_text("1 to 4 of 4")
    go_to(page, "Schema")
    studio.store.schema.rename(Name.of(COLOUR), tint, author="bob")
    go_to(page, "Browse")
    expect(browse.get_by_label("Slot", exact=True)).to_have_value(json.dumps(tint.as_slot))
    expect(browse).to_contain_text("1 to 4 of 4")

    studio.store.schema.remove_name(tint)
    go_to(page, "Schema")
    schema.get_by_role("button", name="Changes").click()
    schema.get_by_role("button", name="Browse").click()
    expect(browse.get_by_label("Slot", exact=True).locator(":checked")).to_have_text("bike · tint (removed)")
    expect(browse).to_contain_text("1 to 4 of 4")
    go_to(page, "Schema")
    schema.get_by_role("button", name="Clear its labels").click()
    schema.get_by_role("button", name="Yes, go on").click()
    expect(schema).to_contain_text("Cleared bike · tint from 4 dialogs")
    go_to(page, "Browse")
    expect(browse).to_contain_text("No dialog matches")


@pytest.mark.parametrize("tab", ["Chat", "Label"])
def test_a_click_just_after_a_reload_is_not_undone_by_the_remembered_tab(page, studio, tab):
    log_in(page, f"{studio.url}#browse")
    held = []
    page.route("**/account.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    go_to(page, tab)
    held[0].continue_()
    expect(page.get_by_title("Logged in as ann")).to_be_visible()
    expect(page).to_have_url(f"{studio.url}#{tab.lower()}")
    expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")


def test_times_are_in_the_viewers_zone(browser, studio, monkeypatch):
    monkeypatch.setattr("turnwise.storage.db.ontology.now", lambda: "2026-12-30T20:29:11Z")
    studio.store.schema.rename(Name.of(SIZE), Name("bike", None, "frame"), author="bob")
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        log_in(page := context.new_page(), f"{studio.url}#schema")
        page.get_by_role("button", name="Changes").click()
        expect(page.locator("#tw-schema time").first).to_have_text("31 Dec 2026, 05:29")


def test_on_a_phone_no_word_is_broken_and_no_tab_is_wider_than_the_screen(page, studio, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    log_in(page, studio.url)
    faults = {}
    for title in (tab.TITLE for tab in TABS):
        page.goto(f"{studio.url}#{title.lower()}")
        expect(page.locator("#tw-tabs > .tab-wrapper .selected").filter(has_text=title).first).to_be_attached()
        shown = page.locator("#tw-tabs > .tabitem").filter(visible=True)
        expect(shown.locator(".tw-turn, .tw-tester, .tw-view .tw-panel > *").first).to_be_visible()
        page.screenshot(path=tmp_path / f"{title}.png", full_page=True)
        if (broken := page.evaluate(BROKEN_WORDS)) or page.evaluate("document.documentElement.scrollWidth") > 390:
            faults[title] = broken
    assert faults == {}


def test_with_a_login_the_studio_works_behind_nginx_as_it_is_set_up_by_default(page, studio, tmp_path):
    # Under a name that is not localhost, a browser sends no Sec-Fetch headers, as on a real network.
    with nginx(studio.url, tmp_path) as ports:
        address, asked = f"http://studio.test:{ports['default']}/", []
        page.on("request", lambda request: asked.append(request.url))
        log_in(page, address, "cy")
        editor = Editor(page)
        expect(editor.turn(1)).to_be_visible()
        saved = editor.wait_for(editor.id.text_content()).save()
        assert studio.store.revisions.history(saved)[-1].author == "cy"
        go_to(page, "Data")
        page.get_by_role("button", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download dialogs.jsonl").click()
        assert saved in download.value.path().read_text()
    assert [url for url in asked if url.startswith("http") and not url.startswith(address)] == []
