"""Which revisions wait for a reviewer: second labelings and held imports that nobody has settled."""

from typing import Any

from peewee import SQL

from turnwise.storage.dialogs import shown
from turnwise.storage.tables import DialogRow, RevisionRow, SettlementRow

# The kinds of revision that are kept beside a dialog's labels, and are never current.
ASIDE = ("second", "held")


def unsettled(*, by_dialog: bool = False) -> Any:
    """The condition that a revision waits for a reviewer. `by_dialog` keeps SQLite from using the index by kind."""
    row = RevisionRow
    is_open = row.id.not_in(SettlementRow.select(SettlementRow.revision))
    is_aside = SQL(f"+kind IN {ASIDE}") if by_dialog else row.kind.in_(ASIDE)
    return is_open & is_aside & (row.batch.is_null() | shown(row.batch))


def disputed(dialog: Any = DialogRow.id) -> Any:
    """The condition that a dialog waits for a reviewer, given a column that holds its row's number."""
    return dialog.in_(RevisionRow.select(RevisionRow.dialog).where(unsettled()))
