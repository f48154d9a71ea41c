import json

import pytest
from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import go_to
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

LOG = "Ref;Person;Remark\n7;P1;<b>A room</b> ${1+1}\n8;P2;Hello\n7;P2;Which city?\n"


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with Project.create(tmp_path_factory.mktemp("upload")) as project, hosted(project) as url:
        yield project, url


def test_a_log_is_mapped_in_its_preview_and_stored_only_on_import(studio, page, tmp_path):
    project, url = studio
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "inn.csv").write_text("name,area\nAlder,north\n")
    page.goto(url)
    go_to(page, "Data")
    preview, files = page.locator("#tw-upload"), page.locator("#tw-files input[type=file]")

    files.set_input_files(tmp_path / "log.csv")
    expect(preview.get_by_role("alert")).to_contain_text("Its columns are 'Ref', 'Person', 'Remark'.")
    for label, column in {"Conversation id": "Ref", "Speaker": "Person", "Text": "Remark"}.items():
        preview.get_by_label(label, exact=True).select_option(column)
    expect(preview.get_by_role("alert")).to_contain_text("whose side 'P1', 'P2' are on")
    preview.get_by_role("button", name="Import").click()
    expect(preview.get_by_role("alert")).to_contain_text("Nothing was imported.")

    preview.get_by_label("P1 (1)").select_option("User")
    page.context.set_offline(True)
    expect(preview).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(preview).not_to_contain_text("cannot be reached")
    # Gradio itself reloads the page after some cuts.
    page.reload()
    preview.get_by_label("Any other speaker").select_option("Agent")
    expect(preview.locator(".tw-user .tw-bubble")).to_have_text(["<b>A room</b> ${1+1}"])
    expect(preview.locator(".tw-agent .tw-bubble")).to_have_text(["Which city?", "Hello"])
    assert project.store.dialogs.totals().dialogs == 0
    preview.get_by_role("button", name="Import").click()
    expect(preview).to_contain_text("Added 2 dialogs.")
    assert [dialog.id for dialog in project.store.dialogs.iterate()] == ["7", "8"]

    page.get_by_role("button", name="Export").click()
    address = url + page.get_by_role("link", name="Download dialogs.jsonl").get_attribute("href")
    assert "Which city?" in page.request.get(address).text()
    page.get_by_label("Ids to delete").fill("7")
    page.get_by_role("region", name="Delete dialogs").get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(preview).to_contain_text("No file chosen")
    expect(page.locator("#tw-download")).to_contain_text("was withdrawn")
    assert not page.request.get(address).ok

    files.set_input_files(tmp_path / "inn.csv")
    preview.get_by_label("The files hold").select_option("Tables")
    expect(preview.get_by_role("cell", name="Alder")).to_be_visible()
    preview.get_by_role("button", name="Discard").click()
    expect(preview).to_contain_text("No file chosen")
    assert project.store.ontology().tables == {}


def test_a_tool_call_shows_in_the_editor_before_the_answer_that_it_led_to(page, tmp_path):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "fares", "arguments": '{"to": "<b>Leeds</b>"}'}}]}
    messages = [{"role": "user", "content": "One ticket"}, call, {"role": "tool", "content": "12 " * 90}]
    (tmp_path / "chat.json").write_text(json.dumps([*messages, {"role": "assistant", "content": "That is £12."}]))
    import_files(tmp_path / "p", [tmp_path / "chat.json"])
    with Project.open(tmp_path / "p") as project, hosted(project) as url:
        page.goto(url)
        parts = page.locator(".tw-editor .tw-system :is(.tw-aside, .tw-bubble)")
        expect(parts).to_contain_text(['tool call fares({"to": "<b>Leeds</b>"})', "tool result 12 12", "That is £12."])
