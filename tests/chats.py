"""A project that serves a trained tiny bot, at no cost in training, and answers for tests that need no model."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from tests.projects import make_project, toy_dialogs
from turnwise.engine.jobs.chatting import Answer
from turnwise.engine.jobs.checkpoints import Checkpoints
from turnwise.engine.vls.exchange import Exchange

CHECKPOINTS = Path(__file__).parent / "engine" / "jobs" / "release_0_1.zip"


def project_with_bot(folder):
    """It serves vls-2 and sdm-2."""
    project = make_project(folder, toy_dialogs(6, 4))
    with zipfile.ZipFile(CHECKPOINTS) as archive:
        archive.extractall(project.checkpoints)
    return project


def promote(project):
    """Serve a copy of vls-2 as vls-3, which prunes the original."""
    shutil.copytree(project.checkpoints / "vls-2", project.checkpoints / "vls-3")
    Checkpoints(project.checkpoints).update(lambda serving: replace(serving, q="vls-3", p="vls-3", latest="vls-3"))


def answer(user, reply, **fields):
    return Answer(replace(Exchange(user, reply, reply, {}, "", None, (), ()), **fields), "vls-1")
