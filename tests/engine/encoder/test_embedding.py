import random
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import RobertaConfig, RobertaModel

from tests.projects import make_project, toy_dialogs
from tests.tiny import tiny_encoder
from turnwise.engine.encoder.embedding import ENGLISH, MULTILINGUAL, Encoder, NoEncoder, choose_encoder
from turnwise.engine.encoder.transformer import CONTEXT, WINDOW, load_pretrained, windows
from turnwise.engine.runtime.backups import back_up
from turnwise.engine.runtime.deletion import delete
from turnwise.storage.vectors import VectorCache

TEXTS = ["I want a red bike", "", "Which size?", "I want a red bike", "zebra 42, [SEP] 你好 😀", "Make it small"]


def plain_states(folder, text):
    model, tokenizer = load_pretrained(folder)
    with torch.no_grad():
        return model(**tokenizer(text, split_special_tokens=True, return_tensors="pt")).last_hidden_state[0].numpy()


def cosines(ours, theirs):
    return (ours * theirs).sum(-1) / np.linalg.norm(ours, axis=-1) / np.linalg.norm(theirs, axis=-1)


@pytest.mark.parametrize("name", [None, pytest.param(ENGLISH, marks=[pytest.mark.slow, pytest.mark.hub])])
def test_vectors_are_those_of_the_model_run_plainly_on_each_text(name):
    encoder = Encoder(name or tiny_encoder())
    for text, sentence, tokens in zip(TEXTS, encoder.sentences(TEXTS), encoder.tokens(TEXTS), strict=True):
        states = plain_states(encoder.folder, text)
        assert cosines(sentence, states.mean(axis=0)) > 0.999
        assert np.linalg.norm(sentence) == pytest.approx(1, abs=0.002)
        assert (cosines(tokens.vectors[:, -1], states[1:-1]) > 0.99).all()
        assert "".join(text[start:end] for start, end in tokens.offsets) == text.replace(" ", "")


def test_another_architecture_is_read_without_packing_and_pooled_as_its_folder_says(tmp_path):
    _, tokenizer = load_pretrained(Path(tiny_encoder()))
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(vocab_size=len(tokenizer), pad_token_id=0, **sizes)).save_pretrained(tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    firsts = np.stack([plain_states(tmp_path, text)[0] for text in TEXTS])
    assert (cosines(Encoder(str(tmp_path)).sentences(TEXTS), firsts) > 0.999).all()


def test_windows_own_each_token_once_and_give_it_context():
    _, tokenizer = load_pretrained(Path(tiny_encoder()))
    rng = random.Random(0)
    for length in [0, 1, *range(WINDOW - 4, WINDOW + 2), *rng.sample(range(900), 20)]:
        text = " ".join(rng.choices(["red", "bike", "size"], k=length))
        cut = windows(tokenizer, [text])
        assert [id for window in cut for id in window.ids[window.own]] == tokenizer(text)["input_ids"][1:-1]
        assert [text[start:end] for window in cut for start, end in window.offsets] == text.split()
        assert all(len(window.ids) <= WINDOW for window in cut)
        assert all(window.own.start > CONTEXT for window in cut[1:])
        assert all(len(window.ids) - window.own.stop > CONTEXT for window in cut[:-1])


def test_the_end_of_a_long_text_counts():
    first, second = Encoder(tiny_encoder()).sentences(["red " * 700 + end * 100 for end in ("bike ", "size ")])
    assert np.abs(first - second).max() > 0.005


def test_cached_vectors_need_no_model(tmp_path):
    vectors = Encoder(tiny_encoder(), VectorCache(tmp_path)).sentences(TEXTS)
    again = Encoder(tiny_encoder(), VectorCache(tmp_path))
    assert (again.sentences(TEXTS[::-1]) == vectors[::-1]).all()
    assert "transformer" not in vars(again)


def test_a_damaged_cache_is_an_empty_one(tmp_path):
    vectors = Encoder(tiny_encoder(), VectorCache(tmp_path)).sentences(TEXTS)
    (tmp_path / "cache" / "vectors.db").write_text("not a database" * 100)
    assert (Encoder(tiny_encoder(), VectorCache(tmp_path)).sentences(TEXTS) == vectors).all()


def test_backups_skip_the_cache_and_a_deletion_clears_it_for_good(tmp_path):
    with make_project(tmp_path, toy_dialogs(0, 3)) as project:
        earlier = VectorCache(project.path)
        earlier.put("encoder", {"secret": b"1"})
        assert earlier.get("encoder", ["secret", "other"]) == {"secret": b"1"}
        assert not list(back_up(project).path.rglob("vectors*"))
        delete(project, project.store.deletions.targets(["toy-0-0"]))
        later = VectorCache(project.path)
        earlier.put("encoder", {"secret": b"1"})
        later.put("encoder", {"other": b"2"})
        assert later.get("encoder", ["secret", "other"]) == {"other": b"2"}


def test_missing_or_broken_weights_say_what_is_needed(tmp_path):
    for name in (ENGLISH, "not a/valid/name", str(tmp_path)):
        with pytest.raises(NoEncoder, match="Connect to the Hugging Face hub once"):
            Encoder(name)
    for file in ("model.safetensors", "config.json", "tokenizer.json"):
        (tmp_path / file).write_text("{")
    with pytest.raises(NoEncoder):
        Encoder(str(tmp_path)).sentences(["hello"])


def test_the_encoder_follows_the_language_unless_one_is_named():
    english = ["hi", "I lost my card yesterday", "Maria Gonzalez", "4417 1234", "ok thanks"] * 40
    german = ["Hallo", "Ich habe gestern meine Karte verloren", "danke"] * 40
    assert choose_encoder("auto", english) == choose_encoder("auto", []) == choose_encoder("auto", ["12"]) == ENGLISH
    assert choose_encoder("auto", german) == choose_encoder("auto", english + german) == MULTILINGUAL
    assert choose_encoder("auto", ["我想订一家酒店"]) == MULTILINGUAL
    assert choose_encoder("my/model", german) == "my/model"
