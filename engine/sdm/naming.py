"""Whether a text names a domain or a slot, and whether the system has just asked about one."""

import re
from collections.abc import Collection
from functools import lru_cache

from turnwise.engine.sdm.scene import Scene
from turnwise.engine.sdm.utterance import stem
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
    """Named by its name or an alias, or by one long word of them: "price" will do for "price range"."""
    names = (slot.name, *lexicon.spec(slot).aliases)
    return any(named(name, stems) or any(len(w) > 3 and w in stems for w in name_stems(name)) for name in names)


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
    return alluded(slot, lexicon, scene.last.system.questioned)
