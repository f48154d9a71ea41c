import pytest

from tests.projects import write_dialogs
from tests.studio.web.sample import DIALOGS
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project


@pytest.fixture
def project(tmp_path):
    import_files(tmp_path / "project", [write_dialogs(tmp_path / "dialogs.jsonl", DIALOGS)])
    with Project.open(tmp_path / "project") as opened:
        opened.store.queue.choose_order("file")
        yield opened
