"""The schema and the entity tables in the database."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from turnwise.storage.db.connection import Database, compact
from turnwise.storage.db.label_codec import LabelCodec, read_log
from turnwise.storage.db.tables import ActRow, DocumentRow, Listed, SlotRow
from turnwise.storage.names import Name, Names, Without
from turnwise.storage.records import ActKey, Slot
from turnwise.storage.schema import Entity, Ontology, Schema, SlotSpec
from turnwise.storage.translation import translate_ontology

EVERY_NAME = (Listed.YES, Listed.TEST_ONLY)


def read_ontology(database: Database, listed: Sequence[Listed]) -> Ontology:
    """Without what was removed."""
    stored, names = stored_ontology(database, listed), read_names(database)
    kept = translate_ontology(stored, Without(names.removed))
    roles = {key.act: "" for key in kept.schema.acts} | dict(kept.schema.roles)
    return Ontology(replace(kept.schema, roles=roles), kept.tables, names)


def stored_ontology(database: Database, listed: Sequence[Listed] = EVERY_NAME) -> Ontology:
    """With what was removed, and with roles only for the acts that were declared."""
    acts = ActRow.select(ActRow.domain, ActRow.name, ActRow.slot).where(ActRow.listed.in_(listed), ActRow.retired == 0)
    documents = _documents(database, "schema")
    schema = Schema(
        slots=_slots(database, listed),
        roles=documents.get("roles", {}),
        acts=tuple(ActKey(*row) for row in database.rows(acts.order_by(ActRow.id))),
        relations=tuple(documents.get("relations", ())),
        notes={Name(*name): text for name, text in documents.get("notes", ())},
    )
    return Ontology(schema, _filed(_documents(database, "table"), {slot.domain for slot in schema.slots}))


def listed_names(database: Database) -> set[Name]:
    """The schema's slots and uses of acts, removed or not."""
    slot, act = SlotRow, ActRow
    slots = database.rows(slot.select(slot.domain, slot.name).where(slot.listed, slot.retired == 0))
    acts = database.rows(act.select(act.domain, act.name, act.slot).where(act.listed, act.retired == 0))
    return {Name.of(Slot(*row)) for row in slots} | {Name.of(ActKey(*row)) for row in acts}


def read_names(database: Database) -> Names:
    removed = [Name(*name) for name in document(database, "schema", "removed") or ()]
    renames = read_log(database).renames
    return Names(renames, LabelCodec(database).names.present if renames else (), removed)


def declare(database: Database, schema: Schema) -> None:
    """Add a schema's slots, acts and relations. What it says of one replaces what was known; nothing is removed."""
    codec, known = LabelCodec(database), _slots(database)
    schema = _followed(database, Ontology(schema)).schema
    for slot, spec in schema.slots.items():
        codec.id_of(slot)
        if spec not in (SlotSpec(), known.get(slot)):
            put_spec(database, slot, spec)
    for act in schema.acts:
        codec.id_of(act)
    codec.list_used(Listed.YES)
    documents = _documents(database, "schema")
    roles, relations = documents.get("roles", {}), documents.get("relations", [])
    if schema.roles:
        put_document(
            database, "schema", "roles", roles | {act: role or roles.get(act, "") for act, role in schema.roles.items()}
        )
    declared = {json.dumps(relation, sort_keys=True) for relation in relations}
    if added := [dict(each) for each in schema.relations if json.dumps(dict(each), sort_keys=True) not in declared]:
        put_document(database, "schema", "relations", relations + added)
    if schema.notes:
        notes = {Name(*name): text for name, text in documents.get("notes", ())}
        put_notes(database, notes | {name: text or notes.get(name, "") for name, text in schema.notes.items()})


def imply(database: Database, implied: Schema) -> None:
    """Describe the slots and acts that are in use and undescribed, from what their corpus is known to mean."""
    implied = _followed(database, Ontology(implied)).schema
    for slot, spec in _slots(database).items():
        if spec == SlotSpec() and implied.slots.get(slot, spec) != spec:
            put_spec(database, slot, implied.slots[slot])
    used = set(database.column(ActRow.select(ActRow.name).where(ActRow.listed, ActRow.retired == 0)))
    roles = _documents(database, "schema").get("roles", {})
    if added := {act: role for act, role in implied.roles.items() if act in used and not roles.get(act)}:
        put_document(database, "schema", "roles", roles | added)


