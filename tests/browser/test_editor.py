import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser.studio import Editor, Server, go_to
from tests.studio.page.sample import write_dialogs
from tests.tiny import BIKES, COLOUR, NAME, SIZE, toy_corpus
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Dialog, Slot, Turn

MARKUP = "<img src=//example.invalid/x onerror=alert(1)> **bold** ${1+1} {{7}} 😀 مرحبا"
RAW = (
    Turn("I want a red bike", "Which size?"),
    Turn("Make it small", f"Try the {BIKES[0]['name']}, serial {BIKES[0]['serial']}."),
    Turn("I will take it", "Goodbye."),
)
OFFERS = (Act("bike", "offer", "name", "Swift"), Act("bike", "offer", "name", "Heron"))
SERVER_FUNCTIONS = "**/component_server/"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    names = ("carry", "touched", "withdraw", "typing", "draft", "offline", "lost", "stale", "doubt", "tabs")
    dialogs = [Dialog(f"case-{name}", RAW) for name in names]
    dialogs += [
        Dialog("case-partial", (RAW[0], replace(RAW[1], state={SIZE: "Tiny"}, acts=OFFERS), RAW[2])),
        Dialog("case-kept", (RAW[0], replace(RAW[1], state={COLOUR: "red"}), RAW[2])),
        Dialog("<i>markup</i>", (Turn(MARKUP, MARKUP),)),
        *toy_corpus(20)[0],
    ]
    import_files(folder / "project", [write_dialogs(folder / "dialogs.jsonl", dialogs)], split="train")
    with Server(folder / "project", "--no-train") as running:
        yield running


@pytest.fixture
def editor(page, server):
    page.goto(server.url)
    expect(page.locator(".tw-turn").first).to_be_visible()
    return Editor(page)


def calls(name):
    return lambda sent: "component_server" in sent.url and sent.post_data_json["fn_name"] == name


def set_value(editor, turn, query, option):
    """Add a value, and wait for the proposals that follow from it."""
    editor.turn(turn).get_by_role("button", name="+ value").click()
    with editor.page.expect_request_finished(calls("propose")):
        editor.choose(query, option)


def test_a_correction_carries_forward_with_no_round_trip_and_can_be_undone(editor, page):
    editor.open("case-carry")
    expect(editor.values(1)).to_contain_text(["bike colour red"])
    editor.press("f", "v")
    page.keyboard.type("bi co gr")
    expect(page.get_by_role("option").first).to_contain_text("bike · colour · green")
    page.route(SERVER_FUNCTIONS, lambda route: route.abort())
    editor.press("Enter")
    expect(editor.values(3).filter(has_text="colour")).to_have_text("bike colour green")
    editor.press("u")
    expect(editor.values(3).filter(has_text="colour")).to_have_text("bike colour red")
    editor.press("r")
    expect(editor.values(3).filter(has_text="colour")).to_have_text("bike colour green")


def test_fresh_proposals_reach_only_later_turns_that_the_person_has_not_touched(editor, page, server):
    editor.open("case-touched")
    set_value(editor, 2, "bike size huge", "bike · size · huge")

    def propose_purple(route):
        reply = route.fetch().json()
        for proposal in reply.get("proposals", []):
            proposal["changes"] = [{"domain": "bike", "slot": "size", "value": "purple", "p": 0.9}]
        route.fulfill(json=reply)

    page.route(SERVER_FUNCTIONS, propose_purple)
    set_value(editor, 1, "bike colour blue", "bike · colour · blue")
    expect(editor.values(3)).to_have_text(["bike size purple"])
    editor.save()
    turns = server.stored("case-touched").turns
    assert [turn.state.get(SIZE) for turn in turns] == [None, "huge", "purple"]


