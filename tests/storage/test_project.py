import pytest

from turnwise.storage import settings
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.storage.settings import Settings


def test_the_current_folder_is_found_only_if_it_is_a_project(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match="--project"):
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


def test_the_template_shows_the_defaults(project):
    path = project.path / "turnwise.toml"
    head, _, body = path.read_text().partition("\n")
    path.write_text(head + "\n" + body.replace("# ", ""))
    assert "\nlayers = " in path.read_text()
    assert settings.load(path) == project.settings == Settings()


def test_settings_saved_by_notepad_are_read(tmp_path):
    (tmp_path / "turnwise.toml").write_bytes("[queue]\r\nlease_minutes = 5\r\n".encode("utf-16"))
    with Project.create(tmp_path) as project:
        assert project.store.queue.lease_minutes == 5.0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[vls]\nlayer = 3", "Did you mean vls.layers"),
        ("layers = 3", "Did you mean vls.layers"),
        ("[vls]\nlayers = true", "whole number"),
        ("[vls]\nlayers = -1", "at least 0"),
        ("[vls]\nsemi_share = 2", "at most 1"),
        ("[vls]\nkl_weight = nan", "a number"),
        ("[vls]\nmethod = 'magic'", "one of semi-vl"),
        ("[vls]\nlayers 3", "line 2"),
        ("format = 2", "Upgrade"),
    ],
)
def test_wrong_settings_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "turnwise.toml").write_text(text)
    with pytest.raises(BadInput, match=f"turnwise.toml.*{message}"):
        settings.load(tmp_path / "turnwise.toml")


def test_overrides_take_each_settings_type():
    vls = settings.override(Settings(), ["vls.layers=3", "vls.learning_rate=.001", "vls.backbone=007"]).vls
    assert (vls.layers, vls.learning_rate, vls.backbone) == (3, 0.001, "007")
    for wrong in ("vls.layers", "vls.layers=many", "vls.layers=1.5", "nothing=1"):
        with pytest.raises(BadInput):
            settings.override(Settings(), [wrong])
