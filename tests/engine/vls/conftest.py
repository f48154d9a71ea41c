import pytest

from tests.tiny import tiny_backbone, toy_corpus
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.settings import VlsSettings


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    return VlsSettings(
        backbone=tiny_backbone(tmp_path_factory.mktemp("backbone")), learning_rate=2e-3, precision="fp32"
    )


def _trained(settings, steps):
    dialogs, ontology = toy_corpus(60)
    trainer = Trainer(dialogs[:30], dialogs[30:], ontology, settings)
    list(trainer.run(steps=steps))
    return trainer


@pytest.fixture(scope="session")
def trained(settings):
    return _trained(settings, 300)


@pytest.fixture
def unsure(settings):
    """Barely trained, so that its distributions are far from both uniform and certain."""
    return _trained(settings, 12)
