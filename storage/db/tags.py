"""The index of the intents and dialog labels that dialogs have now, which a trigger keeps.

Searches walk it, and it is how the schema knows a dialog label's values. So a value that was never declared leaves the
schema with its last dialog.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from peewee import SQL

from turnwise.storage import limits
from turnwise.storage.db.connection import Database, compact
from turnwise.storage.db.label_codec import LabelCodec, stored_items
from turnwise.storage.db.tables import TagRow
from turnwise.storage.errors import BadInput
from turnwise.storage.layers import INTENTS, LABELS
from turnwise.storage.names import Name
from turnwise.storage.records import LabelName

# SQLite steps through the index from one value to the next, however many dialogs have each.
_USED = "SELECT DISTINCT subject, value FROM tag WHERE layer = ?1"
# The dialogs in sight that have the tag `used`. Unless ?2 is true, test dialogs do not count.
_HOLDERS = """SELECT 1 FROM tag CROSS JOIN dialog ON id = tag.dialog
    WHERE (tag.layer, tag.subject, tag.value) = (?1, used.subject, used.value) AND (?2 OR split != 'test')
    AND batch NOT IN (SELECT id FROM batch WHERE NOT complete)"""


def rows_for(number: int, labels: str) -> Iterator[tuple[int, str, int, str]]:
    """The rows that the trigger would make of a revision's labels."""
    for layer, items in stored_items(labels):
        if layer in (INTENTS, LABELS):
            yield from {(number, layer.name, subject, value) for subject, value in items}


def label_values(database: Database, *, with_test: bool) -> list[Name]:
    """The values that dialogs' labels have, in today's names."""
    rows = database.execute(f"SELECT * FROM ({_USED}) AS used WHERE EXISTS ({_HOLDERS})", (LABELS.name, with_test))
    codec = LabelCodec(database)
    return sorted({codec.name(LabelName, *row) for row in rows}, key=str)


def count_values(database: Database) -> int:
    return int(database.execute(f"SELECT count(*) FROM ({_USED})", (LABELS.name,))[0][0])


def check_room(values: int, before: int) -> None:
    """Raise `BadInput` if the dialog labels' values have grown past the limit. An upgraded project may have more."""
    if values > max(before, limits.LABEL_VALUES):
        raise BadInput(
            f"A project's dialog labels may have {limits.LABEL_VALUES:,} values, and this makes {values:,}. "
            'What differs in every dialog, such as a ticket\'s number, belongs in "meta".'
        )


@contextmanager
def relabeling(database: Database, number: int) -> Iterator[None]:
    """Around a change of a dialog's own labels: has the schema read again if a value comes or goes with it."""
    before, had_rare_value = count_values(database), _has_rare_value(database, number)
    yield
    check_room(count_values(database), before)
    if had_rare_value or _has_rare_value(database, number):
        database.bump("ontology")


def condition(database: Database, name: Name) -> Any:
    """The condition that a `TagRow` has an intent, a dialog label or its value, under any name that it has had."""
    layer, codec = INTENTS if name.kind == "intent" else LABELS, LabelCodec(database)
    rows = [row for row in database.execute(_USED, (layer.name,)) if name.covers(codec.name(layer.subject, *row))]
    if len(rows) == 1:
        # SQLite then reads the dialogs in order, and stops at the page's end.
        return (TagRow.layer == layer.name) & (TagRow.subject == rows[0][0]) & (TagRow.value == rows[0][1])
    pairs = "SELECT json_extract(pair.value, '$[0]'), json_extract(pair.value, '$[1]') FROM json_each(?) AS pair"
    return (TagRow.layer == layer.name) & SQL(f"(subject, value) IN ({pairs})", [compact(rows)])


def _has_rare_value(database: Database, number: int) -> bool:
    """Whether the dialog has a label's value that models would not know of without it."""
    query = f"""SELECT 1 FROM tag AS used WHERE dialog = ?3 AND layer = ?1
        AND NOT EXISTS ({_HOLDERS} AND tag.dialog != ?3)"""
    return bool(database.execute(query, (LABELS.name, False, number)))
