import math
import random
from dataclasses import replace

import pytest
import torch

from tests.tiny import tiny_encoder
from turnwise.engine.budget import Budget
from turnwise.engine.encoder.embedding import Encoder
from turnwise.engine.encoder.spans import network, tagger
from turnwise.engine.encoder.spans.reading import Reader
from turnwise.engine.encoder.spans.tagger import SpanTagger
from turnwise.storage.records import Dialog, Slot, Turn
from turnwise.storage.schema import Ontology

NAME, PIN, CARD = Slot("bank", "name"), Slot("bank", "pin"), Slot("bank", "card")


def visit(number):
    """The two numbers look alike, so only the dialog so far tells which is which."""
    rng = random.Random(number)
    name = " ".join("".join(rng.choice("bdgkz") + rng.choice("aeiou") for _ in range(3)) for _ in range(2))
    pin, card = (str(rng.randrange(1000, 9999)) for _ in range(2))
    state = {NAME: name, PIN: pin, CARD: card}
    texts = (rng.choice(["my name is {}", "{}", "this is {} thanks"]).format(name), pin, card, "thank you")
    turns = (Turn(text, "", dict(list(state.items())[: index + 1])) for index, text in enumerate(texts))
    return Dialog(str(number), tuple(turns))


def fit(dialogs, budget=None, steps=40):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tagger, "FOLDS", 2)
        patch.setattr(tagger, "MOST_STEPS", steps)
        return SpanTagger.fit(dialogs, [], Ontology(), Encoder(tiny_encoder()), budget=budget or Budget(), seed=0)


def decode(head, *dialogs):
    return head.hypotheses([each.without_labels() for each in dialogs], Ontology(), Encoder(tiny_encoder()))


def said(*messages):
    return Dialog("new", tuple(Turn(message, "") for message in messages))


@pytest.fixture(scope="module")
def head():
    return fit([visit(number) for number in range(24)], steps=80)[0]


def test_values_never_seen_go_to_their_slots(head):
    for dialog in map(visit, range(100, 105)):
        [turns] = decode(head, dialog)
        assert [turn.changes for turn in turns] == [*(dict([pair]) for pair in dialog.turns[-1].state.items()), {}]


def test_every_value_that_is_offered_is_a_quotation_from_its_turn(head):
    dialog = said("my name is", "", " \n", "\u200b", "我叫王伟 🙂", "[SEP] 12 34")
    [turns] = decode(head, dialog)
    offered = [
        (value, turn.user)
        for turn, own in zip(dialog.turns, turns, strict=True)
        for values in own.value_odds.values()
        for value in values
    ]
    assert offered
    assert all(value in message for value, message in offered)
    assert all(turn.slot_odds.keys() == {NAME, PIN, CARD} for turn in turns)


def test_a_value_at_the_end_of_a_long_message_is_found(head):
    [[turn]] = decode(head, said("thank you very much. " * 200 + "\n\nmy name is kazobi dugezo"))
    assert "kazobi dugezo" in turn.value_odds[NAME]


def test_a_dialog_is_decoded_alike_alone_in_company_and_after_loading(head, tmp_path):
    head.save(tmp_path / "spans")
    [alone], [_, loaded] = decode(head, visit(50)), decode(SpanTagger.load(tmp_path / "spans"), visit(51), visit(50))
    for ours, theirs in zip(alone, loaded, strict=True):
        assert (ours.changes, ours.slot_odds) == (theirs.changes, pytest.approx(theirs.slot_odds, abs=0.02))


def test_a_dialogs_own_labels_do_not_reach_its_out_of_fold_hypotheses():
    dialogs = [visit(number) for number in range(6)]
    swapped = {NAME: NAME, PIN: CARD, CARD: PIN}
    turns = (replace(turn, state={swapped[slot]: v for slot, v in turn.state.items()}) for turn in dialogs[0].turns)
    (_, before), (_, after) = (
        fit(dialogs, steps=5),
        fit([replace(dialogs[0], turns=tuple(turns)), *dialogs[1:]], steps=5),
    )
    assert before[0] == after[0]
    assert before[1] != after[1]


def test_there_is_no_tagger_without_a_labeled_value_that_the_user_said():
    assert fit([Dialog("d", (Turn("the usual", "", {PIN: "1234"}), Turn("1234", "", intents=("give",))))]) is None


@pytest.mark.parametrize(("count", "budget"), [(1, Budget()), (8, Budget.of(0))])
def test_one_dialog_or_no_time_still_gives_hypotheses_for_every_turn(count, budget):
    _, out_of_fold = fit([visit(number) for number in range(count)], budget, steps=2)
    assert [len(turns) for turns in out_of_fold] == [4] * count


def test_the_loss_is_that_of_each_slots_softmax_worked_out_span_by_span():
    encoder, slots = Encoder(tiny_encoder()), [CARD, NAME, PIN]
    state = {NAME: "bo kim", PIN: "19:00"}
    turns = Turn("bo kim, yes bo kim", "When?", {NAME: "bo kim"}), Turn("bo kim at 7 pm", "", state)
    dialog = Dialog("d", turns)
    [read] = tagger._read([dialog], Reader.fit([dialog], encoder, 3), encoder)
    examples, net = list(tagger._examples(dialog, read, slots)), network.SpanNetwork(3).eval().requires_grad_(False)
    for weights in (net.from_state, net.from_own_state, net.from_context):
        weights.normal_(std=0.1)
    # The second turn repeats the name, which may be picked or not. None stands for no span.
    right = [{CARD: [None], NAME: ["bo kim"], PIN: [None]}, {CARD: [None], NAME: ["bo kim", None], PIN: ["7 pm"]}]
    expected = 0.0
    for example, answers in zip(examples, right, strict=True):
        scores = net(network.Batch([example.passage], [example.context])) + example.state @ net.state_weights()
        for slot, column in zip(slots, scores.T.tolist(), strict=True):
            odds = [(None, 1.0), *((example.passage.quote(span), math.exp(each)) for span, each in enumerate(column))]
            expected -= math.log(sum(p for quote, p in odds if quote in answers[slot]) / sum(p for _, p in odds))
    with torch.no_grad():
        assert network.loss(net, examples).item() == pytest.approx(expected / 2, rel=1e-4)
