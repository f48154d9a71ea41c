"""Intents and dialog labels in the Schema, Browse, Review, Suspects and Metrics tabs."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PATIENCE_MS
from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.engine.classifiers.support import chats
from tests.projects import make_project
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.storage.db.label_errors import Suspect
from turnwise.storage.records import LabelName

MARKUP = "<img src=x onerror=alert(1)>"
TRAIN = [replace(dialog, split="train") for dialog in chats(16)]
# Its words are about a lost card.
MISLABELED = replace(chats(1, seed=1)[0], split="dev", labels={"reason": "loan", "outcome": "solved"})
TWICE = replace(chats(1, seed=2)[0], split="train")


@pytest.fixture(scope="module")
def studio(browser, tmp_path_factory):
    tests = [replace(dialog, split="test") for dialog in chats(4, seed=3)]
    dialogs = [*TRAIN, MISLABELED, TWICE.without_labels(), *tests]
    with make_project(tmp_path_factory.mktemp("tabs"), dialogs) as project:
        refit_sdm(project, Budget.of(5))
        worker = SdmWorker(project, train=False)
        while worker.step():
            pass
        with hosted(project) as url:
            page = browser.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.goto(url)
            yield SimpleNamespace(page=page, store=project.store)
            page.close()


def opened(studio, name):
    go_to(studio.page, name)
    return studio.page.locator(f"#tw-{name.lower()}")


def press(tab, name):
    expect(tab.locator(".tw-view")).to_have_attribute("aria-busy", "false")
    tab.get_by_role("button", name=name, exact=True).click()


def test_metrics_give_each_layers_figure_and_a_confusion_opens_at_the_dialogs_labels(studio):
    tab = opened(studio, "Metrics")
    expect(tab.locator(".tw-by-layer .tw-note")).to_have_text(["Intent edits saved", "Label accuracy"])
    expect(tab.get_by_role("region", name="Accuracy by intent")).to_contain_text("greet")
    tab.get_by_label("Layer").select_option("Dialog labels")
    confusion = tab.get_by_role("region", name="Commonest confusions").get_by_role("row").filter(has_text="loan")
    confusion.filter(has_text="lost_card").get_by_role("button").click()
    tab.get_by_role("button", name=f"{MISLABELED.id}, whole dialog").click()
    editor = Editor(studio.page).wait_for(MISLABELED.id)
    expect(editor.root.locator(".tw-whole")).to_have_attribute("aria-current", "true")


def test_a_suspect_dialog_label_is_corrected_from_its_list(studio):
    found = {MISLABELED.id: [Suspect(0, LabelName("reason"), "loan", "lost_card", 0.9)]}
    studio.store.label_errors.put(1, [studio.store.dialogs.get(MISLABELED.id)], found, thorough=True)
    opened(studio, "Suspects").get_by_role("button", name=MISLABELED.id).click()
    editor = Editor(studio.page).wait_for(MISLABELED.id)
    expect(editor.status).to_have_text("Whole dialog, reason. Label: loan. Model: lost_card.")
    editor.press("c")
    editor.choose("lost", "lost_card")
    editor.save()
    expect(opened(studio, "Suspects")).to_contain_text("Nothing checked yet")


def test_browse_shows_both_layers_and_filters_by_an_intent_and_two_labels(studio):
    tab = opened(studio, "Browse")
    expect(tab.locator("tbody tr").first.locator(".tw-chip").last).to_have_text("close")
    tab.get_by_label("Split").select_option("train")
    tab.get_by_label("Dialog label", exact=True).select_option(label="reason · new_address")
    expect(tab.locator("tbody tr")).to_have_count(4)
    tab.get_by_label("Second dialog label").select_option(label="outcome · solved")
    wanted = [dialog.id for dialog in TRAIN if dialog.labels == {"reason": "new_address", "outcome": "solved"}]
    assert 0 < len(wanted) < 4
    expect(tab.locator("tbody td:first-child")).to_have_text(wanted)
    tab.get_by_label("Intent").select_option(label="loan")
    expect(tab).to_contain_text("No dialog matches")
    press(tab, "Clear")


def test_differences_in_both_layers_are_settled_measured_and_kept_in_the_history(studio):
    store, turns = studio.store, TWICE.turns
    store.revisions.save(TWICE.id, turns, labels={"reason": "lost_card"}, author="first", base_revision=0)
    theirs, labels = (replace(turns[0], intents=()), *turns[1:]), {"reason": MARKUP, "outcome": "solved"}
    store.revisions.save(TWICE.id, theirs, labels=labels, author="second", base_revision=0, second=True)
    tab = opened(studio, "Review")
    press(tab, TWICE.id)
    expect(tab).to_contain_text("The right side fills gaps in outcome.")
    expect(tab.get_by_role("radio").first).to_be_focused()
    for key in ("ArrowRight", "Tab", "Space", "Enter"):
        studio.page.keyboard.press(key)
    expect(tab).to_contain_text("No differences to settle")
    settled = store.dialogs.get(TWICE.id).dialog
    assert (settled.labels, settled.turns[0].intents) == (labels, ("greet",))

    press(tab, "Agreement")
    expect(tab.get_by_role("region", name="Intents agreed")).to_contain_text("67%")
    expect(tab.get_by_role("region", name="Dialog labels agreed")).to_contain_text("0%")

    go_to(studio.page, "Label")
    Editor(studio.page).jump(TWICE.id).press("Shift+H")
    latest = studio.page.locator("#tw-browse .tw-revision").first
    expect(latest.locator(".tw-chips")).to_have_text(
        [f"Whole dialogreasonlost_card→reason{MARKUP}", "Addsoutcomesolved"]
    )


def test_an_admin_defines_merges_and_removes_names_and_chooses_the_layers(studio):
    tab, store = opened(studio, "Schema"), studio.store
    expect(tab.get_by_role("button", name="Intents", exact=True)).to_have_attribute("aria-pressed", "true")
    tab.get_by_role("navigation").get_by_role("button", name="close").click()
    expect(tab.get_by_label("Intent name")).to_have_value("close")
    tab.get_by_label("Intent name").fill("greet")
    press(tab, "Rename or merge")
    press(tab, "Merge")
    expect(tab).to_contain_text("Merged close into greet.")
    assert store.dialogs.get(TRAIN[0].id).dialog.turns[3].intents == ("greet",)

    press(tab, "Dialog labels")
    press(tab, "+ sentiment")
    expect(tab.get_by_role("cell", name="neutral")).to_be_visible()
    tab.get_by_label("Label", exact=True).fill("reason")
    tab.get_by_label("Value", exact=True).fill("fraud")
    press(tab, "Add")
    tab.get_by_role("navigation").get_by_role("button", name="fraud").click()
    expect(tab.get_by_label("Value name")).to_have_value("fraud")
    tab.get_by_label("Description").fill("Payments that they did not make")
    press(tab, "Save description")
    expect(tab).to_contain_text("Saved the description")
    assert store.ontology().schema.labels["reason"]["fraud"] == "Payments that they did not make"

    tab.get_by_role("navigation").get_by_role("button", name="unsolved").click()
    expect(tab.get_by_label("Value name")).to_have_value("unsolved")
    press(tab, "Remove…")
    press(tab, "Yes, go on")
    expect(tab).to_contain_text("Removed outcome · unsolved, and kept")
    press(tab, "Browse")
    expect(studio.page.locator("#tw-browse option:checked", has_text="unsolved")).to_have_text(
        "outcome · unsolved (removed)"
    )

    press(opened(studio, "Schema"), "Layers")
    tab.get_by_label("Intents").uncheck()
    press(tab, "Use these layers")
    expect(tab).to_contain_text("The editor shows only these layers.")
    assert store.layers.chosen() == ("labels",)
    press(tab, "Choose automatically")
    expect(tab.get_by_label("Intents")).to_be_checked()
