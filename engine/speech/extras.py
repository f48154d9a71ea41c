"""Feature families beyond the paper's, for goals that change within a dialog."""

import math
from collections.abc import Iterator

from turnwise.engine.sdm.crf import Feature
from turnwise.engine.speech.background import phrases
from turnwise.engine.speech.features import Family
from turnwise.engine.speech.ledger import Hypothesis, Ledger, Node, bin_of

INTENTS = ("affirm", "negate", "request", "alternatives", "restart")
FLOOR = 0.002


def _level(score: float) -> float:
    """A score's logarithm, from 0 for none to 1 for certainty."""
    return 1 - math.log(max(score, FLOOR)) / math.log(FLOOR)


def recency(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """When the value was last informed, and how surely."""
    if value.last_turn == ledger.turn:
        score = value.last_score
        yield from (f"recency now {value.kind}", f"recency now @{bin_of(score)}")
        yield from (("recency score", score), ("recency level", _level(score)))
    elif value.informs:
        yield f"recency age {min(ledger.turn - value.last_turn, 3)}"
        yield "recency earlier level", _level(value.last_score)
    elif node.heard:
        yield f"recency rivals {value.kind}", sum(node.heard.values())


def decayed(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """The focus baseline's belief: each turn scales it by the chance that the slot went unmentioned."""
    if value.decayed > FLOOR:
        kind = "empty" if value.kind == "empty" else "value"
        yield from ((f"decayed {kind}", value.decayed), (f"decayed level {kind}", _level(value.decayed)))


def asked(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """What the system just did about the slot, which tells an answer from noise."""
    now = ledger.now
    yield f"asked {node.cue} {value.kind}"
    if score := node.heard.get(value.item.value):
        yield from (f"asked {node.cue} heard", (f"asked {node.cue} score {value.kind}", score))
    if value.item in now.prompt.confirmed:
        yield "asked this"
        yield from ((f"asked this {role}", now.roles.get(role, 0.0)) for role in ("affirm", "negate"))
    elif value.item in now.prompt.choices:
        yield "asked this or another"


def rank(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """Its place among this turn's hypotheses, and its margin over the slot's others."""
    if score := node.heard.get(value.item.value):
        rivals = [other for each, other in node.heard.items() if each != value.item.value]
        yield f"rank {min(sum(other > score for other in rivals), 2)}"
        yield "rank margin", score - max(rivals, default=0.0)
        place, heard = next(pair for pair in enumerate(ledger.now.nbest) if value.item in pair[1].informed)
        yield f"rank in list {min(place, 3)}"
        yield "rank other slots", min(sum(ledger.now.informed.values()) - sum(node.heard.values()), 1.0)
        if len(heard.informed) > 1:
            yield "rank in company"


def intent(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """What else the user seems to be doing: one who asks for an address is not changing the goal."""
    now = ledger.now
    heard = value.item.value in node.heard
    if heard or value.kind in ("empty", "none"):
        subject = "heard" if heard else value.kind
        yield from ((f"intent {role} {subject}", now.roles[role]) for role in INTENTS if role in now.roles)
    if value.item in now.denied:
        yield "intent denied", now.denied[value.item]


def echo(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """The value that the system last gave the slot, in an offer, a refusal or an implicit confirmation."""
    if node.echoed == value.item.value != "":
        prompt = ledger.now.prompt
        recent = value.item in prompt.described or value.item in prompt.implied
        yield "echo refused" if value.item in prompt.refused else "echo now" if recent else "echo earlier"
    elif node.echoed:
        yield f"echo other {value.kind}"


def slots(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """Weights of each slot's own, and the value's prior on a scale that suits slots with many values."""
    name = f"{node.slot.domain}|{node.slot.name}"
    yield f"slots {value.kind} {name}"
    if score := node.heard.get(value.item.value):
        yield f"slots level {name}", _level(score)
    if value.kind == "value":
        yield ("slots prior", _level(value.prior)) if value.prior else "slots never labeled"


def words(value: Hypothesis, node: Node, ledger: Ledger) -> Iterator[Feature]:
    """The best hypothesis's words: values that they match, and phrases that announced a value in training."""
    now = ledger.now
    heard = value.item.value in node.heard
    if match := now.matches.get(value.item):
        yield from ("words match", f"words match {match[0]} {heard}", f"words match {node.cue}")
        yield f"words after|{match[1]}"
    elif heard:
        yield f"words lack {value.kind}"
    elif value.matched:
        yield f"words matched {'last' if node.matched == value.item.value else 'earlier'}"
    if share := ledger.announced.get(value.item):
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


EXTRAS: tuple[Family, ...] = (recency, decayed, asked, rank, intent, echo, slots, words)
