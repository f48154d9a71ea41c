"""The act tagger: a yes/no CRF node for each act that the system's answer might make.

It also suggests acts that no label has used yet, for which it has no weights. A verb that labels have used with several
slots probably takes the others too. So such an act is as likely as its verb, when the answer asks for the slot or gives
its value.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product

from turnwise.engine.crf.model import Feature, Node, binned
from turnwise.engine.sdm.candidates import Evidence, identity
from turnwise.engine.sdm.cues import act_cues
from turnwise.engine.sdm.naming import alluded, claimant, concerns, named, role
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import ActKey, Slot

MAX_CANDIDATES = 24
MIN_PLAUSIBILITY = 0.03
# An unused act is suggested if labels gave its verb this many of the schema's slots, and the verb is this likely.
MIN_SLOTS, MIN_VERB = 2, 0.5
MAX_SUGGESTED = 0.65  # the highest probability that it gets


def act_nodes(evidence: Evidence, known: Iterable[ActKey]) -> dict[ActKey, Node]:
    """A node for each known act that is plausible here. Each node's values are no, then yes."""
    cues, plausibility = evidence.act_cues.get, {}
    for act in known:
        whole, shared, verb, topic = _main_cues(act, act.domain in evidence.focus)
        in_parts = max(cues(shared, 0.0), cues(verb, 0.0) * cues(topic, 0.0))
        if (score := max(cues(whole, 0.0), _presence(act, evidence) * in_parts)) > MIN_PLAUSIBILITY:
            plausibility[act] = score
    best = dict(sorted(plausibility.items(), key=lambda pair: -pair[1])[:MAX_CANDIDATES])
    return {
        act: [[], [*_scores(act, evidence), *_rivalry(act, best), *_words(act, evidence), *_text(act, evidence)]]
        for act in best
    }


def state_dependencies(windows: Sequence[Evidence], acts: Collection[ActKey]) -> Hashable:
    """All that these acts' features take from the state: which of their slots are set, and to what if it is told."""
    told = {slot for window in windows for slot in window.context.answer.mentions}
    return frozenset(
        (slot, slot in told and value)
        for slot, value in windows[0].context.last.state.items()
        if any(act.slot and slot.domain == act.domain and slot.name.startswith(act.slot) for act in acts)
    )


@lru_cache(maxsize=8_192)
def _main_cues(act: ActKey, has_slots: bool) -> tuple[str, ...]:
    cues = dict(act_cues(act, has_slots))
    return cues["whole"], cues["shared"], cues["verb"], cues["object"]


def _presence(act: ActKey, evidence: Evidence) -> float:
    """How far the act's domain is under discussion. One with no slots, such as that of greetings, always is."""
    return evidence.focus.get(act.domain, 1.0)


def _scores(act: ActKey, evidence: Evidence) -> Iterator[Feature]:
    """The act's biases, its domain's focus, and the cues for it whole and in parts."""
    parts = {part: evidence.act_cues.get(cue, 0.0) for part, cue in act_cues(act, act.domain in evidence.focus)}
    yield from ("act", f"act {act.act}", f"act {act.act} {act.slot}", f"act {act.domain} {act.act} {act.slot}")
    yield "focus", math.log(max(_presence(act, evidence), 0.003))
    for part, score in parts.items():
        yield from ((part, score), (f"root {part}", math.sqrt(score)), (f"{part}|{act.act}", score))
    yield binned("shared", parts["shared"])
    yield f"shared|{act.act} {act.slot}", parts["shared"]
    yield "verb and object", parts["verb"] * parts["object"]


def _rivalry(act: ActKey, plausibility: Mapping[ActKey, float]) -> Iterator[Feature]:
    """How it stands against other ways to treat the same slot, and against the other acts of its verb."""
    same_slot = [score for other, score in plausibility.items() if other.slot == act.slot and other != act]
    same_verb = [
        score
        for other, score in plausibility.items()
        if other.act == act.act and other.domain == act.domain and other != act
    ]
    yield f"rival {bool(act.slot)}", max(same_slot, default=0.0)
    yield f"fellow {bool(act.slot)}", max(same_verb, default=0.0)
    yield f"fellow {bool(act.slot)} {act.act}", max(same_verb, default=0.0)
    if plausibility[act] >= max(same_slot, default=0.0):
        yield f"leads {bool(act.slot)}"
    if plausibility[act] >= max(plausibility.values()):
        yield "leads all"


