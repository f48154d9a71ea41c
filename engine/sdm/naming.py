"""Whether a text names a domain or a slot, and whether the system has just asked about one."""

import re
from collections.abc import Collection
from functools import lru_cache

from turnwise.engine.sdm.scene import Scene
from turnwise.engine.sdm.utterance import Utterance, stem
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.words import content
from turnwise.storage.records import ActKey, Slot


@lru_cache(maxsize=4_096)
def name_stems(name: str) -> tuple[str, ...]:
    """The words of a domain's or slot's name, such as "leaveAt" or "party_size"."""
    return tuple(stem(word) for word in content(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)) if not word.isdigit())


def named(name: str, stems: Collection[str]) -> bool:
    wanted = name_stems(name)
    for word in wanted:
        if word not in stems and stem(word + "s") not in stems:
            return False
    return bool(wanted)


def alluded(slot: Slot, lexicon: Lexicon, stems: Collection[str]) -> bool:
    """Named by its name or an alias, or by a long word that is its alone: "price" will do for "price range"."""
    names = (slot.name, *lexicon.spec(slot).aliases)
    if any(named(name, stems) for name in names):
        return True
    said = {word for name in names for word in name_stems(name) if len(word) > 3 and word in stems}
    return bool(said and said.difference(*(name_stems(other.name) for other in siblings(slot, lexicon))))


def siblings(slot: Slot, lexicon: Lexicon) -> list[Slot]:
    return [other for other in lexicon.slots if other.domain == slot.domain and other != slot]


def naming_words(slot: Slot, lexicon: Lexicon, utterance: Utterance) -> list[int]:
    """Where the last word of the slot's name or of an alias is. A single character counts only in the whole name."""
    names = [name for name in (slot.name, *lexicon.spec(slot).aliases) if name_stems(name)]
    heads = {name_stems(name)[-1] for name in names if len(name_stems(name)[-1]) > 1 or named(name, utterance.stems)}
    if not heads & utterance.stems:
        return []
    return [index for index, word in enumerate(utterance.words) if stem(word) in heads]


def concerns(act: ActKey, slot: Slot, lexicon: Lexicon) -> bool:
    return bool(act.slot) and (slot.name.startswith(act.slot) or act.slot in lexicon.spec(slot).aliases)


def role(act: ActKey, lexicon: Lexicon) -> str:
    """An act that the schema gives no role may be named for one."""
    return lexicon.ontology.schema.roles.get(act.act) or act.act


def asked(slot: Slot, scene: Scene) -> bool:
    """By its acts or, since those may be unknown, by a question that names the slot."""
    lexicon = scene.lexicon
    if any(role(act, lexicon) == "request" and concerns(act, slot, lexicon) for act in scene.last.acts):
        return True
    prompt = scene.last.system
    # People leave question marks out, so with nothing else to go by, any mention counts.
    return alluded(slot, lexicon, prompt.questioned if prompt.questioned or scene.last.acts else prompt.stems)
