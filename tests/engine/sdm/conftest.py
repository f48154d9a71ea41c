import pytest

from tests.engine.sdm.ferries import ONTOLOGY, corpus
from turnwise.engine.sdm.model import Sdm


@pytest.fixture(scope="session")
def model():
    return Sdm.fit(corpus(40), ONTOLOGY)
