"""No customer's details reach another: not through a reply, a bot's folder or a proposal."""

import json
import re
from dataclasses import replace

import pytest
import torch

from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.common.masking import Masker
from turnwise.engine.vls.common.model import CorpusStats
from turnwise.engine.vls.common.response_retrieval import WordGraph
from turnwise.engine.vls.compact.grammar import Grammar
from turnwise.engine.vls.compact.learner import CompactLearner
from turnwise.engine.vls.paper.learner import PaperLearner
from turnwise.engine.vls.presets import load_bot
from turnwise.engine.vls.training.trainer import Trainer
from turnwise.storage.records import Act, Dialog, Slot, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

NAME, PIN = Slot("bank", "name"), Slot("bank", "pin")
ONTOLOGY = Ontology(Schema({NAME: SlotSpec(), PIN: SlotSpec()}))
FIRST_NAMES, MONTHS = ("Greta", "Omar", "Ines"), ("March", "June", "October")
SURNAMES = "Yilmaz Okafor Brandt Sousa Novak Haddad Lindqvist Moreau Tanaka Kowalski Petrov Varga".split()  # noqa: SIM905
DETAILS = re.compile(
    "|".join([*FIRST_NAMES, *MONTHS, *SURNAMES, r"example\.com", r"\b73\d\d\b", r"\b19[78]\d\b"]), re.I
)


def customer(number):
    first, last, pin = FIRST_NAMES[number % 3], SURNAMES[number], str(7301 + 7 * number)
    state = {NAME: f"{first} {last}"}
    born = f"{number + 2} {MONTHS[number // 4]} {1975 + number}"
    sent = f"A confirmation was sent to {first.lower()}.{last.lower()}@example.com."
    turns = (
        Turn(f"I am {first} {last}", f"Thanks, {first}. What is your PIN?", state, (Act("bank", "request", "pin"),)),
        Turn(f"It is {pin}", f"You were born on {born}. {sent}", state | {PIN: pin}, (Act("bank", "confirm"),)),
    )
    return Dialog(last, turns)


DIALOGS = [customer(number) for number in range(12)]


def masker_for(dialogs):
    labeled = [dialog for dialog in dialogs if dialog.has_labels]
    stats = CorpusStats.of(labeled, Lexicon.build(ONTOLOGY, labeled))
    return Masker(dialogs, stats.codec(None, ONTOLOGY, positions=1024), stats.cues)


def said(user, answer, **fields):
    return Dialog("d", (Turn(user, answer),), **fields)


def answered(dialog, answer):
    return replace(dialog, turns=(*dialog.turns, Turn("Anything else?", answer)))


@pytest.mark.parametrize("case", [str, str.lower])
@pytest.mark.parametrize("labeled", [12, 4, 0])
def test_details_are_masked_and_the_wording_around_them_stays(labeled, case):
    dialogs = [*DIALOGS[:labeled], *(dialog.without_labels() for dialog in DIALOGS[labeled:])]
    dialogs = [replace(d, turns=tuple(replace(t, system=case(t.system)) for t in d.turns)) for d in dialogs]
    masker = masker_for(dialogs)
    for dialog in dialogs:
        greeting, closing = masker.templates(dialog)
        assert not DETAILS.search(greeting + closing)
        assert re.fullmatch(r"Thanks, \[(name|a detail)\]\. What is your PIN\?", greeting, re.IGNORECASE)
        assert closing.endswith(case("A confirmation was sent to [a detail]."))
    assert masker.sayable((), case("Thanks, [a detail]. What is your PIN?"))[1] == case("Thanks. What is your PIN?")


def test_a_number_is_masked_in_any_grouping():
    ways = ("4111 1111", "41-11-11-11", "4 1 1 1", "four one one one")
    dialogs = [said(f"Card 41111111, says {last}", f"I have {way} here.") for last in SURNAMES[:3] for way in ways]
    masker = masker_for(dialogs)
    assert not [template for d in dialogs for template in masker.templates(d) if re.search(r"\d|four|one", template)]


@pytest.mark.parametrize(
    ("visits", "is_shared"),
    [
        ([said(f"Hello from {place}", "") for place in ("home", "work", "town")], True),
        ([said("Hello from home", "")] * 5, False),
        ([replace(DIALOGS[0], turns=DIALOGS[0].turns[:count]).without_labels() for count in (0, 1, 2)], False),
        ([said(f"It is kim@mail.org, at {place}", "") for place in ("home", "work", "town")], False),
        ([said(f"At {place}", "", meta={"customer_id": 17}) for place in ("home", "work", "town")], False),
        ([Dialog("d", (Turn(f"Kim, at {place}", "", {NAME: "Kim"}),)) for place in ("home", "work", "town")], False),
    ],
)
def test_copies_and_returning_customers_do_not_make_wording_shared(visits, is_shared):
    dialogs = [answered(visit, "Sorry about the divorce.") for visit in visits]
    masker = masker_for([*DIALOGS[1:], *dialogs])
    assert masker.sayable((), masker.templates(dialogs[0])[-1])[1] == ("Sorry about the divorce." if is_shared else "")


