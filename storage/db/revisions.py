"""Saving labels as append-only revisions and reading them back, and annotators' unsaved drafts."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from turnwise.storage.db.connection import Database, checksum, now
from turnwise.storage.db.dialogs import Dialogs, StoredDialog, shown
from turnwise.storage.db.label_codec import LabelCodec
from turnwise.storage.db.overlap import AWAITS_SECOND, EDITS, OverlapPolicy, unsettled
from turnwise.storage.db.tables import DialogRow, LeaseRow, Listed, PairRow, RevisionRow, SettlementRow
from turnwise.storage.differences import Difference, Labeling, differences, gaps
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.layers import LAYERS, check_labels, labels_of
from turnwise.storage.people import fold, is_person
from turnwise.storage.records import Labels, Proposal, Provenance, Split, Turn, check_name, status_of

# A "second" labeling, and an import "held" since it disagreed with the labels, wait for review and are never current.
Kind = Literal["save", "import", "held", "second", "review", "restore", "clear"]

_VISIBLE = "dialog.batch IN (SELECT id FROM batch WHERE complete)"


@dataclass(frozen=True)
class Revision:
    """All of a dialog's labels as one save or import left them."""

    number: int
    parent: int  # the revision that it was made from, or 0
    dialog_id: str
    split: Split
    kind: Kind
    author: str
    time: str
    seconds: float | None
    blind: bool
    labels: tuple[Labels, ...]
    proposals: tuple[Proposal | None, ...]  # what each turn showed, without its alternatives

    def differences_from(self, current: Labeling) -> list[Difference]:
        """Where it differs from the current labels. A held import differs even by a mere spelling."""
        return differences(current, self.labels, exact=self.kind == "held")


