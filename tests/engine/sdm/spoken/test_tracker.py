import json
import time
from dataclasses import replace

import pytest

from tests.engine.sdm.spoken.calls import NO, ORIGIN, SEAT, TARGET, YES, act, call, calls, inform, turn
from turnwise.engine.sdm.spoken import hypotheses, tracker
from turnwise.engine.sdm.spoken.observations import MAX_ENTRIES, probabilities
from turnwise.engine.sdm.spoken.tracker import SpokenTracker
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Act, Slot, Turn
from turnwise.storage.schema import Ontology, Schema, SlotSpec

TRAINING, UNSEEN = calls(120, seed=0), calls(40, seed=1)
LEXICON, NOTHING = Lexicon.build(Ontology(), TRAINING), Lexicon(Ontology(), {})
UNTRAINED = SpokenTracker.fit([], NOTHING)
ASK_SEAT, CHECK_DECK = (act("request", SEAT),), (act("confirm", SEAT, "deck"),)


@pytest.fixture(scope="module")
def trained():
    return SpokenTracker.fit(TRAINING, LEXICON)


def final(*turns, model=UNTRAINED, lexicon=NOTHING, follow=False):
    return model.track(call(*turns), lexicon, follow_labels=follow)[-1].states[0][0]


def accuracy(model, dialogs):
    right = [
        tracked.states[0][0] == labeled.state
        for dialog, labels in zip(dialogs, UNSEEN, strict=True)
        for tracked, labeled in zip(model.track(dialog, LEXICON, follow_labels=False), labels.turns, strict=True)
    ]
    return sum(right) / len(right)


@pytest.mark.parametrize(
    ("turns", "state"),
    [
        ([turn((0.8, inform(SEAT, "Deck")), (0.2, inform(SEAT, "cabin")))], {SEAT: "Deck"}),
        ([turn((0.05, inform(SEAT, "deck")))], {}),
        ([turn((0.9, inform(SEAT, "deck"))), turn(), turn((0.9, inform(SEAT, "cabin"))), turn()], {SEAT: "cabin"}),
        ([turn(acts=CHECK_DECK), turn((0.9, YES))], {SEAT: "deck"}),
        ([turn((0.4, inform(SEAT, "deck")), acts=CHECK_DECK), turn((1, NO))], {}),
        ([turn((0.9, inform(SEAT, "deck"))), turn((1, Act("ferry", "restart")))], {}),
        ([turn(acts=ASK_SEAT), turn((0.9, Act("ferry", "inform", "it", "dontcare")))], {SEAT: "dontcare"}),
        ([turn(acts=ASK_SEAT), turn((0.9, Act("", "inform", "", "deck")))], {SEAT: "deck"}),
        ([turn(acts=ASK_SEAT), turn((0.9, Act("", "inform", "seat", "deck")))], {SEAT: "deck"}),
        ([turn((0.9, Act("ferry", "inform", "it", "dontcare")))], {}),
        ([turn(), Turn("", "")], {}),
        ([turn((0.9, act("tell", SEAT, "deck")))], {SEAT: "deck"}),
        ([turn((0.9, act("INFORM", SEAT, "deck"))), turn((1, act("DENY", SEAT, "deck")))], {}),
        ([turn((0.9, act("confirm", SEAT, "deck")))], {}),
        ([turn((0.9, Act("", "inform", "seat", "deck")))], {}),
    ],
)
def test_it_tracks_with_no_labels_and_no_schema(turns, state):
    assert final(*turns) == state


@pytest.mark.parametrize("scores", [(10, 80), (-1203.0, -1200.5), (1e308, 1.7e308), (float("nan"), 0.9), (0.0, 0.6)])
def test_scores_need_not_be_probabilities_or_in_order(scores):
    assert final(turn((scores[0], inform(SEAT, "deck")), (scores[1], inform(SEAT, "cabin")))) == {SEAT: "cabin"}


def test_a_score_that_rounding_took_below_zero_is_no_logarithm():
    assert probabilities(turn((0.9,), (0.1,), (1 - 0.9 - 0.1,)).nbest) == [0.9, 0.1, 0.0]


