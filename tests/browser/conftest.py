import functools
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
# No name resolves, so a page that tried to reach an outside host could not. "studio.test" stands for a real network's.
FLAGS = ["--host-resolver-rules=MAP studio.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]

_running = ExitStack()


@functools.cache
def _chromium():
    _running.callback(_chromium.cache_clear)
    expect.set_options(timeout=PATIENCE_MS)
    playwright = _running.enter_context(sync_playwright())
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path and not Path(playwright.chromium.executable_path).exists():
        return None
    return _running.enter_context(playwright.chromium.launch(executable_path=path, args=FLAGS))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """These tests share one browser. It stops before any other test, as Playwright holds the thread's event loop."""
    if nextitem is None or nextitem.path.parent != Path(__file__).parent:
        _running.close()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := _chromium()):
        reason = "no Chromium: put one on PATH, or run `playwright install chromium`"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return chromium


@pytest.fixture
def new_page(browser):
    """Opens separate browser profiles. Any that asks an outside host for something, or throws, fails the test."""
    contexts, outside, thrown = [], [], []

    def is_outside(url):
        return urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname not in ("127.0.0.1", "studio.test")

    def open_page():
        context = browser.new_context(viewport={"width": 1280, "height": 720})
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", lambda request: is_outside(request.url) and outside.append(request.url))
        page = context.new_page()
        # Gradio's own scripts throw when a test stops the server under them.
        page.on("pageerror", lambda error: "/turnwise/" in (error.stack or "") and thrown.append(error.stack))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert outside == []
    assert thrown == []


@pytest.fixture
def page(new_page):
    return new_page()
