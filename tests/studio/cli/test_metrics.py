"""The commands that the Metrics tab names give the tab's own figures."""

import json
from dataclasses import replace

import pytest

import turnwise
from tests.projects import make_project, save, toy_dialogs, write_dialogs
from tests.tiny import COLOUR
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime import test_scoring
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.engine.runtime.proposing import Proposer
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.studio.cli import main
from turnwise.studio.services import metrics
from turnwise.studio.services.access import Actor
from turnwise.studio.web.tabs.metrics import breakdown, headline, plots
from turnwise.studio.web.ui.views import ViewRequest

TRAIN = toy_dialogs(3)
TEST = toy_dialogs(5, split="test", seed=2)


def unguessable(dialog):
    return replace(dialog, turns=tuple(replace(turn, state={COLOUR: "unsaid"}) for turn in dialog.turns))


@pytest.fixture
def project(tmp_path):
    dialogs = [*TRAIN, *toy_dialogs(2, split="dev", seed=1), unguessable(TEST[0]), *TEST[1:]]
    with make_project(tmp_path / "project", dialogs, queue={"order": "file"}) as project:
        refit_sdm(project, Budget())
        yield project


@pytest.fixture
def run(project, capsys):
    def run(command):
        assert main([*command.split()[1:], "--project", str(project.path)]) == 0
        return capsys.readouterr().out

    return run


def settled(project, worker):
    while worker.step():
        pass
    return metrics.MetricsService(project).read(Actor.local())


@pytest.mark.parametrize("most", [200, 3])
def test_the_command_on_the_card_gives_the_cards_figure(project, run, monkeypatch, most):
    for module in (test_scoring, metrics, headline):
        monkeypatch.setattr(module, "MOST_SCORED", most)
    worker, seen = SdmWorker(project, train=False), set()
    for change in (lambda: None, lambda: save(project, unguessable(TEST[1])), lambda: refit_sdm(project, Budget())):
        change()
        assert "gives the same figure" not in str(headline.lead(metrics.MetricsService(project).read(Actor.local())))
        figures = settled(project, worker)
        shown, card, printed = (
            figures.evaluation,
            str(headline.lead(figures)),
            json.loads(run(f"{figures.command} --json")),
        )
        assert [shown.model, shown.dialogs, shown.edits_saved, [shown.low, shown.high]] == [
            printed[key] for key in ("model", "dialogs", "edits_saved", "edits_saved_interval")
        ]
        for words in (
            figures.command,
            f"{printed['edits_saved']:.1%}",
            f"{min(most, 5)} test dialogs",
            "the same figure",
        ):
            assert words in card
        seen.add(shown.edits_saved)
    assert len(seen) > 1


def test_metrics_prints_the_other_figures_of_the_page(project, run):
    assert "run 'turnwise evaluate" in run("turnwise metrics")
    figures = settled(project, SdmWorker(project, train=False))
    printed = json.loads(run("turnwise metrics --json"))
    assert f"{figures.evaluation.edits_saved:.1%}" in run("turnwise metrics")
    validation, tables = (
        printed["validation"],
        str(breakdown.mistakes(figures.validation, ViewRequest(Actor.local(), {}))),
    )
    assert f"{validation['dialogs']} validation dialogs" in tables
    colour = next(each for each in validation["accuracies"] if each["subject"] == COLOUR._asdict())
    assert f"'{colour['share']:.0%}'" in tables
    assert f"off by {100 * validation['calibration_error']:.0f} points" in str(plots.calibration(figures.validation))
    assert f"{printed['labeled']} of {printed['dialogs']}" in str(headline.work_cards(figures))
    assert [point["dialogs"] for point in printed["validation_curves"]["sdm"]] == [validation["dialogs"]]


def test_best_is_what_the_editor_is_given(project):
    [proposed] = Proposer(project, "best").propose(TEST[:1], stored=True)
    assert proposed.followed == ModelRuntime(project, train=False).propose(TEST[0])


def test_a_file_is_scored_without_the_dialogs_that_the_project_trains_on(project, tmp_path):
    mixed, unseen = (
        write_dialogs(tmp_path / name, [*extra, unguessable(TEST[0])]) for name, extra in (("a", TRAIN), ("b", ()))
    )
    assert turnwise.evaluate(project.path, on=mixed) == turnwise.evaluate(project.path, on=unseen)
    assert turnwise.evaluate(project.path, split="train")["dialogs"] == len(TRAIN)


@pytest.mark.parametrize("flags", ["--last 0", "--last 2 --on file.jsonl"])
def test_a_last_that_means_nothing_is_refused(tmp_path, capsys, flags):
    assert main(["evaluate", "--project", str(tmp_path), *flags.split()]) == 2
    assert "last" in capsys.readouterr().err.partition(str(tmp_path))[0]
