import pytest

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.project import Project


def test_the_current_folder_is_found_only_if_it_is_a_project(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=Remedy.CHOOSE_PROJECT):
        Project.find(None)
    with pytest.raises(BadInput, match="not a Turnwise project"):
        Project.find(tmp_path / "absent")
    monkeypatch.chdir(project.path)
    with Project.find(None) as found:
        assert found.path == project.path


def test_a_file_in_the_way_is_explained(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(BadInput, match="a file is in the way"):
        Project.create(tmp_path / "taken")
