import pytest
from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.storage.samples import labels, record, write_lines
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

MARKUP = "<img src=x onerror=alert(1)> ${1+1} {{x}} 北京烤鸭"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browse")
    odd = {"id": "<b>odd</b>", "turns": [{"user": "Hello", "system": ""}, {"user": MARKUP, "system": ""}]}
    records = [*(record(f"d{number:02}") for number in range(20)), odd]
    import_files(folder / "project", [write_lines(folder / "in.jsonl", records)])
    with Project.open(folder / "project") as project, hosted(project) as url:
        project.store.revisions.save("d17", [labels("north")], author="first", base_revision=0)
        project.store.flags.add("d17", "first", "Look")
        yield url


def test_dialogs_are_paged_filtered_and_opened_with_their_history(page, address):
    page.goto(address)
    page.get_by_role("tab", name="Browse").click()
    tab = page.locator("#tw-browse")
    rows = tab.locator("tbody tr")
    expect(tab).to_contain_text("1 to 15 of 21")
    tab.get_by_role("button", name="Next").click()
    expect(rows).to_have_count(6)

    for name, label in (("Slot", "inn · area"), ("Annotator", "first"), ("Flag", "Flagged"), ("Status", "Labeled")):
        tab.get_by_label(name, exact=True).select_option(label=label)
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("d17")
        tab.get_by_role("button", name="Clear").click()
        expect(rows).to_have_count(15)

    tab.get_by_label("Search").fill("FOR D17")
    expect(rows).to_have_count(1)
    tab.get_by_role("button", name="History").click()
    expect(tab).to_contain_text("Saved by first")
    tab.get_by_role("button", name="Back to the list").click()
    expect(tab.get_by_label("Search")).to_have_value("FOR D17")

    tab.get_by_label("Search").fill("onerror=alert(1)> ${1+1} {{x}} 北京")
    expect(rows).to_contain_text(MARKUP)
    expect(rows.locator("mark")).to_have_text("onerror=alert(1)> ${1+1} {{x}} 北京")
    assert tab.locator("img, b").count() == 0
    tab.get_by_role("button", name="<b>odd</b>").click()
    expect(page.get_by_text(MARKUP).filter(visible=True)).to_have_count(1)
    expect(page.get_by_role("tab", name="Label")).to_have_attribute("aria-selected", "true")
