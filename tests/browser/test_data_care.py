from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.storage.samples import record, write_lines
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project


def test_an_admin_backs_up_and_then_deletes_by_id_and_by_import(page, tmp_path):
    import_files(tmp_path / "project", [write_lines(tmp_path / "kept.jsonl", [record("a"), record("<b>b</b>")])])
    import_files(tmp_path / "project", [write_lines(tmp_path / "later.jsonl", [record("c"), record("d")])])
    with Project.open(tmp_path / "project") as project, hosted(project) as url:
        page.goto(url)
        page.get_by_role("tab", name="Data").click()
        care = page.locator("#tw-care")
        care.get_by_role("button", name="Back up now").click()
        expect(care).to_contain_text("Backed up to")

        def choose(ids):
            care.get_by_label("Ids to delete").fill(ids)
            care.locator("form").get_by_role("button").click()

        choose("a\ntypo")
        expect(care).to_contain_text("no dialog with the id 'typo'")
        choose("<b>b</b>")
        expect(care).to_contain_text("<b>b</b>. This deletes 1 dialog for good.")
        assert project.store.dialogs.totals().dialogs == 4
        care.get_by_role("button", name="Delete for good").click()
        expect(care).to_contain_text("holds 1 dialog")

        care.get_by_role("row").filter(has_text="later.jsonl").get_by_role("button").click()
        expect(care.locator(":focus")).to_contain_text("Import 2. This deletes 2 dialogs for good.")
        care.get_by_role("button", name="Delete for good").click()
        expect(care).not_to_contain_text("later.jsonl")
        assert [dialog.id for dialog in project.store.dialogs.iterate()] == ["a"]
