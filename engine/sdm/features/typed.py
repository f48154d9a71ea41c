"""The tracker's features for new values: their form and extent, and the order in which slots fill."""

import math
from collections.abc import Iterator

from turnwise.engine.crf.model import Feature
from turnwise.engine.sdm import cues
from turnwise.engine.sdm.candidates import STRESSED, Candidate
from turnwise.engine.sdm.mentions.utterance import GUESSED, stem
from turnwise.engine.text.typed.slots import name_words
from turnwise.engine.text.words import content

Features = Iterator[Feature]


def form(candidate: Candidate) -> Features:
    """Whether the slot's values look like this one, by its kind and by its labels."""
    profile = candidate.context.lexicon.profile(candidate.slot)
    for source, _, _, mention in candidate.latest[:1]:
        if profile and (look := mention.look):
            tag = f"{source} {'new' if mention.how in (*GUESSED, 'pattern') else 'known'}"
            yield f"{tag} form", math.log(2 * look.fit)
            yield f"{tag} length", profile.length_odds(look.form)
            yield f"{tag} novelty", math.log(profile.novelty)
            yield from candidate.at_scopes(f"{tag} {look.form.sort}")[:2]
            yield from (f"{tag} {candidate.fill}", f"{source} {mention.how} {look.form.sort}")
            if look.kind and look.kind == profile.kind:
                yield f"{source} of its kind"
            if source == "user":
                yield f"{look.form.sort} of {look.form.length}|{candidate.slot.name}", STRESSED


def extent(candidate: Candidate) -> Features:
    """Whether the value is all that the user says, or is cut out of a longer run, and whether labels have its words."""
    profile = candidate.context.lexicon.profile(candidate.slot)
    for source, _, utterance, mention in candidate.latest[:1]:
        if profile and (look := mention.look) and source == "user":
            # Where the agent's side is known, mere words are seldom a value that nobody asked for.
            unasked = candidate.context.last.system.text and candidate.slot not in candidate.evidence.asked
            if unasked and mention.how in ("hint", "run") and look.form.sort != "date":
                yield "unasked guess"
            if look.bare:
                yield from candidate.at_scopes("bare")[:2]
                yield f"bare {look.form.sort}"
            for side, cut in zip(("left", "right"), look.cut, strict=True):
                if cut:
                    yield from candidate.at_scopes(f"cut {side}")[:2]
                    yield f"cut {side} {mention.how}"
            if mention.how in GUESSED and (said := [word for word in content(mention.value) if word.isalpha()]):
                yield "familiar words", sum(word in profile.words for word in said) / len(said)
                yield f"familiar head {said[-1] in profile.words}"
                others = map(candidate.context.lexicon.profile, set(utterance.mentions) - {candidate.slot})
                if said[-1] not in profile.words and any(other and said[-1] in other.words for other in others):
                    yield "another's head"


def sequence(candidate: Candidate) -> Features:
    """Which slot is due: by how often each is used, which were filled before, and what the user has spoken of."""
    if not (candidate.latest and candidate.latest[0].source == "user" and candidate.latest[0].mention.look):
        return
    context, evidence, slot = candidate.context, candidate.evidence, candidate.slot
    yield "usage", math.log(context.lexicon.usage(slot))
    yield "due", math.log(0.05 + evidence.cues.get(cues.slot_cue(slot), 0.0)) + 2
    yield f"follows {context.filled[0].name if context.filled else ''}|{slot.name}", STRESSED
    yield from (f"beside {other.name}|{slot.name}" for other in context.filled[:8])
    if not context.spoken_of.isdisjoint(map(stem, name_words(slot.name)[:1])):
        yield "spoken of"
