"""The tracker's observation features, one function a family.

No feature names a value, so weights are tied across values. Most come at three widths: for all slots, for the slots of
one name, and for one slot. L1 keeps the narrow ones only where the labels call for them. The value held so far is the
reference, so the features of the others say how a change differs from leaving the slot alone.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

from turnwise.engine.crf.model import Feature, Node, binned, logit
from turnwise.engine.sdm import cues
from turnwise.engine.sdm.candidates import EMPTY, STRESSED, Candidate, Evidence, Hypothesis, identity
from turnwise.engine.sdm.features import replies
from turnwise.engine.sdm.mentions.utterance import Utterance, ValueMention, stem
from turnwise.engine.sdm.naming import claimant, concerns, name_stems, named, role
from turnwise.engine.sdm.prior import LATELY, NEW, NEWCOMER
from turnwise.engine.text.composing import QUOTED
from turnwise.engine.text.words import kind_of
from turnwise.storage.records import DONTCARE, Slot

Features = Iterator[Feature]


def bias(option: Candidate) -> Features:
    yield from option.widths(f"is {option.sort}")
    yield from option.widths(f"{option.sort} {option.fill}")


def domain(option: Candidate) -> Features:
    """Whether the slot's domain is the one under discussion."""
    focus = option.evidence.focus[option.slot.domain]
    yield "focus", math.log(max(focus, 0.003))
    yield binned(f"focus {option.sort}", focus)
    standing = f"{option.slot.domain == option.scene.last.domain} {focus > 0.5}"
    yield f"standing {standing} {option.sources}"
    yield f"standing {standing} {option.sort}|{option.slot.name}"
    yield "domain cue", option.evidence.cues.get(cues.change_cue(option.slot.domain), 0.0)


def domain_name(option: Candidate) -> Features:
    """Which domain the user names beside a mention, when one message speaks of two."""
    scene, own = option.scene, option.slot.domain
    for source, _, utterance, sighting in option.latest:
        if source == "user":
            sentence = utterance.sentence(sighting.first)
            others = any(named(name, sentence) for name in scene.domains if name != own)
            yield f"sentence names {named(own, sentence)} {others} {option.evidence.focus[own] > 0.5}"
            if sighting.key == identity(own):
                yield "is the domain's name"


def wording(option: Candidate) -> Features:
    """What the turn's words as a whole say about this slot, and about this value."""
    scores, slot, value = option.evidence.cues, option.slot, option.hypothesis.value
    said = "user" in option.sources
    for name, cue in (("slot cue", cues.slot_cue(slot)), ("name cue", cues.name_cue(slot))):
        if score := scores.get(cue):
            yield from ((name, score), (f"{name} {option.sort} {said}", math.sqrt(score)))
    # A bag of words cannot tell which of two mentioned values is this slot's, so that is left to their contexts.
    contested = said and len({each.key for each in option.scene.user.sightings[slot] if each.how == "exact"}) > 1
    if value is not None and not contested and (score := scores.get(cues.value_cue(slot, value))):
        yield from (("value cue", score), (f"value cue {option.sort} {said}", math.sqrt(score)))
        yield f"value cue|{slot.name}", score
    if value in (EMPTY, DONTCARE):
        yield f"{option.sort} cue", math.sqrt(scores.get(cues.special_cue(value), 0.0))


def informed(option: Candidate) -> Features:
    """Who mentioned the value, how exactly, and among how many others."""
    yield from option.widths(f"from {option.sources}")
    yield f"from {option.sources} {option.fill}"
    for source, _, utterance, sighting in option.latest:
        yield from option.widths(f"heard {source}")
        yield from option.widths(f"{source} {sighting.how}")[:2]
        if sighting.how == "pattern":
            yield f"{source} {kind_of(sighting.key)}"
        if sighting.borrowed:
            yield from option.widths(f"{source} borrowed")[:2]
        if sighting.inside:
            yield f"{source} inside"
        if sighting.likeness:
            yield f"{source} likeness", sighting.likeness
            yield f"{source} {sighting.how} likeness", logit(sighting.likeness) + 3
        others = [each for each in utterance.sightings[option.slot] if each.key != sighting.key and not each.inside]
        if known := [each for each in others if each.how != "span" and not _is_ceded(each, utterance, option)]:
            place = "last" if all(each.first < sighting.first for each in known) else "earlier"
            yield from option.widths(f"{source} among others")[:2]
            yield f"{source} {place} of {min(len(known), 3)}"
        if any(e.first < sighting.stop and sighting.first < e.stop and e.likeness > sighting.likeness for e in others):
            yield f"{source} {sighting.how} outdone"


