"""A reviewer's work: settling differences, restoring revisions, and reading what two people both labeled."""

from collections.abc import Collection
from dataclasses import dataclass

from peewee import fn

from turnwise.storage.db.connection import PAGE, Database
from turnwise.storage.db.dialogs import Dialogs, StoredDialog, shown
from turnwise.storage.db.flags import Flag, Flags
from turnwise.storage.db.ontology import keep_spellings
from turnwise.storage.db.overlap import ASIDE, Task, unsettled
from turnwise.storage.db.revisions import Revision, Revisions, stamped
from turnwise.storage.db.tables import FlagRow, PairRow, RevisionRow, SettlementRow
from turnwise.storage.differences import Difference, filled, is_same, merged
from turnwise.storage.errors import BadInput, StaleSave
from turnwise.storage.layers import items_of
from turnwise.storage.names import Name
from turnwise.storage.people import same_person
from turnwise.storage.records import Labeling, Labels, Provenance, check_name


@dataclass(frozen=True)
class Dispute:
    """A dialog's current labels against a second labeling or a held import."""

    stored: StoredDialog
    other: Revision

    @property
    def differences(self) -> list[Difference]:
        return self.other.differences_from(self.stored.dialog)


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
            labels = merged(current.dialog, other, [found[place] for place in taken])
            if is_same(labels, current.dialog):
                return current.revision
            # A turn keeps the name of whoever labeled it so, and only a mixture of the two takes the reviewer's.
            labels = stamped(labels, author, current.dialog, other)
            blind = other.blind and self._revisions.was_blind(other.dialog_id)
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
        """Make an earlier revision's labels current, as a new revision, and give its number. 0 has no labels."""
        check_name(author, "The annotator's name")
        with self._database.writing():
            current, history = self._dialogs.get(dialog_id), self._revisions.history(dialog_id)
            source = next((revision for revision in history if revision.number == number), None)
            if number and source is None:
                raise BadInput(f"The dialog {dialog_id!r} has no such revision.")
            self._revisions.check_base(current, base_revision)
            if self.dispute(number):
                self._revisions.close(number, author)
            labels = source or Labeling([Labels()] * len(current.dialog.turns))
            for upgrade in (each for each in history if each.kind == "upgrade" and each.number > number > 0):
                # Until the upgrade these lay beside the revisions, and so went with every one of them.
                intents = [Labels(intents=turn.intents) for turn in upgrade.turns]
                labels = filled(labels, Labeling(intents, upgrade.labels))
            if is_same(labels, current.dialog):
                return current.revision
            self._keep_spellings(labels, author)
            return self._revisions.append(current, labels, "restore", author, blind=bool(source and source.blind))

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

    def _keep_spellings(self, labels: Labeling, author: str) -> None:
        """Keep the spellings of labels that are about to become current, as a merge does for those that are."""
        values = [Name.of(*item)._replace(act=None) for item in items_of(labels)]
        keep_spellings(self._database, values, author)
