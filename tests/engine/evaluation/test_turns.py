from dataclasses import replace
from itertools import islice

import pytest

from tests.tiny import COLOUR, SIZE, toy_corpus
from turnwise.engine.evaluation.end_to_end.outputs import Output
from turnwise.engine.evaluation.end_to_end.scoring import choose_scorer
from turnwise.engine.evaluation.end_to_end.tallies import figures, total
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.entity_tables import read_tables
from turnwise.storage.records import Act, Dialog, Slot, Turn
from turnwise.storage.schema import Ontology

PRICE, RATING, NAME = (Slot("餐馆", name) for name in ("人均消费", "评分", "名称"))
ROWS = [("甲店", "60", "4.6"), ("乙店", "90", "4.0"), ("丙店", "0", "4.8")]
TABLES = Ontology(tables={"餐馆": [dict(zip(("名称", "人均消费", "评分"), row, strict=True)) for row in ROWS]})
OFFER = Turn("找个餐馆", "推荐甲店。", {PRICE: "50-100元"}, (Act("餐馆", "recommend", "名称", "甲店"),))


def score(turns, outputs, ontology=TABLES):
    return figures(total(choose_scorer([Dialog("1", tuple(turns))], ontology).tally([outputs])))


@pytest.mark.parametrize(
    ("response", "state", "match"),
    [
        ("推荐[名称]", {PRICE: "50-100元"}, 100),
        ("推荐[名称]", {PRICE: "80元以上"}, 100),
        ("推荐[名称]", {NAME: "乙店"}, 100),
        ("推荐[名称]", {PRICE: "100元以下"}, 0),
        ("推荐[名称]", {PRICE: "免费"}, 0),
        ("推荐[名称]", {RATING: "4.5分以上"}, 0),
        ("推荐[名称]", {PRICE: "200-300元"}, 0),
        ("推荐[名称]", {}, 0),
        ("好的", {PRICE: "50-100元"}, 0),
    ],
)
def test_match_needs_a_name_and_a_state_that_finds_only_what_the_user_asked_for(response, state, match):
    assert score([OFFER], [Output(response, state)])["match"] == match


def test_match_leaves_out_a_repeated_name_and_a_state_that_nothing_meets():
    right, silent = Output("[名称]", OFFER.state), Output("", {})
    assert score([OFFER, OFFER], [right, silent])["match"] == 100
    assert "match" not in score([replace(OFFER, user="甲店怎么样")], [right])
    assert "match" not in score([replace(OFFER, state={PRICE: "500元以上"})], [right])


def test_request_success_counts_each_slot_of_a_turn_once_and_no_yes_or_no():
    given = [("电话", "123"), ("周边景点", "东园"), ("周边景点", "西园"), ("设施-包间", "是")]
    facts = Turn("？", "电话123，近东园、西园。", OFFER.state, tuple(Act("餐馆", "inform", *pair) for pair in given))
    scores = score([OFFER, facts], [Output("[名称]，[电话]", OFFER.state), Output("[周边景点]", {})])
    assert scores["request_success"] == pytest.approx(100 * 2 / 3)
    assert scores["combined"] == pytest.approx(scores["bleu"] + (100 + 200 / 3) / 2)


def test_chinese_bleu_is_by_character_and_a_placeholder_is_one():
    turn = replace(OFFER, system="我推荐您去甲店")
    precisions = 5 / 6 * 4 / 5 * 3 / 4 * 2 / 3
    assert score([turn], [Output("他推荐您去[名称]", {})])["bleu"] == pytest.approx(100 * precisions**0.25)


def test_another_corpus_is_scored_by_the_column_that_its_acts_name_entities_by():
    [dialog], ontology = toy_corpus(1)
    texts = ["Which size?", "Try the [name], serial [serial].", "Goodbye."]
    gold = [Output(text, turn.state) for text, turn in zip(texts, dialog.turns, strict=True)]
    assert score(dialog.turns, gold, ontology)["combined"] == pytest.approx(200)
    vague = [Output(text, {slot: state[slot] for slot in state if slot != SIZE}) for text, state in gold]
    assert score(dialog.turns, vague, ontology)["match"] == 0


def test_a_value_is_replaced_only_as_whole_words():
    acts = (Act("bike", "inform", "count", "5"), Act("bike", "inform", "colour", "red"))
    turn = Turn("?", "5 Red ones, 15 tired ones", {COLOUR: "red"}, acts)
    scorer = choose_scorer([Dialog("1", (turn,))], Ontology())
    assert scorer.reference(turn) == "[count] [colour] ones, 15 tired ones"


def test_what_is_missing_costs_its_figures_with_a_warning(caplog):
    assert {"match", "combined", "request_success"} & score([OFFER], [], Ontology()).keys() == {"request_success"}
    assert "need entity tables" in caplog.text

    booking = Dialog("1", (Turn("Hi", "Which part of town?", {}),), meta={"goal": {"hotel": {"info": {"area": "x"}}}})
    scorer = choose_scorer([booking], Ontology())
    assert "no entity table for hotel" in caplog.text and not scorer.reads_templates
    scores = figures(total(scorer.tally([[Output("which part of town ?", {})]])))
    assert scores == pytest.approx({"bleu": 100, "joint_goal_accuracy": 1})


def test_crosswozs_own_answers_score_near_the_ceiling_and_wrong_states_or_silence_do_not(corpora):
    dialogs = list(islice(read_dialogs(corpora / "crosswoz" / "test.json.zip"), 40))
    scorer = choose_scorer(dialogs, Ontology(tables=read_tables(corpora / "crosswoz" / "db", [])))
    gold = [[Output(scorer.reference(turn), turn.state or {}) for turn in dialog.turns] for dialog in dialogs]
    astray = [[Output(text, gold[n - 1][-1].state) for text, _ in turns] for n, turns in enumerate(gold)]
    silent = [[Output("", state) for _, state in turns] for turns in gold]
    best, wrong, quiet = (figures(total(scorer.tally(outputs))) for outputs in (gold, astray, silent))
    assert best["match"] > 98 and best["request_success"] > 88
    assert wrong["match"] < 15 and quiet["combined"] == 0
