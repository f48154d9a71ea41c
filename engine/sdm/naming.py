"""Whether a text names a domain or a slot, and whether the system has just asked about one."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from turnwise.engine.sdm.context import TurnContext
from turnwise.engine.sdm.mentions.utterance import Rivalry, Utterance, ValueMention, stem
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.signals import clause
from turnwise.engine.text.words import content
from turnwise.storage.records import ActKey, Slot

CLAIM_REACH = 6  # words


@lru_cache(maxsize=4_096)
def name_stems(name: str) -> tuple[str, ...]:
    """The words of a domain's or slot's name, such as "leaveAt" or "party_size"."""
    return tuple(stem(word) for word in content(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)) if not word.isdigit())


def named(name: str, stems: Collection[str]) -> bool:
    """Whether every word of a name is among the stems."""
    wanted = name_stems(name)
    for word in wanted:
        if word not in stems and stem(word + "s") not in stems:
            return False
    return bool(wanted)


def alluded(slot: Slot, lexicon: Lexicon, stems: Collection[str]) -> bool:
    """Whether the stems have the slot's name, an alias, or a word of its alone, as "price" is for "price range"."""
    names = (slot.name, *lexicon.spec(slot).aliases)
    if any(named(name, stems) for name in names):
        return True
    said = {word for name in names for word in name_stems(name) if len(word) > 3 and word in stems}
    return bool(said and said.difference(*(name_stems(other.name) for other in siblings(slot, lexicon))))


def siblings(slot: Slot, lexicon: Lexicon) -> list[Slot]:
    return [other for other in lexicon.slots if other.domain == slot.domain and other != slot]


def claimant(
    slot: Slot, mention: ValueMention, utterance: Utterance, lexicon: Lexicon, asked: Collection[Slot] = ()
) -> Slot | None:
    """Of the domain's slots that could take these words, the one named nearest to them, or else the one asked for."""
    place = slot.domain, mention.first, mention.stop
    if place not in utterance.rivalries:
        utterance.rivalries[place] = _rivalry(slot.domain, mention, utterance, lexicon)
    rivals, owner = utterance.rivalries[place]
    wanted = [each for each in asked if each in rivals]
    return owner or (wanted[0] if len(wanted) == 1 else None)


def _rivalry(domain: str, mention: ValueMention, utterance: Utterance, lexicon: Lexicon) -> Rivalry:
    rivals = [
        other
        for other, seen in utterance.mentions.items()
        if other.domain == domain and any(s.first < mention.stop and mention.first < s.stop for s in seen)
    ]
    if len(rivals) < 2:
        return (), None
    owners = _telling_words(rivals, lexicon)
    own = clause(utterance.words, mention.first)
    for index in (mention.stop, *range(mention.first - 1, mention.first - 1 - CLAIM_REACH, -1)):
        if index in own and (owner := owners.get(stem(utterance.words[index]))):
            return rivals, owner
    return rivals, None


def _telling_words(rivals: Sequence[Slot], lexicon: Lexicon) -> dict[str, Slot]:
    """The words that only one of these slots goes by. Of a description, only those in some slot's name count."""
    domain = rivals[0].domain
    in_names = {word for slot in lexicon.slots if slot.domain == domain for word in name_stems(slot.name)}
    owners: dict[str, set[Slot]] = defaultdict(set)
    for slot in rivals:
        spec = lexicon.spec(slot)
        described = in_names.intersection(name_stems(spec.description))
        for word in described.union(*map(name_stems, (slot.name, *spec.aliases))).difference(name_stems(domain)):
            owners[word].add(slot)
    return {word: slots.pop() for word, slots in owners.items() if len(slots) == 1 and len(word) > 3}


def naming_words(slot: Slot, lexicon: Lexicon, utterance: Utterance) -> list[int]:
    """Where the last word of the slot's name or of an alias is. A single character counts only in the whole name."""
    names = [name for name in (slot.name, *lexicon.spec(slot).aliases) if name_stems(name)]
    heads = {name_stems(name)[-1] for name in names if len(name_stems(name)[-1]) > 1 or named(name, utterance.stems)}
    if not heads & utterance.stems:
        return []
    return [index for index, word in enumerate(utterance.words) if stem(word) in heads]


def concerns(act: ActKey, slot: Slot, lexicon: Lexicon) -> bool:
    """Whether an act is about a slot."""
    return bool(act.slot) and (slot.name.startswith(act.slot) or act.slot in lexicon.spec(slot).aliases)


def role(act: ActKey, lexicon: Lexicon) -> str:
    """The act's role in the schema, or else its own name."""
    return lexicon.ontology.schema.roles.get(act.act) or act.act


def asked(slot: Slot, context: TurnContext) -> bool:
    """Whether the system just asked for the slot: by its acts, or by a question that names the slot."""
    lexicon = context.lexicon
    if any(role(act, lexicon) == "request" and concerns(act, slot, lexicon) for act in context.last.acts):
        return True
    prompt = context.last.system
    # People leave question marks out, so with nothing else to go by, any mention counts.
    return alluded(slot, lexicon, prompt.questioned if prompt.questioned or context.last.acts else prompt.stems)
