"""One domain of the demo, read from its phrases, its entity table and the schema."""

import csv
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnwise.storage.records import DONTCARE
from turnwise.storage.schema import Entity

FOLDER = Path(__file__).parent
SCHEMA = FOLDER / "schema.json"
TABLES = FOLDER / "tables"

HALF_HOURS = tuple(f"{hour:02}:{minute:02}" for hour in range(6, 23) for minute in (0, 30))
COUNTS = tuple("123456")

# A list of templates, or such lists by the value that they speak of.
Phrases = Sequence[str] | Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class DemoSlot:
    """A slot, with the phrases in which users and the agent speak of it."""

    phrases: Mapping[str, Phrases]
    # Other ways for a user to say a value.
    wordings: Mapping[str, str]
    kind: str
    match: str
    values: tuple[str, ...]

    def admits(self, cell: str, wanted: str) -> bool:
        # Times are zero-padded, so they compare as text.
        return {"equal": cell == wanted, "at_least": cell >= wanted, "at_most": cell <= wanted}[self.match]


@dataclass(frozen=True)
class Request:
    """A problem that a customer brings to the support desk. phrases/support.toml explains the fields."""

    name: str
    weights: Sequence[float]
    opening: Phrases
    needs: Sequence[str]
    endings: Mapping[str, Phrases]
    is_trouble: bool = False
    is_unknown: bool = False


@dataclass(frozen=True)
class Domain:
    """A task of the demo: its slots, its phrases, and either its entities or its requests."""

    name: str
    weights: Sequence[float]
    search: tuple[str, ...]
    required: tuple[str, ...]
    booking: tuple[str, ...]
    facts: tuple[str, ...]
    noun: Phrases
    referred_to_as: Phrases
    user: Mapping[str, Phrases]
    intents: Mapping[str, str]
    system: Mapping[str, Phrases]
    slots: Mapping[str, DemoSlot]
    entities: tuple[Entity, ...]
    requests: tuple[Request, ...]

    @property
    def has_names(self) -> bool:
        return "name" in self.entities[0]

    def matches(self, wanted: Mapping[str, str]) -> list[Entity]:
        limits = {slot: value for slot, value in wanted.items() if value != DONTCARE and slot in self.entities[0]}
        return [
            entity
            for entity in self.entities
            if all(self.slots[slot].admits(entity[slot], value) for slot, value in limits.items())
        ]


def load_domains() -> list[Domain]:
    schema = json.loads(SCHEMA.read_text(encoding="utf-8"))
    return [_load_domain(name, entry["slots"]) for name, entry in schema["domains"].items()]


def _load_domain(name: str, declared: Mapping[str, Any]) -> Domain:
    common, own = (tomllib.loads((FOLDER / "phrases" / f"{file}.toml").read_text("utf-8")) for file in ("common", name))
    rows = [] if "requests" in own else (TABLES / f"{name}.csv").read_text(encoding="utf-8").splitlines()
    return Domain(
        name=name,
        weights=own.get("weights", ()),
        search=tuple(own.get("search", ())),
        required=tuple(own.get("required", ())),
        booking=tuple(own.get("booking", ())),
        facts=tuple(own.get("facts", ())),
        noun=own.get("noun", ()),
        referred_to_as=own.get("referred_to_as", ()),
        user=common["user"] | own.get("user", {}),
        intents=common["intents"],
        system=common["system"] | own["system"],
        slots={
            slot: _slot(common["slots"].get(slot, {}) | own["slots"].get(slot, {}), declared.get(slot, {}))
            for slot in common["slots"] | own["slots"]
        },
        entities=tuple(csv.DictReader(rows)),
        requests=tuple(Request(reason, **fields) for reason, fields in own.get("requests", {}).items()),
    )


def _slot(entry: dict[str, Any], declared: Mapping[str, Any]) -> DemoSlot:
    kind = declared.get("kind", "")
    values = {"time": HALF_HOURS, "number": COUNTS}.get(kind) or tuple(declared.get("values", ()))
    wordings = entry.pop("wordings", {})
    return DemoSlot(phrases=entry, wordings=wordings, kind=kind, match=declared.get("match", "equal"), values=values)
