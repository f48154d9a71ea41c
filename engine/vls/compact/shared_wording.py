"""What p_θ keeps of its training dialogs as text: only values and wording that several customers share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from turnwise.engine.text.lexicon import Counts
from turnwise.engine.text.privacy import Customers, labeled_values
from turnwise.engine.text.words import key_of, kind_of
from turnwise.engine.vls.compact.codec import Codec
from turnwise.engine.vls.compact.masking import Masker
from turnwise.engine.vls.compact.model import CorpusStats
from turnwise.engine.vls.compact.response_retrieval import ResponseIndex
from turnwise.storage.records import DONTCARE, Dialog, Slot, fold

PHRASEBOOK_DIALOGS = 200  # that a new phrasebook of the compact preset starts with; training adds those that it draws
_PERSONAL = re.compile(r"@|\d(?:[ ./-]?\d){3}")  # an e-mail address, or four digits


def shared_memory(memory: CorpusStats, codec: Codec, masker: Masker, dialogs: Sequence[Dialog]) -> CorpusStats:
    """`memory` without any customer's own values or words. `codec` rests on the whole of it.

    A slot keeps its kind, and its novelty counts the dropped values, so the bot copies such values from its user.
    """
    held = ([(slot, key_of(value)) for slot, value in labeled_values(dialog)] for dialog in dialogs)
    common = Customers(dialogs, codec.lexicon.private).shared(held)

    def is_public(slot: Slot, value: str) -> bool:
        is_common = (
            slot not in codec.lexicon.private and (slot, key_of(value)) in common and not _PERSONAL.search(value)
        )
        return is_common or key_of(value) in codec.listed or fold(value) == DONTCARE

    def novelty(slot: Slot, values: Mapping[str, int]) -> float:
        kind = codec.lexicon.kind(slot)
        lost = (v for v in values if not is_public(slot, v) and not (kind and kind_of(key_of(v)) == kind))
        return max(codec.novelty[slot], sum(values[value] for value in lost) / (sum(values.values()) + 1))

    def is_wording(cue: str) -> bool:
        return cue.startswith("shape:") or (
            not cue.startswith("said:") and masker.is_shared(re.split("[<>:]", cue)[-1])
        )

    def public(counts: Counts) -> Counts:
        return {slot: {v: n for v, n in values.items() if is_public(slot, v)} for slot, values in counts.items()}

    return replace(
        memory,
        counts=public(memory.counts),
        customers=public(memory.customers),
        cues={cue: names for cue, names in memory.cues.items() if is_wording(cue)},
        kinds={slot: codec.lexicon.kind(slot) for slot in memory.counts},
        novelty={slot: novelty(slot, values) for slot, values in memory.counts.items()},
        masked=True,
    )


def shared_phrasebook(dialogs: Iterable[Dialog], codec: Codec, masker: Masker, *, basis: str = "") -> ResponseIndex:
    answers = (
        masker.sayable(codec.known_acts(act.key for act in turn.acts or ()), template)
        for dialog in dialogs
        if dialog.origin != "chat"
        for turn, template in zip(dialog.turns, masker.templates(dialog), strict=True)
    )
    return ResponseIndex(answers, basis=basis)