def offer(database: Database, bundled: Ontology) -> Mapping[str, Sequence[Entity]]:
    """Add what came with a corpus, used or not, but replace nothing. Returns the tables that were taken."""
    bundled = _followed(database, bundled)
    known, roles = _slots(database), _documents(database, "schema").get("roles", {})
    slots = {slot: spec for slot, spec in bundled.schema.slots.items() if known.get(slot, SlotSpec()) == SlotSpec()}
    declare(database, Schema(slots, {act: role for act, role in bundled.schema.roles.items() if not roles.get(act)}))
    tabled = database.column(DocumentRow.select(DocumentRow.name).where(DocumentRow.kind == "table"))
    held = {name.casefold() for name in tabled}
    taken = {domain: table for domain, table in bundled.tables.items() if domain.casefold() not in held}
    put_tables(database, taken)
    return taken


def put_tables(database: Database, tables: Mapping[str, Sequence[Entity]]) -> None:
    if not tables:
        return
    domains = {slot.domain for slot in _slots(database)}
    filed = _filed(_followed(database, Ontology(tables=tables)).tables, domains)
    # One that came before its domain did may lie under another spelling.
    tabled, folded = DocumentRow.kind == "table", {domain.casefold() for domain in filed}
    for name in database.column(DocumentRow.select(DocumentRow.name).where(tabled)):
        if name.casefold() in folded and name not in {*filed, *domains}:
            database.change(DocumentRow.delete().where(tabled, DocumentRow.name == name))
    for domain, entities in filed.items():
        put_document(database, "table", domain, [dict(entity) for entity in entities])


def put_notes(database: Database, notes: Mapping[Name, str]) -> None:
    put_document(database, "schema", "notes", list(notes.items()))


def put_removed(database: Database, names: Iterable[Name]) -> None:
    put_document(database, "schema", "removed", sorted(names, key=str))


def _filed(tables: Mapping[str, Sequence[Entity]], domains: Collection[str]) -> dict[str, Sequence[Entity]]:
    """A table is named by its file or its sheet, which may differ from its domain in case."""
    homes = {domain.casefold(): domain for domain in sorted(domains) if domain not in tables}
    return {name if name in domains else homes.get(name.casefold(), name): table for name, table in tables.items()}


def _followed(database: Database, arriving: Ontology) -> Ontology:
    """A file may use former names. Its slots and its tables each need the other, wherever that is, to follow them."""
    if not read_log(database).renames or arriving == Ontology():
        return arriving
    names, stored = LabelCodec(database).names, stored_ontology(database)
    schema = translate_ontology(Ontology(arriving.schema, {**stored.tables, **arriving.tables}), names).schema
    tables = translate_ontology(Ontology(stored.schema, arriving.tables), names).tables
    # A bare name must not replace a description with one that holds only its former column.
    described = names.by_slot({slot: spec for slot, spec in arriving.schema.slots.items() if spec != SlotSpec()})
    slots = {slot: spec if slot in described else SlotSpec() for slot, spec in schema.slots.items()}
    return Ontology(replace(schema, slots=slots), tables)


def _slots(database: Database, listed: Sequence[Listed] = EVERY_NAME) -> dict[Slot, SlotSpec]:
    query = SlotRow.select(SlotRow.domain, SlotRow.name, SlotRow.spec).where(
        SlotRow.listed.in_(listed), SlotRow.retired == 0
    )
    slots = {}
    for domain, name, spec in database.rows(query.order_by(SlotRow.id)):
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in json.loads(spec).items()
        }
        slots[Slot(domain, name)] = SlotSpec(**fields)
    return slots


def put_spec(database: Database, slot: Slot, spec: SlotSpec) -> None:
    update = SlotRow.update(spec=compact(asdict(spec)))
    database.change(update.where(SlotRow.domain == slot.domain, SlotRow.name == slot.name, SlotRow.retired == 0))
    database.bump("ontology")


def _documents(database: Database, kind: str) -> dict[str, Any]:
    query = DocumentRow.select(DocumentRow.name, DocumentRow.body).where(DocumentRow.kind == kind)
    return {name: json.loads(body) for name, body in database.rows(query.order_by(DocumentRow.name))}


def document(database: Database, kind: str, name: str) -> Any:
    row = DocumentRow
    return json.loads(database.value(row.select(row.body).where(row.kind == kind, row.name == name)) or "null")


def put_document(database: Database, kind: str, name: str, value: Any) -> None:
    row, body = DocumentRow, compact(value)
    if body != database.value(row.select(row.body).where(row.kind == kind, row.name == name)):
        database.insert(row.replace(kind=kind, name=name, body=body))
        database.bump("ontology")
