"""Carrying out a rename or a merge in the schema's rows and documents, and taking a merge back.

The caller holds the write lock.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any

from turnwise.storage.db import ontology
from turnwise.storage.db.connection import Database, compact, now
from turnwise.storage.db.label_codec import LabelCodec, read_log
from turnwise.storage.db.tables import ActRow, DocumentRow, Listed, RenamingRow, SlotRow
from turnwise.storage.errors import BadInput
from turnwise.storage.names import Name, Rename, Translation, replay
from turnwise.storage.records import ActKey, Slot
from turnwise.storage.translation import translate_ontology


def log(database: Database, rename: Rename, author: str) -> Rename:
    version = database.count("data") + 1  # which the edit is about to make it
    facts = {"merged": rename.merged, "version": version, "author": author, "time": now()}
    row = RenamingRow.insert(old=compact(rename.old), new=compact(rename.new), undone=False, replaced="[]", **facts)
    return replace(rename, number=database.insert(row), version=version)


def move(database: Database, rename: Rename, known: Collection[Name]) -> None:
    """`rename` is logged already, and `known` holds the names that were in use before it."""
    before, stored = _image(database), ontology.stored_ontology(database)
    moved = [row for row in _rows(database, 0) if rename.old.head.covers(row[0])]
    for name, number, _ in moved:
        table = _table(name)
        database.change(table.update(retired=rename.number).where(table.id == number))
    codec = LabelCodec(database)
    for listed in ontology.EVERY_NAME:
        for name in (name for name, _, was in moved if was == listed):
            codec.id_of(rename.apply(name).subject)
        codec.list_used(listed)

    after = translate_ontology(stored, Translation([rename]))
    for slot, spec in after.schema.slots.items():
        if rename.new.head.covers(Name.of(slot)):
            ontology.put_spec(database, slot, spec)
    ontology.put_document(database, "schema", "roles", after.schema.roles)
    ontology.put_document(database, "schema", "relations", after.schema.relations)
    ontology.put_notes(database, after.schema.notes)
    database.change(DocumentRow.delete().where(DocumentRow.kind == "table", DocumentRow.name.not_in([*after.tables])))
    for domain, table in after.tables.items():
        ontology.put_document(database, "table", domain, table)
    # What was removed stays so under its new name, unless it has joined something that is in use.
    removed = {name: rename.apply(name) for name in ontology.read_names(database).removed}
    ontology.put_removed(database, [new for old, new in removed.items() if new == old or new not in known])

    if rename.merged:
        image = _image(database)
        both = ((key, before.get(key), image.get(key)) for key in before | image)
        changes = [(key, old, new) for key, old, new in both if old != new]
        database.change(RenamingRow.update(replaced=compact(changes)).where(RenamingRow.id == rename.number))


def reclaim(database: Database, rename: Rename, known: Collection[Name], author: str) -> None:
    """A value that moved to a slot which once gave up that spelling keeps it, or the next save would respell it."""
    # An act's values are known under its slot.
    by = Rename(rename.old._replace(act=None), rename.new._replace(act=None))
    moved = {by.apply(name) for name in known if name.value and by.apply(name) != name}
    keep_spellings(database, moved, author)


def keep_spellings(database: Database, values: Iterable[Name], author: str) -> None:
    """Those of the values that are former ones mean themselves again."""
    names = ontology.read_names(database)
    for name in sorted(set(values), key=str):
        if names.trace(name)[0].value != name.value:
            log(database, Rename(name, name), author)
            database.bump("ontology")


def unmerge(database: Database, merge: Rename, known: Collection[Name]) -> list[Name]:
    """Returns the slots and acts that only the merge brought about. Whatever was edited since stays as it is."""
    later = [rename for rename in read_log(database).renames if rename.number > merge.number]
    sources = [merge.old, *(name for name, *_ in _rows(database, merge.number))]
    for name in (*sources, *map(merge.apply, sources)):
        if (became := replay(name, later)[0]) != name:
            raise BadInput(f"Since that merge, {name} has become {became}. Take that back first.")
    if merge.old in known:
        raise BadInput(f"The name {merge.old} is in use again. Rename what has it first.")
    row, image, codec = RenamingRow, _image(database), LabelCodec(database)
    database.change(row.update(undone=True).where(row.id == merge.number))
    brought = []
    replaced = database.value(row.select(row.replaced).where(row.id == merge.number))
    for (kind, *key), before, after in json.loads(replaced):
        if image.get((kind, *key)) != after:
            continue
        if kind == "document" and before is None:
            database.change(DocumentRow.delete().where(DocumentRow.kind == key[0], DocumentRow.name == key[1]))
        elif kind == "document":
            database.insert(DocumentRow.replace(kind=key[0], name=key[1], body=before))
        elif before is None:
            brought.append(Name(*key))
        else:
            name, fields = Name(*key), json.loads(before)
            # Labels saved since may have listed it more widely.
            fields["listed"] = json.loads(after)["listed"] if after else fields["listed"]
            database.change(_table(name).update(**fields).where(_table(name).id == codec.id_of(name.subject)))
    return brought


def unlist(database: Database, names: Iterable[Name]) -> None:
    codec = LabelCodec(database)
    for name in names:
        database.change(_table(name).update(listed=Listed.NO).where(_table(name).id == codec.id_of(name.subject)))


def enlist(database: Database, name: Name) -> None:
    """Give a slot, or an act's use, a place in the schema under this very name."""
    codec = LabelCodec(database)
    codec.id_of(name.subject)
    codec.list_used(Listed.YES)


def _table(name: Name) -> Any:
    return SlotRow if name.act is None else ActRow


def _rows(database: Database, retired: int) -> list[tuple[Name, int, int]]:
    """The name, id and listing of the rows that a rename retired, or with 0 of the present ones."""
    slot, act = SlotRow, ActRow
    slots = database.rows(slot.select(slot.id, slot.listed, slot.domain, slot.name).where(slot.retired == retired))
    acts = database.rows(act.select(act.id, act.listed, act.domain, act.name, act.slot).where(act.retired == retired))
    return [
        *((Name.of(Slot(*name)), number, listed) for number, listed, *name in sorted(slots)),
        *((Name.of(ActKey(*name)), number, listed) for number, listed, *name in sorted(acts)),
    ]


def _image(database: Database) -> dict[tuple[str | None, ...], str]:
    """All that a merge may change, as text."""
    specs = ontology.stored_ontology(database).schema.slots
    image: dict[tuple[str | None, ...], str] = {}
    for name, _, listed in _rows(database, 0):
        if listed:
            spec = {"spec": compact(asdict(specs[name.as_slot]))} if name.act is None else {}
            image["name", *name] = compact({"listed": listed, **spec})
    row = DocumentRow
    documents = database.rows(row.select(row.kind, row.name, row.body).where(row.kind.in_(["schema", "table"])))
    return image | {("document", kind, name): body for kind, name, body in documents}
