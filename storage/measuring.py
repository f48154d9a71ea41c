"""What the Metrics tab rests on: the work that people did, and how models fared against their labels."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from peewee import JOIN, SQL, Case, fn

from turnwise.storage.dialogs import DialogReader
from turnwise.storage.ontology import read_names
from turnwise.storage.records import Dialog, Proposal
from turnwise.storage.tables import BlindScoreRow, DialogRow, JudgedRow, Listed, RevisionRow
from turnwise.storage.translating import translate_proposal
from turnwise.storage.vocabulary import Vocabulary

# The kinds of revision that the editor saves.
WORK = ("save", "second")


class Effort(NamedTuple):
    """One save in the page."""

    revision: int
    author: str
    time: float  # since the epoch
    seconds: float | None
    completes: bool  # whether it is a whole labeling, first or second, as against a correction or a part


@dataclass(frozen=True)
class BlindLabels:
    """A dialog's current labels, made without proposals, with their score if they have one."""

    dialog_id: str
    revision: int
    model: str | None
    scored: float  # when, since the epoch, or 0
    edits: tuple[int, ...]  # of the state, the blank editor's, of acts, and the blank editor's; empty until scored


class Measuring(DialogReader):
    def efforts(self, *, after: int = 0) -> list[Effort]:
        """The saves after the revision `after`, oldest first, without their labels."""
        row, parent, own = RevisionRow, RevisionRow.alias(), RevisionRow.alias()
        # A second labeling has no parent, even where it corrects the same person's earlier one.
        earlier = own.select(own.id).where(own.dialog == row.dialog, own.author == row.author, own.id < row.id)
        is_correction = (row.kind == "second") & fn.EXISTS(earlier.where(own.kind.concat("") == "second"))
        before = Case(None, [(is_correction, "labeled")], parent.status)
        query = row.select(row.id, row.author, row.time, row.seconds, row.status, before)
        query = query.join(parent, JOIN.LEFT_OUTER, on=parent.id == row.parent)
        rows = self._database.rows(query.where(row.kind.in_(WORK), row.id > after).order_by(row.id))
        return [
            Effort(number, author, datetime.fromisoformat(when).timestamp(), seconds, status == "labeled" != before)
            for number, author, when, seconds, status, before in rows
        ]

    def effort_count(self, *, until: int) -> int:
        """How many saves there are up to the revision `until`. Only deleting dialogs lowers it."""
        row = RevisionRow
        return self._database.total(row.select(row.id).where(row.kind.in_(WORK), row.id <= until))

    def put_judged(
        self, run: int, judged: Sequence[tuple[Dialog, Sequence[Proposal]]], *, keep: Collection[int]
    ) -> None:
        """Store a run's proposals for dialogs whose labels still stand, and forget those of runs not in `keep`."""
        database = self._database
        with database.writing():
            database.change(JudgedRow.delete().where(JudgedRow.run.not_in(list(keep))))
            names = DialogRow.name.in_([dialog.id for dialog, _ in judged])
            numbers = dict(database.rows(DialogRow.select(DialogRow.name, DialogRow.id).where(names)))
            current = {stored.dialog.id: stored for stored in self._load(list(numbers.values()))}
            vocabulary, kept, rows = Vocabulary(database), read_names(database).kept, []
            for dialog, proposals in judged:
                if (stored := current.get(dialog.id)) and kept.dialog(stored.dialog).turns == dialog.turns:
                    rows.append((run, numbers[dialog.id], stored.revision, vocabulary.write_proposals(proposals)))
            vocabulary.settle(Listed.NO)
            database.insert_all((JudgedRow.run, JudgedRow.dialog, JudgedRow.revision, JudgedRow.proposals), rows)

    def judged_dialogs(self, run: int) -> list[int]:
        """The numbers of those whose labels have not changed since. It is cheap, and tells when `judged` changes."""
        query = JudgedRow.select(JudgedRow.dialog).join(DialogRow, on=DialogRow.id == JudgedRow.dialog)
        query = query.where(JudgedRow.run == run, JudgedRow.revision == DialogRow.head)
        return self._database.column(query.order_by(JudgedRow.dialog))

    def judged(self, run: int) -> list[tuple[Dialog, list[Proposal]]]:
        """In today's names, and without those that were removed."""
        with self._database.reading():
            kept = read_names(self._database).kept
            numbers, vocabulary = self.judged_dialogs(run), Vocabulary(self._database)
            query = JudgedRow.select(JudgedRow.dialog, JudgedRow.proposals).where(JudgedRow.run == run)
            written = dict(self._database.rows(query))
            proposed = (filter(None, vocabulary.read_proposals(written[number])) for number in numbers)
            return [
                (kept.dialog(stored.dialog), [translate_proposal(proposal, kept) for proposal in proposals])
                for stored, proposals in zip(self._load(numbers), proposed, strict=True)
            ]

    def blind_labels(self, limit: int) -> list[BlindLabels]:
        """Of the dev and test dialogs most recently labeled blind, newest first."""
        row, dialog, score = RevisionRow, DialogRow, BlindScoreRow
        counts = (score.state, score.blank_state, score.acts, score.blank_acts)
        # A cross join makes SQLite start from the partial index, and "blind" is written as that has it.
        query = (
            row.select(dialog.name, row.id, score.model, score.time, *counts)
            .join(dialog, JOIN.CROSS)
            .join(score, JOIN.LEFT_OUTER, on=score.revision == row.id)
            .where(SQL("blind"), dialog.id == row.dialog, dialog.head == row.id, dialog.split != "train")
        )
        rows = self._database.rows(query.order_by(row.id.desc()).limit(limit))
        return [
            BlindLabels(name, number, model, scored or 0.0, tuple(edits) if model else ())
            for name, number, model, scored, *edits in rows
        ]

    def put_blind_score(self, revision: int, model: str, edits: Sequence[int]) -> None:
        """`edits` are as in `BlindLabels`. Nothing is stored if the dialog was deleted meanwhile."""
        counts = dict(zip(("state", "blank_state", "acts", "blank_acts"), edits, strict=True))
        with self._database.writing():
            if self._database.value(RevisionRow.select(RevisionRow.id).where(RevisionRow.id == revision)):
                self._database.insert(BlindScoreRow.replace(revision=revision, model=model, time=time.time(), **counts))
