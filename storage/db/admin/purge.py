"""Taking what only deleted dialogs had, such as a customer's name, out of what the project keeps.

It lingers in the schema, in the schema's edits and in other dialogs' recorded proposals. What an admin declared stays.
The dialogs are those of one batch, and the caller holds the write lock.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from peewee import fn

from turnwise.storage.db import ontology
from turnwise.storage.db.connection import PAGE, Database, compact
from turnwise.storage.db.label_codec import LabelCodec, stored_items
from turnwise.storage.db.tables import (
    SUBJECT_TABLES,
    DialogRow,
    DocumentRow,
    Listed,
    RenamingRow,
    RevisionRow,
    SlotRow,
    SuspectRow,
    TagRow,
)
from turnwise.storage.layers import INTENTS, LABELS, LAYERS, LabelLayer
from turnwise.storage.names import Name
from turnwise.storage.records import DONTCARE, fold

# What stands for a deleted value in a recorded proposal, so that correcting it still counts as an edit.
DELETED = "[deleted]"


def purge_names(database: Database, batch: int) -> None:
    """Remove the intents and dialog labels that only these dialogs used, under all the names that they have had."""
    deleted, codec = DialogRow.select(DialogRow.id).where(DialogRow.batch == batch), LabelCodec(database)
    declared = {name.head for name in ontology.stored_ontology(database).schema.notes}
    gone: set[Name] = set()
    for layer, column in ((INTENTS, SuspectRow.intent), (LABELS, SuspectRow.label)):
        names = _names_used(database, codec, layer, RevisionRow.dialog.in_(deleted)) - declared
        # The index clears most names at once. Only for the others are all revisions read.
        tagged = TagRow.select(TagRow.subject).where(TagRow.layer == layer.name, TagRow.dialog.not_in(deleted))
        names -= {codec.name(layer.subject, number) for number in database.column(tagged.distinct())}
        if names:
            names -= _names_used(database, codec, layer, RevisionRow.dialog.not_in(deleted))
        table = SUBJECT_TABLES[layer.subject]
        for number in (number for name in names for number in codec.ids_under(layer.subject, name)):
            gone.add(Name.of(layer.subject(database.value(table.select(table.name).where(table.id == number)))))
            # Recorded proposals may name the row, so it stays.
            database.change(table.update(name=f"{DELETED} {number}", listed=Listed.NO).where(table.id == number))
            database.change(SuspectRow.delete().where(column == number))
    if gone:
        # A former name may have been given to something else since, which keeps its own renames.
        gone -= LabelCodec(database).names.present
        row = RenamingRow
        for id, *pair in database.rows(row.select(row.id, row.old, row.new)):
            if {Name(*json.loads(name)).head for name in pair} <= gone:
                database.change(row.delete().where(row.id == id))
        _purge_snapshots(database, [str(name) for name in gone])
        ontology.put_removed(
            database, [name for name in ontology.read_names(database).removed if name.head not in gone]
        )


def _names_used(database: Database, codec: LabelCodec, layer: LabelLayer[Any], condition: Any) -> set[Name]:
    has_layer = fn.INSTR(RevisionRow.labels, compact(layer.name)) > 0
    revisions = _documents(database, RevisionRow.labels, condition & has_layer)
    ids = {number for _, labels in revisions for number, _ in dict(stored_items(labels))[layer]}
    return {codec.name(layer.subject, number) for number in ids}


def purge_values(database: Database, batch: int) -> None:
    """Remove the values that only these dialogs had.

    A value is matched by its text alone, under any slot, which errs on the side of keeping what a label may need.
    """
    row = RenamingRow
    logged = database.rows(row.select(row.id, row.old, row.new, row.undone).order_by(row.id))
    renames = [(id, Name(*json.loads(old)).value, Name(*json.loads(new)).value, off) for id, old, new, off in logged]
    removed, notes = ontology.read_names(database).removed, ontology.stored_ontology(database).schema.notes
    edited = {name.value for name in (*removed, *notes)} | {value for _, *pair, _ in renames for value in pair}
    deleted = RevisionRow.dialog.in_(DialogRow.select(DialogRow.id).where(DialogRow.batch == batch))
    proposed = _proposed_values(database, ~deleted) | set(database.column(SuspectRow.select(SuspectRow.proposed)))
    labeled = {fold(value) for value in _labeled_values(database, deleted)}

    gone = {value for value in edited | proposed if value and fold(value) in labeled}
    for _, old, new, _ in renames:
        gone |= {new} if new and old in gone else set()
    # Another dialog may show one of these through an earlier spelling.
    sources = set(gone)
    for _, old, new, _ in reversed(renames):
        sources |= {old} if old and new in sources else set()
    declared = {name.value for name in notes if name.kind == "choice"}
    kept = {value for value in sources if value in declared or _is_elsewhere(database, value, ~deleted)}
    for _, old, new, undone in renames:
        kept |= {new} if new and old in kept and not undone else set()
    if not (gone := gone - kept - {DONTCARE}):
        return

    for id, old, new, _ in renames:
        if gone & {old, new}:
            database.change(row.delete().where(row.id == id))
    _purge_snapshots(database, gone)
    _purge_proposed(database, gone & proposed, ~deleted)
    ontology.put_removed(database, [name for name in removed if name.value not in gone])
    ontology.put_notes(database, {name: text for name, text in notes.items() if name.value not in gone})


def _is_elsewhere(database: Database, value: str, surviving: Any) -> bool:
    return (
        _holds(database, SlotRow.spec, value, SlotRow.retired == 0)
        or _holds(database, DocumentRow.body, value, DocumentRow.kind == "table")
        or _holds(database, RevisionRow.labels, value, surviving)
    )


def _holds(database: Database, column: Any, value: str, condition: Any) -> bool:
    """Whether the column's JSON has this string in some row, in any case."""
    has = fn.INSTR(fn.LOWER(column), fn.LOWER(compact(value))) > 0
    return bool(database.value(column.model.select(1).where(condition, has)))


