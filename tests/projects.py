"""Small real projects for tests of the engine and the commands."""

import json
import time
from dataclasses import replace

import tomli_w

from tests.tiny import BIKES, toy_corpus
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

PATIENCE_SECONDS = 180


def write_dialogs(path, dialogs):
    path.write_text("".join(dialog_to_line(dialog) + "\n" for dialog in dialogs), encoding="utf-8")
    return path


def toy_dialogs(labeled, unlabeled=0, *, split="train", seed=0):
    dialogs = [replace(dialog, split=split) for dialog in toy_corpus(labeled + unlabeled, seed)[0]]
    return dialogs[:labeled] + [dialog.without_labels() for dialog in dialogs[labeled:]]


def make_project(folder, dialogs, **settings):
    """`settings` are sections of turnwise.toml. The default backbone is an empty folder, so nothing is downloaded."""
    (folder / "no-weights").mkdir(parents=True)
    (folder / "bike.json").write_text(json.dumps(BIKES))
    import_files(folder / "project", [write_dialogs(folder / "dialogs.jsonl", dialogs)], tables=folder / "bike.json")
    vls = {"backbone": str(folder / "no-weights"), "learning_rate": 2e-3, "precision": "fp32"}
    settings["vls"] = vls | settings.get("vls", {})
    (folder / "project" / "turnwise.toml").write_text(tomli_w.dumps(settings))
    return Project.open(folder / "project")


def save(project, dialog):
    """Save a dialog's labels as an annotator would."""
    revision = project.store.dialogs.get(dialog.id).revision
    project.store.revisions.save(dialog.id, dialog.turns, author="tester", base_revision=revision)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result