class Revisions:
    """Saves labels, and reads their history."""

    def __init__(self, database: Database, dialogs: Dialogs, overlap: OverlapPolicy) -> None:
        self._database = database
        self._dialogs = dialogs
        self._overlap = overlap

    def save(
        self,
        dialog_id: str,
        turns: Sequence[Labels | Turn],
        *,
        author: str,
        base_revision: int,
        save_id: str | None = None,
        proposals: Sequence[Proposal | None] = (),
        seconds: float | None = None,
        blind: bool = False,
        second: bool = False,
    ) -> int:
        """Store the labels of every turn, and return the revision's number once it is on disk.

        Repeating a `save_id` returns the same number and stores nothing. Turns left as they were keep their stamps.
        A `second` labeling is kept beside the current labels. Of two people who had a dialog of the share labeled
        twice open at once, the later to save is its second labeler, whatever they pass.
        """
        labels = [_cleaned(turn) for turn in turns]
        check_name(author, "The annotator's name")
        if seconds is not None and not (math.isfinite(seconds) and seconds >= 0):
            raise BadInput(f"A save cannot have taken {seconds} seconds.")
        if proposals and len(proposals) != len(labels):
            raise BadInput(f"Got {len(proposals)} proposals for {len(labels)} turns.")
        database = self._database
        with database.writing():
            number = self._dialogs.number(dialog_id)
            [current] = self._dialogs.load([number])
            if len(labels) != len(current.dialog.turns):
                raise BadInput(f"{dialog_id!r} has {len(current.dialog.turns)} turns, but got {len(labels)} labels.")
            labels = LabelCodec(database).in_present_names(labels)
            if save_id and (done := self.where(RevisionRow.dialog == number, RevisionRow.save_id == save_id)):
                if all(map(is_same, done[0].labels, labels)):
                    return done[0].number
                raise StaleSave(f"This save of {dialog_id!r} was already stored, with other labels. Open it again.")
            details: dict[str, Any] = {
                "save_id": save_id or None,
                "proposals": proposals,
                "seconds": seconds,
                "blind": blind,
            }
            if base_revision == 0 and current.status == "labeled" and self._counts_as_second(number, author, second):
                return self.append(current, stamped(labels, author), "second", author, **details)
            self.check_base(current, base_revision)
            return self.append(current, stamped(labels, author, current.dialog.turns), "save", author, **details)

    def history(self, dialog_id: str) -> list[Revision]:
        """A dialog's revisions, oldest first."""
        with self._database.reading():
            finished = RevisionRow.batch.is_null() | shown(RevisionRow.batch)
            return self.where(RevisionRow.dialog == self._dialogs.number(dialog_id), finished)

    def saves(self, *, after: int = 0, limit: int | None = None, kinds: Sequence[Kind] = ("save",)) -> list[Revision]:
        """What annotators saved after the revision `after`, oldest first. `limit` keeps the latest."""
        with self._database.reading():
            return self.where(RevisionRow.kind.in_(kinds), RevisionRow.id > after, limit=limit)

    def save_count(self) -> int:
        """How often a person has changed some dialog's current labels."""
        return self._database.total(RevisionRow.select(RevisionRow.id).where(RevisionRow.kind.in_(EDITS)))

    def _counts_as_second(self, number: int, author: str, is_meant: bool) -> bool:
        has_pair = self._database.value(PairRow.select(PairRow.dialog).where(PairRow.dialog == number))
        return bool(is_meant or has_pair) and not self._overlap.has_edited(number, author)

    def append(
        self,
        current: StoredDialog,
        labels: Sequence[Labels],
        kind: Kind,
        author: str,
        *,
        proposals: Sequence[Proposal | None] = (),
        **columns: Any,
    ) -> int:
        """Add a revision, with all that follows from it. The caller holds the write lock."""
        database, number, status = self._database, self._dialogs.number(current.dialog.id), status_of(labels)
        if kind == "second" and status != "labeled":
            raise BadInput("A second labeling needs a state on every turn.")
        codec = LabelCodec(database)
        written = codec.write_labels(labels)
        codec.list_used(Listed.by_labels_of(current.dialog.split))
        offered = codec.write_proposals(proposals) if proposals else None
        codec.list_used(Listed.NO)
        parent = 0 if kind == "second" else current.revision
        columns |= {"kind": kind, "author": author, "time": now(), "status": status}
        revision = database.insert(
            RevisionRow.insert(
                dialog=number, parent=parent, labels=written, checksum=checksum(written), proposals=offered, **columns
            )
        )
        if kind == "second":
            self._overlap.complete_pair(number, revision, author)
            self._close_needless(number, current.dialog.turns)
        else:
            database.change(DialogRow.update(head=revision, status=status, saved=True).where(DialogRow.id == number))
            if status != "labeled":
                database.change(PairRow.delete().where(PairRow.dialog == number, AWAITS_SECOND))
            elif kind == "save" and current.status != "labeled":
                self._overlap.await_second(number, revision, author)
            elif current.status != "labeled" and self._overlap.is_doubled(number):
                self._overlap.add_pairs(RevisionRow.dialog == number)
            if current.revision:
                self._close_needless(number, labels)
            # Not for a second labeling: models learn nothing from it, and would take the change for an import.
            database.bump("data")
        if status == "labeled":
            leases = LeaseRow.delete().where(LeaseRow.dialog == number)
            first, _ = self._overlap.open_pair(number)
            database.change(leases.where(is_person(LeaseRow.annotator, author)) if first else leases)
        return revision

    def _close_needless(self, number: int, current: Labeling) -> None:
        """Settle the disputes that need no reviewer: they agree with the current labels, or were replaced."""
        waiting = self.where(RevisionRow.dialog == number, unsettled(by_dialog=True))
        latest = {fold(other.author): other.number for other in waiting}
        for other in waiting:
            is_replaced = other.kind == "second" and latest[fold(other.author)] != other.number
            if is_replaced or not (other.differences_from(current) or gaps(current, other.labels)):
                self.close(other.number, "")

    def close(self, revision: int, author: str) -> None:
        """Record that a second labeling or a held import no longer waits for review."""
        self._database.insert(SettlementRow.insert(revision=revision, author=author, time=now()))

    def check_base(self, current: StoredDialog, base_revision: int) -> None:
        """Raise `StaleSave` if the dialog has changed since `base_revision`."""
        if current.revision == base_revision:
            return
        change = "changed"
        for latest in self.where(RevisionRow.id == current.revision):
            change = "labeled by an import" if latest.kind == "import" else f"saved by {latest.author}"
        name = current.dialog.id
        raise StaleSave(f"The dialog {name!r} was {change} after you opened it. Your labels were not stored.")

    def where(self, *conditions: Any, limit: int | None = None) -> list[Revision]:
        row = RevisionRow
        columns = (row.id, row.parent, DialogRow.name, DialogRow.split, row.kind, row.author, row.time, row.seconds)
        query = row.select(*columns, row.blind, row.labels, row.checksum, row.proposals)
        query = query.join(DialogRow, on=DialogRow.id == row.dialog)
        rows = self._database.rows(query.where(*conditions).order_by(row.id.desc()).limit(limit))
        if not rows:
            return []
        codec = LabelCodec(self._database)
        revisions = []
        for number, parent, name, split, kind, author, time, seconds, blind, written, expected, offered in reversed(
            rows
        ):
            if checksum(written) != expected:
                raise self._database.damaged(f"a revision of the dialog {name!r} has changed")
            labels = codec.read_labels(written)
            proposals = codec.read_proposals(offered) if offered else (None,) * len(labels)
            revisions.append(
                Revision(number, parent, name, split, kind, author, time, seconds, bool(blind), labels, proposals)
            )
        return revisions


