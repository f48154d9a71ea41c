"""Finding a second labeler's next dialog. The queue calls these while it holds the write lock."""

from collections import Counter
from typing import Any

from peewee import SQL, fn

from turnwise.storage.doubling import AWAITS_SECOND, Doubling, PairRow, edited_by
from turnwise.storage.flags import flagged
from turnwise.storage.tables import DialogRow, LeaseRow


def second_is_leased() -> Any:
    """The condition that someone other than its first labeler has a pair's dialog open."""
    row = LeaseRow
    return fn.EXISTS(row.select(row.dialog).where(row.dialog == PairRow.dialog, row.annotator != PairRow.author))


class Seconds(Doubling):
    def _resume_second(self, annotator: str, skipped: set[str]) -> list[int]:
        """The second labeling that this person has open. If they leave it, it is no longer theirs."""
        held = LeaseRow.select(LeaseRow.dialog).where(LeaseRow.annotator == annotator)
        is_theirs = PairRow.dialog.in_(held) & (PairRow.offered == annotator)
        # The plus sign keeps SQLite from reading every pair that waits.
        begun = self._seconds(annotator, skipped, is_theirs, SQL("+second IS NULL"), PairRow.author != annotator)
        passed = DialogRow.select(DialogRow.id).where(
            DialogRow.id == PairRow.dialog, DialogRow.name.in_(skipped) | flagged()
        )
        self._database.change(PairRow.update(offered=None).where(is_theirs, fn.EXISTS(passed)))
        return begun

    def _seconds(self, annotator: str, skipped: set[str], *conditions: Any) -> list[int]:
        """At most one dialog whose second labeling this person could make."""
        query = PairRow.select(PairRow.dialog, DialogRow.name).join(DialogRow, on=DialogRow.id == PairRow.dialog)
        query = query.where(*conditions, ~flagged(), ~edited_by(annotator, PairRow.dialog))
        rows = self._database.rows(query.limit(len(skipped) + 1))
        return [number for number, name in rows if name not in skipped][:1]

    def _offer_second(self, annotator: str, skipped: set[str]) -> list[int]:
        # Two ranges of the index step over this person's own dialogs, however many of those wait.
        for by_others in (PairRow.author > annotator, PairRow.author < annotator):
            for number in self._seconds(annotator, skipped, AWAITS_SECOND, by_others, ~second_is_leased()):
                self._database.change(PairRow.update(offered=annotator).where(PairRow.dialog == number))
                return [number]
        return []

    def _offer_shared(self, annotator: str, leases: list[tuple[int, str, str, str]]) -> list[int]:
        """With nothing else free, a dialog that is labeled twice need not wait for the one person who has it open."""
        database = self._database
        holders = Counter(number for number, _, _, holder in leases if holder != annotator)
        for number, _, _, holder in leases:
            if holder == annotator or holders[number] > 1 or not self._is_doubled(number):
                continue
            if database.value(DialogRow.select(DialogRow.head).where(DialogRow.id == number)) == 0:
                if database.value(PairRow.select(PairRow.offered).where(PairRow.dialog == number)) != holder:
                    database.insert(PairRow.replace(dialog=number, offered=annotator))
                return [number]
        return []
