"""Invented calls to a ferry line, heard through a noisy recognizer."""

import random

from turnwise.storage.records import Act, Dialog, Slot, SluHypothesis, Turn

ORIGIN, TARGET, SEAT = Slot("ferry", "origin"), Slot("ferry", "target"), Slot("ferry", "seat")
PORTS = ("alderney", "brecqhou", "cardiff", "dunmore", "eriskay")
VALUES = {ORIGIN: PORTS, TARGET: PORTS, SEAT: ("deck", "cabin", "lounge")}
YES, NO = Act("ferry", "affirm"), Act("ferry", "negate")


def act(name, slot, value=""):
    return Act(slot.domain, name, slot.name, value)


def inform(slot, value):
    return act("inform", slot, value)


def turn(*nbest, user="", system="", state=None, acts=()):
    """Each of `nbest` is a score followed by acts."""
    return Turn(user, system, state, acts, tuple(SluHypothesis(score, tuple(heard)) for score, *heard in nbest))


def call(*turns):
    return Dialog("call", turns)


def calls(count, seed):
    """The recognizer favours "cardiff", and hears "lounge" in answers about ports, which a model can learn."""
    rng = random.Random(seed)
    return [_call(f"{seed}-{number}", rng) for number in range(count)]


def _call(id, rng):
    origin, target = rng.sample(PORTS, 2)
    seats = rng.sample(VALUES[SEAT], 2)
    wishes = [(ORIGIN, origin), (TARGET, target), *((SEAT, seat) for seat in seats[: rng.choice((1, 2))])]
    asks = [{"system": f"Which {slot.name}?", "acts": (act("request", slot),)} for slot, _ in wishes]
    turns, state = [Turn("", state={}, **asks[0])], {}
    for (slot, value), ask in zip(wishes, [*asks[1:], {}], strict=True):
        state = {**state, slot: value}
        wrong = inform(slot, rng.choice(VALUES[slot]))
        if slot != SEAT and rng.random() < 0.6:
            wrong = rng.choice((inform(slot, "cardiff"), inform(SEAT, "lounge")))
        score = rng.uniform(0.3, 0.6) if wrong.value in ("cardiff", "lounge") else rng.uniform(0.5, 0.95)
        nbest = sorted([(score, inform(slot, value)), (1 - score, wrong)], key=lambda pair: -pair[0])
        turns.append(turn(*nbest, user=f"{nbest[0][1].value} please", state=state, **ask))
    meta = {"recognizer": rng.choice(("old", "new")), "caller": rng.randrange(1000)}
    return Dialog(id, tuple(turns), meta=meta)