def _cleaned(turn: Labels | Turn) -> Labels:
    """The turn's labels, checked, and without the slots whose values are blank."""
    kept: dict[str, Any] = {
        layer.name: layer.from_items(item for item in layer.items(label) if item[1].strip() or not layer.is_mapping)
        for layer in LAYERS
        if (label := layer.of(turn)) is not None
    }
    try:
        check_labels(labels := Labels(**kept))
    except BadInput as error:
        raise BadInput(f"The labels were not saved: {error}.") from None
    return labels


def is_same(one: Labels | Turn, other: Labels | Turn) -> bool:
    """Whether two turns have the same labels, whoever made them."""
    return labels_of(one) == labels_of(other)


def stamped(labels: Sequence[Labels], author: str, *sources: Labeling) -> list[Labels]:
    """Each turn gets the stamp of the first source that labels it just so, or else the author's."""
    stamp = Provenance(author, now())
    return [
        new if new == Labels() else replace(new, stamp=next((old.stamp for old in olds if is_same(new, old)), stamp))
        for new, *olds in zip(labels, *sources, strict=True)
    ]


@dataclass(frozen=True)
class Draft:
    """An annotator's unsaved edits to one dialog."""

    dialog_id: str
    name: str  # each opening of a dialog has its own, so that two browser tabs never overwrite each other
    time: float
    body: dict[str, Any] | None  # the editor's own document; None discards the draft


class Drafts:
    """Keeps drafts. A draft is never a label: only its author reads it, and it is deleted with its dialog."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, annotator: str, drafts: Iterable[Draft]) -> None:
        """Keep or discard each. A body that is older than the one kept, or whose dialog is gone, is ignored."""
        database = self._database
        with database.writing():
            for draft in drafts:
                key = (fold(annotator), draft.name, math.inf if draft.body is None else draft.time)
                database.execute("DELETE FROM draft WHERE annotator = ? AND name = ? AND time <= ?", key)
                if draft.body is not None:
                    database.execute(
                        f"""INSERT OR IGNORE INTO draft (annotator, name, time, body, dialog)
                        SELECT ?, ?, ?, ?, id FROM dialog WHERE name = ? AND {_VISIBLE}""",
                        (*key, json.dumps(draft.body), draft.dialog_id),
                    )

    def of_annotator(self, annotator: str, dialog_id: str) -> list[Draft]:
        rows = self._draft_rows("draft.name, time, body", annotator, "AND dialog.name = ?", dialog_id)
        return [Draft(dialog_id, name, time, json.loads(body)) for name, time, body in rows]

    def names(self, annotator: str) -> list[str]:
        """The names of all this person's drafts, oldest first."""
        return [name for (name,) in self._draft_rows("draft.name", annotator)]

    def _draft_rows(self, columns: str, annotator: str, condition: str = "", *values: str) -> list[Any]:
        return self._database.execute(
            f"""SELECT {columns} FROM draft CROSS JOIN dialog ON id = draft.dialog
            WHERE annotator = ? {condition} AND {_VISIBLE} ORDER BY time""",
            (fold(annotator), *values),
        )
