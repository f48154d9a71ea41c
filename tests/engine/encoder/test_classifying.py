from dataclasses import replace

import pytest

from tests.engine.classifiers.support import chats
from tests.engine.sdm import ferries
from tests.tiny import tiny_encoder
from turnwise.engine.budget import Budget
from turnwise.engine.encoder import classifying
from turnwise.engine.encoder.acts import head as act_head
from turnwise.engine.encoder.acts.head import ActHead
from turnwise.engine.encoder.classifying import IntentHead, LabelHead
from turnwise.engine.encoder.embedding import Encoder
from turnwise.storage.records import SILENT, Act, ActKey, Dialog, Turn
from turnwise.storage.schema import Ontology, Schema

EMPTY = Ontology()


@pytest.fixture(scope="module")
def encoder():
    return Encoder(str(tiny_encoder()))


def fit(kind, dialogs, encoder, ontology=EMPTY, unlabeled=()):
    return kind.fit(dialogs, unlabeled, ontology, encoder, budget=Budget(), seed=0)


def reloaded(head, folder):
    head.save(folder / "head")
    return type(head).load(folder / "head")


def answer(identifier, text, *acts):
    return Dialog(identifier, (Turn("hello", text, {}, tuple(Act(*act) for act in acts)),))


@pytest.mark.parametrize("kind", [IntentHead, LabelHead, ActHead])
def test_a_head_with_no_labels_of_its_kind_is_not_made(kind, encoder):
    assert fit(kind, [each.without_labels() for each in chats(4)], encoder) is None


def test_the_intent_head_is_out_of_fold_on_its_own_dialogs(encoder, tmp_path):
    first, *rest = chats(24)
    odd = replace(first, turns=(replace(first.turns[0], user="xylophone quartz", intents=("close",)), *first.turns[1:]))
    unlabeled = [each.without_labels() for each in chats(200, seed=2)]
    head, held_out = fit(IntentHead, [odd, *rest], encoder, unlabeled=unlabeled)
    [seen, new] = reloaded(head, tmp_path).hypotheses([odd, *chats(1, seed=1)], EMPTY, encoder)
    assert held_out[0][0].intent_odds["close"] < 0.5 < seen[0].intent_odds["close"]
    proposed = [[name for name, odds in turn.intent_odds.items() if odds > 0.5] for turn in new]
    assert proposed == [["greet"], ["lost_card"], [], ["close"]]


def test_the_label_head_answers_on_the_last_turn_also_for_dialogs_without_the_label(encoder, tmp_path):
    dialogs = [*chats(24), *(replace(each, labels=None) for each in chats(4, seed=1))]
    head, held_out = fit(LabelHead, dialogs, encoder)
    assert reloaded(head, tmp_path).hypotheses(dialogs[24:], EMPTY, encoder) == head.hypotheses(
        dialogs[24:], EMPTY, encoder
    )
    for turns, dialog in zip(held_out[24:], chats(4, seed=1), strict=True):
        assert [bool(turn.label_odds) for turn in turns] == [False, False, False, True]
        assert turns[-1].label_odds["outcome"][dialog.labels["outcome"]] > 0.5


@pytest.mark.parametrize("kind", [IntentHead, LabelHead])
def test_out_of_time_a_head_learns_from_the_first_dialogs_and_is_silent_on_the_rest(kind, encoder, monkeypatch):
    monkeypatch.setattr(classifying, "MIN_DIALOGS", 8)
    _, held_out = kind.fit(chats(30), [], EMPTY, encoder, budget=Budget(0.0), seed=0)
    assert held_out[0][-1] != SILENT
    assert held_out[-1] == [SILENT] * 4


@pytest.mark.parametrize("kind", [IntentHead, LabelHead])
def test_a_head_needs_only_declared_names(kind, encoder):
    ontology = Ontology(Schema(intents={"greet": ""}, labels={"reason": {"loan": "", "balance": ""}}))
    head, held_out = fit(kind, [], encoder, ontology)
    assert held_out == []
    assert head.hypotheses(chats(1), ontology, encoder)[0][-1] != SILENT


def test_the_act_head_learns_the_acts_and_survives_a_checkpoint(encoder, tmp_path):
    head, held_out = fit(ActHead, ferries.corpus(12), encoder, ferries.ONTOLOGY)
    new = ferries.corpus(3, seed=1)
    decoded = reloaded(head, tmp_path).hypotheses([each.without_labels() for each in new], ferries.ONTOLOGY, encoder)
    for dialog, turns in zip([*ferries.corpus(12), *new], [*held_out, *decoded], strict=True):
        assert [turn.acts for turn in turns] == [tuple(act.key for act in turn.acts) for turn in dialog.turns]
    [[silence]] = head.hypotheses([answer("empty", "")], ferries.ONTOLOGY, encoder)
    assert all(0 <= odds <= 1 for odds in silence.act_odds.values())
    assert head.hypotheses([answer("long", "One moment. " * 200)], ferries.ONTOLOGY, encoder) == [[SILENT]]


def test_the_act_head_considers_a_verb_and_a_slot_that_no_label_has_joined(encoder):
    def told(number):
        day, port = ferries.DAYS[number % 4], ferries.PORTS[number % 6]
        return [
            answer(f"a{number}", f"It sails on {day}.", ("ferry", "inform", "day", day)),
            answer(f"b{number}", f"It sails to {port}.", ("ferry", "inform", "port", port)),
            answer(f"c{number}", f"I have booked you on {day}.", ("ferry", "book", "day", day)),
        ]

    head, _ = fit(ActHead, [each for number in range(8) for each in told(number)], encoder, ferries.ONTOLOGY)
    [[turn]] = head.hypotheses([answer("new", "I have booked you to Oban.")], ferries.ONTOLOGY, encoder)
    assert ActKey("ferry", "book", "port") in turn.act_odds


def test_the_act_head_is_silent_on_turns_that_it_had_no_room_for(encoder, monkeypatch):
    monkeypatch.setattr(act_head, "MAX_SENTENCES", 10)
    _, held_out = fit(ActHead, ferries.corpus(34), encoder)
    assert [all(turn.act_odds for turn in turns) for turns in held_out] == [True] * 32 + [False] * 2
