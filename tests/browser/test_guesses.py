from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.llm_server import Raw, llm_server
from tests.storage.samples import write_lines
from turnwise.engine.jobs.llm import Guesser, upcoming
from turnwise.storage.project import Project

TURN = {"user": "a teal bike", "system": "Sure.", "proposal": {"state": {"bike": {"color": "teal"}}}}


def test_uploaded_guesses_are_the_first_proposals_and_an_llm_shows_its_budget_and_its_failures(page, tmp_path):
    guesses = write_lines(tmp_path / "guesses.jsonl", [{"id": id, "turns": [TURN]} for id in ("first", "second")])
    with Project.create(tmp_path / "project") as project, hosted(project) as url, llm_server() as server:
        page.goto(url)
        go_to(page, "Data")
        preview, view = page.locator("#tw-upload"), page.locator("#tw-guesses")
        page.locator("#tw-files input[type=file]").set_input_files(guesses)
        preview.get_by_label("The files hold").select_option("Guesses")
        preview.get_by_label("Split").select_option("All train")
        preview.get_by_label("Name of their source").fill("<i>old bot</i>")
        preview.get_by_role("button", name="Import", exact=True).click()
        expect(preview).to_contain_text("Stored guesses for 2 dialogs.")
        source = view.get_by_role("row").filter(has_text="<i>old bot</i>")
        expect(source).to_be_visible()

        editor = Editor(page).open("first").read()
        expect(editor.values(1)).to_contain_text(["teal"])
        assert project.store.dialogs.totals().labeled == 0
        editor.save()

        go_to(page, "Data")
        expect(view).to_contain_text("Off. An OpenAI-compatible endpoint would be sent:")
        server.model = lambda _: Raw(503)
        view.get_by_label("Address").fill(server.url)
        view.get_by_label("Model").fill("stand-in")
        view.get_by_label("Budget in tokens").fill("50000")
        view.get_by_role("button", name="Turn on").click()
        assert not project.store.llm.settings().is_on
        view.get_by_role("button", name="Yes, go on").click()
        expect(view).to_contain_text("On. It is sent:")
        Guesser(project.store).step(lambda: upcoming(project.store))
        expect(view.get_by_role("alert")).to_contain_text("status 503")
        expect(view).to_contain_text("0 tokens used, 50,000 left.")
        view.get_by_role("button", name="Turn off").click()
        expect(view).to_contain_text("Off.")

        source.get_by_role("button").click()
        view.get_by_role("button", name="Yes, go on").click()
        expect(source).to_have_count(0)
        assert project.store.suggestions.sources() == []
