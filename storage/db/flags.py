"""Flags: a person's comment on a dialog, which stays open until someone resolves it."""

from dataclasses import dataclass
from typing import Any

from peewee import SQL

from turnwise.storage.db.connection import Database, now
from turnwise.storage.db.dialogs import Dialogs
from turnwise.storage.db.tables import DialogRow, FlagRow
from turnwise.storage.errors import BadInput
from turnwise.storage.people import same_person
from turnwise.storage.records import check_name, check_text

COMMENT_CHARACTERS = 4000
FLAGGED = "(SELECT dialog FROM flag WHERE resolved_by IS NULL)"


@dataclass(frozen=True)
class Flag:
    """A person's comment on a dialog, or on one of its turns."""

    number: int
    dialog_id: str
    turn: int | None  # from 0, or None for the whole dialog
    author: str
    time: str
    comment: str
    resolved_by: str | None
    resolved_at: str | None
    answer: str


def flagged(dialog: Any = DialogRow.id) -> Any:
    """The condition that a dialog has an open flag, given a column that holds its row's number."""
    return dialog.in_(SQL(FLAGGED))


class Flags:
    """Raises, lists and resolves flags."""

    def __init__(self, database: Database, dialogs: Dialogs) -> None:
        self._database = database
        self._dialogs = dialogs

    def add(self, dialog_id: str, author: str, comment: str, turn: int | None = None) -> int:
        """Raise a flag, and give its number. Repeating one that is still open adds nothing."""
        check_name(author, "The annotator's name")
        check_text(comment, "The comment", COMMENT_CHARACTERS)
        database, row = self._database, FlagRow
        with database.writing():
            number = self._dialogs.number(dialog_id)
            turns = database.value(DialogRow.select(DialogRow.turns).where(DialogRow.id == number))
            if turn is not None and not 0 <= turn < turns:
                raise BadInput(f"{dialog_id!r} has no turn {turn + 1}.")
            for flag in self._flags(row.dialog == number, row.resolved_by.is_null()):
                if same_person(flag.author, author) and (flag.comment, flag.turn) == (comment, turn):
                    return flag.number
            return database.insert(row.insert(dialog=number, turn=turn, author=author, time=now(), comment=comment))

    def of_dialog(self, dialog_id: str, *, resolved: bool = False) -> list[Flag]:
        """A dialog's open flags, oldest first. `resolved` adds the others."""
        with self._database.reading():
            flags = self._flags(FlagRow.dialog == self._dialogs.number(dialog_id))
        return [flag for flag in flags if resolved or flag.resolved_by is None]

    def open(self, offset: int = 0, limit: int = 50) -> list[Flag]:
        """The open flags of all dialogs, oldest first."""
        return self._flags(FlagRow.resolved_by.is_null(), offset=offset, limit=limit)

    def count_open(self) -> int:
        return self._database.total(FlagRow.select(FlagRow.id).where(FlagRow.resolved_by.is_null()))

    def resolve(self, number: int, author: str, answer: str = "") -> None:
        check_name(author, "The reviewer's name")
        check_text(answer, "The answer", COMMENT_CHARACTERS)
        row = FlagRow
        with self._database.writing():
            found = self._flags(row.id == number)
            if not found:
                raise BadInput("That flag is gone: its dialog may have been deleted.")
            if found[0].resolved_by is None:
                update = row.update(resolved_by=author, resolved_at=now(), answer=answer)
                self._database.change(update.where(row.id == number))
            elif answer and answer != found[0].answer:
                raise BadInput(f"{found[0].resolved_by} has already resolved that flag. Your answer was not stored.")

    def _flags(self, *conditions: Any, offset: int = 0, limit: int | None = None) -> list[Flag]:
        row = FlagRow
        raised = (row.id, DialogRow.name, row.turn, row.author, row.time, row.comment)
        query = row.select(*raised, row.resolved_by, row.resolved_at, row.answer)
        query = query.join(DialogRow, on=DialogRow.id == row.dialog).where(*conditions)
        return [Flag(*cells) for cells in self._database.rows(query.order_by(row.id).offset(offset).limit(limit))]
