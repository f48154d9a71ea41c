"""The tracker's features for how people answer: agreeing, refusing, not minding, taking back and pointing back.

The stock phrases of a language give these a prior, so they work before the first label.
"""

from collections.abc import Iterator

from turnwise.engine.crf.model import Feature
from turnwise.engine.sdm import cues
from turnwise.engine.sdm.candidates import STRESSED, Candidate, Hypothesis, flag, identity
from turnwise.engine.sdm.mentions.utterance import stem
from turnwise.engine.sdm.naming import alluded, named, naming_words, siblings
from turnwise.engine.text.words import ARTICLES, kind_of
from turnwise.storage.records import DONTCARE

Features = Iterator[Feature]

OPENING_WORDS = 30  # of a window, which count as its reply


def yes_or_no(option: Candidate) -> Features:
    """Such a slot is set by naming it, or by answering for it. The bare words are usually about something else."""
    if flagged := option.hypothesis.flagged:
        yield from option.widths("flagged" if flagged == "user" else f"flagged by {flagged} {option.fill}")[:2]
    if "user" in option.sources and flag(option.slot, option.scene.lexicon, yes=True):
        yield "bare flag"


def affirmed(option: Candidate) -> Features:
    """The words with which users take up an offer, wave a question away, withdraw a value or point back to one."""
    if "offer" in option.sources and "user" not in option.sources:
        tag = "offer"
    elif option.sort == "dontcare" and option.evidence.cues.get(cues.special_cue(DONTCARE), 0.0) > 0.05:
        tag = "dontcare"
    elif option.sort == "empty":
        tag = "empty"
    elif option.hypothesis.holders and "user" not in option.sources:
        tag = "carry"
    else:
        return
    yield from (f"{tag} reply {word}" for word in dict.fromkeys(map(stem, option.scene.user.words[:OPENING_WORDS])))


def accepted(option: Candidate) -> Features:
    """Yes or no to a value that the system named, or asked the user to confirm."""
    if "user" in option.sources or flag(option.slot, option.scene.lexicon, yes=True):
        return
    for source, _, utterance, sighting in option.latest:
        if source in ("offer", "told") and not sighting.inside:
            sole = all(each.key == sighting.key or each.inside for each in utterance.sightings[option.slot])
            what = "name" if option.scene.lexicon.identifies(option.slot) else utterance.is_question(sighting.first)
            what = "number" if kind_of(sighting.key) == "number" else what
            if utterance.negates(sighting.first) or utterance.denies(sighting.stop - 1):
                what = "negated"
            for tone in option.scene.user.tones or ["plain"]:
                yield f"{tone} to {source} {what} {sole}"
                yield f"{tone} to {source} {option.fill}|{option.slot.name}"


def negated(option: Candidate) -> Features:
    """The user mentions the value only to refuse it or to ask about it, or else to correct an earlier one."""
    for source, _, utterance, sighting in option.latest:
        correcting = option.fill != "unset" and sighting.how not in ("added", "removed")
        if utterance.negates(sighting.first, correcting=correcting) or utterance.withdraws(sighting.first):
            yield from option.widths(f"{source} negated")[:2]
        if source == "user":
            if utterance.is_question(sighting.first):
                yield from option.widths("user asks")[:2]
            yield from (f"user {tone} {option.fill}" for tone in utterance.tones)
            if sighting.how == "added" and "more" in utterance.tones:
                yield "added as more"


def waved_away(option: Candidate) -> Features:
    """The user does not mind, or takes a value back: for the slot that they name, or else the one just asked for."""
    if option.sort not in ("dontcare", "empty"):
        return
    scene, slot = option.scene, option.slot
    user, lexicon, held = scene.user, scene.lexicon, identity(scene.last.state.get(slot, ""))
    said = [each for each in user.sightings.get(slot, ()) if not each.inside and each.how != "span"]
    refused = [each for each in said if user.refuses(each.first)]
    given = len(refused) < len(said)
    if any(each.key == held for each in refused):
        yield f"refused {option.sort} {given} held"
    if any(map(user.withdraws, naming_words(slot, lexicon, user))):
        yield f"withdrawn {option.sort} {given}"
    for kind, first, _ in user.signals:
        if kind in ("indifferent", "withdraw", "not", "no"):
            stems = user.clause_stems(first)
            if alluded(slot, lexicon, stems):
                yield from option.widths(f"{kind} named {option.sort} {given}")[:2]
            elif slot in option.evidence.asked and not any(alluded(o, lexicon, stems) for o in siblings(slot, lexicon)):
                yield from option.widths(f"{kind} asked {option.sort} {given} {option.fill}")[:2]
            else:
                yield f"{kind} {option.sort} {given}"


def pointed_back(option: Candidate) -> Features:
    """As in "the same day as the hotel": the value is another domain's, and the user names the slot."""
    hypothesis, scene = option.hypothesis, option.scene
    domains = [*(holder.domain for holder in hypothesis.holders if holder.name == option.slot.name), *hypothesis.owners]
    if not (hypothesis.holders or hypothesis.owners) or "user" in option.sources:
        return
    for kind, first, _ in scene.user.signals:
        if kind == "same" and not scene.user.negates(first):
            near = {stem(word) for word in scene.user.words[first : first + 4]}
            meant = bool(domains) and (
                alluded(option.slot, scene.lexicon, near) or option.slot in option.evidence.asked
            )
            yield from option.widths(f"same {meant}")[:2]
            yield f"same {meant}, named {any(named(domain, scene.user.stems) for domain in domains)}"
            yield from (f"same {word}|{option.slot.name}" for word in sorted(near))


def referred(option: Candidate) -> Features:
    """As in "from the hotel": the user names the value's domain and not the value, so the words around that count."""
    if not option.hypothesis.value or "user" in option.sources:
        return
    user, name, key = option.scene.user, option.slot.name, identity(option.hypothesis.value)
    homes = {holder.domain for holder in option.hypothesis.holders}
    homes |= {domain for domain, keys in option.evidence.last_words.items() if key in keys}
    for index, domain in option.evidence.domains_named:
        if domain != option.slot.domain and homes - {option.slot.domain}:
            tag = "its domain" if domain in homes else "another domain"
            before = (user.word(each) for each in range(index - 1, index - 4, -1))
            yield f"{tag} after {next((word for word in before if word not in ARTICLES), '')}|{name}", STRESSED
    if option.hypothesis.holders:
        yield from (
            f"held by {option.hypothesis.holders[0].name}, {word}|{name}" for word in user.keywords[:OPENING_WORDS]
        )


def restated(kept: Hypothesis) -> Features:
    """The value held so far has just come up again, and was not refused, which speaks against any change."""
    recent = (heard for heard in kept.heard if heard.source in ("user", "answer", "offer"))
    upheld = (each for each in recent if each.source != "user" or not each.utterance.refuses(each.sighting.first))
    for source in dict.fromkeys(heard.source for heard in upheld):
        yield "restated" if source == "user" else f"restated in {source}"