def _words(act: ActKey, evidence: Evidence) -> list[str]:
    """Single words, which ridge spreads its weight over and L1 can pick out."""
    endings = f"|verb {act.act}", f"|object {act.slot or act.act}"
    return [term + ending for ending in endings for term in evidence.context.answer.keywords]


def _text(act: ActKey, evidence: Evidence) -> Iterator[Feature]:
    """Whether the turn names the act's slot or gives its value, and whether the act was just made."""
    context = evidence.context
    if act.slot:
        if named(act.slot, context.answer.stems):
            yield from ("slot named", f"slot named {act.act}")
        if any(slot.name.startswith(act.slot) for slot in context.answer.value_slots):
            yield from ("value given", f"value given {act.act}")
        if any(slot.domain == act.domain and slot.name.startswith(act.slot) for slot in context.last.state):
            yield f"slot set {act.act}"
        if any(slot.name.startswith(act.slot) for slot in context.user.value_slots):
            yield f"user gave {act.act}"
        yield from _values(act, evidence)
    if act in context.last.acts:
        yield f"repeated {act.act}"


def _values(act: ActKey, evidence: Evidence) -> Iterator[Feature]:
    """What each side said of the slot that has the act's very name, values that no list holds included."""
    context, slot = evidence.context, Slot(act.domain, act.slot)
    if slot in context.lexicon.ontology.schema.slots or slot in context.lexicon.counts:
        told, said = (
            [each for each in utterance.mentions.get(slot, ()) if not each.inside and each.sure]
            for utterance in (context.answer, context.user)
        )
        current = context.last.state.get(slot)
        yield f"told {bool(told)} said {bool(said)} held {bool(current)} {act.act}"
        yield f"told {bool(told)} {act.act} {act.slot}"
        if {each.key for each in told} & {identity(current or ""), *(each.key for each in said)}:
            yield f"echoed {act.act}"


def open_acts(known: Collection[ActKey], lexicon: Lexicon, refuted: Collection[ActKey] = ()) -> list[ActKey]:
    """The unused acts that may be suggested. A slot that acts call by another name is left out."""
    slots, closed = set(lexicon.slots), {*known, *refuted}
    verbs = Counter(act[:2] for act in known if Slot(act.domain, act.slot) in slots)
    names = {ActKey("", "", act.slot) for act in known}
    plain = [
        slot for slot in lexicon.slots if all(a.slot == slot.name or not concerns(a, slot, lexicon) for a in names)
    ]
    acts = (ActKey(*verb, slot.name) for verb in verbs for slot in plain if slot.domain == verb[0])
    return [act for act in acts if verbs[act[:2]] >= MIN_SLOTS and act not in closed]


def suggest(candidates: Iterable[ActKey], windows: Iterable[Evidence]) -> dict[ActKey, float]:
    """The probabilities of those unused acts that the answer seems to make."""
    odds: dict[ActKey, float] = {}
    for act, evidence in product(candidates, windows):
        verb = evidence.act_cues.get(dict(act_cues(act, True))["verb"], 0.0) * evidence.focus.get(act.domain, 0.0)
        if verb > odds.get(act, MIN_VERB) and _is_shown(act, evidence):
            odds[act] = min(verb, MAX_SUGGESTED)
    return odds


def _is_shown(act: ActKey, evidence: Evidence) -> bool:
    """Whether the answer asks for the act's slot or gives its value."""
    slot, answer, lexicon = Slot(act.domain, act.slot), evidence.context.answer, evidence.context.lexicon
    if role(act, lexicon) == "request":
        return alluded(slot, lexicon, answer.questioned)
    told = (each for each in answer.mentions.get(slot, ()) if each.sure and not each.inside)
    # A slot that labels have used has the value unless another is named. A new one must be named itself.
    allowed = (slot, None) if lexicon.is_labeled(slot) else (slot,)
    return any(claimant(slot, each, answer, lexicon) in allowed for each in told)
