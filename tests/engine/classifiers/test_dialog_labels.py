import random
from dataclasses import replace

import numpy as np
import pytest

from tests.engine.classifiers.support import TOPICS, chats, said, spoiled
from turnwise.engine.classifiers import dialog_labels
from turnwise.engine.classifiers.dialog_labels import LabelClassifier, guess_labels
from turnwise.storage.records import Provenance

BULK = Provenance("admin", "2026-01-01T00:00:00Z", bulk=("reason", "outcome"))


def best(guess):
    return max(guess.odds, key=guess.odds.get)


def accuracy(known, declared=None, name="reason", **options):
    tested = chats(80, seed=9)
    guesses = guess_labels(known, [each.without_labels() for each in tested], declared or {}, **options)
    return np.mean([best(own[name]) == each.labels[name] for each, own in zip(tested, guesses, strict=True)])


def test_unlabeled_dialogs_carry_one_label_across_its_cluster():
    labeled, unlabeled = chats(4), [each.without_labels() for each in chats(600, seed=1)]
    assert accuracy(labeled) < 0.9 < accuracy([*labeled, *unlabeled])


def test_a_label_that_cuts_across_the_clusters_is_learned_too():
    assert accuracy([*chats(20), *(each.without_labels() for each in chats(600, seed=1))], name="outcome") == 1


def test_with_vectors_a_name_finds_dialogs_that_share_no_word_with_it():
    names = dict(zip(["alpha", "beta", "gamma", "delta"], TOPICS.values(), strict=True))

    def embed(texts):
        counts = [[sum(word in text for word in (name, *own)) for name, own in names.items()] for text in texts]
        return np.array(counts, np.float32).reshape(-1, 4)

    guesses = guess_labels([], chats(4), {"reason": dict.fromkeys(names, "")}, embed)
    assert [best(own["reason"]) for own in guesses] == list(names)


def test_a_known_dialog_is_guessed_without_its_own_label():
    first, *rest = chats(40)
    wrong = replace(first, turns=(replace(first.turns[0], user="xylophone quartz"), *first.turns[1:]))
    as_labeled, as_mislabeled = (
        next(guess_labels([replace(wrong, labels={"reason": reason}), *rest], [wrong], {}))["reason"]
        for reason in ("lost_card", "loan")
    )
    assert best(as_labeled) == best(as_mislabeled) == "lost_card"
    assert as_mislabeled.odds["loan"] == pytest.approx(as_labeled.odds["loan"], abs=0.03)


def test_a_dialog_that_fits_no_value_is_the_most_novel():
    known = chats(45, reasons=["lost_card", "balance", "new_address"])
    novelty = [own["reason"].novelty for own in guess_labels(known, chats(40, seed=1), {})]
    assert min(novelty[3::4]) > max(novelty[0::4] + novelty[1::4] + novelty[2::4])


def test_the_odds_say_how_often_noisy_labels_agree():
    tested = spoiled(chats(400, seed=1), 0.4, seed=1)
    guesses = [own["reason"] for own in guess_labels(spoiled(chats(200), 0.4), tested, {})]
    right = np.mean([best(guess) == each.labels["reason"] for guess, each in zip(guesses, tested, strict=True)])
    assert np.mean([max(guess.odds.values()) for guess in guesses]) == pytest.approx(right, abs=0.06)
    assert right < 0.8


def test_bulk_labels_do_not_calibrate_nor_crowd_out_checked_ones():
    bulk = [replace(each, stamp=BULK) for each in chats(600)]
    model, _ = LabelClassifier.fit(bulk, {})
    assert tuple(model.labels["reason"].calibration) == dialog_labels.PRIOR
    checked = chats(8, seed=1)
    _, held_out = LabelClassifier.fit(random.Random(0).sample(bulk + checked, 608), {}, most=200)
    assert held_out.keys() >= {each.id for each in checked}


def test_past_its_limit_a_label_keeps_its_commonest_values(monkeypatch):
    monkeypatch.setattr(dialog_labels, "MAX_VALUES", 2)
    known = chats(13, reasons=["loan", "lost_card", "loan", "lost_card", "balance"])
    assert list(next(guess_labels(known, chats(1, seed=1), {"reason": {"a": ""}}))["reason"].odds) == [
        "loan",
        "lost_card",
    ]


def test_dialogs_without_text_and_labels_without_values_break_nothing():
    silent = replace(said("", " "), labels={"reason": "?"})
    assert list(guess_labels([silent], [said("")], {"mood": {}})) != [{}]
    assert list(guess_labels([said("hello")], [said("hi")], {"mood": {}})) == [{}]
