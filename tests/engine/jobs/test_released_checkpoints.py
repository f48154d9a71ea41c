"""Checkpoints that a release wrote must serve, and train on, in every later one.

`release_0_1.zip` is the checkpoints folder of `make_project(toy_dialogs(30, 10))` after 400 steps on the tiny backbone.
"""

import zipfile
from pathlib import Path

import pytest

import turnwise
from tests.projects import make_project, toy_dialogs, write_dialogs
from turnwise.engine.jobs.chatting import ServedBot
from turnwise.engine.jobs.checkpoints import Checkpoints
from turnwise.engine.jobs.models import Models
from turnwise.engine.vls.bot import Bot
from turnwise.storage.names import Name
from turnwise.storage.records import Slot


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


def test_released_models_lose_nothing_by_renames(project, tmp_path):
    project.store.rename(Name("bike", None, "colour"), Name("bike", None, "s1"), author="admin")
    project.store.rename(Name("bike"), Name("d1"), author="admin")
    project.store.rename(Name(act="request"), Name(act="a1"), author="admin")
    file = write_dialogs(tmp_path / "new.jsonl", toy_dialogs(4, seed=1))
    assert [turnwise.evaluate(project.path, on=file, model=model)["edits_saved"] for model in ("vls", "best")] == [1, 1]
    *_, answer = ServedBot(project, Models(Checkpoints(project.checkpoints), "fp32")).reply([], "I want a red bike")
    assert (answer.exchange.reply, answer.exchange.matches) == ("Which size?", 3)
    assert answer.exchange.state == answer.opinion.state == {Slot("d1", "s1"): "red"}
