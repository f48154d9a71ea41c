"""Removing the values that only deleted dialogs had, such as a customer's name, from what the other dialogs keep.

They linger in the schema's edits, and in what models proposed for other dialogs.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from peewee import fn

from turnwise.storage import ontology
from turnwise.storage.database import PAGE, Database
from turnwise.storage.names import Name
from turnwise.storage.records import DONTCARE, fold
from turnwise.storage.tables import DialogRow, DocumentRow, RenamingRow, RevisionRow, SlotRow, SuspectRow
from turnwise.storage.vocabulary import compact

# What stands for such a value in a recorded proposal, so that correcting it still counts as an edit.
DELETED = "[deleted]"


def forget_values(database: Database, batch: int) -> None:
    """The doomed dialogs are in `batch`, with their revisions. The caller holds the write lock.

    A value is matched by its text alone, under any slot, which errs on the side of keeping what a label may need.
    """
    row = RenamingRow
    logged = database.rows(row.select(row.id, row.old, row.new, row.undone).order_by(row.id))
    renames = [(id, Name(*json.loads(old)).value, Name(*json.loads(new)).value, off) for id, old, new, off in logged]
    removed, notes = ontology.read_names(database).removed, ontology.stored_ontology(database).schema.notes
    edited = {name.value for name in (*removed, *notes)} | {value for _, *pair, _ in renames for value in pair}
    doomed = RevisionRow.dialog.in_(DialogRow.select(DialogRow.id).where(DialogRow.batch == batch))
    proposed = _proposed_values(database, ~doomed) | set(database.column(SuspectRow.select(SuspectRow.proposed)))
    labeled = {fold(value) for value in _labeled_values(database, doomed)}

    gone = {value for value in edited | proposed if value and fold(value) in labeled}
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
    _forget_proposed(database, gone & proposed, ~doomed)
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


def _documents(database: Database, column: Any, condition: Any) -> Iterator[tuple[int, Any]]:
    """The parsed JSON in a column of the revisions, with each one's id, read a page at a time."""
    row, last = RevisionRow, 0
    query = row.select(row.id, column).where(condition, column.is_null(False)).order_by(row.id).limit(PAGE)
    while page := database.rows(query.where(row.id > last)):
        yield from ((id, json.loads(body)) for id, body in page)
        last = page[-1][0]


def _labeled_values(database: Database, condition: Any) -> set[str]:
    turns = (turn for _, labels in _documents(database, RevisionRow.labels, condition) for turn in labels)
    return {value for state, acts, _ in turns for _, value in (*(state or ()), *(acts or ()))}


def _proposed_values(database: Database, condition: Any) -> set[str]:
    revisions = _documents(database, RevisionRow.proposals, condition)
    return {value for _, proposals in revisions for _, value in _proposed_pairs(proposals)}


def _proposed_pairs(proposals: Any) -> list[list[Any]]:
    """Each `[slot or act id, value]` in a revision's proposals."""
    return [pair for proposal in filter(None, proposals) for pair in (*proposal["state"], *proposal["acts"])]


def _forget_proposed(database: Database, values: Collection[str], surviving: Any) -> None:
    if not values:
        return
    for id, value in database.rows(SuspectRow.select(SuspectRow.id, SuspectRow.proposed)):
        if value in values:
            database.change(SuspectRow.delete().where(SuspectRow.id == id))
    # This is the one change that a revision ever gets. No other connection sees the trigger gone.
    [(trigger,)] = database.execute("SELECT sql FROM sqlite_master WHERE name = 'revision_append_only'")
    database.execute("DROP TRIGGER revision_append_only")
    for id, proposals in _documents(database, RevisionRow.proposals, surviving):
        if pairs := [pair for pair in _proposed_pairs(proposals) if pair[1] in values]:
            for pair in pairs:
                pair[1] = DELETED
            database.change(RevisionRow.update(proposals=compact(proposals)).where(RevisionRow.id == id))
    database.execute(trigger)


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
