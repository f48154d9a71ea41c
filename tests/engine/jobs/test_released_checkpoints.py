"""Checkpoints that a release wrote must serve, and train on, in every later one.

`release_0_1.zip` is the checkpoints folder of `make_project(toy_dialogs(30, 10))` after 400 steps on the tiny backbone.
"""

import zipfile
from pathlib import Path

import pytest

import turnwise
from tests.projects import make_project, toy_dialogs, write_dialogs
from turnwise.engine.vls.bot import Bot


@pytest.fixture
def project(tmp_path):
    # The backbone is gone: a checkpoint needs nothing but itself.
    with make_project(tmp_path, toy_dialogs(30, 10), vls={"backbone": "./tiny"}) as project:
        zipfile.ZipFile(Path(__file__).with_name("release_0_1.zip")).extractall(project.checkpoints)
        yield project


@pytest.mark.parametrize(("model", "name"), [("vls", "vls-2"), ("sdm", "sdm-2"), ("best", "vls-2+sdm-2")])
def test_released_models_still_propose_well(project, tmp_path, model, name):
    scores = turnwise.evaluate(
        project.path, on=write_dialogs(tmp_path / "new.jsonl", toy_dialogs(10, seed=1)), model=model
    )
    assert (scores["model"], scores["edits_saved"]) == (name, 1)


def test_a_released_bot_still_answers(project):
    bot = Bot.load(project.checkpoints / "vls-2" / "p")
    assert bot.reply([], "I want a red bike", project.store.model_ontology()).reply == "Which size?"


def test_training_goes_on_from_a_released_checkpoint(project):
    assert turnwise.train(project.path, model="vls", steps=4)["vls"]["resumed_from"] == "vls-2"
