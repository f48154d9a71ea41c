"""The figures of the Metrics tab, from a real store and stand-in learners."""

import json
from dataclasses import replace

import pytest

from tests.engine.jobs.world import ANSWERS, DEV, TEST, TRAIN, run, serving, stand_in
from tests.projects import make_project, save
from tests.tiny import COLOUR, SIZE
from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.error_analysis import Case, confusions
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime import test_scoring
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.engine.runtime.status import JobStatus, engine_status
from turnwise.engine.serving.rollback import roll_back
from turnwise.storage.db.metrics import MOST_EVALUATIONS, Evaluation, SaveEvent
from turnwise.storage.names import Name
from turnwise.storage.records import Proposal, Slot
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.access import Actor
from turnwise.studio.services.metrics import HOUR, PACE_WINDOW, MetricsService, PaceCounter
from turnwise.studio.services.training import validation_curves
from turnwise.studio.web.tabs.metrics import breakdown, headline
from turnwise.studio.web.ui.views import ViewRequest

ADMIN = Actor("admin", "admin")


@pytest.fixture
def world(monkeypatch):
    return stand_in(monkeypatch)


@pytest.fixture
def project(tmp_path, world):
    with make_project(tmp_path, TRAIN[:3] + TRAIN[40:44] + DEV + TEST, queue={"order": "file"}) as project:
        yield project


def label(project, dialog, author="first", **details):
    details.setdefault("base_revision", project.store.dialogs.get(dialog.id).revision)
    project.store.revisions.save(dialog.id, ANSWERS[dialog.id].turns, author=author, **details)


def work(project):
    worker = SdmWorker(project, train=False)
    while worker.step():
        pass


def test_pace_counts_whole_labelings_and_the_work_left_counts_second_ones(project):
    service = MetricsService(project)
    project.store.overlap.choose(TeamSettings(twice=1))
    label(project, TRAIN[40], seconds=30)
    assert service.read(ADMIN).team.labeled == 1
    label(project, TRAIN[41], seconds=60)
    label(project, TRAIN[40], "second", seconds=90, base_revision=0, second=True)
    label(project, TRAIN[41], "First", seconds=5)
    label(project, TRAIN[40], "second", seconds=5, base_revision=0, second=True)
    metrics = service.read(ADMIN)
    assert {name: (pace.labeled, pace.corrections, pace.seconds_a_dialog) for name, pace in metrics.people.items()} == {
        "first": (2, 1, 45),
        "second": (1, 1, 90),
    }
    assert (metrics.team.last_hour, metrics.totals.unlabeled, metrics.seconds_of_work) == (3, 8, 60 * (2 * 8 + 1))
    own = service.read(Actor("Second", "annotator"))
    assert list(own.people) == ["second"]
    assert "About 17 min of work left, or 8 min each for 2 people" in str(headline.work_cards(own))


def test_pace_follows_the_latest_dialogs_and_the_progress_curve_stays_short():
    counter = PaceCounter()
    counter.add(SaveEvent(n, "first", 60.0 * n, 10.0 if n > 1000 - PACE_WINDOW else 99.0, True) for n in range(1, 1001))
    pace, curve = counter.team(now=60_000 + HOUR / 2), counter.progress(60)
    assert (pace.labeled, pace.last_hour, pace.seconds_a_dialog) == (1000, 30, 10)
    assert (50 < len(curve) <= 60, curve[-1], curve == sorted(curve)) == (True, (60_000, 1000), True)
    assert PaceCounter().progress(60) == []


def test_a_deleted_dialog_leaves_the_figures(project):
    service = MetricsService(project)
    for dialog in (TRAIN[40], TRAIN[41]):
        label(project, dialog, proposals=[Proposal({}, (), "sdm", 0.5)] * 3)
    label(project, TEST[-1], blind=True)
    refit_sdm(project, Budget())
    work(project)
    before = service.read(ADMIN)
    project.store.deletions.delete(project.store.deletions.targets([TRAIN[40].id, DEV[0].id, TEST[-1].id]))
    work(project)
    after = service.read(ADMIN)
    assert [(each.team.labeled, each.accepted.dialogs, each.evaluation.dialogs) for each in (before, after)] == [
        (3, 2, 4),
        (1, 1, 3),
    ]
    assert (DEV[0].id in str(before.validation), DEV[0].id in str(after.validation)) == (True, False)


def test_the_test_split_is_scored_with_the_models_in_use_and_again_when_those_change(project, world):
    service = MetricsService(project)
    label(project, TEST[-1], blind=True)
    label(project, TEST[-2], proposals=[Proposal({}, (), "sdm", 0.5)] * 3)
    work(project)
    assert service.read(ADMIN).evaluation is None

    # A dialog has 3 changes and 4 acts. This q_φ gets the first state right, and leaves 2 and 3 slots unset after it.
    run(project, world, skill=1)
    work(project)
    first = service.read(ADMIN).evaluation
    assert (first.edits_saved, first.dialogs, first.from_proposals) == (1 - 9 / 7, 5, 1)
    run(project, world, skill=3)
    assert not service.read(ADMIN).is_current
    work(project)
    metrics = service.read(ADMIN)
    assert (metrics.evaluation.edits_saved, metrics.is_current) == (1 - 4 / 7, True)
    assert "1 of them were labeled from proposals" in str(headline.lead(metrics))
    assert not any(TEST[-1].id in fitted | guessed for fitted, guessed in world.fits)


