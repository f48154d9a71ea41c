import pytest

from tests.projects import make_project, save, toy_dialogs, write_dialogs
from turnwise.engine.active_learning.ranking import RANKED
from turnwise.engine.jobs.hypotheses import AHEAD
from turnwise.engine.runtime import sdm_worker
from turnwise.engine.runtime.sdm_worker import Ranker, SdmWorker
from turnwise.engine.serving.checkpoints import Serving
from turnwise.engine.serving.model_cache import Models
from turnwise.storage.importing import import_files
from turnwise.storage.records import TurnHypotheses

ANSWERS = {dialog.id: dialog for dialog in toy_dialogs(90)}
HELD_OUT = [*toy_dialogs(4, 4, split="dev", seed=1), *toy_dialogs(4, 4, split="test", seed=2)]


@pytest.fixture
def project(tmp_path):
    with make_project(tmp_path, [*toy_dialogs(10, 80), *HELD_OUT], queue={"order": "informative"}) as project:
        yield project


@pytest.fixture
def calls(monkeypatch):
    """What each ranking was given: the ids of its candidates and known dialogs, and whether it had a model."""
    calls, rank = [], sdm_worker.rank

    def spy(candidates, known, propose, **options):
        calls.append(({d.id for d in candidates}, {d.id for d in known}, propose is not None))
        return rank(candidates, known, propose, **options)

    monkeypatch.setattr(sdm_worker, "rank", spy)
    return calls


def test_the_worker_ranks_training_dialogs_alone_after_each_refit(project, calls):
    store, worker = project.store, SdmWorker(project, train=True)
    opened = store.queue.lease_next("ann").stored.dialog.id
    assert worker.step() and not worker.step()
    assert calls == [(set(list(ANSWERS)[10:]) - {opened}, {*list(ANSWERS)[:10], opened}, True)]
    assert [dialog.id for dialog in store.queue.head(5)] == [opened, *store.queue.ranking()[:4]]
    for id in store.queue.ranking()[:3]:
        assert not worker.step()
        save(project, ANSWERS[id])
    assert worker.step() and len(calls) == 2 and len(store.queue.ranking()) == RANKED


def test_with_no_model_it_ranks_again_when_the_ranking_runs_low_or_dialogs_arrive(project, calls, tmp_path):
    store, worker = project.store, SdmWorker(project, train=False)
    worker.step()
    for id in store.queue.ranking()[: RANKED - AHEAD + 1]:
        assert not worker.step()
        save(project, ANSWERS[id])
    assert worker.step() and len(store.queue.ranking()) == RANKED
    import_files(project, [write_dialogs(tmp_path / "more.jsonl", toy_dialogs(0, 1, seed=3))])
    assert worker.step() and "toy-3-0" in calls[-1][0]
    assert [had_model for *_, had_model in calls] == [False] * 3


def test_nothing_is_ranked_until_the_order_asks_for_it(project):
    worker = SdmWorker(project, train=False)
    project.store.queue.choose_order("random")
    assert not worker.step()
    project.store.queue.choose_order("informative")
    assert worker.step() and project.store.queue.ranking()


def test_a_large_project_is_ranked_a_pool_at_a_time_and_decoded_dialogs_keep_their_places(project, calls, monkeypatch):
    monkeypatch.setattr(sdm_worker, "POOL", 40)
    store, serving = project.store, Serving().with_models(q="vls-1")
    ranking = Ranker(project, Models(project).tracker)
    ranking.step(serving)
    decoded = store.queue.ranking()[::-5]
    store.queue.put_ranking(decoded)
    store.hypotheses.put("vls-1", dict.fromkeys(decoded, [TurnHypotheses({}, (), {}, {}, {})] * 3))
    save(project, ANSWERS["toy-0-0"])
    assert ranking.step(serving.with_models(sdm="sdm-that-is-gone"))
    assert store.queue.ranking()[: len(decoded)] == decoded and len(store.queue.ranking()) > RANKED
    (first, _, _), (second, known, _) = calls
    assert len(first) == 40 and len(second) <= 40 and second - first and set(decoded) <= known


def test_a_ranked_dialog_may_be_deleted_while_the_next_ranking_is_made(project, monkeypatch):
    store = project.store
    store.queue.put_ranking(ranked := list(ANSWERS)[10:13])
    store.deletions.delete(store.deletions.targets(ranked[:1]))
    with monkeypatch.context() as patch:
        patch.setattr(store.queue, "ranking", lambda: ranked)
        assert SdmWorker(project, train=False).step()
    assert len(store.queue.ranking()) > len(ranked) and ranked[0] not in store.queue.ranking()
