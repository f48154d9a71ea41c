from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.projects import make_project, toy_dialogs
from tests.storage.samples import exported, labels, record, sql, write_lines
from tests.tiny import COLOUR
from turnwise.engine.runtime.backups import back_up
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.access import Actor


def test_an_admin_restores_a_backup_and_then_takes_that_back(page, tmp_path):
    import_files(tmp_path / "project", [write_lines(tmp_path / "in.jsonl", [record("a"), record("b")])])
    with Project.open(tmp_path / "project") as project, hosted(project) as url:
        page.goto(url)
        page.get_by_role("tab", name="Data").click()
        care, before = page.locator("#tw-care"), exported(project)
        care.get_by_role("button", name="Back up now").click()
        expect(care).to_contain_text("Backed up to")
        project.store.revisions.save("a", [labels("north")], author="ann", base_revision=0)
        after = exported(project)

        for labeled, export in ((0, before), (1, after)):
            care.get_by_role("button", name="Restore…").first.click()
            expect(care.locator(":focus")).to_contain_text("is kept as another backup")
            care.get_by_role("button", name="Restore this backup").click()
            expect(care).to_contain_text(f"2 dialogs, {labeled} labeled")
            expect(care.get_by_role("button", name="Restore…")).to_have_count(2 + labeled)
            assert exported(project) == export


def test_an_open_editor_follows_a_restore_that_takes_a_rename_back(page, tmp_path):
    with make_project(tmp_path, toy_dialogs(4, 1)) as project, hosted(project) as url:
        path = back_up(project).path
        project.store.schema.rename(Name.of(COLOUR), Name.of(COLOUR._replace(name="tint")), author="ann")
        page.goto(url)
        expect(page.locator("body")).to_contain_text("tint")
        page.get_by_role("tab", name="Data").click()
        page.get_by_role("button", name="Restore…").click()
        page.get_by_role("button", name="Restore this backup").click()
        expect(page.locator("#tw-care")).to_contain_text(f"Restored {path}")
        page.get_by_role("tab", name="Label").click()
        expect(page.locator("body")).not_to_contain_text("tint")
        expect(page.locator("body")).to_contain_text(COLOUR.name)


def test_an_admin_gives_a_second_labeling_back_and_answers_its_flag(page, tmp_path):
    import_files(tmp_path / "project", [write_lines(tmp_path / "in.jsonl", [record("a")])])
    with Project.open(tmp_path / "project") as project, hosted(project) as url:
        store = project.store
        store.overlap.choose(TeamSettings(twice=1.0))
        store.revisions.save("a", [labels("north")], author="first", base_revision=0)
        assert store.queue.lease_next(Actor.local().name).task.second
        sql(project.path, "DELETE FROM lease")
        store.flags.add("a", "first", "I chose north. Right?")
        page.goto(url)
        page.get_by_role("tab", name="Review").click()
        review = page.locator("#tw-review")
        review.get_by_role("button", name="Flags (1)").click()
        expect(review).to_contain_text("the flag is hidden")
        review.get_by_role("button", name="Give the second labeling back").click()
        expect(review).to_contain_text("I chose north")
        review.get_by_label("Answer").fill("Yes.")
        review.get_by_role("button", name="Resolve").click()
        expect(review).to_contain_text("No open flags")
        assert (
            store.flags.of_dialog("a", resolved=True)[0].answer == "Yes."
            and store.queue.lease_next("other").task.second
        )
