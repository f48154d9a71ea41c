import json
import random
from contextlib import ExitStack
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.engine.jobs.world import ANSWERS, DEV, TRAIN, run, served, serving, stand_in, stop_a_run
from tests.projects import make_project, save
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.engine.runtime.status import engine_status, past_runs
from turnwise.engine.runtime.supervisor import Supervisor
from turnwise.engine.serving import checkpoints
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, ModelSet, run_of, worth_keeping
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.rollback import resume, roll_back
from turnwise.storage.errors import BadInput, Busy, NotReady
from turnwise.studio.cli import main
from turnwise.studio.services.access import Actor
from turnwise.studio.services.training import TrainingService
from turnwise.studio.web.tabs import train


@pytest.fixture
def world(monkeypatch):
    return stand_in(monkeypatch)


@pytest.fixture
def project(tmp_path, world):
    with make_project(tmp_path, TRAIN[:12] + TRAIN[40:46] + DEV, queue={"order": "file"}) as project:
        yield project


def refit(project):
    return run_of(refit_sdm(project, Budget()).checkpoint)


def on_disk(project):
    return {path.name for path in project.checkpoints.iterdir() if path.is_dir()}


def test_rolling_back_serves_the_earlier_models_and_training_goes_on_from_them(project, world):
    first = run(project, world, skill=1).checkpoint
    before = serving(project).model_set
    second = run(project, world, skill=2).checkpoint
    stop_a_run(project, world)
    roll_back(project, before.run, by="admin")
    assert serving(project).model_set == before
    assert ModelRuntime(project, train=False).propose(TRAIN[40])[0].model == before.tracker
    assert (serving(project).earlier[-1].models["q"], second in on_disk(project)) == (second, True)

    resume(project, by="admin")
    report = run(project, world, skill=3)
    assert (report.resumed_from, report.resumed_at_step, served(project, "q")) == (first, None, report.checkpoint)


def test_nothing_undoes_a_roll_back_until_training_is_resumed(project, world):
    first, _ = refit(project), refit(project)
    roll_back(project, first, by="admin")
    for dialog in TRAIN[40:44]:
        save(project, ANSWERS[dialog.id])
    worker, runs = SdmWorker(project, train=True), project.store.runs.find()
    worker.take("refit")
    worker.step()
    for training in (lambda: refit(project), lambda: run(project, world), ModelRuntime(project).retrain_now):
        with pytest.raises(NotReady, match=f"rolled back to run {first}"):
            training()
    assert (serving(project).tracker, project.store.runs.find()) == (f"sdm-{first}", runs)

    resume(project, by="admin")
    worker.step()
    assert Checkpoints.of(project).manifest(serving(project).tracker).labeled == 16


def test_second_labelings_cause_no_refit_to_crowd_out_the_kept_models(project):
    dialog = ANSWERS[TRAIN[40].id]
    save(project, dialog)
    fitted, worker = refit(project), SdmWorker(project, train=True)
    project.store.revisions.save(dialog.id, dialog.turns, author="other", base_revision=0, second=True)
    worker.step()
    assert [run.id for run in project.store.runs.find(kind="sdm")] == [fitted]


def test_a_refit_that_a_roll_back_overtakes_is_dropped(project, world):
    first, _ = refit(project), refit(project)
    world.while_fitting = lambda: roll_back(project, first, by="admin")
    late = refit(project)
    assert (serving(project).tracker, serving(project).pinned) == (f"sdm-{first}", True)
    assert project.store.metrics.validation(late) == []


def test_the_page_cancels_its_own_run_to_roll_back_but_not_for_a_run_that_is_gone(project):
    first, _ = refit(project), refit(project)
    runtime, held = ModelRuntime(project), ExitStack()

    def spawn(learner, *_):
        if learner == "vls":
            held.enter_context(training_lock(project.checkpoints, "vls"))
            project.store.runs.start("vls")
        return SimpleNamespace(exit_code=None, send=lambda *_: None, stop=held.close)

    runtime._supervisor = supervisor = Supervisor(project, train=True, spawn=spawn)
    runtime.retrain_now()
    save(project, ANSWERS[TRAIN[40].id])
    runtime.retrain_now()
    service, admin = TrainingService(project, runtime), Actor("ann", "admin")
    with pytest.raises(BadInput):
        service.roll_back(admin, 99)
    assert (runtime.status().jobs["vls"].state, supervisor.schedulers["vls"].queued) == ("running", True)
    service.roll_back(admin, first)
    supervisor.tick()
    assert (serving(project).tracker, [run.state for run in project.store.runs.find(kind="vls")]) == (
        f"sdm-{first}",
        ["cancelled"],
    )


