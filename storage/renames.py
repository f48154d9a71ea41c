"""The log of renames and merges.

A rename retires the rows of the slots and acts that it touches, and revisions go on naming those rows. What a retired
row means today is found by replaying the log from the entry that retired it, so no revision is ever rewritten.
"""

import json

from peewee import AutoField, BooleanField, IntegerField, TextField

from turnwise.storage.database import Database
from turnwise.storage.names import Name, Rename
from turnwise.storage.tables import Table


class RenamingRow(Table):
    id = AutoField()
    old = TextField()
    new = TextField()
    merged = BooleanField()
    version = IntegerField()
    author = TextField()
    time = TextField()
    undone = BooleanField()
    replaced = TextField()  # for undoing a merge: the descriptions and tables that it changed, before and after


def read_renames(database: Database) -> tuple[Rename, ...]:
    """Those in effect, oldest first."""
    row = RenamingRow
    query = row.select(row.old, row.new, row.merged, row.id, row.version).where(~row.undone).order_by(row.id)
    return tuple(
        Rename(Name(*json.loads(old)), Name(*json.loads(new)), bool(merged), number, version)
        for old, new, merged, number, version in database.rows(query)
    )