def test_proposals_leave_stored_labels_and_their_acts_values_alone(editor, server):
    editor.open("case-partial")
    expect(editor.values(1)).to_contain_text(["bike colour red"])
    editor.turn(1).get_by_role("button", name="+ act").click()
    with editor.page.expect_request_finished(calls("propose")):
        editor.choose("general Greet", "general · greet")
    editor.save()
    first, second, _ = server.stored("case-partial").turns
    assert (second.state, second.acts) == ({SIZE: "Tiny"}, OFFERS)
    assert Act("general", "greet") in first.acts


def test_correcting_a_proposal_leaves_a_later_stored_state_alone(editor, server):
    editor.open("case-kept")
    expect(editor.values(1)).to_contain_text(["bike colour red"])
    editor.press("x")
    editor.save()
    first, second, _ = server.stored("case-kept").turns
    assert COLOUR not in first.state
    assert second.state == {COLOUR: "red"}


def test_values_can_be_deleted_and_withdrawn_from_the_keyboard(editor, page, server):
    editor.open("case-withdraw")
    editor.press("ArrowDown")
    expect(editor.turn(2).locator(".tw-chip[aria-current]")).to_contain_text("bike size small")
    editor.press("x", "ArrowDown", "w")
    page.keyboard.type("col")
    editor.press("Enter")
    expect(editor.values(3).filter(has_text="withdrawn")).to_have_text("bike colour red withdrawn")
    editor.save()
    turns = server.stored("case-withdraw").turns
    assert turns[1].state == {COLOUR: "red"}
    assert COLOUR not in turns[2].state


def test_a_doubtful_chip_says_so_in_words_and_offers_its_ranked_alternatives(editor, page):
    def with_doubt(route):
        reply = route.fetch().json()
        if sheet := reply.get("sheet"):
            odds = [{"domain": "bike", "slot": "name", "value": v, "p": p} for v, p in (("Lark", 0.2), ("Fern", 0.5))]
            sheet["proposals"] = [{**one, "changes": [], "acts": []} for one in sheet["proposals"]]
            sheet["proposals"][2] |= {"changes": odds[1:], "alternatives": odds}
        route.fulfill(json=reply)

    page.route(SERVER_FUNCTIONS, with_doubt)
    editor.open("case-doubt")
    expect(editor.values(3)).to_have_text("bike name Fern ? 50%")
    editor.press("n", "c")
    expect(page.get_by_role("option")).to_contain_text(["Fern50%", "Lark20%"])
    editor.press("ArrowDown", "Enter")
    expect(editor.values(3)).to_have_text("bike name Lark")
    page.unroute_all(behavior="wait")


def test_the_type_ahead_finds_known_labels_by_first_letters_and_takes_new_ones_in_full(editor, page):
    editor.open("case-typing")
    expect(editor.values(1)).to_contain_text(["bike colour red"])
    for key, query, first in (
        ("v", "bi na Alder Lodge", "bike · name · Alder Lodgenew value"),
        ("v", "bike colour re", "bike · colour · red"),
        ("v", "order delivery time = 6 pm", "order · delivery time · 6 pmnew domain"),
        ("a", "bi req si", "bike · request · size"),
        ("a", "order Confirm", "order · confirmnew act"),
        ("a", "bike offer name = Alder Lodge", "bike · offer · name= Alder Lodge"),
    ):
        editor.press(key)
        editor.root.get_by_role("combobox").fill(query)
        expect(page.get_by_role("option").first).to_contain_text(first)
        editor.press("Escape")


def test_keys_do_nothing_while_typing_composing_or_in_another_tab(editor, page, server):
    editor.open("case-typing")
    editor.press("v")
    page.keyboard.type("sx u")
    box = editor.root.get_by_role("combobox")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(box).to_have_value("sx u")
    editor.press("Escape")
    editor.root.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    editor.root.dispatch_event("keydown", {"key": "Enter", "repeat": True})
    go_to(page, "Metrics")
    editor.press("x", "s")
    go_to(page, "Label")
    editor.wait_for("case-typing")
    expect(editor.values(1)).to_contain_text(["bike colour red"])
    assert server.history("case-typing") == []


