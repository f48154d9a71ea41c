import pytest

from tests.storage.samples import write_lines
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project


@pytest.fixture
def project(tmp_path):
    with Project.create(tmp_path / "project") as project:
        yield project


@pytest.fixture
def store(project):
    return project.store


@pytest.fixture
def add(project, tmp_path):
    """Imports native records into `project`."""
    return lambda *records, **options: import_files(project, [write_lines(tmp_path / "in.jsonl", records)], **options)
