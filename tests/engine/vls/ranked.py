"""What the second process does in the tests of several. It lives apart because that process must import it."""

import io
import os
import signal
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import torch

from tests.projects import PATIENCE_SECONDS
from tests.tiny import toy_corpus
from turnwise.engine.jobs import distributed
from turnwise.engine.vls.training import resume
from turnwise.engine.vls.training.distributed import RENDEZVOUS, average_gradients, join_ranks, leave_ranks
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.records import Dialog, Turn
from turnwise.studio import api
from turnwise.studio.cli import main


@contextmanager
def impatient():
    """A process that is left waiting fails the test, and does not hang it."""
    patience = timedelta(seconds=PATIENCE_SECONDS)
    with (
        patch("turnwise.engine.vls.training.distributed.TIMEOUT", patience),
        patch.object(distributed, "IDLE_TIMEOUT", patience),
    ):
        yield


def as_rank(rank, meeting, job, *arguments):
    """Do a job in the environment that `accelerate launch` makes, but meet through a file."""
    launch = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    launch |= {RENDEZVOUS: meeting.as_uri(), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    leave_ranks()
    with patch.dict(os.environ, launch, ACCELERATE_USE_CPU="true"), impatient():
        try:
            return job(*arguments)
        finally:
            leave_ranks()


def weights_of(trainer):
    groups = (group for role in "qp" for group in trainer.learner.weights(role))
    return torch.cat([weight.detach().flatten() for group in groups for weight in group.weights]).cpu().numpy()


def train_unevenly(settings):
    """Five labeled and three unlabeled dialogs, of 1 to 9 turns. One of each kind has nothing to learn from."""
    dialogs, ontology = toy_corpus(9)
    long = Dialog("long", tuple(turn for dialog in dialogs[6:] for turn in dialog.turns))
    short, empty = replace(dialogs[2], turns=dialogs[2].turns[:1]), Dialog("empty", (Turn("", ""),))
    trainer = Trainer([*dialogs[:2], long, short, empty], [dialogs[3], long, empty], ontology, settings)
    before = weights_of(trainer)
    return list(trainer.run(steps=10)), weights_of(trainer) - before


def average_some_gradients():
    """Of three weights, both processes have a gradient for the first, one for the second and none for the third."""
    ranks, weights = join_ranks(), [torch.nn.Parameter(torch.zeros(size)) for size in (3, 2, 1)]
    for weight in weights[: 1 + ranks.process_index]:
        weight.grad = torch.arange(1.0, 1 + len(weight)) * (1 + ranks.process_index)
    average_gradients(weights)
    return [None if weight.grad is None else weight.grad.tolist() for weight in weights]


def command(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return main(list(map(str, words))), out.getvalue(), err.getvalue()


def command_on_another_machine(*words):
    """There, nothing is at the path of the first process's checkpoint."""
    read = distributed._manifests
    with patch.object(distributed, "_manifests", lambda folder: read(folder and folder.with_name("absent"))):
        return command(*words)


def train_until_killed(project, steps, last_step):
    """Save at every step that can be, and die by SIGKILL."""
    step = Trainer._step

    def dying(trainer, *arguments):
        if trainer.place.step == last_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(trainer, *arguments)

    with patch.multiple(resume, LEAST_SECONDS=0, TIME_SHARE=1e9), patch.object(Trainer, "_step", dying):
        api.train(project, model="vls", steps=steps)
