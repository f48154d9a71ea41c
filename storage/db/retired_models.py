"""The record of which models learned from deleted dialogs, so that nothing more of theirs is stored.

A process that has such a model in memory, or a page that shows its proposals, may outlast the deletion.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass

from turnwise.storage.db.connection import Database
from turnwise.storage.db.tables import DocumentRow, GuessRow, JudgedRow
from turnwise.storage.errors import TurnwiseError


class Superseded(TurnwiseError):
    """Dialogs that a run had read were deleted, so it must keep nothing."""


@dataclass(frozen=True)
class Retired:
    version: int = 0  # of the data, when a training dialog was last deleted
    models: frozenset[str] = frozenset()  # by checkpoint name

    def includes(self, model: str) -> bool:
        """`model` may be several names joined by "+"."""
        return not self.models.isdisjoint(model.split("+"))


def read_retired(database: Database) -> Retired:
    rows = database.execute("SELECT body FROM document WHERE kind = 'deletion' AND name = 'retired'")
    version, models = json.loads(rows[0][0]) if rows else (0, ())
    return Retired(version, frozenset(models))


def retire(database: Database, models: Collection[str]) -> None:
    """Record that training dialogs were deleted, and drop the output of models, which can be made again.

    The caller holds the write lock.
    """
    body = json.dumps([database.count("data"), sorted(read_retired(database).models.union(models))])
    database.insert(DocumentRow.replace(kind="deletion", name="retired", body=body))
    for table in (GuessRow, JudgedRow):
        database.change(table.delete())
