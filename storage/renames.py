"""The log of renames and merges.

A rename retires the rows of the slots and acts that it touches, and revisions go on naming those rows. What a retired
row means today is found by replaying the log from the entry that retired it, so no revision is ever rewritten.
"""

import json
from functools import lru_cache

from turnwise.storage.database import Database
from turnwise.storage.names import Name, Rank, Rename, replay
from turnwise.storage.records import ActKey, Slot
from turnwise.storage.tables import RenamingRow


class Log:
    """The renames in effect, oldest first."""

    def __init__(self, renames: tuple[Rename, ...]) -> None:
        self.renames = renames
        self._routes: dict[tuple[Slot | ActKey, int], tuple[Name, Rank, dict[str | None, str | None]]] = {}

    def trace(self, subject: Slot | ActKey, value: str | None, since: int) -> tuple[Name, Rank]:
        """What a label became by the rename numbered `since` and those after it."""
        if (subject, since) not in self._routes:
            later = [rename for rename in self.renames if rename.number >= since]
            head, route = Name.of(subject), []
            for rename in later:
                if rename.old.head.covers(head):
                    head = rename.apply(head)
                    route.append(rename)
            values = {rename.old.value for rename in route}
            spellings = {old: replay(Name.of(subject, old), route)[0].value for old in values}
            self._routes[subject, since] = (*replay(Name.of(subject), route), spellings)
        (domain, act, slot, _), rank, spellings = self._routes[subject, since]
        return Name(domain, act, slot, spellings.get(value, value)), rank


def read_log(database: Database) -> Log:
    row = RenamingRow
    query = row.select(row.old, row.new, row.merged, row.id, row.version).where(~row.undone).order_by(row.id)
    return _log(tuple(database.rows(query)))


@lru_cache(maxsize=4)
def _log(rows: tuple[tuple[str, str, int, int, int], ...]) -> Log:
    """Kept with its routes, so that reading a dialog does not slow as the log grows."""
    return Log(
        tuple(
            Rename(Name(*json.loads(old)), Name(*json.loads(new)), bool(merged), number, version)
            for old, new, merged, number, version in rows
        )
    )