def test_a_draft_survives_a_reload_until_it_is_discarded(editor, page):
    editor.open("case-draft")
    set_value(editor, 1, "bike colour teal", "bike · colour · teal")
    page.reload()
    editor.wait_for("case-draft")
    expect(editor.values(1)).to_have_text("bike colour teal")
    page.get_by_role("button", name="Discard it").click()
    expect(editor.values(1)).to_contain_text(["bike colour red"])


def test_a_draft_survives_a_save_in_another_tab_of_the_same_browser(editor, page, server):
    other = Editor(page.context.new_page())
    other.page.goto(server.url)
    expect(other.turn(1)).to_be_visible()
    other.open("case-tabs")
    set_value(editor.open("case-tabs"), 1, "bike colour teal", "bike · colour · teal")
    other.save()
    page.reload()
    expect(editor.status).to_contain_text("saved again after you began your draft")
    expect(editor.wait_for("case-tabs").values(1)).to_have_text("bike colour teal")


def test_a_failed_save_says_so_and_keeps_the_work(editor, page, server):
    editor.open("case-offline")
    set_value(editor, 1, "bike colour teal", "bike · colour · teal")
    page.context.set_offline(True)
    editor.press("Enter")
    expect(editor.status).to_contain_text("Not saved. The studio cannot be reached.")
    expect(editor.values(1)).to_have_text("bike colour teal")
    assert server.history("case-offline") == []

    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(editor.status).to_contain_text("Saved case-offline.")
    assert server.stored("case-offline").turns[2].state[COLOUR] == "teal"


def test_a_save_whose_answer_was_lost_is_stored_once(editor, page, server):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    editor.open("case-lost")
    page.route(SERVER_FUNCTIONS, lose_the_answer)
    editor.press("Enter")
    expect(editor.status).to_contain_text("Not saved.")
    page.unroute_all(behavior="wait")
    editor.save()
    assert len(server.history("case-lost")) == 1


def test_a_stale_save_overwrites_nothing_until_the_person_chooses_to(editor, new_page, server):
    other = Editor(new_page())
    other.page.goto(server.url)
    expect(other.turn(1)).to_be_visible()
    for one, name in ((editor, "Mine"), (other, "Theirs")):
        set_value(one.open("case-stale"), 1, f"bike name {name}", f"bike · name · {name}")
    other.save()

    editor.press("Enter")
    expect(editor.status).to_contain_text(re.compile("Not saved.*after you opened it"))
    assert server.stored("case-stale").turns[0].state[NAME] == "Theirs"
    editor.page.get_by_role("button", name="Save mine as the newest").click()
    expect(editor.status).to_contain_text("Saved case-stale.")
    assert [revision.labels[0].state[NAME] for revision in server.history("case-stale")] == ["Theirs", "Mine"]


def test_markup_stays_text(editor, page, server):
    editor.open("<i>markup</i>")
    expect(editor.turn(1).locator(".tw-bubble")).to_have_text([MARKUP, MARKUP])
    set_value(editor, 1, f"<u>d</u> <s>s</s> = {MARKUP}", "<u>d</u> · <s>s</s>")
    expect(editor.values(1).last).to_have_text(f"<u>d</u> <s>s</s> {MARKUP}")
    editor.save()
    assert server.stored("<i>markup</i>").turns[0].state[Slot("<u>d</u>", "<s>s</s>")] == MARKUP
    go_to(page, "Data")
    expect(page.locator("#tw-listing td").last).to_have_text(MARKUP)
    expect(page.locator("#tw-tabs img[src*=invalid]")).to_have_count(0)


def test_the_data_tab_pages_and_filters(editor, page):
    go_to(page, "Data")
    listing = page.locator("#tw-listing")
    expect(listing).to_contain_text("1 to 14 of 33")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(listing).to_contain_text("15 to 28 of 33")
    page.get_by_label("Search").fill("toy-")
    expect(listing).to_contain_text("1 to 14 of 20")
    page.get_by_label("Status").click()
    page.get_by_role("option", name="Unlabeled").click()
    expect(listing).to_contain_text("No dialog matches")
