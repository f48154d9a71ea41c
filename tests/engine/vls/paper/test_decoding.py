from dataclasses import replace

import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from tests.tiny import COLOUR, NAME, SIZE, toy_corpus
from turnwise.engine.vls.paper import decoding
from turnwise.engine.vls.paper.sequences import DecodedSpan
from turnwise.storage.records import Act, ActKey, Dialog, Slot, Turn
from turnwise.storage.schema import Ontology

DIALOGS, ONTOLOGY = toy_corpus(6)
UNEVEN = [replace(DIALOGS[0], turns=DIALOGS[0].turns[:2]), replace(DIALOGS[1], turns=DIALOGS[1].turns[1:2])]


@pytest.fixture(scope="module")
def llama(tmp_path_factory, paper_settings):
    """Rotary positions, grouped keys, more rows than its tokenizer has tokens, and a window that a dialog outruns."""
    folder, tokenizer = tmp_path_factory.mktemp("llama"), AutoTokenizer.from_pretrained(paper_settings.backbone)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(
        vocab_size=640, num_hidden_layers=2, max_position_embeddings=64, initializer_range=0.2, **sizes
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def written(tokens):
    return DecodedSpan(tokens, [0.5] * len(tokens))


def believed(notation, tokens):
    return {slot: value.value for slot, value in notation.read_belief(written(tokens)).items()}


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_each_batched_and_cached_token_is_what_plain_transformers_gives_alone(
    learner, learner_for, llama, architecture, monkeypatch
):
    learner = learner_for(backbone=llama) if architecture == "llama" else learner
    plain = type(learner.q.backbone)(type(learner.q.backbone.config)(**learner.q.backbone.config.to_dict())).eval()
    plain.load_state_dict(
        {name: each for name, each in learner.q.backbone.state_dict().items() if "lm_head" not in name}
    )
    cached, starts = decoding._next_tokens, set()

    @torch.no_grad()
    def checked(model, decoders):
        choices = cached(model, decoders)
        for decoder, (token, probs) in zip(decoders, choices, strict=True):
            window = decoder.tokens[-decoder.cache.length :]
            starts.add(len(decoder.tokens) - len(window))
            best = model.log_probs(plain(torch.tensor([window])).last_hidden_state[0, -1:])[0].max(dim=0)
            assert (token, probs) == (best.indices.item(), pytest.approx(best.values.exp().item(), rel=1e-3))
        return choices

    monkeypatch.setattr(decoding, "_next_tokens", checked)
    assert [len(each) for each in learner.inference().propose(UNEVEN, ONTOLOGY)] == [2, 1]
    assert (min(starts), max(starts) > 0) == (0, architecture == "llama")


def test_following_labels_reads_the_very_sequence_that_training_does(learner, monkeypatch):
    cached, seen = decoding._next_tokens, []
    monkeypatch.setattr(decoding, "_next_tokens", lambda q, decoders: seen.append(decoders[0]) or cached(q, decoders))
    learner.inference().propose(UNEVEN[:1], ONTOLOGY)
    assert seen[0].tokens == learner.layout(learner.spans(UNEVEN[0]), "q").tokens


def test_labels_survive_being_written_and_read_in_chinese_too(learner_for):
    state = {Slot("景点", "名称"): "故宫", Slot("景点", "门票"): "60元 以上", Slot("ride", "book day"): "Friday"}
    acts = (Act("景点", "Inform", "名称"), Act("景点", "Inform"), Act("景点", "Inform", "门票"), Act("", "bye"))
    dialog = Dialog("zh", (Turn("我想去故宫", "故宫的门票是60元。", state, acts),))
    learner = learner_for(([dialog], Ontology()))
    [turn], notation = learner.spans(dialog), learner.notation
    assert believed(notation, turn.tokens["b"]) == state
    assert set(notation.read_acts(written(turn.tokens["a"]))) == {act.key for act in acts}
    assert notation.read_reply(turn.tokens["r"]).startswith("[名称]的门票是")


def test_malformed_beliefs_and_acts_give_what_can_be_read(learner):
    notation, text = learner.notation, learner.notation.text
    bike, offer, *_ = notation.acts([ActKey("bike", "offer", "name")])
    assert believed(notation, [*text("size small"), bike, *text("oh colour red"), offer, *text("size large")]) == {
        COLOUR: "red"
    }
    assert believed(notation, [bike, *text("name the colour sizer size small"), bike, *text("name swift")]) == {
        NAME: "the colour sizer",
        SIZE: "small",
    }
    assert believed(notation, [bike, *text("colour")]) == {}
    acts = notation.read_acts(written([offer, *text("name"), bike, offer, *text("size oh name name")]))
    assert list(acts) == [ActKey("bike", "offer", "name")]


def test_a_users_text_cannot_spell_a_mark(learner):
    assert max(learner.notation.text("<eos_u> <sos_b> [bike] [name]")) < len(learner.q.tokenizer)
