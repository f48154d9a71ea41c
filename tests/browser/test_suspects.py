from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import eventually, make_project, toy_dialogs
from tests.tiny import SIZE
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.records import Turn

MARKUP = "<img src=x onerror=alert(1)> ${1+1} {{7}}"


@pytest.mark.slow
def test_suspects_are_fixed_or_confirmed_and_the_queue_is_reordered(page, tmp_path, capfd):
    first, second, *rest = toy_dialogs(30, 30)
    size = first.turns[1].state[SIZE]
    wrong = [replace(turn, state={**turn.state, SIZE: MARKUP}) for turn in first.turns[1:]]
    greetings = [Turn("Hello", "Hello", {}, ())] * 12
    dialogs = [
        replace(first, id="<b>first</b>", turns=(*greetings, first.turns[0], *wrong)),
        replace(second, turns=(*second.turns[:2], replace(second.turns[2], acts=()))),
        *rest,
    ]
    with (
        make_project(tmp_path, dialogs, queue={"order": "informative"}) as project,
        ModelRuntime(project, train=False) as runtime,
        hosted(project, runtime=runtime) as url,
    ):
        ranking = eventually(project.store.queue.ranking)
        page.goto(url)
        editor = Editor(page).wait_for(ranking[0])

        go_to(page, "Suspects")
        listing = page.locator("#tw-suspects")
        expect(listing).to_contain_text("Nothing checked yet")
        page.get_by_role("button", name="Check labels").click()
        value, act = (listing.locator("tr", has_text=words) for words in ("bike size", second.id))
        expect(value).to_contain_text(MARKUP)
        expect(page.get_by_role("button", name="Check labels")).to_be_enabled()
        expect(listing.locator("img, b")).to_have_count(0)

        act.get_by_role("button", name="Label is right").click()
        expect(act).to_have_count(0)
        value.get_by_role("button", name="<b>first</b>").click()
        editor.wait_for("<b>first</b>")
        expect(editor.turn(14)).to_have_attribute("aria-current", "true")
        expect(editor.turn(14)).to_be_in_viewport()
        expect(editor.status).to_have_text(f"Turn 14, bike size. Label: {MARKUP}. Model: {size}.")
        editor.press("v")
        editor.choose(f"bike size {size}", f"bike · size · {size}")
        editor.save()
        assert project.store.dialogs.get("<b>first</b>").dialog.turns[-1].state[SIZE] == size
        go_to(page, "Suspects")
        expect(value).to_have_count(0)
        assert project.store.dialogs.get(second.id).dialog.turns[2].acts == ()

        go_to(page, "Train")
        page.get_by_role("group", name="Queue order").get_by_role("button", name="file").click()
        expect(page.locator("#tw-train")).to_contain_text("in file order")
        go_to(page, "Label")
        expect(editor.root).to_be_focused()
        editor.press("s")
        editor.wait_for(next(dialog.id for dialog in rest[28:] if dialog.id != ranking[0]))
    assert "Traceback" not in capfd.readouterr().err
