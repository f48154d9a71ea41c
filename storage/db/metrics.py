"""The stored basis of the metrics: the work that people did, and how models fared against their labels."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from peewee import JOIN, Case, fn

from turnwise.storage.db.connection import Database
from turnwise.storage.db.dialogs import Dialogs, shown
from turnwise.storage.db.label_codec import LabelCodec
from turnwise.storage.db.ontology import read_names
from turnwise.storage.db.tables import DialogRow, JudgedRow, Listed, RevisionRow
from turnwise.storage.differences import is_same
from turnwise.storage.records import Dialog, Proposal
from turnwise.storage.translation import translate_proposal

# The kinds of revision that the editor saves.
WORK = ("save", "second")
MOST_EVALUATIONS = 40


class SaveEvent(NamedTuple):
    """One save in the page."""

    revision: int
    author: str
    time: float  # since the epoch
    seconds: float | None
    completes: bool  # whether it is a whole labeling, first or second, as against a correction or a part


@dataclass(frozen=True)
class Evaluation:
    """Edits saved by the served models on the test split, with its 95% interval."""

    model: str  # their checkpoints, as `evaluate` names them
    version: int  # the store's, when the labels were read
    time: float  # since the epoch
    labeled: int  # the training dialogs that the models learned from
    dialogs: int  # that the figure rests on
    from_proposals: int  # of those, the ones that someone labeled by correcting proposals
    edits_saved: float | None  # None, like its interval, where the blank editor needs no edits
    low: float | None
    high: float | None
    label_accuracy: float | None = None  # over all the dialog labels together
    state_edits_saved: float | None = None
    act_edits_saved: float | None = None
    intent_edits_saved: float | None = None


class Metrics:
    """Reads people's saves, and keeps models' validation proposals and test scores."""

    def __init__(self, database: Database, dialogs: Dialogs) -> None:
        self._database = database
        self._dialogs = dialogs

    def save_events(self, *, after: int = 0) -> list[SaveEvent]:
        """The saves after the revision `after`, oldest first, without their labels."""
        row, parent, own = RevisionRow, RevisionRow.alias(), RevisionRow.alias()
        # A second labeling has no parent, even where it corrects the same person's earlier one.
        earlier = own.select(own.id).where(own.dialog == row.dialog, own.id < row.id)
        earlier = earlier.where(fn.fold(own.author) == fn.fold(row.author))
        is_correction = (row.kind == "second") & fn.EXISTS(earlier.where(own.kind.concat("") == "second"))
        before = Case(None, [(is_correction, "labeled")], parent.status)
        query = row.select(row.id, row.author, row.time, row.seconds, row.status, before)
        query = query.join(parent, JOIN.LEFT_OUTER, on=parent.id == row.parent)
        rows = self._database.rows(query.where(row.kind.in_(WORK), row.id > after).order_by(row.id))
        return [
            SaveEvent(number, author, datetime.fromisoformat(when).timestamp(), seconds, status == "labeled" != before)
            for number, author, when, seconds, status, before in rows
        ]

    def put_validation(
        self, run: int, validated: Sequence[tuple[Dialog, Sequence[Proposal]]], *, keep: Collection[int]
    ) -> None:
        """Store a run's proposals for dialogs whose labels still stand, and forget those of runs not in `keep`."""
        database = self._database
        with database.writing():
            database.change(JudgedRow.delete().where(JudgedRow.run.not_in(list(keep))))
            names = DialogRow.name.in_([dialog.id for dialog, _ in validated])
            numbers = dict(database.rows(DialogRow.select(DialogRow.name, DialogRow.id).where(names)))
            current = {stored.dialog.id: stored for stored in self._dialogs.load(list(numbers.values()))}
            codec, kept, rows = LabelCodec(database), read_names(database).kept, []
            for dialog, proposals in validated:
                if (stored := current.get(dialog.id)) and is_same(kept.dialog(stored.dialog), dialog):
                    rows.append((run, numbers[dialog.id], stored.revision, codec.write_proposals(proposals)))
            codec.list_used(Listed.NO)
            database.insert_all((JudgedRow.run, JudgedRow.dialog, JudgedRow.revision, JudgedRow.proposals), rows)

    def validation_dialogs(self, run: int) -> list[int]:
        """The run's validation dialogs whose labels are unchanged. It is cheap, and tells when `validation` changes."""
        query = JudgedRow.select(JudgedRow.dialog).join(DialogRow, on=DialogRow.id == JudgedRow.dialog)
        query = query.where(JudgedRow.run == run, JudgedRow.revision == DialogRow.head)
        return self._database.column(query.order_by(JudgedRow.dialog))

    def validation(self, run: int) -> list[tuple[Dialog, list[Proposal]]]:
        """The run's validation dialogs with its proposals, in today's names and without removed ones."""
        with self._database.reading():
            kept = read_names(self._database).kept
            numbers, codec = self.validation_dialogs(run), LabelCodec(self._database)
            query = JudgedRow.select(JudgedRow.dialog, JudgedRow.proposals).where(JudgedRow.run == run)
            written = dict(self._database.rows(query))
            proposed = (filter(None, codec.read_proposals(written[number])) for number in numbers)
            return [
                (kept.dialog(stored.dialog), [translate_proposal(proposal, kept) for proposal in proposals])
                for stored, proposals in zip(self._dialogs.load(numbers), proposed, strict=True)
            ]

    def test_label_count(self, *, limit: int) -> int:
        """How many test dialogs have a label that can score a model, counted up to `limit`."""
        row = DialogRow
        query = row.select(row.id).where(shown(row.batch), row.split == "test", row.status.in_(["partial", "labeled"]))
        query = query.where(row.given > 0)
        return len(self._database.column(query.limit(limit)))

    def saved_from_proposals(self, ids: Sequence[str]) -> int:
        """How many of these dialogs were ever saved with a model's proposals on show."""
        row = RevisionRow
        saves = row.select(row.id).where(row.dialog == DialogRow.id, row.proposals.is_null(False))
        return self._database.total(DialogRow.select(DialogRow.id).where(DialogRow.name.in_(ids), fn.EXISTS(saves)))

    def evaluations(self) -> list[Evaluation]:
        """The scores on the test split, oldest first."""
        return [Evaluation(**each) for each in self._database.document("evaluations", "test") or ()]

    def put_evaluation(self, evaluation: Evaluation) -> None:
        """Add a score. Only the latest in each stretch of labels is kept, so the list stays short enough to plot."""
        with self._database.writing():
            every = [*self.evaluations(), evaluation]
            width = max(each.labeled for each in every) // MOST_EVALUATIONS + 1
            latest = {each.labeled // width: each for each in every}
            kept = [asdict(each) for each in every if latest[each.labeled // width] is each]
            self._database.put_document("evaluations", "test", kept)
