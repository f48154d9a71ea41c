import random
from dataclasses import replace

import pytest

from tests.engine.classifiers.support import TOPICS, chats, said, spoiled
from tests.support_log import support_log
from turnwise.engine.runtime.sdm_worker import DOUBT_BELOW
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Provenance, Turn, TurnHypotheses
from turnwise.storage.schema import Ontology, Schema

EMPTY = Ontology()


@pytest.fixture(scope="module")
def model():
    return Sdm.fit(chats(24), EMPTY)


def guesses(dialog):
    """A source that is sure of this dialog's labels."""
    turns = [TurnHypotheses({}, (), {}, {}, {}, dict.fromkeys(turn.intents, 1.0)) for turn in dialog.turns]
    return [*turns[:-1], replace(turns[-1], label_odds={"reason": {dialog.labels["reason"]: 1.0}})]


def mumbled(dialogs):
    """The dialogs with requests whose words say nothing."""
    return [replace(d, turns=(d.turns[0], replace(d.turns[1], user="help me"), *d.turns[2:])) for d in dialogs]


def test_it_proposes_each_turns_intents_and_on_the_last_turn_the_dialogs_labels(model):
    for dialog in chats(8, seed=1):
        proposals = model.propose(dialog.without_labels(), EMPTY)
        assert [proposal.intents for proposal in proposals] == [turn.intents for turn in dialog.turns]
        assert [proposal.labels for proposal in proposals] == [{}, {}, {}, dialog.labels]
        assert 0.9 < sum(proposals[-1].label_odds["reason"].values()) <= 1
        assert proposals[1].intent_confidence[dialog.labels["reason"]] > 0.5


def test_the_only_value_so_far_is_proposed_with_doubt_for_an_unlike_dialog():
    [proposal] = Sdm.fit(chats(1), EMPTY).propose(said("where can I park my bicycle"), EMPTY)
    assert 0 < proposal.label_odds["reason"]["lost_card"] < 0.5


def test_the_only_value_so_far_is_doubted_even_where_all_but_the_request_is_alike():
    first, other = support_log(("card", "address"), 1)
    model = Sdm.fit([replace(first, labels={"reason": "lost_card"})], EMPTY)
    assert model.propose(other, EMPTY)[-1].label_odds["reason"]["lost_card"] < DOUBT_BELOW


def test_a_request_in_the_middle_of_a_long_message_is_read(model):
    filler = "As discussed earlier. " * 100
    for dialog in chats(4, seed=1):
        greeting, request = dialog.without_labels().turns[:2]
        turns = greeting, replace(request, user=f"{filler}{request.user}. {filler}", system="")
        proposal, reason = model.propose(Dialog("long", turns), EMPTY)[1], dialog.labels["reason"]
        assert (proposal.intents, proposal.labels["reason"]) == ((reason,), reason)


def test_a_message_can_have_several_intents():
    def both(dialog, other):
        first, second = dialog.turns[1], other.turns[1]
        turn = Turn(f"{first.user} and {second.user}", "", intents=(*first.intents, *second.intents))
        return Dialog(f"both {dialog.id}", (turn,))

    single = chats(40)
    model = Sdm.fit([*single, *map(both, single[:20], single[1:])], EMPTY)
    [proposal] = model.propose(said("it is about card stolen wallet and it is about loan borrow mortgage"), EMPTY)
    assert proposal.intents == ("loan", "lost_card")


def test_a_turn_follows_the_labels_before_it_and_never_its_own():
    def call(number, first):
        return Dialog(str(number), (Turn("hm", "", intents=(first,)), Turn("yes", "", intents=(f"confirm {first}",))))

    model = Sdm.fit([call(number, "ab"[number % 2]) for number in range(40)], EMPTY)
    after_a, after_b = (model.propose(call("new", first), EMPTY) for first in "ab")
    assert (after_a[1].intents, after_b[1].intents) == (("confirm a",), ("confirm b",))
    assert after_a[0] == after_b[0]
    unaided = [model.propose(call("new", first), EMPTY, follow_labels=False) for first in "ab"]
    assert unaided[0] == unaided[1]


