from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project
from tests.support_requests import MARKUP, requests
from turnwise.studio.services import maintenance
from turnwise.studio.services.access import Actor


def test_the_report_downloads_leads_to_dialogs_and_forgets_deleted_ones(page, tmp_path):
    with make_project(tmp_path, requests(40)) as project, hosted(project) as url:
        page.goto(url)
        go_to(page, "Report")
        report = page.locator("#tw-report")
        expect(report).to_contain_text("40 of 120 dialogs are labeled")
        expect(report.get_by_role("rowheader", name=MARKUP)).to_be_visible()
        expect(report.locator("img")).to_have_count(0)
        with page.expect_download() as download:
            report.get_by_role("link", name="Download report.html").click()
        assert "40 of 120 dialogs are labeled" in download.value.path().read_text()

        example = report.locator("[data-dialog]").first
        name = example.get_attribute("data-dialog")
        example.click()
        Editor(page).wait_for(name)
        maintenance.delete(Actor.local(), project, maintenance.deletion_targets(Actor.local(), project, [name]))
        go_to(page, "Report")
        expect(report).to_contain_text("39 of 119 dialogs are labeled")
        expect(report.locator(f"[data-dialog={name}]")).to_have_count(0)
