"""The features of Lee (2013, section 3.2), a function for each under its equation's number, and then our own.

A feature's name opens with its family's, and never holds a value, which is what ties the weights across values.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from weakref import WeakKeyDictionary

from turnwise.engine.crf.model import Feature, Pair
from turnwise.engine.sdm.features import relational
from turnwise.engine.sdm.spoken.corpus_statistics import phrases
from turnwise.engine.sdm.spoken.hypotheses import Hypothesis, HypothesisHistory, Node, bin_of
from turnwise.engine.sdm.spoken.observations import SlotValue
from turnwise.engine.text.entities import Entities

Family = Callable[[Hypothesis, Node, HypothesisHistory], Iterable[Feature]]
# A relational feature of two values, which come in sorted order.
Relation = Callable[[SlotValue, SlotValue, HypothesisHistory], Iterable[str]]

# Counts stop here, or in a long dialog no change of mind could outweigh them.
MAX_COUNT = 4
# Only this many of a turn's hypotheses, those with the highest scores, get relational factors.
MAX_RELATED = 20
INTENTS = ("affirm", "negate", "request", "alternatives", "restart")
FLOOR = 0.002
# A cache of `valid`. Every turn asks a table about the same pairs, and a large one is slow to answer.
_ANSWERS: WeakKeyDictionary[Entities, dict[tuple[SlotValue, SlotValue], bool]] = WeakKeyDictionary()


def inform(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(4) How often the value was informed, in each bin of confidence."""
    return _frequencies("inform", value.informs)


