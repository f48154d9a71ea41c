import tarfile

import pytest

from tests.storage.formats.corpus_samples import (
    CALL_ONTOLOGY,
    call_files,
    call_labels,
    call_log,
    write_files,
    write_zip,
)
from tests.storage.samples import dump, exported
from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.importing import import_files
from turnwise.storage.records import Act, Dialog, Slot, SluHypothesis, Turn

FOOD, AREA = Slot("restaurant", "food"), Slot("restaurant", "area")


def act(*parts):
    return Act("restaurant", *parts)


EXPECTED = Dialog(
    "voip-1",
    (
        Turn("", "Welcome.", {}, (act("welcomemsg"),)),
        Turn(
            "thigh food",
            "None is thai and cheap. Where?",
            {FOOD: "secret cuisine"},
            (act("canthelp", "food", "thai"), act("canthelp", "pricerange", "cheap"), act("request", "area")),
            (SluHypothesis(0.75, (act("inform", "food", "thai"),)), SluHypothesis(0.25, ())),
        ),
        Turn(
            "any",
            "",
            {FOOD: "secret cuisine", AREA: "dontcare"},
            (),
            (SluHypothesis(1.0, (act("inform", "this", "dontcare"), act("request", "phone"))), SluHypothesis(0.0, ())),
        ),
    ),
    meta={"caller-id": "c7", "dialog-manager": 2, "acoustic-condition": 1},
)


def write_tar(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        archive.add(write_files(path.parent / "unpacked", files), ".")
    return path


@pytest.mark.parametrize(
    "pack",
    [
        write_zip,
        write_tar,
        write_files,
        lambda path, files: write_tar(path, files, "w"),
        lambda path, files: write_tar(path, files, "w:bz2"),
        lambda path, files: write_files(path, files) / "data/day/voip-1/log.json",
        lambda path, files: write_zip(path, {name.replace("/", "\\"): files[name] for name in reversed(files)}),
    ],
)
def test_each_prompt_answers_the_turn_before_however_the_call_is_packed(tmp_path, pack):
    assert list(read_dialogs(pack(tmp_path / "calls", call_files()))) == [EXPECTED]


def test_a_call_with_no_labels_has_no_states_and_keeps_what_the_system_logged(tmp_path):
    path = write_zip(tmp_path / "calls.zip", {"a/log.json": call_log(), **call_files("voip-2")})
    alone, labeled = read_dialogs(path)
    assert [turn.state for turn in alone.turns] == [None] * 3 and labeled.labeled
    assert [turn.acts for turn in alone.turns] == [turn.acts for turn in EXPECTED.turns]


def test_the_challenges_lists_give_the_splits_and_its_ontology_comes_along(project, tmp_path):
    config = {
        "scripts/config/dstc2_train.flist": "day/voip-2\r\n",
        "scripts/config/dstc2_dev.flist": "day/voip-1\n",
        "scripts/config/ontology_dstc2.json": CALL_ONTOLOGY,
        "data/day/voip-1/0001.wav": "sound",
    }
    report = import_files(project, [write_tar(tmp_path / "all.tar.gz", call_files() | call_files("voip-2") | config)])
    assert report.notes == ()
    assert {dialog.id: dialog.split for dialog in project.store.dialogs.iterate()} == {
        "voip-1": "dev",
        "voip-2": "train",
    }
    assert project.store.ontology().schema.slots[FOOD].values == ("thai", "welsh")


def test_dropped_labels_leave_nothing_while_readings_and_roles_stay(project, tmp_path):
    import_files(project, [write_zip(tmp_path / "calls.zip", call_files())], labeled=0, split="train")
    assert "secret" not in "".join(dump(project.path))
    (tmp_path / "out.jsonl").write_text(exported(project))
    [dialog] = read_dialogs(tmp_path / "out.jsonl")
    assert dialog.turns == EXPECTED.without_labels().turns
    schema = project.store.model_ontology().schema
    assert {"affirm": "affirm", "reqalts": "alternatives", "expl-conf": "confirm"}.items() <= schema.roles.items()
    assert {FOOD, AREA} <= schema.slots.keys()


def test_the_ontology_is_a_schema_and_a_later_import_does_not_undo_it(project, tmp_path):
    import_files(project, [], schema=write_files(tmp_path, {"o.json": CALL_ONTOLOGY}) / "o.json")
    import_files(project, [write_zip(tmp_path / "calls.zip", call_files())])
    spec = project.store.ontology().schema.slots[FOOD]
    assert (spec.values, spec.open) == (("thai", "welsh"), False)


def test_exported_calls_get_the_roles_of_their_systems_acts_back(project, tmp_path):
    (tmp_path / "out.jsonl").write_text(dialog_to_line(EXPECTED))
    import_files(project, [tmp_path / "out.jsonl"], split="train")
    assert project.store.ontology().schema.roles == {"welcomemsg": "", "canthelp": "cannot_help", "request": "request"}


def spoiled(value, path, wrong):
    inner = value
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = wrong
    return value


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("log", '{"session-id": "voip-1",\n "turns": [', r"log.json\), line 1: not valid JSON.*cut short"),
        ("log", "", r"log.json\) is empty"),
        ("log", spoiled(call_log(), ["turns", 1, "input"], {}), r'log.json\): turn-index 1: "live" must be'),
        ("log", spoiled(call_log(), ["turns", 0, "input", "live", "slu-hyps", 0, "score"], "3"), "must be a number"),
        ("log", spoiled(call_log(), ["turns", 0, "input", "live", "slu-hyps", 0, "score"], float("nan")), "NaN"),
        ("log", spoiled(call_log(), ["turns", 0, "output", "dialog-acts", 0, "slots"], ["food"]), "pairs of a slot"),
        ("label", call_labels("voip-2"), r"label.json\): these are the labels of the call 'voip-2'"),
        ("label", spoiled(call_labels(), ["turns"], []), "have 0 turns, but the log beside them has 2"),
    ],
)
def test_a_bad_call_is_refused_by_file_and_cause(project, tmp_path, name, value, message):
    files = call_files("voip-0") | call_files() | {f"data/day/voip-1/{name}.json": value}
    with pytest.raises(BadInput, match=message):
        import_files(project, [write_zip(tmp_path / "calls.zip", files)])
    assert project.store.dialogs.totals().dialogs == 0


def test_labels_whose_log_is_missing_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"a/label.json\) holds only the labels"):
        list(read_dialogs(write_zip(tmp_path / "calls.zip", {"a/label.json": call_labels(), **call_files("b")})))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_archive_that_is_cut_short_anywhere_is_refused(tmp_path, mode):
    whole = write_tar(tmp_path / "calls", call_files() | call_files("voip-2"), mode).read_bytes()
    # A plain archive looks most whole when it is cut between blocks.
    for size in range(1536, len(whole.rstrip(b"\0")) + 512, 512) if mode == "w" else range(50, len(whole), 50):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(BadInput, match="damaged or incomplete"):
            list(read_dialogs(tmp_path / "cut"))


def test_an_archive_is_measured_as_it_unpacks(tmp_path, monkeypatch):
    path = write_tar(tmp_path / "calls.tgz", {"log.json": " " * 200_000})
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    with pytest.raises(BadInput, match="unpacked.*limit"):
        list(read_dialogs(path))


@pytest.mark.slow
def test_the_real_dev_set_has_its_published_size(corpora):
    dialogs = list(read_dialogs(corpora / "dstc2/dev.zip"))
    assert (len(dialogs), sum(turn.nbest is not None for dialog in dialogs for turn in dialog.turns)) == (506, 3934)
    assert all(dialog.labeled for dialog in dialogs)
