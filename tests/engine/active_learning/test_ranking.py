import math
import random
from collections import Counter
from itertools import pairwise

import pytest

from tests.tiny import toy_corpus
from turnwise.engine.active_learning.ranking import MOST_TURNS, RANKED, SHORTLIST, Coverage, expected_edits, rank
from turnwise.storage.records import ActKey, Dialog, Proposal, Turn


def chat(name, *texts):
    return Dialog(name, tuple(Turn(text, "") for text in texts))


def babble(count, seed):
    rng = random.Random(seed)
    return [
        chat(f"{seed}-{n}", *(" ".join(rng.choices("abcdefghijk", k=5)) for _ in range(rng.randint(1, 4))))
        for n in range(count)
    ]


def sure(dialog, confidence=1.0):
    return [Proposal({}, (), "", confidence) for _ in dialog.turns]


@pytest.mark.parametrize("seed", range(5))
def test_each_pick_adds_the_most_to_the_objective(seed):
    def grams(dialog):
        return [gram for turn in dialog.turns for gram in {*turn.user.split(), *pairwise(turn.user.split())}]

    def worth(dialogs):
        counts = Counter(gram for dialog in dialogs for gram in grams(dialog))
        return sum(math.sqrt(having[gram] - 1) * count / (1 + count) for gram, count in counts.items())

    candidates, chosen = babble(12, seed), babble(2, seed + 100)
    having = Counter(gram for dialog in candidates + chosen for gram in set(grams(dialog)))
    factors = {place: 1 + place % 3 for place in range(2, 12)}
    for pick in Coverage(candidates, chosen).pick(factors, 20):
        gains = {n: factors[n] * (worth([*chosen, candidates[n]]) - worth(chosen)) for n in factors}
        assert gains[pick] == pytest.approx(max(gains.values()))
        chosen.append(candidates[pick])
        del factors[pick]
    assert not factors


def test_the_first_dialogs_are_unlike_each_other_and_unlike_what_is_known():
    topics = {"bike": "hire me a bike", "room": "one room for tonight", "fish": "is the fish fresh"}
    dialogs = [chat(f"{topic}{n}", f"{text} word{topic}{n}") for topic, text in topics.items() for n in range(4)]
    assert {id[:4] for id in rank(dialogs, [], None)[:3]} == set(topics)
    assert {id[:4] for id in rank(dialogs[1:], dialogs[:1], None)[:2]} == {"room", "fish"}


def test_doubt_brings_a_dialog_forward():
    dialogs = [chat("one", "a b", "c d"), chat("other", "c d", "a b")]
    for id in ("one", "other"):
        assert rank(dialogs, [], lambda dialog, id=id: sure(dialog, 0.5 if dialog.id == id else 1.0))[0] == id


@pytest.mark.parametrize("propose", [None, lambda dialog: sure(dialog, 0.5)])
def test_a_long_dialog_that_teaches_little_more_comes_after_a_short_one(propose):
    dialogs = [chat("long", "a b c d", "e", *["ok"] * 6), chat("short", "a b c d"), chat("other", "e", "f")]
    assert rank(dialogs, [], propose)[0] == "short"


def test_wording_at_the_end_of_a_long_message_counts():
    dialogs = [chat(name, f"{name * 9} " * 200 + end) for name, end in (("x", ""), ("y", "a b"), ("z", "a b"))]
    assert rank(dialogs, [], None)[0] == "y"


def test_expected_edits_count_doubt_about_acts_either_way():
    acts = {ActKey("a", "b"): 0.9, ActKey("a", "c"): 0.3}
    assert expected_edits([Proposal({}, (), "", 0.99, act_confidence=acts)] * 2) == pytest.approx(0.82, abs=0.001)
    assert math.isfinite(expected_edits([Proposal({}, (), "", 0.0)]))


def test_copies_come_last_and_dialogs_with_no_words_are_still_offered():
    dialogs = [chat("copy of known", "a b"), chat("one", "c d"), chat("copy", "c d"), chat("silent", "")]
    assert rank(dialogs, [chat("known", "a b")], sure) == ["one", "silent", "copy of known", "copy"]
    assert rank(dialogs[3:], [], sure) == ["silent"]
    assert rank([], dialogs, sure) == []


def test_the_model_sees_a_bounded_shortlist_and_no_labels():
    seen = []

    def propose(dialog):
        seen.append(dialog)
        return sure(dialog)

    dialogs = [*toy_corpus(50)[0], *babble(100, 0), chat("endless", *(d.turns[0].user for d in babble(500, 1)))]
    assert len(set(rank(dialogs, [], propose))) == RANKED
    assert len(seen) == SHORTLIST
    assert any(dialog.id.startswith("toy") for dialog in seen) and not any(dialog.has_labels for dialog in seen)
    seen.clear()
    assert len(rank(dialogs, [], propose, seconds=-1)) == RANKED and len(seen) == 1
    assert rank(dialogs[-1:], [], propose) == ["endless"] and len(seen[-1].turns) == MOST_TURNS


def test_of_wordy_dialogs_only_the_first_are_read(monkeypatch):
    monkeypatch.setattr("turnwise.engine.active_learning.ranking.POOL_CHARACTERS", 200_000)
    wordy = [chat(str(n), f"{n} {'a' * 5_000}") for n in range(40)]
    assert all(map(str.isdigit, rank([*wordy, *babble(20, 0)], [], None)))
    assert not all(map(str.isdigit, rank([*wordy[:39], *babble(20, 0)], [], None)))
