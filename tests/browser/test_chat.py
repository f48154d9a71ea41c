"""The Chat tab, on a bot whose timing the tests control."""

import threading

import pytest
from playwright.sync_api import expect

from tests.browser.studio import go_to
from turnwise.engine.jobs.workbench import Workbench
from turnwise.engine.vls.exchange import Exchange
from turnwise.storage.project import Project
from turnwise.studio.page.ports import free_port
from turnwise.studio.page.server import serving


class Echo(Workbench):
    def __init__(self, project):
        super().__init__(project, train=False)
        self.may_answer = threading.Event()

    def reply(self, history, user):
        self.may_answer.wait()
        if user == "crash":
            raise RuntimeError("out of memory")
        return Exchange(user, f"{len(history) + 1}: {user}", "", {}, "", None, (), ())


@pytest.fixture
def bot(page, tmp_path):
    options = {"host": "127.0.0.1", "port": free_port("127.0.0.1", 0), "share": False, "login": None}
    with Project.create(tmp_path / "project") as project:
        echo = Echo(project)
        with serving(project, echo, **options, is_demo=False) as addresses:
            page.goto(addresses.local)
            go_to(page, "Chat")
            yield echo
            echo.may_answer.set()
            page.close()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def said(page):
    return page.locator("#tw-chat .tw-bubble")


def test_a_message_sent_while_the_bot_writes_is_answered_in_its_turn(page, bot):
    send(page, "one")
    expect(said(page)).to_have_text(["one"])
    send(page, "two")
    expect(said(page)).to_have_text(["one", "two"])
    bot.may_answer.set()
    expect(said(page)).to_have_text(["one", "1: one", "two", "2: two"])


def test_a_reply_that_was_under_way_does_not_outlive_a_reset(page, bot):
    send(page, "one")
    expect(said(page)).to_have_text(["one"])
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#tw-chat")).to_contain_text("Try the bot")
    bot.may_answer.set()
    send(page, "two")
    expect(said(page)).to_have_text(["two", "1: two"])


def test_a_bot_that_crashes_says_so_and_gives_the_message_back(page, bot):
    bot.may_answer.set()
    send(page, "crash")
    expect(page.locator("#tw-chat").get_by_role("alert")).to_contain_text("The bot could not answer")
    expect(page.get_by_label("Message")).to_have_value("crash")
    send(page, "one")
    expect(said(page)).to_have_text(["one", "1: one"])


def test_a_message_is_answered_even_if_gradios_event_stream_is_just_closing(page, bot):
    """The server closes the stream after a page's last queued event. Here that news arrives after the next is sent."""
    held = []
    page.route("**/queue/data*", lambda route: held.append((route, route.fetch())), times=1)
    go_to(page, "Data")
    page.get_by_role("button", name="Export").click()
    while not held:
        page.wait_for_timeout(20)
    go_to(page, "Chat")
    bot.may_answer.set()
    with page.expect_request_finished(lambda request: '"one"' in (request.post_data or "")):
        send(page, "one")
    page.wait_for_timeout(300)
    [(route, response)] = held
    route.fulfill(response=response)
    expect(said(page)).to_have_text(["one", "1: one"])