def affirm(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(5) The same for a yes to its confirmation."""
    return _frequencies("affirm", value.affirms)


def negate(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(6) The same for a no to its confirmation, or a denial of it."""
    return _frequencies("negate", value.negates)


def impl_affirm(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(7) The system confirmed it implicitly, and the user has not said no."""
    return ["impl_affirm"] if value.implied else ()


def max_score(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(8) The bin of its highest score."""
    return [f"max_score @{bin_of(value.highest)}"] if value.informs else ()


def acc_score(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(9) Its inform and affirm scores, less its negate scores."""
    return [("acc_score", max(min(value.accumulated, MAX_COUNT), -MAX_COUNT))] if value.accumulated else ()


def prior(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(10) The bin of its share of the labels."""
    return [f"prior @{bin_of(value.prior)}"] if value.prior else ()


def canthelp(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(11) The system has said that it cannot help with it."""
    return ["canthelp"] if value.refused else ()


def bias(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterable[Feature]:
    """(12) One for values and one for None. Empty and "dontcare", which the paper lacks, have theirs too."""
    return [f"bias {value.kind}"]


def valid(a: SlotValue, b: SlotValue, history: HypothesisHistory) -> Iterator[str]:
    """(13) Some entity has both values: in the table or, with none, among those that the system offered in training."""
    if a.slot.domain != b.slot.domain:
        return
    entities = history.lexicon.entities
    if entities.column(a.slot) and entities.column(b.slot):
        answers = _ANSWERS.setdefault(entities, {})
        if (a, b) not in answers:
            answers[a, b] = bool(entities.query(a.slot.domain, dict((a, b))))
        yield f"valid table {answers[a, b]}"
    elif (described := history.statistics.described((a, b))) is not None:
        yield f"valid described {described}"


def same(a: SlotValue, b: SlotValue, history: HypothesisHistory) -> Iterator[str]:
    """(14) Two slots of one domain hold the same value, as the two ends of a journey never do."""
    if a.value == b.value and a.slot.domain == b.slot.domain:
        yield from ("same", f"same {a.slot.name}|{b.slot.name}")


def declared(a: SlotValue, b: SlotValue, history: HypothesisHistory) -> Iterator[str]:
    """The rules in the user's schema."""
    return (f"declared {name}" for name in relational.declared(history.lexicon.ontology.schema, *a, *b))


def recency(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterator[Feature]:
    """When the value was last informed, and how surely."""
    if value.last_turn == history.turn:
        score = value.last_score
        yield from (f"recency now {value.kind}", f"recency now @{bin_of(score)}")
        yield from (("recency score", score), ("recency level", _level(score)))
    elif value.informs:
        yield f"recency age {min(history.turn - value.last_turn, 3)}"
        yield "recency earlier level", _level(value.last_score)
    elif node.informed:
        yield f"recency rivals {value.kind}", sum(node.informed.values())


def asked(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterator[Feature]:
    """What the system just did about the slot, which tells an answer from noise."""
    now = history.now
    yield f"asked {node.cue} {value.kind}"
    if score := node.informed.get(value.item.value):
        yield from (f"asked {node.cue} heard", (f"asked {node.cue} score {value.kind}", score))
    if value.item in now.prompt.confirmed:
        yield "asked this"
        yield from ((f"asked this {role}", now.roles.get(role, 0.0)) for role in ("affirm", "negate"))
    elif value.item in now.prompt.choices:
        yield "asked this or another"


def intent(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterator[Feature]:
    """What else the user seems to be doing: one who asks for an address is not changing the goal."""
    now = history.now
    heard = value.item.value in node.informed
    if heard or value.kind in ("empty", "none"):
        subject = "heard" if heard else value.kind
        yield from ((f"intent {role} {subject}", now.roles[role]) for role in INTENTS if role in now.roles)
    if value.item in now.denied:
        yield "intent denied", now.denied[value.item]


def slots(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterator[Feature]:
    """Weights of each slot's own, and the value's prior on a scale that suits slots with many values."""
    name = f"{node.slot.domain}|{node.slot.name}"
    yield f"slots {value.kind} {name}"
    if score := node.informed.get(value.item.value):
        yield f"slots level {name}", _level(score)
    if value.kind == "value":
        yield ("slots prior", _level(value.prior)) if value.prior else "slots never labeled"


def words(value: Hypothesis, node: Node, history: HypothesisHistory) -> Iterator[Feature]:
    """The best hypothesis's words: values that they match, and phrases that announced a value in training."""
    now = history.now
    heard = value.item.value in node.informed
    if match := now.matches.get(value.item):
        yield from ("words match", f"words match {match[0]} {heard}", f"words match {node.cue}")
        yield f"words after|{match[1]}"
    elif heard:
        yield f"words lack {value.kind}"
    elif value.matched:
        yield f"words matched {'last' if node.matched == value.item.value else 'earlier'}"
    if share := history.announced.get(value.item):
        yield f"words announce {value.kind} {heard}"
        yield f"words share {value.kind} {bool(match)}", share
        yield f"words share {node.cue}", share
    if node.slot in now.named:
        yield f"words name {value.kind} {heard}"
    topic = node.slot in now.prompt.topics
    if value.kind == "dontcare" and (topic or heard or share or node.slot in now.named):
        yield from (f"words dontcare {topic}|{phrase}" for phrase in phrases(now.words))
    elif value.item in now.prompt.confirmed:
        yield from (f"words reply|{word}" for word in dict.fromkeys(now.words))
    elif heard or match:
        yield from (f"words around|{word}" for word in dict.fromkeys(now.words))


PAPER: tuple[Family, ...] = (inform, affirm, negate, impl_affirm, max_score, acc_score, prior, canthelp, bias)
EXTRAS: tuple[Family, ...] = (recency, asked, intent, slots, words)
RELATIONS: tuple[Relation, ...] = (valid, same, declared)


def related(nodes: Sequence[Sequence[Hypothesis]], history: HypothesisHistory) -> Iterator[Pair]:
    """The pairs of a turn's values that have a relational feature."""
    places = [(i, a) for i, node in enumerate(nodes) for a, each in enumerate(node) if each.kind == "value"]
    if len(places) > MAX_RELATED:
        places = sorted(sorted(places, key=lambda place: -nodes[place[0]][place[1]].decayed)[:MAX_RELATED])
    for (i, a), (j, b) in combinations(places, 2):
        if i != j:
            first, second = sorted((nodes[i][a].item, nodes[j][b].item))
            if features := [name for relation in RELATIONS for name in relation(first, second, history)]:
                yield (i, a), (j, b), features


def _frequencies(name: str, bins: Mapping[int, int]) -> list[Feature]:
    return [(f"{name} @{index}", min(count, MAX_COUNT)) for index, count in bins.items()] if bins else []


def _level(score: float) -> float:
    """A score's logarithm, from 0 for none to 1 for certainty."""
    return 1 - math.log(max(score, FLOOR)) / math.log(FLOOR)
