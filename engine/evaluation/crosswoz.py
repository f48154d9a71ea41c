"""What the turn-level scorer must know of CrossWOZ: its naming column, and the ranges that its states hold."""

import math
import re
from collections.abc import Sequence

from turnwise.engine.evaluation.turns import TurnScorer
from turnwise.engine.text.entities import Entities
from turnwise.storage.formats.crosswoz import IMPLIED
from turnwise.storage.records import DONTCARE, Dialog, State, fold
from turnwise.storage.schema import Entity, Ontology

NAME = "名称"
FREE, OR_MORE, OR_LESS = "免费", "以上", "以下"
RANGED = {slot for slot, spec in IMPLIED.slots.items() if spec.match in ("at_least", "at_most")}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def is_crosswoz(dialogs: Sequence[Dialog]) -> bool:
    slots = {slot for dialog in dialogs for turn in dialog.turns for slot in turn.state or ()}
    return 2 * len(slots & IMPLIED.slots.keys()) > len(slots)


def crosswoz_scorer(dialogs: Sequence[Dialog], ontology: Ontology) -> TurnScorer:
    entities = RangedEntities(Ontology(IMPLIED, ontology.tables))
    return TurnScorer(dialogs, entities, {name: NAME for name in ontology.tables if NAME in entities.columns(name)})


class RangedEntities(Entities):
    """Prices and ratings are asked for as "50-100元" or "4.5分以上", and the tables hold plain numbers."""

    def query(self, domain: str, state: State) -> list[Entity]:
        rows = super().query(domain, {slot: value for slot, value in state.items() if slot not in RANGED})
        for slot, value in state.items():
            if slot.domain == domain and slot in RANGED and fold(value) != DONTCARE:
                low, high = _range(value)
                rows = [row for row in rows if low <= _range(row.get(slot.name, ""))[0] <= high]
        return rows


def _range(value: str) -> tuple[float, float]:
    """Text with no number gives NaN, which nothing is within."""
    numbers = [float(number) for number in _NUMBER.findall(value)] or [0.0 if FREE in value else math.nan]
    return -math.inf if OR_LESS in value else numbers[0], math.inf if OR_MORE in value else numbers[-1]
