"""The tracker with outside guesses: alone with them, and once labels show how far to trust each."""

import random
from dataclasses import replace

import pytest

from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Act, Dialog, Slot, Suggestion, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

CODE, COLOR = Slot("order", "code"), Slot("order", "color")
ONTOLOGY = Ontology(Schema({CODE: SlotSpec()}))
THANKS = Act("order", "thank")


def guessed(*turns):
    return Dialog("d", tuple(Turn("Hello", "Hi", suggestions=tuple(each)) for each in turns))


def test_with_no_labels_the_guesses_are_the_proposals_even_without_a_schema():
    offer = Act("order", "offer", "color", "red")
    first = Suggestion({COLOR: "red"}, (offer,), intents=("buy",), source="bot")
    second = Suggestion({CODE: "x1"}, (), intents=(), labels={"reason": "order"}, source="bot")
    one, two = Sdm.fit([], Ontology()).propose(guessed([first], [second]), Ontology())
    assert (one.state, one.acts, one.intents) == ({COLOR: "red"}, (offer,), ("buy",))
    assert (two.state, two.acts, two.intents, two.labels) == ({CODE: "x1"}, (), (), {"reason": "order"})


def test_a_correction_carries_on_past_the_guess_that_it_corrected():
    dialog = guessed(*([Suggestion(state, source="bot")] for state in ({COLOR: "red"}, {COLOR: "red", CODE: "x1"})))
    dialog = replace(dialog, turns=(replace(dialog.turns[0], state={COLOR: "blue"}), dialog.turns[1]))
    assert Sdm.fit([], ONTOLOGY).propose(dialog, ONTOLOGY)[1].state == {COLOR: "blue", CODE: "x1"}


def test_untested_sources_vote_and_one_that_is_silent_has_no_vote():
    states = ({COLOR: "red", CODE: "x1"}, {COLOR: "blue"}, {COLOR: "blue"}, None, None)
    dialog = guessed([Suggestion(state, source=str(number)) for number, state in enumerate(states)])
    assert Sdm.fit([], ONTOLOGY).propose(dialog, ONTOLOGY)[0].state == {COLOR: "blue"}


def riddles(count, seed, **sources):
    """Dialogs whose labels the text does not give away. Each source is right with its probability."""
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices("bdfgkpz", k=6))

    for number in range(count):
        words, acts = [word() for _ in range(3)], (THANKS,) * rng.randrange(2)
        state = {CODE: rng.choice(words)}
        suggestions = tuple(
            Suggestion(state, acts, source=name)
            if rng.random() < right
            else Suggestion({CODE: word()}, (THANKS,) * rng.randrange(2), source=name)
            for name, right in sources.items()
        )
        yield Dialog(f"{seed}-{number}", (Turn(" ".join(words), "OK", state, acts, suggestions=suggestions),))


def edits(model, dialogs):
    return sum((dialog_edits(each, model.propose(each, ONTOLOGY)) for each in dialogs), Edits())


def test_labels_show_which_source_to_trust():
    model = Sdm.fit(list(riddles(60, 0, good=0.9, random=0.0)), ONTOLOGY)
    alone = edits(model, riddles(60, 1))
    helped = edits(model, riddles(60, 1, good=0.9, random=0.0))
    assert alone.state > 30 and alone.acts > 15
    assert helped.state <= 12 and helped.acts <= 10


def test_a_source_that_is_useless_or_that_no_label_has_tested_changes_no_state():
    model = Sdm.fit(list(riddles(30, 0, random=0.0)), ONTOLOGY)
    for dialog in riddles(10, 1, random=0.0, untested=1.0):
        [with_them], [without] = (model.propose(each, ONTOLOGY) for each in (dialog, dialog.without_suggestions()))
        assert with_them.state == without.state


def test_a_useless_source_leaves_the_tracker_exactly_as_it_would_be_without():
    dialogs = [replace(each, turns=(replace(each.turns[0], acts=None),)) for each in riddles(30, 0, random=0.0)]
    with_it, without = (Sdm.fit(each, ONTOLOGY) for each in (dialogs, [*map(Dialog.without_suggestions, dialogs)]))
    for dialog in riddles(5, 1):
        assert with_it.propose(dialog, ONTOLOGY) == without.propose(dialog, ONTOLOGY)


def test_a_good_source_still_leads_after_the_first_label():
    model = Sdm.fit(list(riddles(1, 0, good=1.0)), ONTOLOGY)
    assert edits(model, riddles(20, 1, good=1.0)).state == 0


def test_a_trusted_source_may_fill_a_slot_that_the_schema_lacks_and_may_be_silent():
    model = Sdm.fit(list(riddles(20, 0, good=1.0)), ONTOLOGY)

    def propose(*suggestions):
        return model.propose(Dialog("d", (Turn("A teal one", "OK", suggestions=suggestions),)), ONTOLOGY)[0]

    assert propose(Suggestion({COLOR: "teal"}, source="good")).state == {COLOR: "teal"}
    assert replace(propose(Suggestion(source="good")), model="") == replace(propose(), model="")


def requests(count, seed):
    """Dialogs whose intent and reason only the source "good" knows."""
    rng, names = random.Random(seed), ["buy", "return", "track", "cancel"]
    for number in range(count):
        name, other = rng.choice(names), rng.choice(names)
        suggestions = tuple(
            Suggestion(intents=(guess,), labels={"reason": guess}, source=source)
            for source, guess in (("good", name), ("random", other))
        )
        turn = Turn("About my order", "OK", intents=(name,), suggestions=suggestions)
        yield Dialog(f"{seed}-{number}", (turn,), labels={"reason": name})


@pytest.mark.parametrize("labeled", [3, 30])
def test_intents_and_dialog_labels_follow_the_source_that_knows_them(labeled):
    dialogs = list(requests(labeled, 0))
    names = dict.fromkeys((dialog.labels["reason"] for dialog in dialogs), "")
    ontology = Ontology(Schema(intents=names, labels={"reason": names}))
    model = Sdm.fit(dialogs, ontology)
    for dialog in requests(20, 1):
        [proposal] = model.propose(dialog.without_labels(), ontology)
        assert (proposal.intents, proposal.labels) == (dialog.turns[0].intents, dialog.labels)
