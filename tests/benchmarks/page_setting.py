"""What the page's benchmarks share: a MultiWOZ project with a fitted SDM, and a Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

import turnwise
from tests.conftest import CORPORA
from tests.projects import write_dialogs
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import REFIT_SECONDS
from turnwise.storage.formats import read_dialogs
from turnwise.storage.project import Project

FOLDER = CORPORA / "multiwoz"
LABELED = 200


def corpus(name):
    return list(read_dialogs(FOLDER / f"{name}.json.zip"))


def add(folder, dialogs, split="train"):
    turnwise.import_files(folder, write_dialogs(folder.parent / "dialogs.jsonl", dialogs), split=split)


def fitted_project(folder, labeled):
    file = write_dialogs(folder.parent / "labeled.jsonl", labeled)
    turnwise.import_files(folder, file, split="train", tables=FOLDER / "db")
    with Project.open(folder) as project:
        refit_sdm(project, Budget.of(REFIT_SECONDS))
    return folder


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        try:
            context = browser.new_context(viewport={"width": 1280, "height": 720})
            context.set_default_timeout(120_000)
            yield context
        finally:
            browser.close()
