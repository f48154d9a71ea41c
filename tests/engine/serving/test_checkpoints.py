import json

import pytest

from turnwise.engine.jobs.train_vls import resume_sources
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, Lineage, Manifest, ModelSet, Serving
from turnwise.engine.serving.registry import LEARNERS
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.settings import VlsSettings


def fill(folder):
    for part in "qp":
        (folder / part).mkdir()
        (folder / part / "weights").write_bytes(b"0123")


def write(checkpoints, run, save=fill):
    return checkpoints.write("vls", run, Manifest(1, 1, 0, backbone="tiny"), save)


def names(checkpoints):
    return sorted(path.name for path in checkpoints.folder.iterdir() if path.is_dir())


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(tmp_path)


def test_a_write_that_fails_leaves_nothing(checkpoints):
    def fail(folder):
        fill(folder)
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write(checkpoints, 1, fail)
    assert names(checkpoints) == []


def test_a_name_is_never_given_twice(checkpoints):
    assert [write(checkpoints, run) for run in (7, 7, 2)] == ["vls-7", "vls-8", "vls-9"]


def test_pruning_keeps_the_served_and_the_newest(checkpoints):
    for run in range(1, 12):
        write(checkpoints, run)
    (checkpoints.folder / "notes-1").mkdir()
    checkpoints.resume_points("vls").folder.mkdir()
    checkpoints.update(lambda _: Serving(0, {"q": "vls-2", "p": "vls-4"}, {"vls": Lineage("vls-9")}))
    assert names(checkpoints) == ["notes-1", "vls-11", "vls-2", "vls-4", "vls-9", "vls.resume"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("q/weights", b"0124", "q/weights is not the file"),
        ("q/weights", None, "weights is missing"),
        ("manifest.json", b"{", "Expecting"),
        ("manifest.json", b"[]", "no format"),
    ],
)
def test_damage_is_named(checkpoints, file, content, cause):
    path = checkpoints.folder / write(checkpoints, 1) / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(DamagedCheckpoint, match=f"vls-1 is damaged .*{cause}"):
        checkpoints.verify("vls-1", "q")


def test_damage_to_one_part_spares_the_other(checkpoints):
    (checkpoints.folder / write(checkpoints, 1) / "q" / "weights").unlink()
    assert (checkpoints.is_sound("vls-1", "p"), checkpoints.is_sound("vls-1")) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is damaged"), ('{"format": 1, "q": "../other"}', "is damaged"), ('{"format": 3}', "newer release")],
)
def test_an_unreadable_serving_file_is_never_overwritten(checkpoints, text, message):
    path = checkpoints.folder / "serving.json"
    path.write_text(text)
    with pytest.raises(TurnwiseError, match=message):
        checkpoints.update(lambda serving: serving.with_models(sdm="sdm-1"))
    assert path.read_text() == text


def test_the_serving_file_of_release_0_2_is_read_whole_and_survives_rewriting(checkpoints):
    earlier = [{"run": 2, "sdm": "sdm-2", "q": "", "p": "vls-1"}]
    released = {"format": 1, "sdm": "sdm-6", "q": "vls-3", "p": "vls-1", "latest": "vls-4", "refusals": 1, "run": 6}
    released |= {"pinned": True, "earlier": earlier, "unjudged": "vls-5"}
    (checkpoints.folder / "serving.json").write_text(json.dumps(released))
    expected = Serving(
        run=6,
        models={"sdm": "sdm-6", "q": "vls-3", "p": "vls-1"},
        lineages={"vls": Lineage("vls-4", 1, "vls-5")},
        pinned=True,
        earlier=(ModelSet(2, {"sdm": "sdm-2", "p": "vls-1"}),),
    )
    assert checkpoints.serving() == expected
    checkpoints.update(lambda serving: serving)
    assert checkpoints.serving() == expected


def test_resuming_passes_over_a_damaged_checkpoint_or_another_architecture(checkpoints):
    def offered(**settings):
        origins = resume_sources(checkpoints, LEARNERS["vls"], VlsSettings(backbone="tiny", **settings))
        return [origin.checkpoint for origin in origins]

    served, latest = write(checkpoints, 1), write(checkpoints, 2)
    checkpoints.update(lambda _: Serving(0, {"q": served}, {"vls": Lineage(latest, refusals=1)}))
    assert offered() == [latest, served]
    assert offered(layers=1) == offered(preset="paper") == []
    (checkpoints.folder / latest / "p" / "weights").write_bytes(b"")
    assert offered() == [served]


def test_a_manifest_of_the_wrong_shape_counts_as_damage(checkpoints):
    name = write(checkpoints, 1)
    fields = '{"format": 1, "labeled": 1, "version": 1, "saves": 0, "checksums": 3}'
    (checkpoints.folder / name / "manifest.json").write_text(fields)
    with pytest.raises(DamagedCheckpoint, match=name):
        checkpoints.verify(name)
