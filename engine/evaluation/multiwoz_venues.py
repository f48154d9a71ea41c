"""MultiWOZ's entity tables, queried by the standard scorer's rules, which are looser than the bot's own."""

from collections.abc import Mapping

from rapidfuzz import fuzz

from turnwise.engine.evaluation.multiwoz_spelling import slot_name, slot_value
from turnwise.storage.records import DONTCARE
from turnwise.storage.schema import Entity, Ontology

# What a query may constrain. Other slots, such as a hotel's `day`, belong to the booking.
SEARCHABLE = {
    "attraction": ("name", "area", "type"),
    "hotel": ("name", "area", "type", "pricerange", "stars", "internet", "parking"),
    "restaurant": ("name", "area", "food", "pricerange"),
    "train": ("departure", "destination", "day", "leave", "arrive"),
}
FUZZY_SLOTS = ("name", "food", "departure", "destination")
FUZZY_RATIO = 90
UNKNOWN_CELL = "?"


class Venues:
    def __init__(self, ontology: Ontology) -> None:
        self._tables = {
            domain: [_row(entity, slots) for entity in ontology.tables.get(domain, ())]
            for domain, slots in SEARCHABLE.items()
        }

    def query(self, domain: str, wanted: Mapping[str, str]) -> frozenset[int]:
        """The numbers of the rows that satisfy a normalised state or goal."""
        table = self._tables[domain]
        rows = list(range(len(table)))
        for slot, value in wanted.items():
            if slot in SEARCHABLE[domain] and value != DONTCARE:
                cells = {table[row].get(slot, "") for row in rows}
                admitted = {cell for cell in cells if _admits(slot, cell, value)}
                rows = [row for row in rows if table[row].get(slot, "") in admitted]
        return frozenset(rows)


def _row(entity: Entity, slots: tuple[str, ...]) -> dict[str, str]:
    # A hotel's `price` column holds room rates, and must not be taken for its price range.
    cells = {slot_name(column): cell for column, cell in entity.items() if column != "price"}
    return {
        slot: cell if cell == UNKNOWN_CELL else slot_value(slot, cell) for slot, cell in cells.items() if slot in slots
    }


def _admits(slot: str, cell: str, value: str) -> bool:
    if cell == UNKNOWN_CELL:
        return True
    if slot == "arrive":
        return cell <= value
    if slot == "leave":
        return cell >= value
    if slot in FUZZY_SLOTS:
        return fuzz.partial_ratio(cell, value) >= FUZZY_RATIO
    return cell == value
