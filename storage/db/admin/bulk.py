"""Giving many dialogs a dialog label at once, as when an admin accepts topics as reasons, and taking that back.

No one reads each dialog, so these labels are marked as bulk: they train models and score none. They never replace a
label that someone gave the dialog itself. Each dialog gets a revision, and those of one accept share its id.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace

from peewee import chunked, fn

from turnwise.storage.db import tags
from turnwise.storage.db.connection import PAGE, Database, compact, now
from turnwise.storage.db.label_codec import LabelCodec
from turnwise.storage.db.ontology import read_names
from turnwise.storage.db.revisions import Revisions
from turnwise.storage.db.tables import RevisionRow
from turnwise.storage.errors import BadInput
from turnwise.storage.layers import LABELS
from turnwise.storage.names import Name
from turnwise.storage.records import Labeling, Labels, Provenance, check_name

_CURRENT = """SELECT dialog.id, name, turns, labels FROM dialog LEFT JOIN revision ON revision.id = head
    WHERE name IN (SELECT value FROM json_each(?)) AND dialog.batch NOT IN (SELECT id FROM batch WHERE NOT complete)"""


@dataclass(frozen=True)
class BulkAccept:
    """What one accept did."""

    id: str
    changed: int  # dialogs that got the value
    kept: int  # dialogs that keep the label that someone gave them


@dataclass(frozen=True)
class PastAccept:
    """An accept in the project's history."""

    id: str
    author: str
    time: str
    dialogs: int


class BulkLabels:
    """Accepts dialog labels in bulk, and undoes that. Both write in short transactions, so annotators go on saving."""

    def __init__(self, database: Database, revisions: Revisions) -> None:
        self._database = database
        self._revisions = revisions

    def accept(self, label: str, values: Mapping[str, str], *, author: str) -> BulkAccept:
        """Give each dialog, by its id, its value of the label. One that was deleted meanwhile is passed over."""
        chosen = self._checked(label, set(values.values()), author)
        accept, stamp, changed, kept = secrets.token_hex(8), Provenance(author, now()), 0, 0
        for page in chunked(values, PAGE):
            with self._database.writing():
                labelings = {}
                for dialog_id, (number, current) in self._current(page).items():
                    given = chosen[values[dialog_id]]
                    if current.labels == {} or given.keys() <= current.checked_labels.keys():
                        kept += 1
                    elif not given.items() <= current.bulk_labels.items():
                        signed = current if current.checked_labels else replace(current, stamp=stamp)
                        labelings[number] = signed.with_labels(current.checked_labels, {**current.bulk_labels, **given})
                if labelings:
                    self._revisions.append_many(labelings, "bulk", author, accept)
                changed += len(labelings)
        return BulkAccept(accept, changed, kept)

    def undo(self, accept: str, *, author: str) -> int:
        """Put back what an accept replaced, wherever its value still stands unchecked. Returns how many changed."""
        check_name(author, "The annotator's name")
        database, row, changed = self._database, RevisionRow, 0
        numbers = database.column(row.select(row.id).where(row.kind == "bulk", row.save_id == accept))
        if not numbers:
            raise BadInput("This project has no such bulk accept, so there is nothing to undo.")
        for page in chunked(numbers, PAGE):
            with database.writing():
                made = {each.dialog_id: each for each in self._revisions.where(row.id.in_(page))}
                parents = [each.parent for each in made.values()]
                earlier = {each.dialog_id: each.bulk_labels for each in self._revisions.where(row.id.in_(parents))}
                labelings = {}
                for dialog_id, (number, current) in self._current([*made]).items():
                    before, bulk = earlier.get(dialog_id, {}), current.bulk_labels
                    undone = dict(bulk.items() & made[dialog_id].bulk_labels.items() - before.items())
                    if undone:
                        bulk = {name: value for name, value in bulk.items() if name not in undone}
                        bulk |= {name: before[name] for name in undone if name in before}
                        after = current.with_labels(current.checked_labels, bulk)
                        labelings[number] = after if after.labels else Labeling(current.turns)
                if labelings:
                    self._revisions.append_many(labelings, "bulk", author, None)
                changed += len(labelings)
        return changed

    def latest(self, limit: int) -> list[PastAccept]:
        """The accepts, the latest first."""
        row = RevisionRow
        query = row.select(row.save_id, row.author, fn.MIN(row.time), fn.COUNT(row.id))
        query = query.where(row.kind == "bulk", row.save_id.is_null(False)).group_by(row.save_id)
        return [PastAccept(*each) for each in self._database.rows(query.order_by(fn.MAX(row.id).desc()).limit(limit))]

    def _checked(self, label: str, values: set[str], author: str) -> dict[str, Mapping[str, str]]:
        """Each value as a dialog's labels, in today's names. Raises `BadInput` if one cannot be stored."""
        check_name(author, "The annotator's name")
        names, chosen = read_names(self._database), {}
        for value in values:
            check_name(value, "A dialog label's value")
            LABELS.check({label: value})
            if names.is_removed(name := names.trace(Name(label=label, value=value))[0]):
                raise BadInput(f"{name} was removed from the schema. Restore it first.")
            chosen[value] = names.label(LABELS, {label: value})
        known = set(tags.label_values(self._database, with_test=True))
        brought = {Name.of(*item) for labels in chosen.values() for item in LABELS.items(labels)}
        tags.check_room(len(known | brought), len(known))
        return chosen

    def _current(self, ids: list[str]) -> dict[str, tuple[int, Labeling]]:
        """The number and the labels of each of these dialogs. Their text is not read."""
        codec = LabelCodec(self._database)
        return {
            name: (number, codec.read_labels(labels) if labels else Labeling([Labels()] * turns))
            for number, name, turns, labels in self._database.execute(_CURRENT, [compact(ids)])
        }
