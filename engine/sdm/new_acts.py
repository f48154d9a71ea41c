"""Acts that no label has used yet: a known verb with one of the schema's slots.

The tagger has no weights for these. A verb that labels have used with several slots probably takes the others too, so
such an act is as likely as its verb when the answer asks for the slot or gives its value.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import product

from turnwise.engine.sdm.cues import act_cues
from turnwise.engine.sdm.hypotheses import Evidence
from turnwise.engine.sdm.naming import alluded, claimant, concerns, role
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import ActKey, Slot

MIN_SLOTS = 2  # of the schema's, that a verb must have had
MIN_VERB = 0.5
MOST_LIKELY = 0.65


def open_acts(known: Collection[ActKey], lexicon: Lexicon, refuted: Collection[ActKey] = ()) -> list[ActKey]:
    """A slot that acts call by another name is left out, as it is not known what this act would call it."""
    slots, closed = set(lexicon.slots), {*known, *refuted}
    verbs = Counter(act[:2] for act in known if Slot(act.domain, act.slot) in slots)
    names = {ActKey("", "", act.slot) for act in known}
    plain = [
        slot for slot in lexicon.slots if all(a.slot == slot.name or not concerns(a, slot, lexicon) for a in names)
    ]
    acts = (ActKey(*verb, slot.name) for verb in verbs for slot in plain if slot.domain == verb[0])
    return [act for act in acts if verbs[act[:2]] >= MIN_SLOTS and act not in closed]


def suggest(candidates: Iterable[ActKey], windows: Iterable[Evidence]) -> dict[ActKey, float]:
    odds: dict[ActKey, float] = {}
    for act, evidence in product(candidates, windows):
        verb = evidence.act_cues.get(dict(act_cues(act, True))["verb"], 0.0) * evidence.focus.get(act.domain, 0.0)
        if verb > odds.get(act, MIN_VERB) and _is_shown(act, evidence):
            odds[act] = min(verb, MOST_LIKELY)
    return odds


def _is_shown(act: ActKey, evidence: Evidence) -> bool:
    slot, answer, lexicon = Slot(act.domain, act.slot), evidence.scene.answer, evidence.scene.lexicon
    if role(act, lexicon) == "request":
        return alluded(slot, lexicon, answer.questioned)
    told = (each for each in answer.sightings.get(slot, ()) if each.sure and not each.inside)
    # A slot that labels have used has the value unless another is named. A new one must be named itself.
    allowed = (slot, None) if lexicon.taught(slot) else (slot,)
    return any(claimant(slot, each, answer, lexicon) in allowed for each in told)
