"""Which dialog comes next, and who has it open.

The order is the import order. Dev and test dialogs that lie further on are brought forward, so that each of the two
makes up at least a tenth of the work.
"""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from peewee import fn

from turnwise.storage.dialogs import DialogReader, Stored, shown
from turnwise.storage.records import Dialog
from turnwise.storage.tables import DialogRow, LeaseRow, TallyRow

HELD_OUT_EVERY = 10


@dataclass(frozen=True)
class Handout:
    """The next dialog or, where `stored` is None, why there is none."""

    stored: Stored | None
    remaining: int  # dialogs not yet labeled, this one included
    leased_to_others: int

    @property
    def all_done(self) -> bool:
        return self.remaining == 0


class Queue(DialogReader):
    lease_minutes: float

    def lease_next(self, annotator: str, skipping: Collection[str] = ()) -> Handout:
        """Lease the next unlabeled or partly labeled dialog. Asking again gives the same one, with a fresh lease."""
        skipped = set(skipping)
        with self._database.writing():
            self._database.change(LeaseRow.delete().where(LeaseRow.expires <= time.time()))
            leases = self._leases()
            own = [number for number, name, _, holder in leases if holder == annotator and name not in skipped]
            others = {name for _, name, _, holder in leases if holder != annotator}
            self._database.change(LeaseRow.delete().where(LeaseRow.annotator == annotator))
            chosen = own[:1] or self._upcoming(1, others | skipped)
            for number in chosen:
                self._grant(number, annotator)
            return Handout(next(iter(self._load(chosen)), None), self.totals().unlabeled, len(others))

    def lease(self, dialog_id: str, annotator: str) -> str:
        """Take or renew the lease on one dialog, unless someone else has it. Returns whoever has it now."""
        with self._database.writing():
            number = self._number(dialog_id)
            live = LeaseRow.select(LeaseRow.annotator).where(LeaseRow.dialog == number, LeaseRow.expires > time.time())
            if holder := self._database.value(live.where(LeaseRow.annotator != annotator)):
                return str(holder)
            self._grant(number, annotator)
            return annotator

    def release(self, dialog_id: str, annotator: str) -> None:
        with self._database.writing():
            number = self._number(dialog_id)
            self._database.change(LeaseRow.delete().where(LeaseRow.dialog == number, LeaseRow.annotator == annotator))

    def queue_head(self, count: int) -> list[Dialog]:
        """The dialogs that are open now and then those that come next, `count` in all. It leases nothing."""
        with self._database.reading():
            leased = {name: number for number, name, _, _ in self._leases()}
            numbers = [*leased.values(), *self._upcoming(count, set(leased))]
            return [stored.dialog for stored in self._load(numbers[:count])]

    def _grant(self, number: int, annotator: str) -> None:
        expires = time.time() + 60 * self.lease_minutes
        self._database.insert(LeaseRow.replace(dialog=number, annotator=annotator, expires=expires))

    def _leases(self) -> list[tuple[int, str, str, str]]:
        """The live leases on dialogs that still need work, latest first."""
        row = DialogRow
        query = LeaseRow.select(row.id, row.name, row.split, LeaseRow.annotator).join(row, on=row.id == LeaseRow.dialog)
        query = query.where(LeaseRow.expires > time.time(), row.status != "labeled")
        return self._database.rows(query.order_by(LeaseRow.expires.desc()))

    def _upcoming(self, count: int, excluded: set[str]) -> list[int]:
        saved = TallyRow.select(TallyRow.split, fn.SUM(TallyRow.dialogs)).where(TallyRow.saved)
        worked = Counter(dict(self._database.rows(saved.group_by(TallyRow.split))))
        worked.update(split for _, _, split, _ in self._leases())
        waiting = {split: self._waiting(split, count, excluded) for split in ("train", "dev", "test")}
        chosen: list[int] = []
        while len(chosen) < count and (available := [split for split in waiting if waiting[split]]):
            due = worked.total() // HELD_OUT_EVERY
            behind = [split for split in available if split != "train" and worked[split] < due]
            split = min(behind or available, key=lambda split: waiting[split][0])
            chosen.append(waiting[split].pop(0))
            worked[split] += 1
        return chosen

    def _waiting(self, split: str, count: int, excluded: set[str]) -> list[int]:
        row = DialogRow
        numbers: list[int] = []
        # One query a status, so that each reads a few rows of an index that is already in order.
        for status in ("unlabeled", "partial"):
            query = row.select(row.id, row.name).where(row.status == status, row.split == split, shown(row.batch))
            rows = self._database.rows(query.order_by(row.id).limit(count + len(excluded)))
            numbers += [number for number, name in rows if name not in excluded]
        return sorted(numbers)[:count]
