import re
from dataclasses import replace

import psutil
from playwright.sync_api import expect

from tests.browser.studio import Editor, Server, go_to
from tests.projects import write_dialogs
from tests.tiny import COLOUR, tiny_backbone, toy_corpus
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

SETTINGS = """
[vls]
backbone = '{backbone}'
learning_rate = 2e-3

[retrain]
vls_minutes = 0.3

[queue]
order = "file"
"""


def test_a_new_user_labels_trains_chats_and_finds_the_label_after_a_restart(page, new_page, tmp_path):
    # Too few labels for VLS-GPT to start by itself, so that the run is the button's doing.
    dialogs = toy_corpus(30)[0]
    dialogs = [replace(dialog, split="dev" if n < 3 else "train") for n, dialog in enumerate(dialogs)]
    folder = tmp_path / "bikes"
    import_files(folder, [write_dialogs(tmp_path / "bikes.jsonl", dialogs)], labeled=6)
    (folder / "turnwise.toml").write_text(SETTINGS.format(backbone=tiny_backbone(tmp_path / "backbone")))

    with Server(folder) as server:
        page.goto(server.url)
        editor = Editor(page).wait_for("toy-0-6")
        expect(editor.source).to_contain_text("Proposed by a model")
        editor.turn(1).get_by_role("button", name="+ value").click()
        editor.choose("bike colour crimson", "bike · colour · crimson")
        expect(editor.values(1).filter(has_text="colour")).to_have_text("bike colour crimson")
        editor.save()

        go_to(page, "Metrics")
        expect(page.get_by_role("region", name="Labeled", exact=True)).to_contain_text("7 of 30")

        # This window is never touched again: whatever changes in it changes by itself.
        watcher = new_page()
        watcher.goto(server.url)
        go_to(watcher, "Metrics")
        expect(watcher.get_by_role("region", name="Labeled", exact=True)).to_contain_text("7 of 30")

        go_to(page, "Train")
        page.get_by_role("button", name="Retrain now").click()
        slow = page.get_by_role("region", name="VLS-GPT", exact=True)
        expect(slow).to_contain_text("Running")

        go_to(page, "Label")
        editor.wait_for("toy-0-7").save()
        editor.wait_for("toy-0-8").save()
        expect(watcher.get_by_role("region", name="Labeled", exact=True)).to_contain_text("9 of 30")
        expect(watcher.get_by_role("region", name="Accepted unchanged", exact=True)).to_contain_text("Last 3 dialogs")

        go_to(page, "Train")
        expect(page.locator("#tw-loss-plot .tw-dot").first).to_be_visible(timeout=180_000)
        expect(page.locator("#tw-validation-plot .tw-dot").first).to_be_visible()
        expect(slow).to_contain_text("p_θ in use: vls-", timeout=180_000)
        expect(page.locator("#tw-train tr", has_text="VLS-GPT")).to_contain_text("done")
        with Project.open(folder) as project:
            assert (
                project.store.revisions.history("toy-0-7")[0].time <= project.store.runs.find(kind="vls")[-1].finished
            )

        go_to(page, "Chat")
        for sent, text in enumerate(("I want a red bike", "Make it <b>small</b> $x^2$"), 1):
            page.get_by_label("Message").fill(text)
            page.get_by_role("button", name="Send").click()
            # The first reply waits for torch to load, on cores that a training run may be using.
            expect(page.locator("#tw-chat .tw-exchange")).to_have_count(sent, timeout=180_000)
        expect(page.locator("#tw-chat .tw-user p").last).to_have_text("Make it <b>small</b> $x^2$")
        expect(page.get_by_role("region", name="Belief")).to_contain_text(re.compile(r"bike|Empty\."))

        go_to(watcher, "Chat")
        watcher.get_by_label("Message").fill("A blue bike, please")
        watcher.get_by_label("Message").press("Enter")
        expect(watcher.locator(".tw-exchange")).to_have_count(1)
        expect(watcher.locator("#tw-chat .tw-user p")).to_have_text(["A blue bike, please"])
        watcher.close()
        page.get_by_role("button", name="Reset").click()
        expect(page.get_by_text("Try the bot")).to_be_visible()

        go_to(page, "Train")
        page.get_by_role("button", name="Retrain now").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#tw-train .tw-view-status")).to_contain_text("Cancelled")

        workers = psutil.Process(server.process.pid).children(recursive=True)
        assert workers
        assert server.stop() == 0
        assert not any(worker.is_running() for worker in workers)
        assert "Traceback" not in server.log.read_text()

        server.start()
        page.reload()
        editor.wait_for("toy-0-9").open("toy-0-6")
        expect(editor.source).to_contain_text("Labeled by")
        expect(editor.values(1).filter(has_text="colour")).to_have_text("bike colour crimson")
        assert server.stored("toy-0-6").turns[0].state[COLOUR] == "crimson"
