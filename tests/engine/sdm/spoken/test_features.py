import itertools
import math
import random

import numpy as np
import pytest

from tests.engine.sdm.spoken.calls import NO, ORIGIN, SEAT, TARGET, YES, act, call, calls, inform, turn
from turnwise.engine.research.speech_comparison.comparison import FAMILIES, NBEST_FEATURES, PAPER_FEATURES, RELATIONS
from turnwise.engine.sdm.spoken.corpus import CorpusBuilder, FeatureSet
from turnwise.engine.sdm.spoken.corpus_statistics import CorpusStatistics, DialogCounts
from turnwise.engine.sdm.spoken.model import STAY, carry, family_of
from turnwise.engine.sdm.spoken.observations import SlotValue
from turnwise.engine.sdm.spoken.tracker import training_corpus
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Act
from turnwise.storage.schema import Ontology

NOTHING = Lexicon(Ontology(), {})


def read(dialog, feature_set=PAPER_FEATURES, lexicon=NOTHING, statistics=None):
    builder = CorpusBuilder(feature_set)
    builder.add(dialog, lexicon, statistics or CorpusStatistics.gather([], []))
    return builder.build()


def named(corpus, matrix, row):
    return {name: value for name, value in zip(corpus.design.names, matrix.toarray()[row], strict=True) if value}


def last_rows(corpus):
    """The features of each value of the last node. None's are under None."""
    start = corpus.design.graph.nodes.starts[-1]
    values = [*corpus.values[start:-1], None]
    return {value: named(corpus, corpus.design.unary, row) for row, value in enumerate(values, start)}


def pairs(corpus):
    cells = enumerate(corpus.design.graph.cells)
    return {(corpus.values[a], corpus.values[b]): set(named(corpus, corpus.design.pairwise, n)) for n, (a, b) in cells}


def test_the_papers_features_by_hand():
    dialog = call(
        turn((0.35, inform(SEAT, "deck")), (0.25, inform(SEAT, "cabin")), acts=(act("confirm", SEAT, "cabin"),)),
        turn((0.32, NO, inform(SEAT, "deck")), (0.15, YES), acts=(act("implicit_confirm", SEAT, "deck"),)),
        turn(acts=(act("cannot_help", SEAT, "cabin"),)),
        turn(),
    )
    rows = last_rows(read(dialog, lexicon=Lexicon(Ontology(), {SEAT: {"deck": 3, "roof": 1}})))
    assert rows[""] == {"bias empty": 1}
    assert rows[None] == {"bias none": 1}
    assert rows["deck"] == pytest.approx(
        {"inform @3": 2, "impl_affirm": 1, "max_score @3": 1, "acc_score": 0.67, "prior @7": 1, "bias value": 1}
    )
    cabin = dict.fromkeys(("inform @2", "affirm @1", "negate @3", "max_score @2", "canthelp", "bias value"), 1)
    assert rows["cabin"] == pytest.approx(cabin | {"acc_score": 0.25 + 0.15 - 0.32})


def test_a_no_undoes_an_implicit_confirmation():
    dialog = call(turn(acts=(act("implicit_confirm", SEAT, "deck"),)), turn((0.9, NO)))
    assert "impl_affirm" not in last_rows(read(dialog))["deck"]


def test_a_label_that_was_never_observed_is_none():
    corpus = read(call(turn((0.6, inform(SEAT, "deck")), (0.4, inform(SEAT, "roof")), state={SEAT: "Roof"})))
    cut = read(
        call(turn((0.6, inform(SEAT, "deck")), (0.4, inform(SEAT, "roof")), state={SEAT: "Roof"})), FeatureSet(depth=1)
    )
    assert corpus.values[corpus.design.truth[0]] == "roof"
    assert (len(cut.values), cut.design.truth[0]) == (3, 2)


