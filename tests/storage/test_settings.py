import json
import tomllib

import pytest

from tests.storage.samples import labels, record, sql
from turnwise.storage import settings
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.storage.settings import Settings, TeamSettings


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


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_choice_takes_the_templates_line_and_reaches_an_open_project_at_once(project, line_end):
    path = project.path / "turnwise.toml"
    path.write_bytes(before := path.read_bytes().replace(b"\n", line_end))
    with Project.open(project.path) as worker:
        project.store.queue.choose_order("file")
        assert worker.store.queue.order() == "file"
    assert path.read_bytes() == before.replace(b'# order = "random"', b'order = "file"')


@pytest.mark.parametrize(
    "text",
    [
        "# Ours\r\n[team]\r\ntwice = 0.1  # for now\r\n",
        "team.twice = 0.1  # for now\nvls.layers = 0",
        "team = {twice = 0.1}  # for now",
        "[team]\n# twice = 0.9  # for now\n[queue]\n# twice = 0.8\n",
        "[vls]\nlayers = 0  # for now",
    ],
)
def test_a_choice_keeps_the_users_comments_however_the_file_is_laid_out(project, text):
    (path := project.path / "turnwise.toml").write_bytes(text.encode())
    project.store.overlap.choose(TeamSettings(0.5, "off"))
    assert settings.load(path) == Settings(team=TeamSettings(0.5, "off"))
    assert "# for now" in path.read_text()


def test_a_broken_file_is_never_overwritten_and_an_open_project_keeps_what_it_last_said(project):
    project.store.queue.choose_order("file")
    assert project.store.queue.order() == "file"
    with pytest.raises(BadInput, match="informative, random, file"):
        project.store.queue.choose_order("best")
    (path := project.path / "turnwise.toml").write_text("[queue")
    with pytest.raises(BadInput, match="not valid TOML"):
        project.store.queue.choose_order("random")
    assert (project.store.queue.order(), path.read_text()) == ("file", "[queue")


def test_a_share_set_by_hand_applies_to_what_is_labeled_and_other_openings_write_nothing(project, store, add):
    add(record("a"))
    store.revisions.save("a", [labels("north")], author="ann", base_revision=0)
    (project.path / "turnwise.toml").write_text("[team]\ntwice = 1")
    assert store.queue.lease_next("bo").task.second
    (project.path / "turnwise.toml").write_text("[queue]\norder = 'file'")
    with Project.open(project.path) as reopened:
        assert reopened.store.overlap.count_awaiting_second() == 0
    mark = sql(project.path, "SELECT * FROM writemark")
    (project.path / "turnwise.toml").write_text("[team]\nblind = 'off'")
    Project.open(project.path).close()
    assert sql(project.path, "SELECT * FROM writemark") == mark


@pytest.mark.parametrize(
    ("in_the_file", "expected"),
    [
        ("", {"queue": {"order": "file"}, "team": {"twice": 0.5}}),
        ("queue.order = 'informative'\nteam.twice = 0.0", {"queue": {"order": "file"}, "team": {"twice": 0.5}}),
        ("queue.order = 'random'\nteam.twice = 0.2", {"queue": {"order": "random"}, "team": {"twice": 0.2}}),
    ],
)
def test_the_last_releases_choices_move_to_the_file_unless_it_has_changed_since(project, in_the_file, expected):
    rules = json.dumps({"set": {"twice": 0.0, "blind": "off"}, "chosen": {"twice": 0.5, "blind": "off"}})
    order = json.dumps({"informative": "file"})
    sql(project.path, f"INSERT INTO document VALUES ('team', 'rules', '{rules}'), ('queue', 'order', '{order}')")
    (path := project.path / "turnwise.toml").write_text(in_the_file)
    Project.open(project.path).close()
    assert tomllib.loads(path.read_text()) == expected
    assert sql(project.path, "SELECT * FROM document") == []
