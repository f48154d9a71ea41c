"""Which revisions wait for a reviewer: second labelings and held imports that nobody has settled."""

from typing import Any

from peewee import IntegerField, TextField

from turnwise.storage.dialogs import shown
from turnwise.storage.tables import DialogRow, RevisionRow, Table

# The kinds of revision that are kept beside a dialog's labels, and are never current.
ASIDE = ("second", "held")


class SettlementRow(Table):
    revision = IntegerField(primary_key=True)
    author = TextField()  # "" where no reviewer was needed
    time = TextField()


def unsettled() -> Any:
    """The condition that a revision waits for a reviewer."""
    row = RevisionRow
    is_open = row.id.not_in(SettlementRow.select(SettlementRow.revision))
    return row.kind.in_(ASIDE) & is_open & (row.batch.is_null() | shown(row.batch))


def disputed(dialog: Any = DialogRow.id) -> Any:
    """The condition that a dialog waits for a reviewer, given a column that holds its row's number."""
    return dialog.in_(RevisionRow.select(RevisionRow.dialog).where(unsettled()))
