import json
from dataclasses import replace

import pytest

from tests.engine.sdm.spoken.calls import calls
from turnwise.engine.research.speech_comparison import comparison
from turnwise.engine.research.speech_comparison.trials import Result
from turnwise.storage.formats.native import dialog_to_line
from turnwise.studio import cli

TRAIN, TEST = calls(70, 0), calls(20, 1)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, train=TRAIN, test=TEST):
        for name, dialogs in (("train", train), ("test", test)):
            (tmp_path / name).write_text("".join(dialog_to_line(dialog).strip() + "\n" for dialog in dialogs), "utf-8")
        return cli.main(["compare", "train", "test", *flags])

    return run


def changed(dialogs, **fields):
    return [replace(dialog, turns=tuple(replace(turn, **fields) for turn in dialog.turns)) for dialog in dialogs]


@pytest.mark.slow
def test_one_command_gives_every_table_and_plot(compare, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(comparison, "FEWEST_DIALOGS", 20)
    assert compare() == 0
    report = json.loads((tmp_path / "comparison" / "comparison.json").read_text("utf-8"))
    accuracy = {
        depth: {name: figures["joint_goal_accuracy"] for name, figures in results.items()}
        for depth, results in report["nbest"].items()
    }
    assert list(accuracy) == ["1", "3", "5", "all"]
    assert accuracy["all"]["SDM+"] > accuracy["all"]["focus"] + 0.1
    assert accuracy["all"]["SDM"] > accuracy["1"]["SDM"]
    assert report["turns"] == sum(len(dialog.turns) - 1 for dialog in TEST)
    assert report["ablations"]["SDM"]["all relations"]["accuracy"] == accuracy["all"]["SDM"] - accuracy["all"]["DM"]
    assert [(run["key"], run["value"]) for run in report["mismatch"]] == [("recognizer", "new"), ("recognizer", "old")]
    printed = capsys.readouterr().out
    assert f"{accuracy['all']['PBM']:.3f} / " in printed
    assert "with recognizer old" in printed
    for name in ("nbest.png", "roc.png"):
        assert (tmp_path / "comparison" / name).read_bytes().startswith(b"\x89PNG")


def test_a_quick_run_prints_json_and_warns_of_shared_dialogs(compare, capsys):
    assert compare("--quick", "--json", "--output", "a/b", train=TRAIN[:2], test=TRAIN[:1]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["ablations"], json.loads(out)["mismatch"]) == ({}, [])
    assert "1 dialogs of test are also in train" in err


@pytest.mark.parametrize(
    ("flags", "files", "complaint"),
    [
        ([], {"train": changed(TRAIN, nbest=None)}, "train: no turn has `nbest`"),
        ([], {"test": changed(TEST, state=None)}, "test: no dialog with `nbest` has a labeled state"),
        ([], {"test": changed(TEST, state={})}, "test: no N-best list or system act mentions a slot"),
        (["--mismatch", "caller"], {}, "--mismatch caller: in train, that key of meta must have"),
        (["--output", "train/plots"], {}, "--output train/plots: files cannot be written there"),
        (["--schema", "absent.json"], {}, "absent.json"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(compare, tmp_path, capsys, flags, files, complaint):
    assert compare(*flags, **files) == 2
    assert complaint in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["test", "train"]


def test_mismatch_runs_train_on_equally_many_dialogs_that_they_do_not_test_on():
    splits = list(comparison._splits(calls(90, 0), "recognizer"))
    assert len(splits) == 2
    for value, tested, matched, mismatched in splits:
        assert len(matched) == len(mismatched) > 0
        assert not {dialog.id for dialog in tested} & {dialog.id for dialog in matched}
        assert {dialog.meta["recognizer"] for dialog in tested + matched} == {value}
        assert value not in {dialog.meta["recognizer"] for dialog in mismatched}


def test_the_interval_of_a_gain_resamples_whole_dialogs():
    dialogs = [number for number in range(100) for _ in range(9)]
    half, none = (Result(dialogs, [number < count for number in dialogs], [], 0.0) for count in (50, 0))
    assert half.gain(none) == pytest.approx((0.5, 0.4, 0.6), abs=0.011)