def test_a_name_with_no_labels_is_reached_through_its_description():
    described = "The customer wants to borrow, as with a mortgage"
    ontology = Ontology(Schema(intents={"loan": described}, labels={"reason": {"loan": described}}))
    model = Sdm.fit(chats(12, reasons=["lost_card", "balance", "new_address"]), ontology)
    proposals = model.propose(said("hello", "I want to borrow with a mortgage loan"), ontology)
    assert (proposals[1].intents, proposals[1].labels["reason"]) == (("loan",), "loan")


def test_it_reads_a_language_without_spaces():
    texts = {
        "card": ["我的银行卡丢了", "银行卡被偷了", "卡丢了请挂失"],
        "balance": ["我想查余额", "余额还有多少", "查一下账户余额"],
    }
    pairs = [(name, text) for name, own in texts.items() for text in own]
    dialogs = [Dialog(text, (Turn(text, "", intents=(name,)),), labels={"reason": name}) for name, text in pairs]
    [proposal] = Sdm.fit(dialogs, EMPTY).propose(said("请帮我看看余额"), EMPTY)
    assert (proposal.intents, proposal.labels) == (("balance",), {"reason": "balance"})


def test_a_checkpoint_proposes_the_same_and_holds_no_word_of_a_message(tmp_path):
    dialogs = mumbled(chats(24))
    model = Sdm.fit(dialogs, EMPTY, hypotheses={"good": {each.id: guesses(each) for each in dialogs}})
    model.save(tmp_path)
    [dialog] = chats(1, seed=1)
    offered = {"good": guesses(dialog)}
    assert Sdm.load(tmp_path).propose(dialog, EMPTY, hypotheses=offered) == model.propose(
        dialog, EMPTY, hypotheses=offered
    )
    assert not any(b"wonderful" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_good_source_is_trusted_after_twenty_dialogs_and_a_random_one_gets_no_weight():
    dialogs, tested = mumbled(chats(20)), mumbled(chats(8, seed=1))

    def at_random(dialog):
        draw = random.Random(dialog.id)
        turns = tuple(replace(turn, intents=(draw.choice(["greet", "close", *TOPICS]),)) for turn in dialog.turns)
        return guesses(replace(dialog, turns=turns, labels={"reason": draw.choice(list(TOPICS))}))

    good = {each.id: guesses(each) for each in spoiled(dialogs, 0.1)}
    model = Sdm.fit(dialogs, EMPTY, hypotheses={"good": good, "bad": {each.id: at_random(each) for each in dialogs}})
    for dialog in tested:
        proposals = model.propose(dialog, EMPTY, hypotheses={"good": guesses(dialog), "bad": at_random(dialog)})
        assert (proposals[1].intents, proposals[-1].labels) == (dialog.turns[1].intents, dialog.labels)
        assert proposals[-1].model == "good+sdm"
        assert model.propose(dialog, EMPTY, hypotheses={"bad": at_random(dialog)}) == model.propose(dialog, EMPTY)


def test_bulk_labels_train_but_earn_a_source_no_trust():
    stamp = Provenance("admin", "2026-01-01T00:00:00Z", bulk=("reason", "outcome"))
    dialogs = [replace(each.without_labels(), labels=each.labels, stamp=stamp) for each in chats(24)]
    sure = {each.id: guesses(each) for each in chats(24)}
    model = Sdm.fit(dialogs, EMPTY, hypotheses={"topics": sure})
    dialog, other = chats(2, seed=1)
    proposal = model.propose(dialog, EMPTY, hypotheses={"topics": guesses(other)})[-1]
    assert (proposal.labels["reason"], proposal.model) == (dialog.labels["reason"], "sdm")


def test_the_encoder_cannot_veto_an_intent_that_is_newer_than_it(model):
    [dialog] = chats(1, seed=1)
    trusting = Sdm.fit(chats(24), EMPTY, hypotheses={"encoder": {}})
    older = [TurnHypotheses({}, (), {}, {}, {}, {"greet": 0.001, "close": 0.001})] * 4
    proposal = trusting.propose(dialog, EMPTY, hypotheses={"encoder": older})[1]
    assert (proposal.intents, proposal.model) == (("lost_card",), "encoder+sdm")