def _documents(database: Database, column: Any, condition: Any) -> Iterator[tuple[int, str]]:
    """The JSON in a column of the revisions, with each one's id, read a page at a time."""
    row, last = RevisionRow, 0
    query = row.select(row.id, column).where(condition, column.is_null(False)).order_by(row.id).limit(PAGE)
    while page := database.rows(query.where(row.id > last)):
        yield from page
        last = page[-1][0]


def _labeled_values(database: Database, condition: Any) -> set[str]:
    revisions = _documents(database, RevisionRow.labels, condition)
    return {value for _, labels in revisions for _, items in stored_items(labels) for _, value in items}


def _proposed_values(database: Database, condition: Any) -> set[str]:
    revisions = _documents(database, RevisionRow.proposals, condition)
    return {value for _, proposals in revisions for _, value in _proposed_pairs(json.loads(proposals))}


def _proposed_pairs(proposals: Any) -> list[list[Any]]:
    """Each `[slot or act id, value]` in a revision's proposals."""
    return [pair for proposal in filter(None, proposals) for layer in LAYERS for pair in proposal.get(layer.name, ())]


def _purge_proposed(database: Database, values: Collection[str], surviving: Any) -> None:
    if not values:
        return
    for id, value in database.rows(SuspectRow.select(SuspectRow.id, SuspectRow.proposed)):
        if value in values:
            database.change(SuspectRow.delete().where(SuspectRow.id == id))
    # This is the one change that a revision ever gets. No other connection sees the trigger gone.
    [(trigger,)] = database.execute("SELECT sql FROM sqlite_master WHERE name = 'revision_append_only'")
    database.execute("DROP TRIGGER revision_append_only")
    for id, text in _documents(database, RevisionRow.proposals, surviving):
        proposals = json.loads(text)
        if pairs := [pair for pair in _proposed_pairs(proposals) if pair[1] in values]:
            for pair in pairs:
                pair[1] = DELETED
            database.change(RevisionRow.update(proposals=compact(proposals)).where(RevisionRow.id == id))
    database.execute(trigger)


def _purge_snapshots(database: Database, values: Collection[str]) -> None:
    """Drop the copies of documents that merges kept for undoing, where they hold one of the values."""
    row, spellings = RenamingRow, [compact(value) for value in values]
    for id, replaced in database.rows(row.select(row.id, row.replaced).where(row.merged)):
        snapshots = [
            (key, *bodies)
            for key, *bodies in json.loads(replaced)
            if not any(spelling in body for body in filter(None, bodies) for spelling in spellings)
        ]
        database.change(row.update(replaced=compact(snapshots)).where(row.id == id))