def context(option: Candidate) -> Features:
    """The words around a mention, which tell "from X" from "to X"."""
    name = option.slot.name
    for heard in option.hypothesis.heard:
        if heard.age <= 1 and not heard.sighting.inside:
            side = "user" if heard.source == "user" else "said" if heard.source == "said" else "system"
            word, first, stop = heard.utterance.word, heard.sighting.first, heard.sighting.stop
            around = [f"L {word(first - 1)}", f"R {word(stop)}", f"L {word(first - 2)} {word(first - 1)}"]
            if side == "user":
                yield from ((f"next to {term}|{name}", STRESSED) for term in around[:2])
                around.append(f"R {word(stop)} {word(stop + 1)}")
                around += [f"l {stem(word(index))}" for index in range(max(0, first - 5), first)]
                around += [f"r {stem(word(index))}" for index in range(stop, stop + 2)]
                yield from (f"user {term}" for term in around)
            yield from (f"{side} {term}|{name}" for term in around)


def edges(option: Candidate) -> Features:
    """Whether a value of an open slot starts and ends where a name or a phrase does."""
    for source, _, utterance, sighting in option.latest:
        if sighting.likeness or sighting.how in QUOTED:
            first, last, name = sighting.first, sighting.stop - 1, option.slot.name
            for side, inner, outer in (("opens", first, first - 1), ("closes", last, last + 1)):
                yield from option.widths(f"{side} {utterance.capital(inner)} {utterance.capital(outer)}")[:2]
                yield f"{side} with {utterance.word(inner)}|{name}"
            yield f"{source} {min(last - first, 3)} long|{name}"
            if sighting.likeness >= max(each.likeness for each in utterance.sightings[option.slot]):
                yield f"{source} likeliest"


def own_name(option: Candidate) -> Features:
    """The slot's name or an alias in the text: a cue that needs no label."""
    scene, slot = option.scene, option.slot
    names = (slot.name, *scene.lexicon.spec(slot).aliases)
    for side, said in (("user", scene.user.stems), ("answer", scene.answer.stems), ("offer", scene.last.system.stems)):
        if any(named(name, said) for name in names):
            yield from option.widths(f"named by {side} {option.sort}")[:2]
    stems = [word[:4] for name in names for word in name_stems(name) if len(word) > 2 or not word.isascii()]
    for source, _, utterance, seen in option.latest:
        near = (*utterance.words[max(0, seen.first - 3) : seen.first], *utterance.words[seen.stop : seen.stop + 1])
        if any(word[:4] in stems for word in near):
            yield f"{source} beside name"


def claimed(option: Candidate) -> Features:
    """Where several slots could take the same words, which of them is named beside them or was asked for."""
    scene, lexicon = option.scene, option.scene.lexicon
    for source, _, utterance, sighting in option.latest:
        if source in ("user", "offer", "told") and not sighting.inside:
            owner = claimant(
                option.slot, sighting, utterance, lexicon, option.evidence.asked if source == "user" else ()
            )
            side = "user" if source == "user" else "system"
            if owner == option.slot:
                yield f"{side} claimed"
                if side == "system" and "yes" in scene.user.tones and option.fill == "unset":
                    yield "claimed and accepted"
            elif owner:
                yield f"{side} claimed by {'another' if lexicon.taught(owner) else 'a newcomer'}"


def request(option: Candidate) -> Features:
    """What the system did just before, and what its answer seems to do."""
    slot, scene, origin = option.slot, option.scene, option.origin
    for act in scene.last.acts:
        yield f"after {act.act} {act.slot} {origin}|{slot.name}"
        if concerns(act, slot, scene.lexicon):
            yield f"after own {act.act} {origin}"
    if slot in option.evidence.asked:
        yield from ("asked", f"asked {origin}")
    for verb, topic, score in option.evidence.answer_acts:
        if topic is None:
            yield f"then {verb} {origin}", score
        elif topic and slot.name.startswith(topic):
            yield f"then own {verb} {origin}", score


