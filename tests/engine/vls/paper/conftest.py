from dataclasses import replace

import pytest
import torch

from tests.tiny import toy_corpus
from turnwise.engine.vls.presets import LEARNERS
from turnwise.storage.settings import PRESETS


@pytest.fixture(scope="session")
def paper_settings(settings):
    return replace(settings, preset="paper", **PRESETS["paper"])


@pytest.fixture(scope="session")
def learner_for(paper_settings):
    """Makes untrained learners, whose distributions are far from both uniform and certain."""

    def make(corpus=None, *, resume=None, **changes):
        dialogs, ontology = corpus or toy_corpus(6)
        chosen = replace(paper_settings, **changes)
        return LEARNERS[chosen.preset](dialogs, ontology, chosen, device=torch.device("cpu"), resume=resume)

    return make


@pytest.fixture(scope="session")
def learner(learner_for):
    return learner_for()
