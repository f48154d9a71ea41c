import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, it holds the main thread's event loop."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        own = playwright.chromium.executable_path
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        if not chromium and not Path(own).exists():
            reason = "no Chromium: put one on PATH, or run `playwright install chromium`"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def new_page(browser):
    """Opens separate browser profiles. Any that asks an outside host for something, or throws, fails the test."""
    contexts, outside, thrown = [], [], []

    def is_outside(url):
        return urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname != "127.0.0.1"

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    def open_page():
        context = browser.new_context(viewport={"width": 1280, "height": 720})
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.route(is_outside, refuse)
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
