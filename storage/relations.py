"""The relations between two slots that a schema file may declare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.records import Slot

RULES = ("equal", "different", "at_most", "pairs")


@dataclass(frozen=True)
class Relation:
    rule: str
    first: Slot
    second: Slot
    pairs: frozenset[tuple[str, str]] = frozenset()  # the values that go together, under the rule "pairs"


def parse_relation(record: Mapping[str, Any]) -> Relation | None:
    """None for a relation with no rule that this release knows, which is kept and has no effect."""
    rule = record.get("rule")
    if not isinstance(rule, str) or (rule := rule.strip().casefold()) not in RULES:
        return None
    slots = _couples(record.get("slots"))
    if slots is None or len(slots) != 2 or slots[0] == slots[1]:
        raise BadInput('"slots" must name two different slots, as [["domain", "slot"], ["domain", "slot"]]')
    pairs = _couples(record.get("values")) if rule == "pairs" else []
    if pairs is None or (rule == "pairs" and not pairs):
        raise BadInput('"values" must list the values that go together, as [["first", "second"], …]')
    return Relation(rule, Slot(*slots[0]), Slot(*slots[1]), frozenset(pairs))


def _couples(items: Any) -> list[tuple[str, str]] | None:
    if not isinstance(items, list) or not all(isinstance(item, list) and len(item) == 2 for item in items):
        return None
    if any(isinstance(part, bool) or not isinstance(part, str | int | float) for item in items for part in item):
        return None
    return [(str(first), str(second)) for first, second in items]
