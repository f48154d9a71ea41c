"""The commands on a project of intents and dialog labels, with no states."""

import json
import random

import pytest

import turnwise
from tests.storage.samples import write_lines
from turnwise.storage.errors import NotReady
from turnwise.storage.project import Project
from turnwise.studio.cli import main

WORDING = {"lost": "i lost my card somewhere", "late": "my parcel is still late", "bill": "explain this bill please"}


def requests(count, seed):
    rng = random.Random(seed)
    for number, reason in enumerate(rng.choices(list(WORDING), k=count)):
        turn = {"user": f"{WORDING[reason]} {rng.randrange(10**6)}", "system": "", "intents": [f"report_{reason}"]}
        yield {"id": f"{seed}-{number}", "labels": {"reason": reason}, "turns": [turn]}


def unlabeled(dialog):
    return {"id": dialog["id"], "turns": [{"user": dialog["turns"][0]["user"], "system": ""}]}


@pytest.fixture
def run(tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--project", str(tmp_path / "project")]) == 0
        return capsys.readouterr().out

    pool = list(requests(50, seed=0))
    pool[0]["labels"]["reason"] = next(reason for reason in WORDING if reason != pool[0]["labels"]["reason"])
    run("import", write_lines(tmp_path / "pool.jsonl", pool), "--split", "train", "--labeled", 40)
    run("train", "--model", "sdm")
    return run


def test_the_scores_are_those_of_the_proposals_for_the_same_text_without_its_labels(run, tmp_path):
    status = json.loads(run("status", "--json"))
    assert (status["labeled"], status["unlabeled"], status["layers"]) == (40, 10, ["intents", "labels"])
    test = list(requests(12, seed=1))
    test[0]["labels"]["reason"], test[1]["turns"][0]["intents"] = "never seen", ["never_seen"]
    in_bulk = test[2] | {"id": "bulk", "labels": {"reason": "wrong"}, "turnwise": {"bulk": ["reason"]}}
    file = write_lines(tmp_path / "test.jsonl", [*test, in_bulk | {"turns": unlabeled(test[2])["turns"]}])
    scores = json.loads(run("evaluate", "--on", file, "--json"))

    bare = write_lines(tmp_path / "bare.jsonl", map(unlabeled, test))
    pairs = list(zip(test, map(json.loads, run("propose", bare).splitlines()), strict=True))
    right = sum(out["proposal"]["labels"] == given["labels"] for given, out in pairs)
    edits = sum(
        len({*given["turns"][0]["intents"]} ^ {*out["turns"][0]["proposal"]["intents"]}) for given, out in pairs
    )
    assert (right, edits) == (11, 2)
    assert scores["label_accuracy"] == {"reason": pytest.approx(11 / 12)}
    assert scores["edits_saved"] == scores["intent_edits_saved"] == pytest.approx(1 - 2 / 12)
    assert scores["state_edits_saved"] is None and "accuracy of reason" in run("evaluate", "--on", file)


def test_an_export_proposes_only_the_dialog_labels_that_are_lacking_and_none_becomes_a_label(run, tmp_path):
    dialogs = list(map(json.loads, run("export", "--proposals").splitlines()))
    assert [("labels" in each, "proposal" in each) for each in dialogs] == [(True, False)] * 40 + [(False, True)] * 10
    least = max(each["proposal"]["confidence"]["reason"] for each in dialogs[40:])
    sure = [json.loads(line) for line in run("export", "--proposals", "--min-confidence", least).splitlines()]
    assert {each["proposal"]["confidence"]["reason"] for each in sure if "proposal" in each} == {least}
    for format in ("jsonl", "csv"):
        run("export", "--proposals", "--format", format, "--output", file := tmp_path / f"out.{format}")
        assert main(["import", str(file), "--project", str(tmp_path / format)]) == 0
        with Project.open(tmp_path / format) as copy:
            assert [each.has_labels or each.extra for each in copy.store.dialogs.iterate()] == [True] * 40 + [{}] * 10


def test_a_wrong_dialog_label_is_a_suspect(run):
    [suspect] = json.loads(run("suspects", "--json"))["suspects"]
    assert [suspect[key] for key in ("dialog", "turn", "kind", "label")] == ["0-0", None, "label", "reason"]
    assert suspect["proposed"] == next(requests(50, seed=0))["labels"]["reason"] != suspect["labeled"]


def test_vls_gpt_is_not_trained_without_states_or_acts(run, tmp_path):
    assert json.loads(run("train", "--json"))["vls"] is None
    with pytest.raises(NotReady, match="learns from states and acts"):
        turnwise.train(tmp_path / "project", model="vls")
