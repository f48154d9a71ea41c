from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.storage.samples import AREA, labels, record, write_lines
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.settings import TeamSettings

MARKUP = "<img src=x onerror=alert(1)> **${1+1}** {{7*7}} 北边 😀"


def test_a_reviewer_sets_rules_settles_by_keyboard_answers_a_flag_and_restores(page, tmp_path):
    records = [record(name, area="x" if name == "flagged" else None, turns=2) for name in ("one", "two", "flagged")]
    import_files(tmp_path / "project", [write_lines(tmp_path / "in.jsonl", records)])
    with Project.open(tmp_path / "project") as project, hosted(project) as url:
        store = project.store
        for name in ("one", "two"):
            store.revisions.save(name, [labels("north")] * 2, author="first", base_revision=0)
            store.revisions.save(name, [labels(MARKUP), labels("west")], author="second", base_revision=0, second=True)
        store.flags.add("flagged", "first", MARKUP, 1)

        def areas(name):
            return [turn.state[AREA] for turn in store.dialogs.get(name).dialog.turns]

        page.goto(url)
        page.get_by_role("tab", name="Review").click()
        review = page.locator("#tw-review")
        review.get_by_role("button", name="Rules").click()
        review.get_by_label("Labeled twice").fill("20")
        review.get_by_label("Labeled blind").select_option("test")
        review.get_by_role("button", name="Save the rules").click()
        expect(review).to_contain_text("The rules are saved")
        assert store.overlap.settings() == TeamSettings(0.2, "test")

        review.get_by_role("button", name="Flags (1)").click()
        expect(review).to_contain_text(MARKUP)
        review.get_by_label("Answer").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(review).to_contain_text("No open flags")
        assert store.flags.of_dialog("flagged", resolved=True)[0].answer == MARKUP

        review.get_by_role("button", name="Differences (2)").click()
        review.get_by_role("button", name="one", exact=True).click()
        expect(review.get_by_role("radio").first).to_be_focused()
        expect(review).to_contain_text(MARKUP)
        for key in ("ArrowRight", "Tab", "Space", "Enter"):
            page.keyboard.press(key)
        expect(review.get_by_role("heading", name="two")).to_be_visible()
        expect(review.get_by_role("radio").first).to_be_focused()
        expect(review.locator("input:checked")).to_have_count(0)
        assert areas("one") == [MARKUP, "north"]

        review.get_by_role("button", name="History").click()
        page.locator("#tw-browse").get_by_role("button", name="Restore").click()
        page.get_by_role("button", name="Yes, go on").click()
        expect(page.locator("#tw-browse")).to_contain_text("3. Restored by")
        assert areas("two") == [MARKUP, "west"] and store.adjudication.dispute_count() == 0
        expect(page.locator(".tw-view img")).to_have_count(0)
