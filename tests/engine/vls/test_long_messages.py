"""A long message is read whole, in windows."""

import random
from dataclasses import replace

import pytest
import torch

from tests.tiny import COLOUR, SIZE, toy_corpus
from turnwise.engine.vls.common.examples import split_for_training
from turnwise.engine.vls.common.inference import decode_in_windows
from turnwise.engine.vls.paper import decoding
from turnwise.engine.vls.paper.learner import PaperLearner
from turnwise.storage.records import Act, Dialog, Turn, TurnHypotheses

DIALOGS, ONTOLOGY = toy_corpus(6)
FILLER = "Do you have a bike? " * 60
ASK = (Act("bike", "request", "size"),)


@pytest.fixture(scope="module")
def codec(trained):
    return trained.learner.q.codec(ONTOLOGY)


@pytest.mark.parametrize("parts", [["bike ", "red ", "Swift. ", "\n\n  "], ["x", "y"], ["红", "车", "。", "🚲"]])
def test_windows_hold_the_whole_message_and_each_is_read_whole(codec, parts):
    text = "".join(random.Random(0).choices(parts, k=1_500))
    whole, end = " ".join(text.split()), 0
    windows = codec.windows(text)
    for window in windows:
        assert codec.length(window) < codec.max_message
        start = whole.rfind(window, 0, end + 1 + len(window))
        assert 0 <= start <= end + 1
        end = start + len(window)
    assert (len(windows) > 3, end) == (True, len(whole))


def test_a_value_across_a_cut_is_whole_in_one_window(codec):
    for before in range(70, 100):
        assert any("red Swift" in window for window in codec.windows(f"{'bike ' * before}red Swift{' bike' * 50}"))


def test_a_late_value_is_proposed_and_believed(trained):
    message = f"{FILLER}I want a red bike"
    [[proposal]] = trained.inference().propose([Dialog("d", (Turn(message, "Which size?"),))], ONTOLOGY)
    assert proposal.state[COLOUR] == "red"
    assert trained.bot().reply([], f"{FILLER}I want a blue bike", ONTOLOGY).state[COLOUR] == "blue"


def test_the_paper_preset_reads_a_messages_end(settings, monkeypatch):
    learner = PaperLearner(DIALOGS, ONTOLOGY, replace(settings, preset="paper"), device=torch.device("cpu"))
    decoders, choose = [], decoding._next_tokens
    monkeypatch.setattr(decoding, "_next_tokens", lambda model, asked: decoders.extend(asked) or choose(model, asked))
    [red], message = learner.notation.text("red"), f"{FILLER}I want a red bike"
    [[_]] = learner.inference().hypotheses([Dialog("d", (Turn(message, ""),))], ONTOLOGY)
    assert red in decoders[-1].tokens
    learner.bot().reply([], message, ONTOLOGY)
    assert red in decoders[-1].tokens


def test_training_puts_each_change_in_the_window_that_says_it(codec):
    state = {COLOUR: "red", SIZE: "small"}
    turn = Turn(f"A small one. {FILLER}Make it red. {FILLER}", "Which size?", state, ASK)
    turns = split_for_training(Dialog("d", (turn,)), codec).turns
    red = next(at for at, part in enumerate(turns) if "red" in part.user)
    assert 0 < red < len(turns) - 1
    assert [part.state for part in turns] == [{SIZE: "small"}] * red + [state] * (len(turns) - red)
    assert [(part.system, part.acts) for part in turns] == [("", None)] * (len(turns) - 1) + [("Which size?", ASK)]


def test_no_window_is_guessed_from_its_own_turns_label_and_the_later_value_wins(codec):
    def decode(dialogs):
        [turns] = [dialog.turns for dialog in dialogs]
        assert [turn.state for turn in turns[:-1]] == [None] * (len(turns) - 1)
        colours = ["red"] * (len(turns) - 1) + ["blue"]
        return [[TurnHypotheses({COLOUR: each}, (), {COLOUR: 0.9}, {COLOUR: {each: 1.0}}, {}) for each in colours]]

    dialog = Dialog("d", (Turn(FILLER, FILLER, {COLOUR: "green"}),))
    [[merged]] = decode_in_windows([dialog], codec, decode, follow_labels=True)
    assert (merged.changes, merged.value_odds) == ({COLOUR: "blue"}, {COLOUR: {"blue": 1.0}})
