from playwright.sync_api import expect

from tests.browser.hosting import hosted
from tests.browser.studio import Editor, go_to
from tests.projects import make_project, save, toy_dialogs
from tests.tiny import COLOUR
from turnwise.storage.settings import TeamSettings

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
        assert project.store.accounts.check_password(MARKUP, "a new password")
        assert project.store.dialogs.totals().labeled == 0

        editor.root.focus()
        [revision] = project.store.revisions.history(editor.save())
        assert revision.author == MARKUP


def test_an_annotator_makes_and_corrects_a_second_labeling_without_seeing_the_first(page, tmp_path):
    [dialog] = toy_dialogs(1)
    with make_project(tmp_path, [dialog.without_labels()]) as project, hosted(project) as url:
        store = project.store
        store.overlap.choose(TeamSettings(twice=1))
        save(project, dialog)
        store.accounts.add("boss", PASSWORD), store.accounts.add("member", PASSWORD)
        first = store.dialogs.get(dialog.id)
        page.goto(url)
        log_in(page, "member")
        editor = Editor(page).wait_for(dialog.id)
        expect(editor.source).to_contain_text("the other person's labels are hidden")
        expect(editor.root.locator(".tw-chip-body")).to_have_count(0)

        for colour, shown in (("crimson", []), ("teal", ["bike colour crimson"])):
            expect(editor.values(1)).to_have_text(shown)
            editor.turn(1).get_by_role("button", name="+ value").click()
            editor.choose(f"bike colour {colour}", f"bike · colour · {colour}")
            editor.press("Enter")
            expect(editor.empty.get_by_text("All done")).to_be_visible()
            [dispute] = store.adjudication.disputes()
            assert (dispute.other.author, dispute.other.blind, dispute.stored) == ("member", True, first)
            assert dispute.other.turns[-1].state == {COLOUR: colour}
            editor.jump(dialog.id)


def test_an_admin_gives_a_second_labeling_back_in_the_editor_and_then_sees_the_first(page, tmp_path):
    [dialog] = toy_dialogs(1)
    with make_project(tmp_path, [dialog.without_labels()]) as project, hosted(project) as url:
        project.store.overlap.choose(TeamSettings(twice=1))
        save(project, dialog)
        page.goto(url)
        editor, button = Editor(page).wait_for(dialog.id), page.get_by_role("button", name="Give back")
        expect(editor.root.locator(".tw-chip-body")).to_have_count(0)
        button.click()
        expect(editor.status).to_contain_text("Someone else will label it a second time.")
        expect(editor.source).to_have_text("Labeled by tester")
        expect(editor.values(1).first).to_be_visible()
        expect(button).to_be_hidden()
        assert project.store.overlap.task(dialog.id, "other").second
