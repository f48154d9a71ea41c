"""Which slots hold a customer's own details, such as a name or a PIN.

For such a slot, nothing may offer or say a value that is known only from another dialog's labels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from turnwise.engine.text.entities import Entities
from turnwise.engine.text.words import key_of
from turnwise.storage.records import DONTCARE, Dialog, Slot, fold
from turnwise.storage.schema import Ontology, SlotSpec

# Two customers may share a PIN or a first name by chance, so a value is common from this many dialogs on.
SEVERAL = 3
MIN_COMMON_SHARE = 2 / 3
# The chance that two dialogs have the same value. Among thousands of dialogs first names are common, but below this.
MIN_COINCIDENCE = 0.04


def count_customers(dialogs: Iterable[Dialog]) -> dict[Slot, Counter[str]]:
    """In how many different dialogs each slot took each value. Those in which the user says the same count once."""
    counts: dict[Slot, Counter[str]] = defaultdict(Counter)
    counted: dict[int, set[tuple[Slot, str]]] = defaultdict(set)
    for dialog in dialogs:
        seen = counted[hash(tuple(word for turn in dialog.turns for word in turn.user.casefold().split()))]
        for slot, value in dict.fromkeys(pair for turn in dialog.turns for pair in (turn.state or {}).items()):
            if (slot, fold(value)) not in seen:
                seen.add((slot, fold(value)))
                counts[slot][value] += 1
    return dict(counts)


def private_slots(
    ontology: Ontology, counts: Mapping[Slot, Mapping[str, int]], entities: Entities | None = None
) -> frozenset[Slot]:
    """The slots whose values seldom repeat. `counts` is from `count_customers`.

    A slot is private until the schema, its table column or its labels show that it draws on a small stock of values.
    Passing the ontology's `entities` saves indexing its tables again.
    """
    entities, specs = entities or Entities(ontology), ontology.schema.slots
    private = set()
    for slot in {*specs, *counts}:
        uses: Counter[str] = Counter()
        for value, dialogs in counts.get(slot, {}).items():
            if fold(value) != DONTCARE:
                uses[key_of(value)] += dialogs
        if not _is_enumerated(specs.get(slot) or SlotSpec(), uses) and not _repeat(uses + entities.frequencies(slot)):
            private.add(slot)
    return frozenset(private)


def _is_enumerated(spec: SlotSpec, uses: Counter[str]) -> bool:
    """Whether the schema lists the slot's values. A few examples of a slot that mostly takes others are no list."""
    if spec.open is not None:
        return not spec.open
    declared = {key_of(value) for value in spec.values}
    others = sum(count for key, count in uses.items() if key not in declared)
    return others < len(declared) + uses.total() - others


def _repeat(uses: Counter[str]) -> bool:
    total = uses.total()
    common = sum(count for count in uses.values() if count >= SEVERAL)
    coincidences = sum(count * (count - 1) for count in uses.values())
    # One more use, of a new value, keeps a handful of labels from settling it.
    return common > MIN_COMMON_SHARE * (total + 1) and coincidences >= MIN_COINCIDENCE * total * (total - 1)