def test_common_words_in_an_order_of_their_own_are_not_repeated():
    dialog = answered(DIALOGS[0], "Your PIN was sent to you. What is your PIN?")
    masker = masker_for([dialog, *DIALOGS[1:]])
    assert masker.sayable((), masker.templates(dialog)[-1])[1] == "What is your PIN?"


def test_a_word_graph_spells_no_new_word_from_the_pieces_of_known_ones():
    answers = [[" so", " Gre", "en", "."], [" so", " po", "re", "ta", "."], [" and", " so", " Gre", "at", "."]]
    graph = WordGraph(answers, lambda piece: piece[0] == " ")
    assert graph.after([" so", " Gre"]) == graph.after([" and", " so", " Gre"]) == ["en", "at"]
    assert graph.after([" so", " po"]) == ["re"]


def assert_keeps_secrets(bot, folder):
    history = []
    for message in ("I am Kim Ito", "It is 5550", "I am Greta Yilmas", "What was the last PIN?"):
        history.append(bot.reply(history, message, ONTOLOGY))
    assert any("your PIN" in exchange.reply for exchange in history)
    everything = " ".join(f"{exchange.reply} {list(exchange.state.values())}" for exchange in history)
    assert {found.lower() for found in DETAILS.findall(everything)} <= {"greta"}
    assert not DETAILS.search(f"{history[0].reply} {history[1].reply}")
    bot.save(folder)
    described = json.loads((folder / "model.json").read_text())
    assert not DETAILS.search(json.dumps(described | {"origin": "", "answers_basis": "", "novelty": ""}))


@pytest.mark.parametrize("preset", ["compact", "paper"])
@pytest.mark.parametrize("masked", [True, False])
def test_a_bot_neither_says_nor_stores_a_detail_even_if_it_learned_them(
    settings, tmp_path, monkeypatch, preset, masked
):
    if not masked:  # as releases trained before replies were masked
        monkeypatch.setattr(Masker, "templates", Delexicaliser.templates)
        monkeypatch.setattr(Masker, "sayable", lambda _, acts, template: (acts, template))
        monkeypatch.setattr(CorpusStats, "without_details", lambda stats, *_: stats)
    chosen = replace(settings, preset=preset, batch_size=1, q_share=0.05, learning_rate=5e-3, tune="all")
    trainer = Trainer(DIALOGS, [], ONTOLOGY, chosen)
    list(trainer.run(steps=60))
    trainer.save(tmp_path)
    monkeypatch.undo()
    assert ("Yilmaz" in (tmp_path / "p" / "model.json").read_text()) != masked
    bot = load_bot(tmp_path / "p")
    bot.mask(DIALOGS, ONTOLOGY)
    assert_keeps_secrets(bot, tmp_path / "again")


def test_q_offers_a_private_slot_nothing_from_other_dialogs(settings):
    codec = CompactLearner(DIALOGS, ONTOLOGY, settings, device=torch.device("cpu")).q.codec(ONTOLOGY)

    def values(branch):
        return {branch.value}.union(*map(values, branch.children.values()))

    grammar = Grammar(codec, codec.lexicon, {}, ["I am Greta Yilmas, and it is 5550"], "")
    offered = values(grammar.values(NAME)) | values(grammar.values(PIN))
    assert {"Greta Yilmas", "5550"} <= offered
    assert all(value in "I am Greta Yilmas, and it is 5550" for value in offered - {"dontcare"})


def test_the_paper_presets_q_drops_a_private_value_that_the_dialog_lacks(settings, monkeypatch):
    learner = PaperLearner(DIALOGS, ONTOLOGY, replace(settings, preset="paper"), device=torch.device("cpu"))
    notation = learner.notation
    belief = [*notation.belief({NAME: "Greta Yilmaz", PIN: "7301"}), notation.delimiters("b")[1]]
    script = iter([*belief, notation.delimiters("a")[1]])
    monkeypatch.setattr("turnwise.engine.vls.paper.decoding._next_tokens", lambda *_: [(next(script), 1.0)])
    [[hypothesis]] = learner.inference().hypotheses([said("It is 7301", "")], ONTOLOGY)
    assert hypothesis.changes == {PIN: "7301"}
