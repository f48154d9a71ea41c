"""The schema and the entity tables in the database."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from turnwise.storage.database import Database
from turnwise.storage.records import ActKey, Slot
from turnwise.storage.schema import Entity, Ontology, Schema, SlotSpec
from turnwise.storage.tables import ActRow, DocumentRow, Listed, SlotRow
from turnwise.storage.vocabulary import Vocabulary, compact

EVERY_NAME = (Listed.YES, Listed.TEST_ONLY)


def read_ontology(database: Database, listed: Sequence[Listed]) -> Ontology:
    acts = ActRow.select(ActRow.domain, ActRow.name, ActRow.slot).where(ActRow.listed.in_(listed)).order_by(ActRow.id)
    keys = tuple(ActKey(*row) for row in database.rows(acts))
    documents = _documents(database, "schema")
    schema = Schema(
        slots=_slots(database, listed),
        roles={key.act: "" for key in keys} | documents.get("roles", {}),
        acts=keys,
        relations=tuple(documents.get("relations", ())),
    )
    return Ontology(schema, _documents(database, "table"))


def declare(database: Database, schema: Schema) -> None:
    """Add a schema's slots, acts and relations. What it says of one replaces what was known; nothing is removed."""
    vocabulary, known = Vocabulary(database), _slots(database)
    for slot, spec in schema.slots.items():
        vocabulary.slot_id(slot)
        if spec not in (SlotSpec(), known.get(slot)):
            _put_spec(database, slot, spec)
    for act in schema.acts:
        vocabulary.act_id(act)
    vocabulary.settle(Listed.YES)
    documents = _documents(database, "schema")
    roles, relations = documents.get("roles", {}), documents.get("relations", [])
    if schema.roles:
        _put(
            database, "schema", "roles", roles | {act: role or roles.get(act, "") for act, role in schema.roles.items()}
        )
    if added := [dict(relation) for relation in schema.relations if relation not in relations]:
        _put(database, "schema", "relations", relations + added)


def imply(database: Database, implied: Schema) -> None:
    """Describe the slots and acts that are in use and undescribed, from what their corpus is known to mean."""
    for slot, spec in _slots(database).items():
        if spec == SlotSpec() and implied.slots.get(slot, spec) != spec:
            _put_spec(database, slot, implied.slots[slot])
    used = {name for (name,) in database.rows(ActRow.select(ActRow.name).where(ActRow.listed))}
    roles = _documents(database, "schema").get("roles", {})
    if added := {act: role for act, role in implied.roles.items() if act in used and not roles.get(act)}:
        _put(database, "schema", "roles", roles | added)


def offer(database: Database, bundled: Ontology) -> Mapping[str, Sequence[Entity]]:
    """Add what came with a corpus, used or not, but replace nothing. Returns the tables that were taken."""
    known, roles = _slots(database), _documents(database, "schema").get("roles", {})
    slots = {slot: spec for slot, spec in bundled.schema.slots.items() if known.get(slot, SlotSpec()) == SlotSpec()}
    declare(database, Schema(slots, {act: role for act, role in bundled.schema.roles.items() if not roles.get(act)}))
    held = {name for (name,) in database.rows(DocumentRow.select(DocumentRow.name).where(DocumentRow.kind == "table"))}
    taken = {domain: table for domain, table in bundled.tables.items() if domain not in held}
    put_tables(database, taken)
    return taken


def put_tables(database: Database, tables: Mapping[str, Sequence[Entity]]) -> None:
    for domain, entities in tables.items():
        _put(database, "table", domain, [dict(entity) for entity in entities])


def _slots(database: Database, listed: Sequence[Listed] = EVERY_NAME) -> dict[Slot, SlotSpec]:
    query = SlotRow.select(SlotRow.domain, SlotRow.name, SlotRow.spec).where(SlotRow.listed.in_(listed))
    slots = {}
    for domain, name, spec in database.rows(query.order_by(SlotRow.id)):
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in json.loads(spec).items()
        }
        slots[Slot(domain, name)] = SlotSpec(**fields)
    return slots


def _put_spec(database: Database, slot: Slot, spec: SlotSpec) -> None:
    update = SlotRow.update(spec=compact(asdict(spec)))
    database.change(update.where(SlotRow.domain == slot.domain, SlotRow.name == slot.name))
    database.bump("ontology")


def _documents(database: Database, kind: str) -> dict[str, Any]:
    query = DocumentRow.select(DocumentRow.name, DocumentRow.body).where(DocumentRow.kind == kind)
    return {name: json.loads(body) for name, body in database.rows(query.order_by(DocumentRow.name))}


def _put(database: Database, kind: str, name: str, value: Any) -> None:
    row, body = DocumentRow, compact(value)
    if body != database.value(row.select(row.body).where(row.kind == kind, row.name == name)):
        database.insert(row.replace(kind=kind, name=name, body=body))
        database.bump("ontology")
