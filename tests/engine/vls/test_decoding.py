from dataclasses import replace

import pytest
import torch
from transformers import AutoModel, LlamaConfig, LlamaModel

from tests.tiny import COLOUR, NAME, toy_corpus
from turnwise.engine.evaluation.labels import count_edits
from turnwise.engine.vls import backbone
from turnwise.engine.vls.backbone import ATTENTION, Cache, Segment, run_packed
from turnwise.engine.vls.compact import decoding
from turnwise.engine.vls.compact.inference import read_dialog
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.storage.records import Act, Dialog, Slot, Turn
from turnwise.storage.schema import SlotSpec

DIALOGS, ONTOLOGY = toy_corpus(12, seed=3)
LONG = Dialog("long", tuple(turn for dialog in DIALOGS for turn in dialog.turns))


def flat_odds(guesses):
    return {
        (number, turn, key): odds
        for number, dialog in enumerate(guesses)
        for turn, guess in enumerate(dialog)
        for key, odds in (*guess.slot_odds.items(), *guess.act_odds.items())
        if odds > 0.01
    }


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_packed_and_cached_passes_equal_the_stock_model(family, settings, tmp_path):
    folder = settings.backbone
    if family == "llama":
        sizes = {"hidden_size": 48, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
        LlamaModel(LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes)).save_pretrained(folder := tmp_path)
    stock, packed = AutoModel.from_pretrained(folder), AutoModel.from_pretrained(folder, attn_implementation=ATTENTION)
    first, second = torch.randn(300, 48, generator=torch.Generator().manual_seed(0)).split([293, 7])
    expected = torch.cat([stock(inputs_embeds=each[None]).last_hidden_state[0] for each in (first, second)])
    whole = run_packed(packed, torch.cat([first, second]), [Segment(293), Segment(7)])
    cache = Cache()
    with torch.no_grad():
        pieces = [run_packed(packed, piece, [Segment(len(piece), cache)]) for piece in first.split([4, 1, 288])]
    torch.testing.assert_close(whole, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(torch.cat(pieces), expected[:293], atol=1e-4, rtol=1e-4)


def test_rows_in_bf16_share_a_few_lengths_and_the_filler_changes_no_state_or_gradient(settings, monkeypatch):
    model = AutoModel.from_pretrained(settings.backbone, attn_implementation=ATTENTION)
    inputs, weights = torch.randn(2, 70, 48, generator=torch.Generator().manual_seed(0))
    lengths = []
    model.register_forward_hook(lambda _, __, output: lengths.append(output.last_hidden_state.shape[1]))

    def states_and_gradients(*, bf16=True, cache=None):
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=bf16):
            states = run_packed(model, inputs, [Segment(63, cache), Segment(7)])
        return states, *torch.autograd.grad((states * weights).sum(), [*model.h.parameters(), model.wpe.weight])

    filled = states_and_gradients()
    states_and_gradients(bf16=False)
    states_and_gradients(cache=Cache())
    monkeypatch.setattr(backbone, "ROW_STEP", 1)
    bare = states_and_gradients()
    assert lengths == [128, 70, 70, 70]
    for ours, expected in zip(filled, bare, strict=True):
        assert (ours - expected).norm() <= 0.01 * expected.norm()


@pytest.mark.parametrize("follow_labels", [False, True])
def test_batched_cached_decoding_equals_recomputing_each_step(unsure, monkeypatch, follow_labels):
    dialogs = [*DIALOGS[:3], LONG]
    cached = unsure.inference().guess(dialogs, ONTOLOGY, follow_labels=follow_labels)
    ask = decoding.DecoderState.ask

    def ask_afresh(cursor, *question):
        cursor.__init__(cursor.tape)
        return ask(cursor, *question)

    monkeypatch.setattr(decoding.DecoderState, "ask", ask_afresh)
    monkeypatch.setattr(decoding, "WIDTH", 1)
    afresh = unsure.inference().guess(dialogs, ONTOLOGY, follow_labels=follow_labels)
    assert [(g.changes, g.acts) for each in cached for g in each] == [(g.changes, g.acts) for e in afresh for g in e]
    assert flat_odds(cached) == pytest.approx(flat_odds(afresh), abs=1e-4)


def test_q_learns_to_label_new_dialogs(trained):
    edits = count_edits(DIALOGS, trained.inference().propose(DIALOGS, ONTOLOGY))
    assert (edits.state, edits.acts) == (0, 0)


def test_a_proposal_sees_neither_its_own_label_nor_later_turns(unsure):
    first, second, third = DIALOGS[0].turns
    altered = Dialog("d", (first, replace(second, state={NAME: "Lark"}, acts=()), replace(third, user="No, a red one")))
    plain, other = (
        unsure.inference().guess([dialog], ONTOLOGY, follow_labels=True)[0] for dialog in (DIALOGS[0], altered)
    )
    assert plain[:2] == other[:2]
    assert plain[2] != other[2]


def test_a_long_dialog_is_read_in_windows_that_open_with_the_whole_state(trained):
    codec = trained.learner.q.codec(ONTOLOGY)
    tape = SequenceBuilder(codec, "q")
    decoding.run_all(trained.learner.q.network, [read_dialog(tape, LONG, follow_labels=True)])
    assert len(tape.segments) > 1
    assert max(segment.length for segment in tape.segments) <= codec.window
    opening = tape.tokens[tape.windows[1] : tape.windows[1] + 16]
    assert COLOUR.name in [token.slot for token in opening if not isinstance(token, int)]


def test_odd_text_and_unknown_labels_are_decoded(trained):
    turns = (
        Turn("", ""),
        Turn("İ 😡 我要红色 " * 5_000, "[name] <|endoftext|>", {Slot("new", "x"): "y"}, (Act("new", "wave"),)),
        Turn("A blue bike, please", "Which size?"),
    )
    [proposals] = trained.inference().propose([Dialog("odd", turns)], ONTOLOGY)
    assert len(proposals) == 3
    assert proposals[2].state[Slot("new", "x")] == "y"


def test_a_value_that_no_label_had_is_copied_from_the_schema(trained):
    slots = {**ONTOLOGY.schema.slots, COLOUR: SlotSpec(values=("mauve",))}
    ontology = replace(ONTOLOGY, schema=replace(ONTOLOGY.schema, slots=slots))
    [[guess]] = trained.inference().guess([Dialog("d", (Turn("I want a mauve bike", "Which size?"),))], ontology)
    assert guess.changes == {COLOUR: "mauve"}