def test_a_figure_never_mixes_two_models(project, world, monkeypatch):
    monkeypatch.setattr(test_scoring, "STEP_SECONDS", 0)
    run(project, world, skill=1)
    scorer, first = (
        test_scoring.BlindScorer(project),
        serving(project),
    )
    scorer.step(first)
    run(project, world, skill=3)
    figures, more = set(), True
    while more:
        more = scorer.step(serving(project))
        figures |= {(each.model.partition("+")[0], each.edits_saved) for each in project.store.metrics.evaluations()}
    assert figures == {(first.sources["q"], 1 - 9 / 7), (serving(project).sources["q"], 1 - 4 / 7)}


def test_the_history_of_the_figure_stays_short_and_ends_with_the_latest(project):
    with project.store._database.writing():
        for labeled in [*range(1, 200), 7]:
            project.store.metrics.put_evaluation(Evaluation("sdm-1", 1, 0.0, labeled, 5, 0, 0.5, 0.4, 0.6))
    *earlier, latest = [each.labeled for each in project.store.metrics.evaluations()]
    assert (MOST_EVALUATIONS / 2 < len(earlier) < MOST_EVALUATIONS, earlier[-1], latest) == (True, 199, 7)


@pytest.mark.parametrize("job", ["sdm", "vls"])
def test_a_failed_run_is_shown_with_what_this_person_can_do(project, job):
    status = replace(engine_status(project), training=True)
    failed = replace(status, jobs={**status.jobs, job: JobStatus("failed", message="The disk is full.")})
    admin, annotator = (str(headline.training(failed, is_admin=is_admin)) for is_admin in (True, False))
    assert "Idle" in str(headline.training(status, is_admin=True)) and "Idle" not in admin + annotator
    assert "failed. The disk is full." in admin and "Try again in Train" in admin
    assert "failed." in annotator and "Ask an admin" in annotator and "button" not in annotator


def test_the_figures_describe_the_models_in_use_also_after_a_roll_back(project, world):
    def shown():
        metrics = service.read(ADMIN)
        wrong = sum(each.wrong for each in metrics.validation.accuracies if each.subject == COLOUR)
        return metrics.validation.run, wrong

    service = MetricsService(project)
    validated = run(project, world, skill=1).verdict.judged_dialogs
    run(project, world, skill=3)
    run(project, world, skill=0, loss=9.0)
    assert shown() == (2, 0)
    roll_back(project, 1, by="admin")
    assert shown() == (1, 2 * validated)
    assert serving(project).sources["q"] == "vls-1"


def test_sdm_alone_is_not_shown_as_the_two_together(project):
    refit_sdm(project, Budget())
    assert [model for model, points in validation_curves(ADMIN, project).items() if points] == ["sdm"]


def test_a_dialog_that_is_corrected_leaves_the_confusions(project):
    def listed():
        return {case.dialog.id for each in service.read(ADMIN).validation.confusions for case in each.cases}

    service = MetricsService(project)
    refit_sdm(project, Budget())
    before = listed()
    save(project, replace(DEV[0], turns=tuple(replace(turn, state={}) for turn in DEV[0].turns)))
    assert before - listed() == {DEV[0].id}


def test_the_tables_follow_a_rename_and_a_removal(project):
    def slots():
        return {each.subject for each in service.read(ADMIN).validation.accuracies if isinstance(each.subject, Slot)}

    service = MetricsService(project)
    refit_sdm(project, Budget())
    others = slots() - {COLOUR, SIZE}
    project.store.schema.rename(Name.of(COLOUR), Name("bike", None, "paint"), author="admin")
    project.store.schema.remove_name(Name.of(SIZE))
    assert slots() == others | {Slot("bike", "paint")}
    second = refit_sdm(project, Budget())
    assert (
        service.read(ADMIN).validation.dialogs == len(project.store.metrics.validation(2)) == second.judged_dialogs > 0
    )


def test_a_second_labeler_is_not_led_to_the_first_labels(project, monkeypatch):
    project.store.overlap.choose(TeamSettings(twice=1))
    label(project, DEV[-1])
    refit_sdm(project, Budget())
    validation = MetricsService(project).read(ADMIN).validation
    confusion = next(each for each in validation.confusions if DEV[-1].id in {case.dialog.id for case in each.cases})
    params = {
        "kind": "slots" if len(confusion.subject) == 2 else "acts",
        "confusion": json.dumps([confusion.subject, confusion.labeled, confusion.proposed]),
        "all_confusions": "on",
    }

    def drawn(who):
        actor = Actor(who, "annotator")
        return str(breakdown.mistakes(MetricsService(project).read(actor).validation, ViewRequest(actor, params)))

    assert (DEV[-1].id in drawn("first"), DEV[-1].id in drawn("second")) == (True, False)

    secret = Case(DEV[-1], 0, COLOUR, "crimson", "", "", None)
    validation = replace(validation, confusions=confusions([secret, replace(secret, dialog=DEV[0], labeled="teal")]))
    params = {}
    monkeypatch.setattr(MetricsService, "_validate", lambda *_: validation)
    assert "teal" in drawn("second") and "various" in drawn("first")
    validation = replace(validation, confusions=confusions([secret]))
    assert ("crimson" in drawn("first"), "crimson" in drawn("second")) == (True, False)


def test_long_curves_are_thinned_and_keep_both_ends(project):
    store = project.store
    number = store.runs.start("vls")
    with store._database.writing():
        for n in range(1, 201):
            store.runs.add_points(number, {"edits_saved/sdm": n, "loss/q": n % 2}, step=n, labeled=n + 4)
    curve, losses = store.runs.curve("edits_saved/sdm", most=20), store.runs.losses(number, most=20)
    assert (curve[0].labeled, curve[-1].labeled, 15 < len(curve) <= 21) == (5, 204, True)
    assert (losses[-1].step, 15 < len(losses) <= 21) == (200, True)
    assert all(0.3 < point.value < 0.7 for point in losses)