def test_an_act_may_name_its_slot_by_an_alias_or_in_capitals():
    lexicon = Lexicon(Ontology(Schema({SEAT: SlotSpec(aliases=("berth",)), TARGET: SlotSpec()})), {})
    heard = turn((0.9, Act("ferry", "inform", "berth", "deck"), Act("Ferry", "inform", "Target", "cardiff")))
    assert final(heard, lexicon=lexicon) == {SEAT: "deck", TARGET: "cardiff"}


def test_only_the_head_of_a_huge_list_is_read():
    heard = turn(*((1 / (2 + rank), inform(Slot("ferry", f"slot {rank}"), "deck")) for rank in range(500)))
    assert len(UNTRAINED.track(call(heard), NOTHING, follow_labels=False)[0].slots) == MAX_ENTRIES


def test_acts_count_by_their_roles():
    turns = turn(acts=(act("check", SEAT, "deck"),)), turn((0.9, Act("ferry", "aye")))
    lexicon = Lexicon(Ontology(Schema(roles={"check": "confirm", "aye": "affirm"})), {})
    assert (final(*turns), final(*turns, lexicon=lexicon)) == ({}, {SEAT: "deck"})


def test_a_turn_with_no_list_is_read_from_its_text(trained):
    turns = turn(acts=ASK_SEAT), turn((0.9, inform(SEAT, "deck")), acts=(act("request", TARGET),))
    turns += (Turn("to Dunmore", ""),)
    assert final(*turns, model=trained, lexicon=LEXICON) == {SEAT: "deck", TARGET: "dunmore"}


def test_a_prompt_with_no_acts_is_read_from_its_text():
    lexicon = Lexicon(Ontology(Schema({SEAT: SlotSpec(values=("deck",))})), {})
    assert final(turn(system="On deck?", acts=None), turn((0.9, YES)), lexicon=lexicon) == {SEAT: "deck"}
    anything = turn((0.9, Act("ferry", "inform", "", "dontcare")))
    assert final(turn(system="What seat?", acts=None), anything, lexicon=lexicon) == {SEAT: "dontcare"}


def test_relations_overrule_a_narrow_lead():
    turns = (
        turn((1, inform(ORIGIN, "cardiff"))),
        turn((0.55, inform(TARGET, "dunmore")), (0.45, inform(TARGET, "eriskay"))),
    )
    rule = {"rule": "pairs", "slots": [list(ORIGIN), list(TARGET)], "values": [["cardiff", "eriskay"]]}
    declared = Lexicon(Ontology(Schema(relations=(rule,))), {})
    assert (final(*turns)[TARGET], final(*turns, lexicon=declared)[TARGET]) == ("dunmore", "eriskay")
    same = turn((0.55, inform(TARGET, "cardiff")), (0.45, inform(TARGET, "eriskay")))
    assert final(turns[0], same)[TARGET] == "eriskay"


def test_a_relation_casts_no_doubt_on_a_labeled_pair():
    rule = {"rule": "different", "slots": [list(ORIGIN), list(TARGET)]}
    dialog = call(turn(state={ORIGIN: "cardiff", TARGET: "cardiff"}), turn())
    lexicon = Lexicon(Ontology(Schema(relations=(rule,))), {})
    state, odds = UNTRAINED.track(dialog, lexicon, follow_labels=True)[-1].states[0]
    assert state == dialog.turns[0].state
    assert odds > 0.95


def test_training_learns_the_recognizers_habits(trained):
    assert accuracy(trained, UNSEEN) > accuracy(UNTRAINED, UNSEEN) + 0.1


def test_it_loses_little_where_the_systems_acts_are_missing(trained):
    assert accuracy(trained, [dialog.without_labels() for dialog in UNSEEN]) > accuracy(trained, UNSEEN) - 0.02


