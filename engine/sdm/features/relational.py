"""The tracker's relational features, which join two slots. They follow from the schema and the tables.

A number in a docstring is the equation of Lee (2013, section 3.2).
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from turnwise.engine.crf.belief_propagation import Floats
from turnwise.engine.crf.model import Pair
from turnwise.engine.sdm.candidates import Hypothesis, identity
from turnwise.engine.text.entities import within
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import DONTCARE, Slot
from turnwise.storage.schema import Relation, Schema

# Improbable values get no factors. That keeps the graph close to a forest, where inference is exact.
MIN_PROBABILITY = 0.03
MAX_VALUES = 60


class Choice(NamedTuple):
    """One value of one slot's node."""

    slot: Slot
    value: str
    hypothesis: Hypothesis
    place: tuple[int, int]  # its node, and its index there

    @property
    def changes(self) -> bool:
        return self.place[1] > 0


def rivals(a: Choice, b: Choice, lexicon: Lexicon) -> Iterator[str]:
    """Two changes rest on the same words of the user's, which seldom mean two things."""
    ours, theirs = ([each[2:] for each in c.hypothesis.observations if each.source == "user"] for c in (a, b))
    overlaps = [here is there and x.first < y.stop and y.first < x.stop for here, x in ours for there, y in theirs]
    if a.changes and b.changes and overlaps and all(overlaps):
        yield from ("rivals", f"rivals {a.slot.domain == b.slot.domain}")


def same(a: Choice, b: Choice, lexicon: Lexicon) -> Iterator[str]:
    """(14) Two slots of one domain hold the same value, as the two ends of a journey never do."""
    if a.slot.domain == b.slot.domain and identity(a.value) == identity(b.value):
        yield from ("equal", f"equal {a.slot.name} {b.slot.name}")


def valid(a: Choice, b: Choice, lexicon: Lexicon) -> Iterator[str]:
    """(13) Whether some entity has both values. All pairs of columns share the weight."""
    entities = lexicon.entities
    looked_up = all(entities.column(each.slot) and lexicon.spec(each.slot).match == "equal" for each in (a, b))
    domain = a.slot.domain
    if domain == b.slot.domain and looked_up and not entities.query(domain, {a.slot: a.value, b.slot: b.value}):
        yield "not in table"


def by_schema(a: Choice, b: Choice, lexicon: Lexicon) -> Iterator[str]:
    """The declared relations. A user who changes one slot may not have got to the other yet."""
    features = list(declared(lexicon.ontology.schema, a.slot, a.value, b.slot, b.value))
    yield from features
    if a.changes != b.changes and any(feature.startswith("broken") for feature in features):
        changed = a if a.changes else b
        if any(observation.source == "user" for observation in changed.hypothesis.observations):
            yield "broken by the user"


RELATIONS = (rivals, same, valid, by_schema)


def declared(schema: Schema, a: Slot, a_value: str, b: Slot, b_value: str) -> Iterator[str]:
    """Whether two values keep the rules that the user declared for their slots. Labels can soften each rule."""
    values = {a: identity(a_value), b: identity(b_value)}
    for relation in schema.rules.get(frozenset((a, b)), ()) if schema.rules else ():
        outcome = "kept" if _holds(relation, values[relation.first], values[relation.second]) else "broken"
        yield f"{outcome} {relation.rule}"
        yield f"{outcome} {relation.rule}|{'|'.join((*relation.first, *relation.second))}"


def _holds(relation: Relation, first: str, second: str) -> bool:
    if relation.rule == "pairs":
        return (first, second) in _identities(relation.pairs)
    if relation.rule == "at_most":
        return within(first, second, "at_most")
    return (first == second) == (relation.rule == "equal")


@lru_cache(maxsize=256)
def _identities(pairs: frozenset[tuple[str, str]]) -> frozenset[tuple[str, str]]:
    return frozenset((identity(first), identity(second)) for first, second in pairs)


def related(nodes: Mapping[Slot, Sequence[Hypothesis]], lexicon: Lexicon, alone: Sequence[Floats]) -> list[Pair]:
    """The pairs of values with a relation, given each node's distribution without them."""
    choices = [
        Choice(slot, hypothesis.value, hypothesis, (number, index))
        for number, (slot, node) in enumerate(nodes.items())
        for index, hypothesis in enumerate(node)
        if hypothesis.value and hypothesis.value != DONTCARE and alone[number][index] > MIN_PROBABILITY
    ]
    likeliest = sorted(choices, key=lambda choice: -alone[choice.place[0]][choice.place[1]])[:MAX_VALUES]
    pairs: list[Pair] = []
    for a, b in combinations(sorted(likeliest, key=lambda choice: choice.place), 2):
        undecided = a.slot != b.slot and (a.changes or b.changes)
        if undecided and (features := [feature for relation in RELATIONS for feature in relation(a, b, lexicon)]):
            pairs.append((a.place, b.place, features))
    return pairs
