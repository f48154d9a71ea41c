import pytest

from tests.tiny import tiny_settings, trained_vls


@pytest.fixture(scope="session")
def settings():
    return tiny_settings()


@pytest.fixture(scope="session")
def trained():
    return trained_vls()


@pytest.fixture(scope="session")
def unsure():
    """Barely trained, so that its distributions are far from both uniform and certain."""
    return trained_vls(steps=12)
