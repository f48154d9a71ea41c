"""A small made-up corpus of ferry crossings and cabins, in which each behaviour of the tracker has a known answer."""

import random

from turnwise.storage.records import Act, Dialog, Slot, Turn, TurnHypotheses, apply_changes, changes_between
from turnwise.storage.schema import Ontology, Schema, SlotSpec

ORIGIN, PORT, DAY, PASSENGER = (Slot("ferry", name) for name in ("origin", "port", "day", "passenger"))
NAME, SHORE, SAUNA, NIGHT = (Slot("cabin", name) for name in ("name", "shore", "sauna", "day"))
PORTS = ["Oban", "Tiree", "Barra", "Coll", "Mallaig", "Lismore"]
DAYS = ["monday", "tuesday", "friday", "sunday"]
SHORES = ["north", "south", "west"]
CABINS = ["Heron", "Otter", "Puffin", "Gannet", "Curlew", "Plover", "Marten", "Osprey", "Petrel"]
ONTOLOGY = Ontology(
    Schema(
        {slot: SlotSpec() for slot in (ORIGIN, PORT, DAY, PASSENGER, NAME, SHORE, SAUNA, NIGHT)},
        roles={"request": "request"},
    ),
    {"cabin": [{"name": name, "shore": SHORES[index % 3]} for index, name in enumerate(CABINS)]},
)


def dialog(identifier, *turns):
    """Each turn is (user, system, changes, *acts), with acts written "domain act slot"."""
    state, built = {}, []
    for user, system, changes, *acts in turns:
        state = apply_changes(state, changes)
        built.append(Turn(user, system, state, tuple(Act(*act.split()) for act in acts)))
    return Dialog(identifier, tuple(built))


def corpus(count, seed=0):
    draw = random.Random(seed)
    return [dialog(f"{seed}-{index}", *_turns(draw)) for index in range(count)]


def _turns(draw):
    origin, port = draw.sample(PORTS, 2)
    day, number = draw.choice(DAYS), draw.randrange(len(CABINS))
    cabin, shore = CABINS[number], SHORES[number % 3]
    person = "".join(draw.choice("bdgkmrtz") + draw.choice("aeiou") for _ in range(3)).title()
    route = draw.choice([f"from {origin} to {port}", f"to {port} from {origin}"])
    yield f"I need a ferry {route}.", "On which day?", {ORIGIN: origin, PORT: port}, "ferry request day"
    yield f"{day} please", "Who is travelling?", {DAY: day}, "ferry request passenger"
    yield f"Put it under {person}, thanks.", "Your crossing is booked.", {PASSENGER: person}, "ferry book"
    if draw.random() < 0.5:
        yield "Also a cabin for the same day.", "Which shore?", {NIGHT: day}, "cabin request shore"
    else:
        yield "Also a cabin with a sauna.", "Which shore?", {SAUNA: "yes"}, "cabin request shore"
    wish = draw.choice([(f"The {shore}.", shore), ("I don't mind.", "dontcare")])
    yield wish[0], f"How about {cabin}?", {SHORE: wish[1]}, "cabin offer name"
    if draw.random() < 0.6:
        yield "Lovely, I'll take it.", "Goodbye!", {NAME: cabin}, "general bye"
    else:
        yield "No. Forget the shore, I'll call later.", "Goodbye!", {SHORE: ""}, "general bye"


def hypotheses_for(labeled):
    """What a q_φ that is always right would say."""
    hypotheses, before = [], {}
    for turn in labeled.turns:
        hypotheses.append(turn_hypotheses(changes_between(before, turn.state), [act.key for act in turn.acts]))
        before = turn.state
    return hypotheses


def turn_hypotheses(changes, acts=()):
    return TurnHypotheses(
        changes,
        tuple(acts),
        dict.fromkeys(changes, 0.98),
        {slot: {value: 0.98} for slot, value in changes.items()},
        dict.fromkeys(acts, 0.98),
    )
