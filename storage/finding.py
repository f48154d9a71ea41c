"""What dialogs can be found by, besides their words, and the query that finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from peewee import JOIN, fn

from turnwise.storage.dialogs import shown
from turnwise.storage.disputes import disputed
from turnwise.storage.doubling import hidden_from
from turnwise.storage.flags import flagged
from turnwise.storage.names import Name
from turnwise.storage.records import Slot, Split
from turnwise.storage.tables import CheckedRow, DialogRow, DoubtRow, LabelerRow, MentionRow, SuspectRow
from turnwise.storage.vocabulary import Status

Mark = Literal["flagged", "disputed", "unsure", "suspect"]


@dataclass(frozen=True)
class Filter:
    """A dialog must meet every part that is given."""

    text: str = ""
    status: Status | None = None
    split: Split | None = None
    annotator: str = ""
    slot: Slot | None = None
    marks: tuple[Mark, ...] = ()
    # Any name in the schema, removed or not, that a current label must use. No index covers it, unlike `slot`.
    uses: Name | None = None
    # An annotator, to whom the result must not give away labels that they are to make a second time.
    viewer: str = ""


@dataclass(frozen=True)
class Keys:
    """How a filter's slot and annotator are stored: the ids of the slot's names, and the spellings of the person's."""

    slot_ids: Sequence[int] = ()
    authors: Sequence[str] = ()


def marked(mark: Mark, viewer: str = "") -> Any:
    """The condition that a dialog has a mark."""
    row = DialogRow
    if mark == "flagged":
        return flagged()
    if mark == "disputed":
        return disputed()
    if mark == "unsure":
        return row.id.in_(DoubtRow.select(DoubtRow.dialog).where(DoubtRow.doubts > 0))
    doubted = row.id.in_(SuspectRow.select(SuspectRow.dialog).where(SuspectRow.confirmed_by.is_null()))
    as_checked = fn.EXISTS(CheckedRow.select().where(CheckedRow.dialog == row.id, CheckedRow.revision == row.head))
    # Test labels that were corrected only where a model disagreed would flatter it.
    suspect = doubted & as_checked & (row.split != "test")
    return suspect & ~hidden_from(viewer) if viewer else suspect


def matching(wanted: Filter, keys: Keys, *, after: int = 0, among: Any = None) -> Any:
    """The query for the numbers of the dialogs that meet all but `text` and `uses`, in import order.

    It walks an index that is in that order already, so with a limit it reads no more of a large project than of a
    small one. `among` is a subquery of numbers, which it walks instead.
    """
    row = DialogRow
    conditions = [shown(row.batch), *(marked(mark, wanted.viewer) for mark in wanted.marks)]
    lists: list[tuple[Any, Any]] = []
    if wanted.annotator:
        lists.append((LabelerRow, LabelerRow.author.in_(keys.authors)))
    if wanted.slot:
        lists.append((MentionRow, MentionRow.slot.in_(keys.slot_ids)))
    if wanted.uses:
        conditions.append(row.head > 0)
    if wanted.viewer and (wanted.slot or wanted.uses):
        conditions.append(~hidden_from(wanted.viewer))
    is_short = among is not None or bool(wanted.marks)
    for column, value in ((row.status, wanted.status), (row.split, wanted.split)):
        if value:
            # An expression keeps SQLite from preferring the column's index to the short list.
            conditions.append((column.concat("") if is_short else column) == value)
    if among is not None:
        conditions.append(row.id.in_(among))
    number, query = row.id, row.select(row.id)
    if lists and not is_short:
        table, condition = lists.pop(0)
        # A cross join is SQLite's way to be told which table to walk.
        number, query = table.dialog, table.select(table.dialog).distinct().join(row, JOIN.CROSS)
        conditions += [condition, row.id == number]
    conditions += [fn.EXISTS(table.select().where(table.dialog == row.id, condition)) for table, condition in lists]
    return query.where(number > after, *conditions).order_by(number)
