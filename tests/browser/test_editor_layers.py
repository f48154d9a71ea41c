"""Intents and dialog labels in the editor, and the choice of layers."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PATIENCE_MS
from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.names import Name
from turnwise.storage.records import Act, Dialog, Proposal, Slot, Turn
from turnwise.storage.settings import TeamSettings

CARD = Slot("bank", "card")
RAW = (Turn("I lost my card", "Which one?"), Turn("The 4711", "I have blocked 4711."))
BLOCK = Act("bank", "block", "card", "4711")
KNOWN = Dialog(
    "known",
    (
        replace(RAW[0], state={}, acts=(), intents=("report_loss", "greet")),
        replace(RAW[1], state={CARD: "4711"}, acts=(BLOCK,), intents=("give_details",)),
    ),
    "train",
    labels={"reason": "lost_card", "outcome": "solved"},
)
ALL = ["state", "acts", "intents", "labels"]


class Guessing(ModelRuntime):
    """Proposes the same for every dialog, so that the tests know what is on screen."""

    def propose(self, dialog):
        blank = Proposal({}, (), "sdm-1", 0.9)
        first = replace(blank, intents=("report_loss",), intent_confidence={"report_loss": 0.6, "greet": 0.3})
        odds = {"reason": {"fraud": 0.55, "lost_card": 0.4, "balance": 0.05}, "outcome": {"solved": 0.9}}
        last = replace(blank, state={CARD: "4711"}, acts=(BLOCK,), label_odds=odds)
        return [first, *[blank] * (len(dialog.turns) - 2), last][: len(dialog.turns)]


@pytest.fixture(scope="module")
def studio(browser, tmp_path_factory):
    names = "keys typing draft renamed hidden reason long bulk phone stale"
    dialogs = [KNOWN, Dialog("blind", RAW, "test"), replace(KNOWN, id="stored", labels={"reason": "balance"})]
    dialogs += [Dialog(name, RAW * (20 if name == "long" else 1), "train") for name in names.split()]
    with make_project(tmp_path_factory.mktemp("layers"), dialogs) as project:
        project.store.overlap.choose(TeamSettings(blind="test"))
        project.store.schema.add_name(Name(label="reason", value="fraud"), author="admin")
        project.store.schema.describe(Name(label="reason", value="fraud"), "Payments that they did not make")
        with hosted(project, runtime=Guessing(project, train=False)) as url:
            page, thrown = browser.new_page(), []
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: "/turnwise/" in (error.stack or "") and thrown.append(error.stack))
            page.goto(f"{url}#label")
            expect(page.locator(".tw-turn").first).to_be_visible()
            store = project.store
            yield SimpleNamespace(page=page, store=store, stored=lambda id: store.dialogs.get(id).dialog)
            page.close()
    assert thrown == []


def opened(studio, dialog_id, layers=ALL):
    studio.store.layers.choose(layers)
    return Editor(studio.page).jump(dialog_id)


def typed(editor, key, query):
    editor.press(key)
    editor.root.get_by_role("combobox").fill(query)
    return editor.root.get_by_role("option").first


def test_proposed_intents_and_labels_show_their_doubt_and_are_corrected_by_digits(studio):
    editor = opened(studio, "keys")
    expect(editor.intents(1)).to_have_text("report_loss ? 60%")
    expect(editor.acts(2)).to_have_text("bank block card = 4711")
    expect(editor.labels).to_have_text(["reason fraud ? 55%", "outcome solved"])
    expect(editor.turn(1).locator(".tw-offer")).to_have_text("2greet 30%")
    editor.press("2", "n", "2")
    expect(editor.labels).to_have_text(["reason lost_card", "outcome solved"])
    editor.press("u")
    expect(editor.labels.first).to_have_text("reason fraud ? 55%")
    editor.press("r")
    editor.save()
    saved = studio.stored("keys")
    assert [turn.intents for turn in saved.turns] == [("report_loss", "greet"), ()]
    assert saved.labels == {"reason": "lost_card", "outcome": "solved"}
    shown = studio.store.revisions.history("keys")[0].proposals
    assert (shown[0].intents, shown[1].labels) == (("report_loss",), {"reason": "fraud", "outcome": "solved"})


def test_the_pickers_find_known_names_and_take_new_ones_as_text(studio):
    editor = opened(studio, "typing")
    expect(typed(editor, "d", "fr")).to_have_text("reason · fraud55%")
    expect(editor.root.locator(".tw-picker")).to_contain_text("Payments that they did not make")
    editor.press("Escape")
    for key, query, first in (
        ("d", "Lost Card", "reason · lost_card40%"),
        ("d", "mood = <b>calm</b>", "mood · <b>calm</b>new label"),
        ("d", "outcome passed on", "outcome · passed onnew value"),
        ("i", "gd", "give_details"),
        ("i", "say thanks", "say thanksnew intent"),
    ):
        expect(typed(editor, key, query)).to_have_text(first)
        editor.press("Enter")
    editor.save()
    saved = studio.stored("typing")
    assert saved.labels == {"reason": "lost_card", "outcome": "passed on", "mood": "<b>calm</b>"}
    assert saved.turns[0].intents == ("report_loss", "give_details", "say thanks")
    for name in (Name(label="mood"), Name(label="outcome", value="passed on")):
        studio.store.schema.remove_name(name)


def test_a_draft_of_both_layers_follows_renames_across_a_reload(studio):
    editor, schema = opened(studio, "draft"), studio.store.schema
    for name in (Name(intent="moan"), Name(label="reason", value="fees")):
        schema.add_name(name, author="admin")
    for key, query in (("i", "moan"), ("d", "reason = fees")):
        typed(editor, key, query)
        editor.press("Enter")
    schema.rename(Name(intent="moan"), Name(intent="complain"), author="admin")
    schema.rename(Name(label="reason", value="fees"), Name(label="reason", value="overcharge"), author="admin")
    studio.page.reload()
    expect(editor.wait_for("draft").intents(1).last).to_have_text("complain")
    expect(editor.labels.first).to_have_text("reason overcharge")
    editor.save()
    assert studio.stored("draft").labels["reason"] == "overcharge"


def test_a_save_leaves_hidden_layers_as_they_were(studio):
    editor = opened(studio, "hidden", ["intents"])
    expect(editor.root.locator(".tw-chip:visible")).to_have_text(["1report_loss ? 60%"])
    editor.press("v", "a", "d")
    expect(editor.root.get_by_role("combobox")).to_have_count(0)
    editor.save()
    saved = studio.stored("hidden")
    assert [(turn.state, turn.acts, turn.intents) for turn in saved.turns] == [
        (None, None, ("report_loss",)),
        (None, None, ()),
    ]
    assert saved.labels is None

    opened(studio, "known", ["intents"]).press("2")
    editor.save()
    saved = studio.stored("known")
    assert [turn.intents for turn in saved.turns] == [("report_loss",), ("give_details",)]
    assert (saved.labels, saved.turns[1].state, saved.turns[1].acts) == (KNOWN.labels, {CARD: "4711"}, (BLOCK,))


def test_only_the_missing_label_is_proposed_beside_a_stored_one(studio):
    editor = opened(studio, "stored")
    expect(editor.labels).to_have_text(["reason balance", "outcome solved"])
    editor.save()
    assert studio.stored("stored").labels == {"reason": "balance", "outcome": "solved"}


def test_with_only_dialog_labels_a_long_dialog_takes_a_digit_and_enter(studio):
    editor = opened(studio, "long", ["labels"])
    expect(editor.labels.first).to_be_in_viewport()
    editor.press("j", "2")
    editor.save()
    saved = studio.stored("long")
    assert saved.labels == {"reason": "lost_card", "outcome": "solved"}
    assert not any(turn.has_labels for turn in saved.turns)
    assert studio.store.dialogs.get("long").status == "labeled"


def test_a_blind_dialog_lists_the_values_and_the_first_enter_points_at_a_missing_label(studio):
    editor = opened(studio, "blind", ["labels"])
    expect(editor.labels).to_have_text(["reason choose…", "outcome choose…"])
    editor.root.locator(".tw-offer", has_text="lost_card").click()
    editor.read().press("Enter")
    expect(editor.status).to_contain_text("Not saved: it has no outcome.")
    editor.save()
    [revision] = studio.store.revisions.history("blind")
    assert (revision.blind, revision.labels) == (True, {"reason": "lost_card"})


def test_saving_confirms_a_label_that_was_accepted_in_bulk(studio):
    studio.store.bulk.accept("reason", {"bulk": "lost_card"}, author="admin")
    editor = opened(studio, "bulk", ["labels"])
    expect(editor.labels).to_have_text(["reason lost_card in bulk", "outcome solved"])
    editor.save()
    assert studio.stored("bulk").checked_labels == {"reason": "lost_card", "outcome": "solved"}


def test_a_label_that_someone_else_saved_first_is_a_conflict(studio):
    editor = opened(studio, "stale", ["labels"])
    editor.press("2")
    studio.store.revisions.save("stale", RAW, labels={"reason": "balance"}, author="other", base_revision=0)
    editor.read().press("Enter")
    expect(editor.status).to_contain_text("Your work is still on screen.")
    assert studio.stored("stale").labels == {"reason": "balance"}
    editor.root.get_by_role("button", name="Save mine as the newest").click()
    expect(editor.status).to_contain_text("Saved stale.")
    assert studio.stored("stale").labels["reason"] == "lost_card"


def test_all_four_layers_fit_a_phone(studio):
    editor = opened(studio, "phone")
    studio.page.set_viewport_size({"width": 390, "height": 780})
    try:
        editor.press("End", "j")
        expect(editor.labels.first).to_be_in_viewport()
        assert editor.root.locator(".tw-turns").evaluate("list => list.scrollWidth <= list.clientWidth")
    finally:
        studio.page.set_viewport_size({"width": 1280, "height": 720})


def test_a_new_project_invites_any_layer_and_stores_only_those_that_were_used(page, tmp_path):
    dialogs = [Dialog(name, RAW, "train") for name in ("first", "second")]
    with make_project(tmp_path, dialogs) as project, hosted(project) as url:
        page.goto(url)
        go_to(page, "Label")
        editor = Editor(page)
        expect(editor.turn(1)).to_be_visible()
        editor.jump("first").root.get_by_role("button", name="Why did they come?").click()
        editor.choose("lost card", "reason · lost card")
        editor.save()
        saved = project.store.dialogs.get("first").dialog
        assert (saved.labels, any(turn.has_labels for turn in saved.turns)) == ({"reason": "lost card"}, False)

        expect(editor.wait_for("second").root.locator("[data-part=welcome]")).to_be_hidden()
        assert project.store.dialogs.get("first").status == "labeled"

        expect(editor.labels).to_contain_text("reason lost card")
        expect(editor.root.locator(".tw-whole")).to_have_attribute("aria-current", "true")
        typed(editor, "i", "report_loss")
        editor.press("Enter")
        editor.save()
        turns = project.store.dialogs.get("second").dialog.turns
        assert [(turn.state, turn.intents) for turn in turns] == [(None, ("report_loss",)), (None, ())]
        # It was never labeled for intents, which have now become the main layer.
        editor.wait_for("first")