def test_without_the_words_family_the_users_words_count_for_nothing():
    lexicon = Lexicon(Ontology(), {SEAT: {"deck": 1, "cabin": 1}})
    mute, worded = (call(turn((0.5, inform(SEAT, "deck")), user=text)) for text in ("", "a cabin seat"))
    assert last_rows(read(mute, NBEST_FEATURES, lexicon)) == last_rows(read(worded, NBEST_FEATURES, lexicon))
    assert "words match" in last_rows(read(worded, FeatureSet(), lexicon))["cabin"]


def test_pairs_are_valid_by_the_table_or_by_what_the_system_offered():
    heard = call(turn((0.5, inform(ORIGIN, "cardiff"), inform(TARGET, "dunmore")), (0.5, inform(TARGET, "cardiff"))))
    table = Lexicon(Ontology(tables={"ferry": [{"origin": "Cardiff", "target": "Dunmore"}]}), {})
    assert pairs(read(heard, lexicon=table)) == {
        ("Cardiff", "Dunmore"): {"valid table True"},
        ("Cardiff", "cardiff"): {"valid table False", "same", "same origin|target"},
    }
    offer = Act("ferry", "offer", "name", "Puffin")
    offered = call(turn(acts=(offer, inform(ORIGIN, "cardiff"))), turn(acts=(offer, inform(TARGET, "dunmore"))))
    lexicon = Lexicon(Ontology(), {ORIGIN: {}, TARGET: {}})
    tally = DialogCounts.of(offered, lexicon)
    statistics = CorpusStatistics.gather([offered], [tally])
    for view, seen in ((statistics, True), (statistics.without(tally), False)):
        assert pairs(read(heard, PAPER_FEATURES, lexicon, view))["cardiff", "dunmore"] == {f"valid described {seen}"}


def test_a_phrase_announces_a_value_once_other_dialogs_show_it():
    dialog = call(turn(user="open air", state={SEAT: "deck"}))
    tally = DialogCounts.of(dialog, NOTHING)
    statistics = CorpusStatistics.gather([], [tally, tally])
    assert statistics.announced(["some", "air"]) == {SlotValue(SEAT, "deck"): pytest.approx(2 / 3)}
    assert statistics.without(tally).announced(["some", "air"]) == {}


def test_every_feature_is_named_for_its_family_so_that_ablations_remove_it():
    dialogs = calls(20, 0)
    corpus, _ = training_corpus(dialogs, Lexicon.build(Ontology(), dialogs), FeatureSet())
    assert {"words", "recency"} <= set(map(family_of, corpus.design.names)) <= {"bias", *FAMILIES, *RELATIONS}


@pytest.mark.parametrize("follow", [False, True])
def test_carried_beliefs_match_a_sum_over_all_histories(follow):
    heard = (("deck", None), ("cabin", {SEAT: "cabin"}), ("deck", None), ("roof", None))
    corpus = read(call(*(turn((0.6, inform(SEAT, value)), state=state) for value, state in heard)), FeatureSet())
    rng = random.Random(0)
    weights = {prefix + name: rng.gauss(0, 0.5) for name in corpus.design.names for prefix in ("", STAY)}
    enter, stay = (
        np.exp(corpus.design.unary @ [weights[p + name] for name in corpus.design.names]) for p in ("", STAY)
    )
    nodes = corpus.design.graph.nodes
    turns = [
        dict(zip([*corpus.values[start : start + size - 1], None], range(start, start + size), strict=True))
        for start, size in zip(nodes.starts, nodes.sizes, strict=True)
    ]

    def step(rows, old, new):
        odds = {value: (stay if value == old else enter)[row] for value, row in rows.items()}
        return odds[new] / sum(odds.values())

    first, rest = ("cabin", turns[2:]) if follow else ("", turns)
    expected = dict.fromkeys(turns[-1], 0.0)
    for history in itertools.product(*rest):
        expected[history[-1]] += math.prod(map(step, rest, (first, *history), history))
    assert carry(corpus, weights, follow_labels=follow)[nodes.starts[-1] :] == pytest.approx(list(expected.values()))
