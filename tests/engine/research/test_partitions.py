import itertools
import math

import pytest

from tests.engine.sdm.spoken.calls import NO, ORIGIN, PORTS, SEAT, TARGET, VALUES, YES, act, call, calls, inform, turn
from turnwise.engine.research.speech_comparison import baselines
from turnwise.engine.research.speech_comparison.baselines import UserModel, moves
from turnwise.engine.research.speech_comparison.trials import Trial
from turnwise.engine.sdm.spoken.observations import TurnReader
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.schema import Ontology

SLOTS = [ORIGIN, TARGET, SEAT]
TANGLED = call(
    turn((0.5, inform(ORIGIN, "cardiff"), inform(SEAT, "deck")), (0.3, inform(TARGET, "cardiff"))),
    turn((0.6, inform(SEAT, "roof")), (0.4, inform(ORIGIN, "dunmore")), acts=(act("confirm", SEAT, "cabin"),)),
    turn((0.5, YES), (0.3, NO, inform(TARGET, "eriskay")), (0.1, inform(SEAT, "deck")), acts=(act("request", TARGET),)),
    turn((0.7, inform(TARGET, "cardiff"))),
)


def observe(dialog):
    return list(TurnReader(Lexicon(Ontology(), {}), {}).observe(dialog))


USER = UserModel.fit(
    (zip(observe(dialog), (each.state for each in dialog.turns), strict=True) for dialog in [*calls(60, 0), TANGLED]),
    SLOTS,
)


def bayes_filter(observations):
    """Over every joint goal. None stands for the values that no dialog here mentions."""
    named = {ORIGIN: ("", *PORTS[2:]), TARGET: ("", *PORTS[2:]), SEAT: ("", "roof", *VALUES[SEAT])}
    priors = {slot: {value: USER.prior(slot, value) for value in values} for slot, values in named.items()}
    priors = {slot: known | {None: 1 - sum(known.values())} for slot, known in priors.items()}
    goals = list(itertools.product(*(priors[slot] for slot in SLOTS)))
    belief = {("", "", ""): 1.0}
    for now in observations:
        after = dict.fromkeys(goals, 0.0)
        for made, score in moves(SLOTS, now).items():
            steps = [
                {
                    (old, new): (change := USER.change(slot, old, now.prompt))
                    * priors[slot][new]
                    * USER.evidence(slot, move, new, now.prompt, changed=True)
                    + (old == new) * (1 - change) * USER.evidence(slot, move, new, now.prompt, changed=False)
                    for old, new in itertools.product(priors[slot], repeat=2)
                }
                for slot, move in zip(SLOTS, made, strict=True)
            ]
            for (old, odds), new in itertools.product(belief.items(), goals):
                after[new] += score * odds * math.prod(step[a, b] for step, a, b in zip(steps, old, new, strict=True))
        total = sum(after.values())
        belief = {goal: odds / total for goal, odds in after.items()}
        yield belief


def goal(items):
    return tuple(dict(items).get(slot, "") for slot in SLOTS)


def test_partitions_match_a_bayes_filter_over_all_goals():
    observations = observe(TANGLED)
    for ranking, belief in zip(
        baselines.partition_based(USER, SLOTS, observations), bayes_filter(observations), strict=True
    ):
        assert [odds for _, odds in ranking] == pytest.approx([belief[goal(items)] for items, _ in ranking])
    assert goal(ranking[0][0]) == max((each for each in belief if None not in each), key=belief.get)


def test_slots_that_do_not_fit_are_tracked_apart(monkeypatch):
    asked = zip(SLOTS, [*SLOTS[1:], SEAT], strict=True)
    turns = (turn((0.9, inform(slot, VALUES[slot][1])), acts=(act("request", after),)) for slot, after in asked)
    observations = observe(call(turn(acts=(act("request", ORIGIN),)), *turns))
    whole = list(baselines.partition_based(USER, SLOTS, observations))[-1]
    monkeypatch.setattr(baselines, "MAX_PARTITIONS", 4)
    apart = list(baselines.partition_based(USER, SLOTS, observations))[-1]
    assert goal(apart[0][0]) == ("brecqhou", "brecqhou", "cabin")
    assert [odds for _, odds in apart] == pytest.approx([odds for _, odds in whole])


def test_the_user_model_learns_that_users_answer_what_was_asked():
    trial = Trial(calls(80, 0), calls(40, 1), Ontology())
    assert trial.generative(None).accuracy > trial.rule(baselines.focus, None).accuracy + 0.05


def test_the_baselines_by_hand():
    observations = observe(
        call(
            turn((0.8, inform(SEAT, "deck")), (0.1, inform(SEAT, "roof")), acts=(act("confirm", SEAT, "roof"),)),
            turn((0.6, YES, inform(ORIGIN, "cardiff"))),
        )
    )

    def last(tracker):
        return [(goal(items), odds) for items, odds in list(tracker(observations))[-1]]

    assert last(baselines.top_hypothesis) == [(("cardiff", "", "deck"), pytest.approx(0.7))]
    assert last(baselines.focus)[:3] == [
        (("cardiff", "", "roof"), pytest.approx(0.6 * (0.1 * 0.4 + 0.6))),
        (("", "", "roof"), pytest.approx(0.4 * (0.1 * 0.4 + 0.6))),
        (("cardiff", "", "deck"), pytest.approx(0.6 * 0.8 * 0.4)),
    ]
