from dataclasses import replace

import pytest

from tests.tiny import COLOUR, SIZE, toy_corpus
from turnwise.engine.vls.compact import decoding, response_retrieval
from turnwise.engine.vls.compact.bot import Bot
from turnwise.engine.vls.compact.response_retrieval import ResponseIndex
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.storage.records import ActKey, Dialog, Turn

DIALOGS, ONTOLOGY = toy_corpus(4, seed=3)
ASK, BYE = ActKey("bike", "request", "size"), ActKey("general", "bye", "")
OFFER, SERIAL = ActKey("bike", "offer", "name"), ActKey("bike", "inform", "serial")


@pytest.fixture(params=["recalling", "splicing"])
def model(request, trained, monkeypatch):
    if request.param == "splicing":
        without_acts = ResponseIndex(((), template) for _, template in trained.learner.p.phrasebook)
        monkeypatch.setattr(trained.learner.p, "phrasebook", without_acts)
    return trained.learner.p


def chat(bots, dialog):
    history = []
    for turn in dialog.turns:
        history.append(bots().reply(history, turn.user, ONTOLOGY))
    return history


def test_the_bot_tracks_looks_up_and_answers(model):
    first = Bot(model).reply([], "I want a red bike", ONTOLOGY)
    second = Bot(model).reply([first], "I need large", ONTOLOGY)
    assert (first.reply, first.matches, first.acts) == ("Which size?", 3, (ASK,))
    assert (second.state, second.matches) == ({COLOUR: "red", SIZE: "large"}, 1)
    assert (second.template, second.reply) == ("Try the [name], serial [serial].", "Try the Walnut, serial BK4156.")


def test_the_bot_answers_an_empty_message_after_a_chat_longer_than_its_window(model):
    history = [Bot(model).reply([], "I want a red bike", ONTOLOGY)]
    answered = Bot(model).reply(history * 100, "", ONTOLOGY)
    assert answered.reply
    assert answered.state[COLOUR] == "red"


def test_with_no_matching_entity_none_is_named(model):
    sold_out = replace(ONTOLOGY, tables={"bike": [row for row in ONTOLOGY.tables["bike"] if row["name"] != "Walnut"]})
    first = Bot(model).reply([], "I want a red bike", sold_out)
    second = Bot(model).reply([first], "I need large", sold_out)
    assert (second.matches, second.entities) == (0, ())
    assert second.reply
    assert "[" not in second.reply


def test_a_reply_streams_and_an_abandoned_stream_disturbs_no_other(model):
    bot = Bot(model)
    first = bot.reply([], "I want a red bike", ONTOLOGY)
    abandoned = bot.stream([first], "I need small", ONTOLOGY)
    next(abandoned)
    drafts = [draft.reply for draft in bot.stream([first], "I need large", ONTOLOGY)]
    assert (drafts[0], drafts[-1]) == ("", "Try the Walnut, serial BK4156.")
    assert len(set(drafts)) > 3
    assert all(drafts[-1].startswith(draft) for draft in drafts)


def test_kept_caches_batches_and_reading_anew_all_give_the_same_chat(unsure, monkeypatch):
    monkeypatch.setattr(unsure.learner.p.codec(ONTOLOGY), "window", 160)
    long = Dialog("long", tuple(turn for dialog in DIALOGS for turn in dialog.turns))
    dialogs, kept = [*DIALOGS[:2], long], unsure.bot()
    anew = [chat(unsure.bot, dialog) for dialog in dialogs]
    assert [chat(lambda: kept, dialog) for dialog in dialogs] == anew
    assert kept.converse(dialogs, ONTOLOGY) == anew


def test_a_kept_chat_is_not_read_again(trained, monkeypatch):
    def first_question(bot):
        asked, answer = [], decoding.answer_all
        spy = lambda network, questions: asked.extend(questions) or answer(network, questions)  # noqa: E731
        monkeypatch.setattr("turnwise.engine.vls.compact.bot.answer_all", spy)
        bot.reply(history, "Thanks", ONTOLOGY)
        return len(asked[0].tokens)

    kept = trained.bot()
    history = chat(lambda: kept, DIALOGS[0])
    assert first_question(kept) < first_question(trained.bot()) / 2


def test_end_to_end_it_reads_neither_the_labels_nor_the_answers(unsure):
    bare = [Dialog(dialog.id, tuple(Turn(turn.user, "A red Otter") for turn in dialog.turns)) for dialog in DIALOGS]
    assert unsure.bot().converse(bare, ONTOLOGY) == unsure.bot().converse(DIALOGS, ONTOLOGY)


def test_a_reply_is_worded_as_answers_with_its_acts_were(trained, monkeypatch):
    book = ResponseIndex([((ASK,), "And your size?"), ((BYE,), "Which size?")])
    monkeypatch.setattr(trained.learner.p, "phrasebook", book)
    assert trained.bot().reply([], "I want a red bike", ONTOLOGY).reply == "And your size?"


def test_with_no_shared_wording_the_bot_says_its_acts(trained, monkeypatch):
    monkeypatch.setattr(trained.learner.p, "phrasebook", ResponseIndex())
    first = trained.bot().reply([], "I want a red bike", ONTOLOGY)
    assert first.reply == "(request size)"
    assert "offer name Walnut" in trained.bot().reply([first], "I need large", ONTOLOGY).reply


def test_the_phrasebook_ranks_by_likeness_and_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(response_retrieval, "MOST_ANSWERS", 4)
    book = ResponseIndex([((ASK,), "oldest"), ((OFFER,), "less"), ((OFFER, SERIAL, BYE), "more"), ((), "no acts")])
    book.add([((SERIAL, OFFER), "same"), ((OFFER, SERIAL), "same")])
    assert [template for template, _ in book.recall([OFFER, SERIAL])] == ["same", "more", "less"]
    assert list(book.recall([ASK])) == list(book.recall([])) == []


def test_an_act_is_owed_until_its_placeholder_is_written(trained):
    tape = SequenceBuilder(trained.learner.p.codec(ONTOLOGY), "p")
    grammar = tape.open_turn("A bike", "")
    tape.write_changes(grammar, {})
    tape.write_acts(grammar, [OFFER, SERIAL])
    start = len(tape.tokens) - 1
    tape.write_reply("[name], [serial]")
    owed = [[slot for slot in ("name", "serial") if f"owed/slot/{slot}" in tag] for tag in tape.tags[start:]]
    assert owed == [["name", "serial"], ["serial"], ["serial"], [], []]