def recency(option: Candidate) -> Features:
    """How long ago the value came up, in which domain, and whether some slot took it then."""
    for source, age, _, sighting in option.latest:
        if age:
            then = option.scene.past[age - 1]
            here = then.domain == option.slot.domain
            taken = any(value.casefold() == sighting.value.casefold() for value in then.changes.values())
            yield f"{source} {min(age, 5)} ago {here}"
            yield from option.widths(f"{source} here {here} taken {taken}")[:2]
            if not here and then.domain in option.scene.visited:
                yield from option.widths(f"{source} in domain {_rank(option, then.domain)}")[1:]
    if option.hypothesis.value and "user" not in option.sources:
        if age := min((heard.age for heard in option.hypothesis.heard if heard.age), default=0):
            since = (turn.system.sightings.get(option.slot, ()) for turn in option.scene.past[: age - 1])
            superseded = any(each.sure and not each.inside for sightings in since for each in sightings)
            yield from option.widths(f"superseded {superseded}")[:2]
        for other, keys in option.evidence.last_words.items():
            if identity(option.hypothesis.value) in keys:
                rank = "here" if other == option.slot.domain else _rank(option, other)
                yield from option.widths(f"last word in {rank} {option.fill}")[:2]
                yield f"last word, named {named(other, option.scene.user.stems)}|{option.slot.name}"
        yield f"habit {any(turn.adopted for turn in option.scene.past)}|{option.slot.name}"
    if option.slot in option.scene.last.changes:
        yield f"just changed {option.sort}"


def carried(option: Candidate) -> Features:
    """The value belongs to another slot, or to the entity chosen in another domain."""
    said = "user" in option.sources
    for holder in option.hypothesis.holders:
        yield from option.widths(f"held by {holder.name} {said}")[1:]
        yield f"held alike {holder.name == option.slot.name} {said}"
        if not said:
            yield from option.widths(f"held in domain {_rank(option, holder.domain)}")
            yield from option.widths(f"held, named {named(holder.domain, option.scene.user.stems)}")[:2]
            yield "held, name cue", option.evidence.cues.get(cues.name_cue(option.slot), 0.0)
    for owner in option.hypothesis.owners:
        yield from option.widths(f"owned, named {named(owner, option.scene.user.stems)} {said}")[:2]


def value_prior(option: Candidate) -> Features:
    """How often labels had this value."""
    lexicon, value = option.scene.lexicon, option.hypothesis.value
    if value and option.sort == "value":
        count = lexicon.count(option.slot, value)
        yield "prior", math.log1p(count)
        if not count:
            yield from option.widths("never labeled")[:2]


def cannot_help(option: Candidate) -> Features:
    """The system has just turned a request down, so the user is likely to change or withdraw a value."""
    if any(role(act, option.scene.lexicon) == "cannot_help" for act in option.scene.last.acts):
        yield f"refused {option.sort} {option.fill}"


def lately(option: Candidate) -> Features:
    """A team's conventions drift, and the next label will follow the latest ones."""
    if option.scene.recent:
        yield from ((name, STRESSED) for name in option.widths(f"{LATELY} {option.origin}")[:2])


FAMILIES = (
    bias, domain, domain_name, wording, informed, context, edges, own_name, claimed, request, recency, carried,
    value_prior, cannot_help, lately, replies.yes_or_no, replies.affirmed, replies.accepted, replies.negated,
    replies.waved_away, replies.pointed_back, replies.referred,
)  # fmt: skip


def node_features(slot: Slot, node: Sequence[Hypothesis], evidence: Evidence) -> Node:
    options = (Candidate.of(slot, hypothesis, evidence) for hypothesis in node[1:])
    changes = ([feature for family in FAMILIES for feature in family(option)] for option in options)
    rows: Node = [list(replies.restated(node[0])), *changes]
    return rows if evidence.scene.lexicon.taught(slot) else [list(_as_newcomer(row)) for row in rows]


def state_read(slot: Slot, windows: Sequence[Evidence]) -> Hashable:
    """All that a slot's hypotheses and features take from the state. While this is the same, they are reused."""
    first = windows[0]
    return first.scene.last.state.get(slot), tuple(first.held.get(slot, ())), tuple(each.active for each in windows)


def _as_newcomer(row: Sequence[Feature]) -> Features:
    """Learned weights lean on cues that a slot with no label lacks, so such slots have a copy of the prior's."""
    for feature in row:
        name, value = (feature, 1.0) if isinstance(feature, str) else feature
        if NEW + name in NEWCOMER:
            yield NEW + name, value


def _is_ceded(sighting: ValueMention, utterance: Utterance, option: Candidate) -> bool:
    lexicon = option.scene.lexicon
    owner = claimant(option.slot, sighting, utterance, lexicon)
    return owner is not None and owner != option.slot and not lexicon.taught(owner)


def _rank(option: Candidate, other: str) -> int:
    """How many other domains were discussed since `other`."""
    earlier = [name for name in option.scene.visited if name != option.slot.domain]
    return min(earlier.index(other), 2) if other in earlier else 2
