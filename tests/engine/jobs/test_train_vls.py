"""Whole runs with stand-ins for both learners, whose skill a test sets."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.engine.jobs.world import ANSWERS, DEV, TEST, TRAIN, run, served, serving, stand_in, stop_a_run
from tests.projects import make_project, save, toy_dialogs
from turnwise.engine.budget import Budget
from turnwise.engine.jobs import rules
from turnwise.engine.jobs.runs import TrainingArguments, recorded
from turnwise.engine.jobs.splits import is_holdout
from turnwise.engine.jobs.train import train
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.jobs.train_vls import download_backbone, train_vls
from turnwise.engine.jobs.training_job import TrainingJob, ValidationCosts
from turnwise.engine.runtime.proposing import Proposer, score_proposer
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.engine.runtime.status import bot_status, engine_status
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.registry import LEARNERS
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.names import Name
from turnwise.storage.records import Act, Slot
from turnwise.storage.settings import override


@pytest.fixture
def world(monkeypatch):
    return stand_in(monkeypatch)


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path, TRAIN + DEV + TEST, queue={"order": "file"}) as project:
        yield project


def ids(dialogs):
    return {dialog.id for dialog in dialogs}


def test_each_learner_sees_only_its_own_dialogs(project, world):
    run(project, world)
    [job] = world.jobs
    assert ids(job.labeled) == ids(d for d in TRAIN[:40] if not is_holdout(d))
    assert ids(job.unlabeled) == ids(d for d in TRAIN[40:] if not is_holdout(d)) != ids(TRAIN[40:])
    assert world.fits[0] == (ids(TRAIN[:40]), ids(d for d in TRAIN[:40] if is_holdout(d)))
    assert all(fitted <= ids(TRAIN) for fitted, _ in world.fits)


def test_a_test_dialogs_labels_add_nothing_to_what_learners_are_given(project, world):
    run(project, world)
    secret = {"state": {Slot("spa", "oil"): "rose"}, "acts": (Act("spa", "upsell"),)}
    save(project, replace(TEST[-1], turns=tuple(replace(turn, **secret) for turn in TEST[-1].turns)))
    run(project, world)
    assert world.jobs[0].ontology == world.jobs[1].ontology != project.store.ontology()


def test_no_sdm_is_judged_on_a_dialog_that_it_was_fitted_on(project, world):
    refit_sdm(project, Budget())
    run(project, world)
    verdict = run(project, world).verdict
    refit_sdm(project, Budget())
    assert verdict.judged_dialogs == 3 + sum(map(is_holdout, TRAIN[:40]))
    assert world.scored_on_own_training == 0


def test_a_worse_q_is_refused_while_a_better_bot_is_promoted(project, world):
    first = run(project, world, skill=2)
    before = serving(project)
    second = run(project, world, skill=1, loss=0.5)
    assert second.verdict.promoted == ("p",)
    assert second.verdict.edits_saved < second.verdict.served_edits_saved
    assert (serving(project).tracker, served(project, "q"), serving(project).bot) == (
        before.tracker,
        before.models["q"],
        second.checkpoint,
    )

    third = run(project, world, skill=3, loss=0.6)
    assert (third.resumed_from, third.verdict.promoted) == (second.checkpoint, ("sdm", "q"))
    assert serving(project).tracker != before.tracker
    assert {model_set.models["q"] for model_set in serving(project).earlier} == {first.checkpoint}
    assert project.store.hypotheses.get(first.checkpoint) == {}


def test_with_enough_dev_dialogs_they_judge_alone_and_need_no_extra_fits(tmp_path, world):
    with make_project(tmp_path, TRAIN + toy_dialogs(30, split="dev", seed=1)) as project:
        run(project, world, skill=2)
        verdict = run(project, world, skill=1).verdict
    assert (verdict.promoted, verdict.judged_dialogs, len(world.fits)) == ((), 30, 2)


def test_the_first_q_must_beat_the_served_sdm_and_is_trained_on_until_it_does(project, world):
    sdm = refit_sdm(project, Budget()).checkpoint
    first = run(project, world, skill=0)
    assert (first.verdict.promoted, serving(project).tracker, served(project, "q")) == (("p",), sdm, "")
    assert first.verdict.edits_saved == first.verdict.served_edits_saved
    assert (Proposer(project, "vls").name, Proposer(project, "best").name) == (first.checkpoint, sdm)
    second = run(project, world, skill=2)
    assert (second.resumed_from, second.verdict.promoted) == (first.checkpoint, ("sdm", "q"))


def test_nothing_that_serves_is_replaced_on_too_few_dialogs(project, world, monkeypatch):
    judges = run(project, world, skill=1).verdict.judged_dialogs
    monkeypatch.setattr(rules, "LEAST_VALIDATED", judges + 1)
    verdict = run(project, world, skill=3, loss=0.1).verdict
    assert (verdict.promoted, f"It takes {judges + 1} to" in verdict.summary()) == ((), True)


def test_bots_are_compared_on_their_replies_and_not_on_their_own_losses(project, world):
    first = run(project, world, loss=0.5)
    world.reports_loss_negated = True
    verdict = run(project, world, loss=3.0).verdict
    assert verdict.response_loss < verdict.served_response_loss and verdict.reply_chrf < verdict.served_reply_chrf
    assert serving(project).bot == first.checkpoint


def test_logs_without_an_agents_text_get_no_bot_and_chat_says_why(tmp_path, world):
    mute = [replace(each, turns=tuple(replace(turn, system="") for turn in each.turns)) for each in TRAIN + DEV]
    with make_project(tmp_path, mute) as project:
        name = run(project, world, skill=0).checkpoint
        Checkpoints.of(project).update(lambda each: each.with_models(p=name))
        verdict = run(project, world).verdict
        assert (verdict.promoted, verdict.response_loss, serving(project).bot) == (("sdm", "q"), None, "")
        assert "p_θ was not trained" in verdict.summary()
        assert bot_status(project, engine_status(project)).state == "no_replies"


def test_downloading_the_backbone_is_a_stage_that_uses_none_of_the_runs_time(project, monkeypatch):
    def download(name):
        seen.append(engine_status(project).jobs["vls"])
        now[0] += 500

    now, seen = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr("turnwise.engine.vls.backbone.is_cached", lambda name: False)
    monkeypatch.setattr("turnwise.engine.vls.backbone.download", download)
    with training_lock(project.checkpoints, "vls"), recorded(project, "vls", None, Budget.of(180)) as record:
        download_backbone("some/model", record)
        assert (record.budget.left, engine_status(project).jobs["vls"].fraction) == (180, 0)
    assert [(job.stage, job.seconds_left) for job in seen] == [("downloading the pretrained model", None)]


def test_a_damaged_served_model_is_replaced_by_a_worse_one(project, world):
    name = run(project, world, skill=3, loss=0.1).checkpoint
    for part in "qp":
        (project.checkpoints / name / part / "model.json").write_text("[")
    report = run(project, world, skill=1, loss=9.0)
    assert (report.resumed_from, report.verdict.promoted) == (None, ("sdm", "q", "p"))


@pytest.mark.parametrize("part", ["q", "p"])
def test_a_checkpoint_that_is_intact_but_will_not_load_is_passed_over_and_retired(project, world, part):
    name = run(project, world, skill=3, loss=0.1).checkpoint
    world.unloadable = part
    report = run(project, world, skill=0, loss=9.0)
    assert (report.resumed_from, world.jobs[-1].resume) == (None, None)
    assert (served(project, "q"), serving(project).bot) == {"q": ("", name), "p": (name, report.checkpoint)}[part]


def test_training_everything_replaces_an_sdm_that_will_not_load(project, world):
    run(project, world)
    world.unloadable = "sdm"
    assert train(project, "all", TrainingArguments(steps=1)).tracker is not None


def test_a_run_records_its_figures_and_what_they_rest_on(project, world):
    verdict = run(project, world, skill=3).verdict
    points = {point.name: point for point in project.store.runs.points()}
    assert points["edits_saved/best"].value == verdict.edits_saved > points["edits_saved/sdm"].value
    assert (points["edits_saved/vls"].labeled, points["edits_saved/vls"].dialogs) == (40, verdict.judged_dialogs)
    assert points["loss/q"].value == 1.0


def test_a_crash_is_recorded_and_the_last_good_model_kept(project, world, monkeypatch):
    run(project, world)
    before = serving(project)
    monkeypatch.setattr(TrainingJob, "trainer", lambda job: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(project, world)
    job = engine_status(project).jobs["vls"]
    assert (job.state, job.message, serving(project)) == ("failed", "ZeroDivisionError: division by zero", before)


def test_a_run_that_diverges_keeps_nothing(project, world):
    with pytest.raises(TurnwiseError, match="diverged"):
        run(project, world, loss=math.nan)
    assert not list(project.checkpoints.glob("vls-*"))


def test_a_resumed_run_is_judged_like_any_other(project, world):
    first = run(project, world, skill=3, loss=0.5)
    before = serving(project)
    stop_a_run(project, world)
    assert serving(project) == before
    report = run(project, world, skill=1, loss=2.0)
    assert (report.resumed_from, report.resumed_at_step, report.verdict.promoted) == (first.checkpoint, 1, ())
    assert world.jobs[-1].seed == world.jobs[-2].seed != world.jobs[0].seed
    assert (served(project, "q"), serving(project).bot) == (before.models["q"], before.bot)
    assert run(project, world).resumed_at_step is None


def test_what_a_stopped_run_borrowed_never_judges_and_later_labels_stay_new(tmp_path, world):
    borrowed, later, *_ = (dialog for dialog in TRAIN[:40] if is_holdout(dialog))
    ordinary = next(dialog for dialog in TRAIN if not is_holdout(dialog))
    with make_project(tmp_path, [borrowed, later.without_labels(), ordinary.without_labels()]) as project:
        stop_a_run(project, world)
        save(project, later)
        save(project, ordinary)
        report = run(project, world)
        manifest = Checkpoints.of(project).manifest(report.checkpoint)
    assert ids(world.jobs[-1].labeled) == {ordinary.id}
    assert (set(manifest.taught), manifest.labeled, report.verdict.judged_dialogs) == (ids([borrowed, ordinary]), 1, 1)


def test_a_run_that_resumes_after_a_rename_is_dated_by_the_names_that_it_learned(project, world):
    stop_a_run(project, world)
    project.store.schema.rename(Name("bike", None, "colour"), Name("bike", None, "paint"), author="admin")
    report = run(project, world)
    made = Checkpoints.of(project).manifest(report.checkpoint)
    assert (report.resumed_at_step, made.version) == (1, project.store.version())


@pytest.mark.parametrize("fault", ["damage", "layers"])
def test_a_resume_point_that_cannot_be_used_is_passed_over_and_removed(project, world, caplog, fault):
    stop_a_run(project, world)
    points = Checkpoints.of(project).resume_points("vls")
    if fault == "damage":
        (points.latest().folder / "q" / "model.json").write_text("[0, 0]")
    else:
        project.settings = override(project.settings, ["vls.layers=1"])
    assert run(project, world).resumed_at_step is None
    assert (world.jobs[-1].resume, points.exists(), fault in caplog.text) == (None, False, True)


def test_a_resumed_run_that_diverges_is_not_resumed_again(project, world):
    stop_a_run(project, world)
    with pytest.raises(TurnwiseError, match="diverged"):
        run(project, world, loss=math.nan)
    assert run(project, world).resumed_at_step is None


def test_on_a_full_disk_the_resume_point_makes_way_for_the_checkpoint(project, world, monkeypatch):
    def write_if_room(checkpoints, *arguments, **options):
        if checkpoints.resume_points("vls").exists():
            raise OSError("No space left on device")
        return write(checkpoints, *arguments, **options)

    stop_a_run(project, world)
    write = Checkpoints.write
    monkeypatch.setattr(Checkpoints, "write", write_if_room)
    assert run(project, world).checkpoint == served(project, "q")


def test_training_everything_fits_a_first_sdm_only_if_the_served_one_is_behind(project, world):
    plan = TrainingArguments(steps=1)
    assert train(project, "all", plan).tracker.labeled_dialogs == 40
    assert train(project, "all", plan).tracker is None
    save(project, ANSWERS[TRAIN[40].id])
    assert train(project, "all", plan).tracker.labeled_dialogs == 41


@pytest.mark.parametrize(("budget", "training"), [(1800, 1800 - 6 - 1.4 * 150), (100, 65)])
def test_training_leaves_time_for_judging_but_keeps_most_of_it(monkeypatch, budget, training):
    monkeypatch.setattr(Budget, "left", property(lambda self: self.deadline))
    seconds = ValidationCosts(100, TRAIN[:50]).training_seconds(SimpleNamespace(seconds_to_decode=len), Budget(budget))
    assert seconds == pytest.approx(training)


def test_training_is_refused_untouched_while_the_lock_is_holdout(project, world):
    with training_lock(project.checkpoints, "vls"), pytest.raises(Busy, match="VLS-GPT is already training"):
        train(project, "all", TrainingArguments(steps=1))
    assert project.store.runs.find() == []


def test_best_decodes_each_dialog_once_and_stores_nothing(project, world):
    name = run(project, world, skill=3).checkpoint
    world.decoded.clear()
    scores = score_proposer(Proposer(project, "best"), TEST[:3], stored=True)
    assert (scores.joint_goal_accuracy, world.decoded) == (1.0, [dialog.id for dialog in TEST[:3]])
    assert project.store.hypotheses.get(name, ids(TEST[:3])) == {}


def test_the_trackers_worker_keeps_the_head_of_the_queue_decoded(project, world):
    name = run(project, world).checkpoint
    for dialog in project.store.queue.head(8):
        save(project, ANSWERS[dialog.id])
    worker = SdmWorker(project, train=False)
    worker.take("decode", TRAIN[-1].id)
    worker.take("decode", "not stored")
    world.decoded.clear()
    while worker.step():
        pass
    wanted = ids([TRAIN[-1], *project.store.queue.head(24)])
    assert set(project.store.hypotheses.get(name, wanted)) == wanted
    assert (world.decoded[0], len(world.decoded)) == (TRAIN[-1].id, len(set(world.decoded)))
    assert project.store.runs.find(kind="sdm") == []


def test_a_refit_learns_from_hypotheses_stored_before_their_labels(project, world):
    run(project, world)
    worker, new = SdmWorker(project, train=True), toy_dialogs(43)[40:]
    for dialog in new:
        world.fits.clear()
        worker.step()
        assert world.fits == []
        save(project, dialog)
    worker.step()
    assert world.fits[0] == (ids(TRAIN[:43]), ids(new) | ids(d for d in TRAIN[:40] if is_holdout(d)))


def test_an_sdm_fitted_in_a_hurry_is_fitted_again(project, world):
    worker = SdmWorker(project, train=True)
    assert worker.step() and not worker.step()
    train_vls(project, LEARNERS["vls"], TrainingArguments(Budget.of(20)))
    hurried = serving(project)
    worker.step()
    assert serving(project).tracker != hurried.tracker
    assert served(project, "q") == hurried.models["q"]


def test_the_trackers_worker_reports_a_damaged_q_once(project, world):
    name = run(project, world).checkpoint
    (project.checkpoints / name / "q" / "model.json").unlink()
    project.store.hypotheses.drop()
    worker = SdmWorker(project, train=False)
    assert not worker.step() and not worker.step()
    [failure] = project.store.runs.find(kind="sdm")
    assert f"{name} is damaged" in failure.message
