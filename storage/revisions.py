"""Saving labels as append-only revisions, and reading them back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from turnwise.storage.checks import check_labels, check_name
from turnwise.storage.database import now
from turnwise.storage.dialogs import DialogReader, shown
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.records import Proposal, Split, Stamp, Turn
from turnwise.storage.tables import DialogRow, LeaseRow, Listed, RevisionRow
from turnwise.storage.vocabulary import Labels, Vocabulary, status_of


@dataclass(frozen=True)
class Revision:
    """All of a dialog's labels as one save or import left them."""

    number: int
    parent: int  # the revision that it was made from, or 0
    dialog_id: str
    split: Split
    # "held" is an import that disagreed with the labels already there: kept for review, and never current.
    kind: Literal["save", "import", "held"]
    author: str
    time: str
    seconds: float | None
    blind: bool
    labels: tuple[Labels, ...]
    proposals: tuple[Proposal | None, ...]  # what each turn showed, without its alternatives


class Revisions(DialogReader):
    def save_labels(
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
    ) -> int:
        """Store the labels of every turn, and return the revision's number once it is on disk.

        Repeating a `save_id` returns the same number and stores nothing. Turns left as they were keep their stamps.
        """
        labels = [_cleaned(turn) for turn in turns]
        check_name(author, "The annotator's name")
        if seconds is not None and not (math.isfinite(seconds) and seconds >= 0):
            raise BadInput(f"A save cannot have taken {seconds} seconds.")
        if proposals and len(proposals) != len(labels):
            raise BadInput(f"Got {len(proposals)} proposals for {len(labels)} turns.")
        database = self._database
        with database.writing():
            number = self._number(dialog_id)
            [current] = self._load([number])
            if len(labels) != len(current.dialog.turns):
                raise BadInput(f"{dialog_id!r} has {len(current.dialog.turns)} turns, but got {len(labels)} labels.")
            if save_id and (done := self._revisions(RevisionRow.dialog == number, RevisionRow.save_id == save_id)):
                if all(map(_same, done[0].labels, labels)):
                    return done[0].number
                raise StaleSave(f"This save of {dialog_id!r} was already stored, with other labels. Open it again.")
            if current.revision != base_revision:
                raise StaleSave(self._conflict(dialog_id, current.revision))

            stamp, status = Stamp(author, now()), status_of(labels)
            vocabulary = Vocabulary(database)
            written = vocabulary.write_labels(
                [_stamped(new, old, stamp) for new, old in zip(labels, current.dialog.turns, strict=True)]
            )
            vocabulary.settle(Listed.by_labels_of(current.dialog.split))
            offered = vocabulary.write_proposals(proposals) if proposals else None
            vocabulary.settle(Listed.NO)
            revision = database.insert(
                RevisionRow.insert(
                    dialog=number,
                    parent=base_revision,
                    kind="save",
                    save_id=save_id or None,
                    author=author,
                    time=stamp.time,
                    seconds=seconds,
                    blind=blind,
                    status=status,
                    labels=written,
                    proposals=offered,
                )
            )
            database.change(DialogRow.update(head=revision, status=status, saved=True).where(DialogRow.id == number))
            if status == "labeled":
                database.change(LeaseRow.delete().where(LeaseRow.dialog == number))
            database.bump("data")
        return revision

    def history(self, dialog_id: str) -> list[Revision]:
        """A dialog's revisions, oldest first."""
        with self._database.reading():
            finished = RevisionRow.batch.is_null() | shown(RevisionRow.batch)
            return self._revisions(RevisionRow.dialog == self._number(dialog_id), finished)

    def saves(self, *, after: int = 0, limit: int | None = None) -> list[Revision]:
        """What annotators saved after the revision `after`, oldest first. `limit` keeps the latest."""
        with self._database.reading():
            return self._revisions(RevisionRow.kind == "save", RevisionRow.id > after, limit=limit)

    def save_count(self) -> int:
        return self._database.total(RevisionRow.select(RevisionRow.id).where(RevisionRow.kind == "save"))

    def _conflict(self, dialog_id: str, head: int) -> str:
        change = "changed"
        for latest in self._revisions(RevisionRow.id == head):
            change = f"saved by {latest.author}" if latest.kind == "save" else "labeled by an import"
            change += f" at {latest.time}"
        return f"The dialog {dialog_id!r} was {change}, after you opened it. Your labels were not stored."

    def _revisions(self, *conditions: Any, limit: int | None = None) -> list[Revision]:
        row = RevisionRow
        columns = (row.id, row.parent, DialogRow.name, DialogRow.split, row.kind, row.author, row.time, row.seconds)
        query = row.select(*columns, row.blind, row.labels, row.proposals).join(
            DialogRow, on=DialogRow.id == row.dialog
        )
        rows = self._database.rows(query.where(*conditions).order_by(row.id.desc()).limit(limit))
        if not rows:
            return []
        vocabulary = Vocabulary(self._database)
        revisions = []
        for number, parent, name, split, kind, author, time, seconds, blind, written, offered in reversed(rows):
            labels = vocabulary.read_labels(written)
            proposals = vocabulary.read_proposals(offered) if offered else (None,) * len(labels)
            revisions.append(
                Revision(number, parent, name, split, kind, author, time, seconds, bool(blind), labels, proposals)
            )
        return revisions


def _cleaned(turn: Labels | Turn) -> Labels:
    state = None if turn.state is None else {slot: value for slot, value in turn.state.items() if value.strip()}
    try:
        check_labels(state, turn.acts)
    except BadInput as error:
        raise BadInput(f"The labels were not saved: {error}.") from None
    return Labels(state, None if turn.acts is None else tuple(turn.acts))


def _same(one: Labels | Turn, other: Labels | Turn) -> bool:
    return (one.state, one.acts) == (other.state, other.acts)


def _stamped(new: Labels, old: Turn, stamp: Stamp) -> Labels:
    if new == Labels():
        return new
    return Labels(new.state, new.acts, old.stamp if _same(new, old) else stamp)
