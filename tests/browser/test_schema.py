import json

from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.projects import make_project, toy_dialogs
from tests.tiny import NAME, SIZE
from turnwise.storage.records import Slot

MARKUP = "<img src=x onerror=alert(1)> ${1+1}"


def test_an_admin_reshapes_the_schema_and_writes_guidelines(page, tmp_path):
    dialogs = toy_dialogs(4)
    with make_project(tmp_path, dialogs) as project, hosted(project) as url:
        store = project.store
        page.goto(url)
        page.get_by_role("tab", name="Schema").click()
        tab = page.locator("#tw-schema")

        def press(name):
            expect(tab.locator(".tw-view")).to_have_attribute("aria-busy", "false")
            tab.get_by_role("button", name=name, exact=True).click()

        def rename(slot, to):
            tab.get_by_role("navigation").get_by_role("button", name=slot).click()
            expect(tab.get_by_label("Slot name")).to_have_value(slot)
            tab.get_by_label("Slot name").fill(to)
            press("Rename or merge")

        rename("colour", MARKUP)
        expect(tab).to_contain_text(f"Renamed bike · colour to bike · {MARKUP}. 12 labels followed.")
        assert Slot("bike", MARKUP) in store.dialogs.get(dialogs[0].id).dialog.turns[0].state
        expect(tab.locator("img")).to_have_count(0)

        rename("size", "name")
        expect(tab).to_contain_text("different values on 4 turns in 4 dialogs")
        assert SIZE in store.ontology().schema.slots
        press("Merge")
        expect(tab).to_contain_text("Merged bike · size into bike · name.")
        press("Remove…")
        expect(tab.get_by_role("dialog")).to_contain_text("16 labels in 4 dialogs")
        press("Yes, go on")
        expect(tab).to_contain_text("Removed bike · name, and kept 16 labels.")
        assert NAME not in store.ontology().schema.slots

        press("Changes")
        press("Restore")
        expect(tab).to_contain_text("Restored")
        press("Undo")
        press("Yes, go on")
        expect(tab).to_contain_text("Undone")
        assert store.dialogs.get(dialogs[0].id).dialog.turns[2].state[SIZE] == dialogs[0].turns[2].state[SIZE]

        press("Slots and values")
        tab.get_by_label("Domain", exact=True).fill("酒店")
        tab.get_by_label("Slot", exact=True).fill("区域")
        press("Add")
        expect(tab).to_contain_text("It has no values yet.")
        tab.get_by_label("New value").fill("北")
        press("Add value")
        expect(tab.get_by_role("cell", name="北")).to_be_visible()
        tab.get_by_label("Description").fill("Part of town")
        tab.get_by_label("Spelling").select_option(label="HH:MM (16:00)")
        press("Save description")
        expect(tab).to_contain_text("Saved the description")
        assert store.ontology().schema.slots[Slot("酒店", "区域")].spelling == "HH:MM"

        press("Guidelines")
        tab.get_by_label("Guidelines, shown").fill(f"One\n{MARKUP}")
        tab.get_by_label("Annotators may add").check()
        store.schema.set_guidelines(f"Another admin's {MARKUP}")
        press("Save")
        expect(tab).to_contain_text("Not saved")
        expect(tab.locator(".tw-schema-theirs")).to_have_text(store.schema.guidelines())
        expect(tab.locator("img")).to_have_count(0)
        press("Save")
        expect(tab).to_contain_text("Saved.")
        assert (store.schema.guidelines(), store.schema.annotators_may_extend()) == (f"One\n{MARKUP}", True)
        expect(tab.locator(".tw-schema-theirs")).to_have_count(0)

        with page.expect_download() as download:
            tab.get_by_role("link", name="Download schema").click()
        slots = json.loads(download.value.path().read_bytes())["domains"]["酒店"]["slots"]
        assert slots == {"区域": {"values": ["北"], "description": "Part of town", "spelling": "HH:MM"}}
