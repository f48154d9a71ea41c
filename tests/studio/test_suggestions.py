"""Imported guesses through the Python API, from a project with no labels to a trained one."""

import pytest

import turnwise
from tests.engine.sdm.test_suggestions import riddles
from tests.projects import write_dialogs
from turnwise.storage.formats.native import dialog_to_json
from turnwise.storage.records import nest


@pytest.fixture
def files(tmp_path):
    return {
        split: write_dialogs(tmp_path / f"{split}-file.jsonl", riddles(20, seed))
        for seed, split in enumerate(("train", "test", "dev"))
    }


def test_with_no_labels_and_no_schema_the_guesses_are_what_is_proposed_and_scored(tmp_path, files):
    project, [dialog] = tmp_path / "project", riddles(1, 0)
    turnwise.import_files(project, files["train"], suggestions="bot")
    assert turnwise.train(project, model="fast")["promoted"] == []
    [proposed] = turnwise.propose(project, [dialog_to_json(dialog.without_labels())])
    proposal = proposed["turns"][0]["proposal"]
    assert (proposal["state"], proposal["model"]) == (nest(dialog.turns[0].state), "bot+sdm")
    assert turnwise.evaluate(project, on=files["train"])["edits_saved"] == 1
    assert turnwise.status(project)["labeled"] == 0


def test_guesses_imported_before_the_labels_count_in_best_and_not_in_sdm(tmp_path, files):
    project = tmp_path / "project"
    for name in ("bot", None):
        for split, file in files.items():
            turnwise.import_files(project, file, split=split, suggestions=name)
    fit = turnwise.train(project, model="sdm")["sdm"]
    assert fit["edits_saved"] < 0.6 and fit["edits_saved_with_sources"] == 1
    for on in (None, files["test"]):
        assert turnwise.evaluate(project, on=on)["state_edits_saved"] == 1
        assert turnwise.evaluate(project, on=on, model="sdm")["state_edits_saved"] < 0.6
