import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project, toy_dialogs
from tests.tiny import COLOUR
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.engine.serving.checkpoints import Checkpoints

ODD = "<b>${1+1}</b> 紫"


@pytest.fixture
def project(tmp_path):
    odd, *dev = toy_dialogs(3, split="dev", seed=1)
    first = replace(odd.turns[0], state={COLOUR: ODD})
    odd = replace(odd, id="<i>odd</i>", turns=(first,))
    with make_project(
        tmp_path, [*toy_dialogs(4, 2), odd, *dev, *toy_dialogs(2, split="test", seed=2)], queue={"order": "file"}
    ) as project:
        for _ in range(2):
            refit_sdm(project, Budget.of(2))
        worker = SdmWorker(project, train=False)
        while worker.step():
            pass
        yield project


def test_the_figures_follow_the_work_lead_to_dialogs_and_follow_a_roll_back(page, project):
    with hosted(project) as url:
        page.goto(url)
        go_to(page, "Metrics")
        expect(page.get_by_role("region", name="Edits saved", exact=True)).to_contain_text("Too few to trust")
        for tab in ("Label", "Metrics"):
            go_to(page, tab)
        for plot in ("learning", "calibration"):
            expect(page.locator(f"#tw-{plot}-plot .tw-dot").first).to_be_visible()
        expect(page.locator("#tw-metrics")).not_to_contain_text(re.compile("SDM|q_φ|p_θ|VLS"))

        dialog = toy_dialogs(5)[4]
        project.store.revisions.save(dialog.id, dialog.turns, author=ODD, base_revision=0, seconds=30)
        expect(page.get_by_role("region", name="Pace", exact=True)).to_contain_text("120 an hour")

        page.get_by_role("region", name="Accuracy by slot").get_by_role("button", name="bike · colour").click()
        confusions = page.get_by_role("region", name="Commonest confusions")
        expect(confusions).to_contain_text("Only bike · colour.")
        confusions.get_by_role("row").filter(has_text=ODD).get_by_role("button").click()
        confusions.get_by_role("button", name="<i>odd</i>").click()
        expect(Editor(page).wait_for("<i>odd</i>").values(1)).to_contain_text([ODD])

        go_to(page, "Metrics")
        expect(page.get_by_role("region", name="Pace by annotator")).to_contain_text(ODD)
        page.get_by_role("button", name="Past runs and roll-back").click()
        page.get_by_role("button", name="Roll back").click()
        page.get_by_role("button", name="Yes, go on").click()
        expect(page.locator("#tw-train")).to_contain_text("SDM in use: sdm-1")
        go_to(page, "Metrics")
        expect(page.locator("#tw-metrics")).to_contain_text("Proposals of run 1")
        go_to(page, "Train")
        page.get_by_role("button", name="Resume training").click()
        expect(page.locator("#tw-train")).to_contain_text("resumed training")
        assert not Checkpoints(project.checkpoints).serving().pinned