def test_a_roll_back_that_cannot_be_made_changes_nothing(project):
    first, second, _ = refit(project), refit(project), refit(project)
    before = serving(project)
    with pytest.raises(BadInput, match=r"from run 99\. These runs' are: 1, 2, 3\."):
        roll_back(project, 99, by="admin")
    with training_lock(project.checkpoints, "vls"), pytest.raises(Busy):
        roll_back(project, second, by="admin")
    (project.checkpoints / f"sdm-{first}" / "model" / "model.json").write_text("[]")
    with pytest.raises(DamagedCheckpoint):
        roll_back(project, first, by="admin")
    assert (serving(project), project.store.runs.find(kind="rollback")) == (before, [])


def test_a_pinned_sdm_that_is_damaged_is_replaced_and_the_record_says_why(project):
    first, _ = refit(project), refit(project)
    roll_back(project, first, by="admin")
    (project.checkpoints / f"sdm-{first}" / "model" / "model.json").unlink()
    assert ModelRuntime(project, train=False).propose(TRAIN[40])
    assert not serving(project).pinned
    assert project.store.runs.find(kind="rollback")[0].message.startswith(f"Since sdm-{first} is damaged")


def test_pruning_bounds_the_disk_and_keeps_every_offered_run_whole(project, world):
    for number in range(5):
        run(project, world, loss=4 / 3**number)
    kept = [past.model_set for past in past_runs(project, latest=8) if past.model_set]
    assert [model_set.run for model_set in kept] == [
        5,
        4,
        3,
        1,
    ]  # the first run's q_φ still serves, so it costs nothing
    assert on_disk(project) == {name for model_set in kept for name in model_set.names}


def test_only_the_kept_runs_keep_their_judged_proposals(project, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_EARLIER", 4)
    runs = [refit(project) for _ in range(7)]
    kept = [model_set.run for model_set in serving(project).model_sets]
    assert [number for number in runs if project.store.metrics.validation(number)] == kept != runs


def test_the_buttons_follow_the_order_of_serving_when_sdm_refits_during_a_run(project, world):
    def buttons():
        table = train.run_table(past_runs(project, latest=8), engine_status(project))[-1]
        rows = table["children"][1]["children"]
        cells = {int(row["attributes"]["data-key"]): row["children"][6]["children"] for row in rows}
        return {number: cell[0]["children"][0] for number, cell in cells.items() if cell}

    world.meanwhile = lambda: refit(project)
    run(project, world)
    assert buttons() == {1: "In use", 2: "Roll back"}
    roll_back(project, 2, by="admin")
    assert buttons() == {1: "Use again", 2: "In use"}


@pytest.mark.parametrize("promotions", [0, 0.01, 0.3])
def test_earlier_models_thin_out_with_age(promotions):
    rng, kept, q = random.Random(0), (), ""
    for number in range(1, 1001):
        q = f"vls-{number}" if rng.random() < promotions else q
        kept = worth_keeping([*kept, ModelSet(number).with_models(sdm=f"sdm-{number}", q=q, p=q)], in_use=[q])
        assert len(kept) <= checkpoints.MOST_EARLIER
        assert len({model_set.bot for model_set in kept} - {q, ""}) <= checkpoints.MOST_SPARE
    ages = [1001 - model_set.run for model_set in reversed(kept)]
    assert ages[:3] == [1, 2, 3]
    if not promotions:
        assert ages[-1] == 1000
        assert max(older / newer for newer, older in pairwise(ages)) < 4


def test_the_command_lists_rolls_back_and_resumes(project, capsys):
    def command(*words):
        code = main([*words, "--project", str(project.path)])
        return code, "".join(capsys.readouterr())

    assert command("rollback") == (0, "Nothing has been trained yet.\n")
    refit(project)
    refit(project)
    listing = json.loads(command("rollback", "1", "--json")[1])
    assert (listing["in_use"], listing["paused"]) == (1, True)
    assert [(each["sdm"], each["q"], each["labeled"]) for each in listing["runs"]] == [
        ("sdm-2", None, 12),
        ("sdm-1", None, 12),
    ]
    assert command("rollback")[1].splitlines()[-1].endswith("in use, training paused")
    assert "rolled back to run 1" in command("status")[1]
    code, said = command("train", "--model", "sdm")
    assert (code > 0, "rollback --resume" in said) == (True, True)
    assert command("rollback", "7")[0] == command("rollback", "2", "--resume")[0] == 2
    assert command("rollback", "--resume")[0] == 0
    assert not serving(project).pinned
