"""Taking out of the schema's edits the values that only deleted dialogs had, such as a customer's name."""

import json
from collections.abc import Collection
from typing import Any

from peewee import fn

from turnwise.storage import ontology
from turnwise.storage.database import Database
from turnwise.storage.names import Name
from turnwise.storage.records import DONTCARE
from turnwise.storage.tables import DialogRow, DocumentRow, RenamingRow, RevisionRow, SlotRow
from turnwise.storage.vocabulary import compact


def forget_values(database: Database, batch: int) -> None:
    """The doomed dialogs are in `batch`, with their revisions. The caller holds the write lock.

    A value is matched by its text alone, under any slot, which errs on the side of keeping what a label may need.
    """
    row = RenamingRow
    logged = database.rows(row.select(row.id, row.old, row.new, row.undone).order_by(row.id))
    renames = [(id, Name(*json.loads(old)).value, Name(*json.loads(new)).value, off) for id, old, new, off in logged]
    removed, notes = ontology.read_names(database).removed, ontology.stored_ontology(database).schema.notes
    edited = {name.value for name in (*removed, *notes)} | {value for _, *pair, _ in renames for value in pair}
    values = {value for value in edited if value}
    doomed = RevisionRow.dialog.in_(DialogRow.select(DialogRow.id).where(DialogRow.batch == batch))

    gone = {value for value in values if _holds(database, RevisionRow.labels, value, doomed)}
    for _, old, new, _ in renames:
        gone |= {new} if new and old in gone else set()
    # Another dialog may show one of these through an earlier spelling.
    sources = set(gone)
    for _, old, new, _ in reversed(renames):
        sources |= {old} if old and new in sources else set()
    kept = {value for value in sources if _is_elsewhere(database, value, ~doomed)}
    for _, old, new, undone in renames:
        kept |= {new} if new and old in kept and not undone else set()
    if not (gone := gone - kept - {DONTCARE}):
        return

    for id, old, new, _ in renames:
        if gone & {old, new}:
            database.change(row.delete().where(row.id == id))
    _forget_images(database, gone)
    ontology.put_removed(database, [name for name in removed if name.value not in gone])
    ontology.put_notes(database, {name: text for name, text in notes.items() if name.value not in gone})
    database.bump("ontology")


def _is_elsewhere(database: Database, value: str, surviving: Any) -> bool:
    return (
        _holds(database, SlotRow.spec, value, SlotRow.retired == 0)
        or _holds(database, DocumentRow.body, value, DocumentRow.kind == "table")
        or _holds(database, RevisionRow.labels, value, surviving)
        or _holds(database, RevisionRow.proposals, value, surviving)
    )


def _holds(database: Database, column: Any, value: str, condition: Any) -> bool:
    """Whether the column's JSON has this very string in some row."""
    return bool(database.value(column.model.select(1).where(condition, fn.INSTR(column, compact(value)) > 0)))


def _forget_images(database: Database, values: Collection[str]) -> None:
    """A merge keeps the documents that it changed. Those that have changed again are of no use to undoing it."""
    row, spellings = RenamingRow, [compact(value) for value in values]
    for id, replaced in database.rows(row.select(row.id, row.replaced).where(row.merged)):
        images = [
            (key, *bodies)
            for key, *bodies in json.loads(replaced)
            if not any(spelling in body for body in filter(None, bodies) for spelling in spellings)
        ]
        database.change(row.update(replaced=compact(images)).where(row.id == id))
