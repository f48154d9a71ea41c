import json
from dataclasses import replace

import pytest

from tests.projects import make_project, toy_dialogs, write_dialogs
from tests.storage.samples import dump
from turnwise.engine.research.simulation.corpora import load_corpus
from turnwise.studio.cli import main
from turnwise.studio.cli.commands.research.simulate import fit_sizes

DIALOGS = toy_dialogs(15)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_dialogs(tmp_path / "corpus.jsonl", [*DIALOGS, *toy_dialogs(0, 2, seed=1)]).name


@pytest.mark.slow
def test_a_file_alone_gives_each_orders_curve_and_leaves_nothing_behind(corpus, capsys, tmp_path):
    assert main(["simulate", corpus, "--json"]) == 0
    out, err = capsys.readouterr()
    report = json.loads(out)
    assert list(report["orders"]) == ["informative", "random", "file"] and "Left out 2 of 17" in err
    curve = report["orders"]["random"]["curve"]
    assert (report["pool"], report["scored"], [point["labeled"] for point in curve]) == (12, 3, [1, 3, 5, 8, 12])
    assert curve[0]["edits_saved"] < curve[-1]["edits_saved"] == report["target"]
    assert curve[-1]["turns"] == 36 and curve[-1]["edits"] < curve[-1]["blank_edits"] == 84
    assert 1 < report["orders"]["random"]["to_match_random"]["labeled"] <= 12
    assert report["common_target"] <= report["target"] and report["queue_order"] == "random"
    for cost in (order["to_reach_common"] for order in report["orders"].values()):
        assert cost["work"] == pytest.approx(cost["turns"] + cost["edits"])
    assert [path.name for path in tmp_path.iterdir()] == [corpus]

    assert main(["simulate", corpus, "--json", "--processes", "1", "--orders", "random", "--sizes", "1,3"]) == 0
    assert json.loads(capsys.readouterr().out)["orders"]["random"]["curve"] == curve[:2]


def test_a_project_lends_its_tables_and_stays_as_it_is(corpus, capsys, tmp_path):
    scored = write_dialogs(tmp_path / "scored.jsonl", toy_dialogs(15, seed=2))
    flags = ["simulate", corpus, "--on", str(scored), "--sizes", "1", "--orders", "random", "--processes", "1"]
    with make_project(tmp_path / "other", toy_dialogs(0, 1)) as project:
        before = dump(project.path)
        assert main([*flags, "--json"]) == 0
        bare = json.loads(capsys.readouterr().out)["target"]
        assert main([*flags, "--json", "--project", str(project.path)]) == 0
        assert json.loads(capsys.readouterr().out)["target"] > bare
        assert dump(project.path) == before
    assert main([*flags, "--seeds", "2", "--plot", "curves.PNG", "--project", "absent"]) == 0
    out, err = capsys.readouterr()
    assert "which every order reaches" in out and "absent is not a Turnwise project" in err
    assert (tmp_path / "curves.PNG").read_bytes()[:4] == b"\x89PNG" and not (tmp_path / "absent").exists()


def test_scored_dialogs_and_those_marked_test_are_never_offered(tmp_path):
    marked = write_dialogs(
        tmp_path / "marked.jsonl", [*DIALOGS[:12], *(replace(d, split="test") for d in DIALOGS[12:])]
    )
    corpus = load_corpus([marked], [])
    assert ({d.id for d in corpus.scored}, len(corpus.pool)) == ({d.id for d in DIALOGS[12:]}, 12)
    assert not corpus.declared.schema.slots and len(corpus.described.slots) == 3
    on = write_dialogs(tmp_path / "on.jsonl", [replace(DIALOGS[0], id="renamed")])
    # The eleventh has the same text as the first.
    assert [d.id for d in load_corpus([marked], [], on=on).pool] == [d.id for d in (*DIALOGS[1:10], DIALOGS[11])]


def test_too_few_test_dialogs_are_topped_up(tmp_path):
    notes, file = [], write_dialogs(tmp_path / "one.jsonl", [replace(DIALOGS[0], split="test"), *DIALOGS[1:]])
    scored = load_corpus([file], notes).scored
    assert (scored[0].id, len(scored), len(notes)) == (DIALOGS[0].id, 3, 1)


def test_sizes_fit_the_pool():
    assert [fit_sizes([], 999), fit_sizes([], 2), fit_sizes([5, 50, 90], 30)] == [
        [20, 50, 90, 140, 200],
        [1, 2],
        [5, 30],
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("raw.jsonl", "no dialog has labels"),
        ("one.jsonl", "too few labeled dialogs"),
        ("absent.jsonl", "absent.jsonl"),
        ("corpus.jsonl --on raw.jsonl", "no labels to score"),
        ("corpus.jsonl --orders best", "--orders"),
        ("corpus.jsonl --sizes 10,0", "--sizes"),
        ("corpus.jsonl --seeds 0", "--seeds"),
        ("corpus.jsonl --processes 0", "--processes"),
        ("corpus.jsonl --plot curves.doc", ".png"),
        ("corpus.jsonl --plot absent/curves.png", "cannot be written"),
    ],
)
def test_what_cannot_be_simulated_is_refused(corpus, capsys, tmp_path, arguments, complaint):
    write_dialogs(tmp_path / "raw.jsonl", toy_dialogs(0, 5))
    write_dialogs(tmp_path / "one.jsonl", DIALOGS[:1])
    assert main(["simulate", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert out == "" and complaint in err
