from dataclasses import replace

import pytest

from tests.tiny import toy_corpus
from turnwise.engine.evaluation.labels import Edits
from turnwise.engine.research.simulation import annotator
from turnwise.engine.research.simulation.annotator import Corpus, Stage, advance
from turnwise.engine.research.simulation.curves import Cost, Scored, common_target, cost_to_reach, curves
from turnwise.storage.records import Act, Slot
from turnwise.storage.schema import Ontology, SlotSpec

DIALOGS, ONTOLOGY = toy_corpus(45)
CORPUS = Corpus(tuple(DIALOGS[:40]), tuple(DIALOGS[40:]), Ontology(tables=ONTOLOGY.tables), ONTOLOGY.schema)
SECRET = Slot("hidden", "secret")


def test_hidden_labels_reach_neither_the_choice_nor_the_model(monkeypatch):
    _, start = advance(CORPUS, Stage("informative", 0), 4)
    score, stage = advance(CORPUS, start, 12)

    def spoiled(dialog):
        turns = (replace(turn, state={SECRET: turn.user}, acts=(Act("hidden", "tell"),)) for turn in dialog.turns)
        return dialog if dialog.id in start.labeled else replace(dialog, turns=tuple(turns))

    def fit(dialogs, ontology, **options):
        assert [dialog.id for dialog in dialogs] == list(start.labeled) and "hidden" not in repr(ontology)
        return real_fit(dialogs, ontology, **options)

    real_fit = annotator.Sdm.fit
    monkeypatch.setattr(annotator.Sdm, "fit", fit)
    described = replace(
        ONTOLOGY.schema,
        slots={**ONTOLOGY.schema.slots, SECRET: SlotSpec()},
        acts=(Act("hidden", "tell").key,),
        roles={"tell": "hidden"},
    )
    other = replace(CORPUS, pool=tuple(map(spoiled, CORPUS.pool)), described=described)
    assert advance(other, Stage("informative", 0), 4)[1] == start
    other_score, other_stage = advance(other, start, 12)
    assert (other_score, other_stage.labeled) == (score, stage.labeled)
    assert other_stage.spent.total > stage.spent.total


def test_labels_cost_a_blank_editors_edits_until_there_is_a_model():
    score, stage = advance(CORPUS, Stage("file", 0), 10)
    assert (score, stage.labeled) == (None, tuple(dialog.id for dialog in DIALOGS[:10]))
    assert (stage.turns, stage.spent) == (30, Edits(30, 30, 40, 40))
    first, second, third = DIALOGS[0].turns
    gap = replace(CORPUS, pool=(replace(DIALOGS[0], turns=(first, replace(second, state=None), third)),))
    assert advance(gap, Stage("file", 0), 1)[1].spent == Edits(3, 3, 4, 4)
    score, stage = advance(CORPUS, stage, 20)
    assert score.saved > 0.8 and stage.spent.blank_acts == 80 and stage.spent.total < 85


@pytest.mark.parametrize("order", ["informative", "random"])
def test_an_order_offers_every_dialog_once_and_follows_its_seed(order):
    first, again, other = (advance(CORPUS, Stage(order, seed), 40)[1].labeled for seed in (0, 0, 1))
    assert sorted(first) == sorted(dialog.id for dialog in CORPUS.pool)
    assert first == again != other


def test_the_cost_to_reach_a_figure_lies_on_the_mean_curve():
    def scored(seed, size, edits):
        return Scored(Stage("a", seed, ("",) * size, 7 * size, Edits(size, 2 * size)), Edits(edits, 100))

    curve = curves([scored(0, 20, 30), scored(0, 10, 70), scored(1, 10, 50), scored(1, 20, 10)])["a"]
    assert [point.edits_saved for point in curve] == pytest.approx([0.4, 0.8])
    assert curve[0].by_seed == pytest.approx((0.3, 0.5))
    assert list(vars(cost_to_reach(curve, 0.5)).values()) == pytest.approx([12.5, 87.5, 12.5, 25, 100])
    assert cost_to_reach(curve, 0.1) == Cost(10, 70, 10, 20, 80)
    assert common_target([curve, curve[:1]]) == pytest.approx(0.4)
    assert cost_to_reach(curve, 0.81) is None and cost_to_reach(curve, None) is None