@pytest.mark.parametrize("follow", [False, True])
def test_a_turn_is_tracked_without_its_answer_its_label_or_later_turns(trained, follow):
    for dialog in UNSEEN[:5]:
        whole = trained.track(dialog, LEXICON, follow_labels=follow)
        for number, each in enumerate(dialog.turns):
            other = replace(each, system="On deck?", acts=CHECK_DECK, state={SEAT: "roof"})
            cut = trained.track(call(*dialog.turns[:number], other), LEXICON, follow_labels=follow)[-1]
            assert cut.slots.keys() == whole[number].slots.keys()
            for slot, belief in cut.slots.items():
                assert belief == pytest.approx(whole[number].slots[slot], abs=2e-3)


def test_earlier_labels_count_only_when_they_are_followed(trained):
    heard = turn(acts=ASK_SEAT), turn((0.95, inform(SEAT, "deck")), state={SEAT: "Roof"}), turn(), turn()
    assert final(*heard, model=trained, lexicon=LEXICON, follow=True) == {SEAT: "Roof"}
    unlabeled = call(*(replace(each, state=None) for each in heard))
    free = trained.track(call(*heard), LEXICON, follow_labels=False)
    assert free == trained.track(unlabeled, LEXICON, follow_labels=False)
    assert free[-1].states[0][0] == {SEAT: "deck"}


def test_states_are_ranked_and_agree_with_the_marginals(trained):
    for tracked in trained.track(UNSEEN[0], LEXICON, follow_labels=False):
        odds = [probability for _, probability in tracked.states]
        assert odds == sorted(odds, reverse=True)
        for slot, belief in tracked.slots.items():
            assert sum(belief.values()) <= 1
            for value, marginal in belief.items():
                joint = sum(probability for state, probability in tracked.states if state.get(slot, "") == value)
                assert joint == pytest.approx(marginal, abs=1 - sum(odds) + 0.01)


def test_a_saved_tracker_tracks_alike(trained):
    loaded = SpokenTracker.from_json(json.loads(json.dumps(trained.to_json(), allow_nan=False)))
    for dialog in (UNSEEN[0], UNSEEN[1].without_labels()):
        assert loaded.track(dialog, LEXICON, follow_labels=True) == trained.track(dialog, LEXICON, follow_labels=True)


def test_a_long_dialog_keeps_few_hypotheses_and_the_latest_goal():
    turns = [turn((0.9, inform(SEAT, f"row {number}"))) for number in range(300)]
    last = UNTRAINED.track(call(*turns), NOTHING, follow_labels=False)[-1]
    assert last.states[0][0] == {SEAT: "row 299"}
    assert len(last.slots[SEAT]) <= hypotheses.MAX_HYPOTHESES + 1


def test_only_the_slots_in_play_get_nodes_in_a_large_schema():
    wide = Lexicon(Ontology(Schema({Slot("ferry", f"extra{n}"): SlotSpec() for n in range(300)})), {})
    first, second = UNTRAINED.track(call(turn(), turn((0.9, inform(SEAT, "deck")))), wide, follow_labels=True)
    assert (first.states, list(second.slots)) == ((({}, 1.0),), [SEAT])


def test_a_fit_reads_few_dialogs_once_its_time_is_up():
    corpus, _ = tracker.training_corpus(TRAINING, LEXICON, tracker.FeatureSet(), deadline=time.monotonic())
    assert len(corpus.turns) == tracker.MIN_DIALOGS
    assert accuracy(SpokenTracker.fit(TRAINING, LEXICON, deadline=time.monotonic()), UNSEEN) > 0.6


def test_partial_and_contradictory_labels_still_train():
    heard = (0.9, inform(SEAT, "deck"))
    states = [({SEAT: "deck"}, None, {}), (None, {SEAT: "cabin"}, {SEAT: "deck"}), (None, None, None)] * 3
    dialogs = [call(*(turn(heard, state=state) for state in each)) for each in states]
    lexicon = Lexicon.build(Ontology(), dialogs)
    doubting, trusting = (
        model.track(call(turn(heard)), lexicon, follow_labels=False)[0].slots[SEAT]["deck"]
        for model in (SpokenTracker.fit(dialogs, lexicon), UNTRAINED)
    )
    assert 0.2 < doubting < trusting
