from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project, toy_dialogs

PASSWORD = "open sesame"
MARKUP = "<b>${1+1}</b> مدقق"


def log_in(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Login").click()


def add(page, name):
    go_to(page, "People")
    people = page.locator("#tw-people")
    for field, text in {"name": name, "password": PASSWORD, "again": PASSWORD}.items():
        people.locator(f"[name={field}]").fill(text)
    people.get_by_role("button", name="Add account").click()


def test_a_studio_gains_accounts_and_an_annotator_labels_under_their_own(page, tmp_path):
    with make_project(tmp_path, toy_dialogs(0, 4)) as project, hosted(project) as url:
        page.goto(url)
        add(page, "boss")
        page.get_by_role("button", name="Yes, go on").click()
        log_in(page, f'">$name{MARKUP}')
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        expect(page.get_by_label("Username")).to_have_value(f'">$name{MARKUP}')
        log_in(page, "boss")
        add(page, MARKUP)
        expect(page.locator("#tw-people tbody tr").first).to_contain_text(f"{MARKUP}annotator")
        menu = page.locator("#tw-account")
        menu.get_by_text("boss").click()
        menu.get_by_role("button", name="Log out").click()

        log_in(page, MARKUP)
        expect(page.get_by_role("tab")).to_have_text(["Label", "Browse", "Metrics", "Chat"])
        editor = Editor(page)
        expect(editor.turn(1)).to_be_visible()
        menu.get_by_text(MARKUP).click()
        for field, text in {"old": PASSWORD, "new": "a new password", "again": "a new password"}.items():
            menu.locator(f"[name={field}]").fill(text)
        page.keyboard.press("Enter")
        expect(menu.get_by_role("status")).to_contain_text("Changed.")
        assert project.store.check_password(MARKUP, "a new password")
        assert project.store.totals().labeled == 0

        editor.root.focus()
        [revision] = project.store.history(editor.save())
        assert revision.author == MARKUP
