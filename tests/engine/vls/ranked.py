"""The job of each process in the test of several. It lives apart because they must import it."""

import hashlib

import torch

from tests.tiny import toy_corpus
from turnwise.engine.vls.training import Trainer


def train(settings, output):
    dialogs, ontology = toy_corpus(8)
    trainer = Trainer(dialogs[:5], dialogs[5:], ontology, settings)
    list(trainer.run(steps=12))
    weights = torch.cat(
        [weight.flatten() for model in (trainer.learner.q, trainer.learner.p) for weight in model.network.parameters()]
    )
    output.write_text(hashlib.sha256(weights.detach().cpu().numpy().tobytes()).hexdigest())
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
