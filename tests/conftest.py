import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from huggingface_hub import constants as hub_constants

from turnwise.storage.db.connection import PRAGMAS

# Waiting for the disk is most of a store test's time. Killing a process loses nothing by this; only a power cut would.
PRAGMAS["synchronous"] = "off"

SHARED = Path(__file__).parents[2] / "shared"
CORPORA = Path(os.environ.get("TURNWISE_CORPORA", SHARED / "data"))
NO_MODELS = TemporaryDirectory()

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has a core. More threads than that only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Unless it is marked `hub`, a test and the servers that it starts find the hub offline and its cache empty."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("hub"):
            for name, value in (("HF_HUB_OFFLINE", True), ("HF_HUB_CACHE", NO_MODELS.name)):
                patch.setenv(name, str(value))
                patch.setattr(hub_constants, name, value)
        return (yield)


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora, which are not part of the repository."""
    if not CORPORA.is_dir():
        if os.environ.get("CI") and SHARED.is_dir():
            pytest.fail(f"{SHARED} is there, but {CORPORA} is missing")
        pytest.skip("the public corpora are absent: set TURNWISE_CORPORA to their folder")
    return CORPORA
