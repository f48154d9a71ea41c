import random
from statistics import mean

import pytest
from sklearn.metrics import cohen_kappa_score

from turnwise.engine.evaluation.agreement import agreement
from turnwise.storage.records import Act, ActKey, Intent, Labeling, LabelName, Provenance, Slot, Turn

SLOTS = [Slot("inn", name) for name in ("area", "day")]
ACTS = [ActKey("inn", name) for name in ("ask", "tell")]
INTENTS = [Intent("book"), Intent("thank")]


def random_labeling(rng, length):
    turns, state = [], {}
    for _ in range(length):
        state = state | {slot: rng.choice(["", "a", "A ", "b"]) for slot in SLOTS if rng.random() < 0.5}
        state = {slot: value for slot, value in state.items() if value}
        acts = tuple(Act(*key, value=rng.choice("xy")) for key in ACTS if rng.random() < 0.4)
        intents = tuple(name for (name,) in INTENTS if rng.random() < 0.4) if rng.random() < 0.8 else None
        turns.append(Turn("", "", state, acts if rng.random() < 0.8 else None, intents=intents))
    return Labeling(turns)


def answers(labeling, subject):
    turns = labeling.turns
    if isinstance(subject, Intent):
        return [None if turn.intents is None else subject.name in turn.intents for turn in turns]
    if isinstance(subject, ActKey):
        return [None if turn.acts is None else any(act.key == subject for act in turn.acts) for turn in turns]
    values = ["", *(turn.state.get(subject, "").strip().lower() for turn in turns)]
    return [values[at] != values[at - 1] and f"to {values[at]}" for at in range(1, len(values))]


def brute_force(pairs, subjects):
    """Chance agreement here is how often any turn of the first labeler matches any turn of the second."""
    observed, chance, used = [], [], []
    for subject in subjects:
        both = [
            pair for one, other in pairs for pair in zip(answers(one, subject), answers(other, subject), strict=True)
        ]
        both = [pair for pair in both if None not in pair]
        observed += [one == other for one, other in both]
        chance += [one == other for one, _ in both for _, other in both]
        used += [one == other for one, other in both if one or other]
    return pytest.approx((mean(used), (mean(observed) - mean(chance)) / (1 - mean(chance))))


@pytest.mark.parametrize("seed", range(10))
def test_raw_agreement_and_kappa_match_brute_force(seed):
    rng = random.Random(seed)
    firsts = [random_labeling(rng, rng.randint(1, 6)) for _ in range(8)]
    pairs = [(first, first if rng.random() < 0.4 else random_labeling(rng, len(first.turns))) for first in firsts]
    found = agreement(pairs)
    concords = {**found.slots, **found.acts, **found.intents}
    for subject in (*SLOTS, *ACTS, *INTENTS):
        assert (concords[subject].raw, concords[subject].kappa) == brute_force(pairs, [subject])
    assert (found.on_slots.raw, found.on_slots.kappa) == brute_force(pairs, SLOTS)
    assert (found.on_acts.raw, found.on_acts.kappa) == brute_force(pairs, ACTS)
    assert (found.on_intents.raw, found.on_intents.kappa) == brute_force(pairs, INTENTS)


def test_a_two_by_two_table_worked_out_on_paper():
    said, silent = Labeling([Turn("", "", acts=(Act("inn", "ask"),))]), Labeling([Turn("", "", acts=())])
    found = agreement([(said, said)] * 20 + [(said, silent)] * 5 + [(silent, said)] * 10 + [(silent, silent)] * 15)
    assert (found.on_acts.raw, found.on_acts.kappa) == pytest.approx((20 / 35, (0.7 - 0.5) / (1 - 0.5)))


def test_figures_with_nothing_to_rest_on_are_none():
    said = Labeling([Turn("", "", acts=(Act("inn", "ask"),))])
    found = agreement([(said, said)])
    assert (found.on_acts.raw, found.on_acts.kappa, found.on_slots.raw) == (1, None, None)


def test_kappa_on_a_dialog_label_is_cohens_over_the_dialogs_that_both_checked():
    rng = random.Random(0)
    firsts = rng.choices("abc", k=60)
    seconds = [value if rng.random() < 0.6 else rng.choice("abc") for value in firsts]
    pairs = [
        (Labeling((), {"why": one}), Labeling((), {"why": other.upper()}))
        for one, other in zip(firsts, seconds, strict=True)
    ]
    in_bulk = Labeling((), {"why": "a"}, Provenance("ann", "", ("why",)))
    pairs += [(in_bulk, Labeling((), {"why": "b"})), (Labeling((), {"why": "a"}), Labeling(()))]
    counts = agreement(pairs).labels[LabelName("why")]
    assert (counts.used, counts.kappa) == (60, pytest.approx(cohen_kappa_score(firsts, seconds)))
