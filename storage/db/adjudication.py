"""A reviewer's work: settling differences, restoring revisions, and reading what two people both labeled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from peewee import fn

from turnwise.storage.db.connection import PAGE, Database
from turnwise.storage.db.dialogs import Dialogs, StoredDialog, shown
from turnwise.storage.db.flags import Flag, Flags
from turnwise.storage.db.ontology import keep_spellings
from turnwise.storage.db.overlap import ASIDE, Task, unsettled
from turnwise.storage.db.revisions import Revision, Revisions, is_same, stamped
from turnwise.storage.db.tables import FlagRow, PairRow, RevisionRow, SettlementRow
from turnwise.storage.differences import Difference, merged
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.layers import LAYERS
from turnwise.storage.names import Name
from turnwise.storage.people import same_person
from turnwise.storage.records import Labels, Provenance, check_name


@dataclass(frozen=True)
class Dispute:
    """A dialog's current labels against a second labeling or a held import."""

    stored: StoredDialog
    other: Revision

    @property
    def differences(self) -> list[Difference]:
        return self.other.differences_from(self.stored.dialog.turns)


class Adjudication:
    """Lists and settles disputes, and restores earlier revisions."""

    def __init__(self, database: Database, dialogs: Dialogs, flags: Flags, revisions: Revisions) -> None:
        self._database = database
        self._dialogs = dialogs
        self._flags = flags
        self._revisions = revisions

    def disputes(self, offset: int = 0, limit: int = 50) -> list[Dispute]:
        """The disputes that wait, oldest first."""
        row = RevisionRow
        page = row.select(row.id).where(unsettled()).order_by(row.id).offset(offset).limit(limit)
        with self._database.reading():
            return [
                Dispute(self._dialogs.get(other.dialog_id), other) for other in self._revisions.where(row.id.in_(page))
            ]

    def dispute_count(self) -> int:
        return self._database.total(RevisionRow.select(RevisionRow.id).where(unsettled()))

    def dispute(self, number: int) -> Dispute | None:
        """The dispute about this revision, if it still waits."""
        with self._database.reading():
            others = self._revisions.where(RevisionRow.id == number, unsettled())
            return Dispute(self._dialogs.get(others[0].dialog_id), others[0]) if others else None

    def next_dispute(self, after: int = 0) -> int | None:
        """The revision that waits next after this one, going round to the oldest."""
        row = RevisionRow
        waiting = row.select(row.id).where(unsettled(), row.id != after).order_by(row.id <= after, row.id)
        number: int | None = self._database.value(waiting)
        return number

    def settle(self, number: int, taken: Collection[int] | None, *, author: str, base_revision: int) -> int:
        """Settle the dispute about a revision, and give the number of the dialog's current revision afterwards.

        `taken` are the places, among its differences, where that revision is right. It also fills any gaps.
        None rejects it whole.
        """
        check_name(author, "The reviewer's name")
        with self._database.writing():
            dispute = self.dispute(number)
            if dispute is None:
                raise StaleSave("These differences have been settled in the meantime. Your choices were not stored.")
            current, other, found = dispute.stored, dispute.other, dispute.differences
            self._revisions.check_base(current, base_revision)
            if any(not 0 <= place < len(found) for place in taken or ()):
                raise BadInput(f"{other.dialog_id!r} has only {len(found)} differences.")
            self._revisions.close(number, author)
            if taken is None:
                return current.revision
            turns = current.dialog.turns
            labels = merged(turns, other.labels, [found[place] for place in taken])
            if all(map(is_same, labels, turns)):
                return current.revision
            # A turn keeps the name of whoever labeled it so, and only a mixture of the two takes the reviewer's.
            labels = stamped(labels, author, turns, other.labels)
            blind = other.blind and any(
                head.blind for head in self._revisions.where(RevisionRow.id == current.revision)
            )
            self._keep_spellings(labels, author)
            return self._revisions.append(current, labels, "review", author, blind=blind)

    def settlements(self, dialog_id: str) -> dict[int, Provenance]:
        """Who settled each of a dialog's revisions that was, and when. The author is "" where nobody had to."""
        row = SettlementRow
        with self._database.reading():
            own = RevisionRow.select(RevisionRow.id).where(RevisionRow.dialog == self._dialogs.number(dialog_id))
            rows = self._database.rows(row.select(row.revision, row.author, row.time).where(row.revision.in_(own)))
        return {revision: Provenance(author, time) for revision, author, time in rows}

    def restore(self, dialog_id: str, number: int, *, author: str, base_revision: int) -> int:
        """Make an earlier revision's labels current, as a new revision, and give its number."""
        check_name(author, "The annotator's name")
        with self._database.writing():
            current = self._dialogs.get(dialog_id)
            source = next(
                (revision for revision in self._revisions.history(dialog_id) if revision.number == number), None
            )
            if source is None:
                raise BadInput(f"The dialog {dialog_id!r} has no such revision.")
            self._revisions.check_base(current, base_revision)
            if self.dispute(number):
                self._revisions.close(number, author)
            if all(map(is_same, source.labels, current.dialog.turns)):
                return current.revision
            self._keep_spellings(source.labels, author)
            return self._revisions.append(current, source.labels, "restore", author, blind=source.blind)

    def visible_flags(self, task: Task, annotator: str) -> list[Flag]:
        """A task's flags. A second labeler sees only their own, as a comment could give the first labels away."""
        flags = self._flags.of_dialog(task.stored.dialog.id, resolved=True)
        return [flag for flag in flags if same_person(flag.author, annotator) or not task.second]

    def unexported(self) -> dict[str, int]:
        """What the project holds besides current labels, with the number of dialogs that have each."""
        row = RevisionRow
        dialogs, finished = row.select(fn.COUNT(row.dialog.distinct())), row.batch.is_null() | shown(row.batch)
        queries = {
            "second labelings": dialogs.where(row.kind == "second"),
            "flags": FlagRow.select(fn.COUNT(FlagRow.dialog.distinct())),
            "earlier revisions": dialogs.where(row.parent != 0, row.kind.not_in(ASIDE), finished),
        }
        return {what: n for what, query in queries.items() if (n := self._database.value(query))}

    def pair_count(self) -> int:
        return self._database.total(PairRow.select(PairRow.dialog).where(PairRow.second.is_null(False)))

    def pairs(self, limit: int) -> list[tuple[Revision, Revision]]:
        """The two labelings of the latest dialogs labeled twice, as they were before any review."""
        query = PairRow.select(PairRow.first, PairRow.second).where(PairRow.second.is_null(False))
        found: dict[int, Revision] = {}
        with self._database.reading():
            numbers = self._database.rows(query.order_by(PairRow.second.desc()).limit(limit))
            for start in range(0, len(numbers), PAGE):
                wanted = [number for pair in numbers[start : start + PAGE] for number in pair]
                found |= {revision.number: revision for revision in self._revisions.where(RevisionRow.id.in_(wanted))}
        return [(found[first], found[second]) for first, second in numbers]

    def _keep_spellings(self, labels: Sequence[Labels], author: str) -> None:
        """Keep the spellings of labels that are about to become current, as a merge does for those that are."""
        names = (Name.of(*item) for turn in labels for layer in LAYERS for item in layer.items_in(turn))
        values = [name._replace(act=None) for name in names]
        keep_spellings(self._database, values, author)
