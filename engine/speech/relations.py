"""The relational features, which join the values of two slots. All pairs of slots share their weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from weakref import WeakKeyDictionary

from turnwise.engine.sdm import relations
from turnwise.engine.sdm.crf import Pair
from turnwise.engine.speech.ledger import Hypothesis, Ledger
from turnwise.engine.speech.observations import Item
from turnwise.engine.text.entities import Entities

# Of two items in sorted order.
Relation = Callable[[Item, Item, Ledger], Iterable[str]]

# Only this many of a turn's hypotheses, those with the highest scores, get factors.
MAX_RELATED = 20
# Every turn asks a table about the same pairs, and a large one is slow to answer.
_ANSWERS: WeakKeyDictionary[Entities, dict[tuple[Item, Item], bool]] = WeakKeyDictionary()


def valid(a: Item, b: Item, ledger: Ledger) -> Iterator[str]:
    """(13) Some entity has both values: in the table or, with none, among those that the system offered in training."""
    if a.slot.domain != b.slot.domain:
        return
    entities = ledger.lexicon.entities
    if entities.column(a.slot) and entities.column(b.slot):
        answers = _ANSWERS.setdefault(entities, {})
        if (a, b) not in answers:
            answers[a, b] = bool(entities.query(a.slot.domain, dict((a, b))))
        yield f"valid table {answers[a, b]}"
    elif (described := ledger.background.described((a, b))) is not None:
        yield f"valid described {described}"


def same(a: Item, b: Item, ledger: Ledger) -> Iterator[str]:
    """(14) Two slots of one domain hold the same value, as the two ends of a journey never do."""
    if a.value == b.value and a.slot.domain == b.slot.domain:
        yield from ("same", f"same {a.slot.name}|{b.slot.name}")


def declared(a: Item, b: Item, ledger: Ledger) -> Iterator[str]:
    """The rules in the user's schema."""
    return (f"declared {name}" for name in relations.declared(ledger.lexicon.ontology.schema, *a, *b))


def together(a: Item, b: Item, ledger: Ledger) -> Iterator[str]:
    """The joint forms of the prior and of canthelp, and whether one entry of this turn's list has both values."""
    if a.slot.domain == b.slot.domain and ledger.background.labeled((a, b)):
        yield "together labeled"
    if ledger.refusals and frozenset((a, b)) in ledger.refusals:
        yield "together refused"
    if a in ledger.now.informed and b in ledger.now.informed:
        yield f"together heard {any(a in each.informed and b in each.informed for each in ledger.now.nbest)}"


PAPER_RELATIONS: tuple[Relation, ...] = (valid, same, declared)
EXTRA_RELATIONS: tuple[Relation, ...] = (together,)


def related(nodes: Sequence[Sequence[Hypothesis]], ledger: Ledger, used: Sequence[Relation]) -> Iterator[Pair]:
    places = [(i, a) for i, node in enumerate(nodes) for a, each in enumerate(node) if each.kind == "value"]
    if len(places) > MAX_RELATED:
        places = sorted(sorted(places, key=lambda place: -nodes[place[0]][place[1]].decayed)[:MAX_RELATED])
    for (i, a), (j, b) in combinations(places, 2):
        if i != j:
            first, second = sorted((nodes[i][a].item, nodes[j][b].item))
            if features := [name for relation in used for name in relation(first, second, ledger)]:
                yield (i, a), (j, b), features
