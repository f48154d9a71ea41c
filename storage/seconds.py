"""Finding a second labeler's next dialog. The queue calls these while it holds the write lock.

The queries are plain SQL, like the queue's own, because every save-and-next runs them. In each, ?1 is the annotator,
folded.
"""

import json
from collections import Counter

from turnwise.storage.doubling import EDITS, Doubling
from turnwise.storage.flags import FLAGGED
from turnwise.storage.people import fold
from turnwise.storage.tables import DialogRow, PairRow, RecusalRow

# Someone other than its first labeler has the pair's dialog open.
_LEASED = "EXISTS (SELECT 1 FROM lease WHERE lease.dialog = pair.dialog AND fold(annotator) != pair.author)"
# The annotator has edited the first labels, or has given the dialog back and may have seen them.
_KNOWN = f"""(EXISTS (
    SELECT 1 FROM revision WHERE revision.dialog = pair.dialog AND fold(revision.author) = ?1 AND +kind IN {EDITS})
    OR EXISTS (SELECT 1 FROM recusal WHERE recusal.dialog = pair.dialog AND person = ?1))"""


class Seconds(Doubling):
    def _resume_second(self, annotator: str, skipped: set[str]) -> list[int]:
        """The second labeling that this person has open. If they leave it, it is no longer theirs."""
        held = "pair.dialog IN (SELECT dialog FROM lease WHERE fold(annotator) = ?1) AND offered = ?1"
        passed = "SELECT 1 FROM dialog WHERE id = pair.dialog AND name IN (SELECT value FROM json_each(?2))"
        self._database.execute(
            f"UPDATE pair SET offered = NULL WHERE {held} AND (dialog IN {FLAGGED} OR EXISTS ({passed}))",
            (fold(annotator), json.dumps(list(skipped))),
        )
        # The plus sign keeps SQLite from reading every pair that waits.
        return self._seconds(annotator, skipped, f"{held} AND +second IS NULL AND author != ?1")

    def _offer_second(self, annotator: str, skipped: set[str]) -> list[int]:
        # Two ranges of the index step over this person's own dialogs, however many of those wait.
        for others in ("author > ?1", "author < ?1"):
            for number in self._seconds(annotator, skipped, f"second IS NULL AND {others} AND NOT {_LEASED}"):
                self._database.change(PairRow.update(offered=fold(annotator)).where(PairRow.dialog == number))
                return [number]
        return []

    def _seconds(self, annotator: str, skipped: set[str], condition: str) -> list[int]:
        """At most one dialog, of the pairs that meet the condition, that this person could label second."""
        rows = self._database.execute(
            f"""SELECT id, name FROM pair CROSS JOIN dialog ON id = pair.dialog
            WHERE {condition} AND id NOT IN {FLAGGED} AND NOT {_KNOWN} LIMIT ?2""",
            (fold(annotator), len(skipped) + 1),
        )
        return [number for number, name in rows if name not in skipped][:1]

    def _seconds_left(self, annotator: str) -> Counter[str]:
        """The second labelings that wait, by why this person was offered none of them."""
        rows = self._database.execute(
            f"""SELECT CASE WHEN dialog IN {FLAGGED} THEN 'flagged' WHEN {_LEASED} THEN 'leased'
                WHEN author = ?1 OR {_KNOWN} THEN 'own' ELSE 'skipped' END AS reason, count(*)
            FROM pair WHERE second IS NULL AND author IS NOT NULL GROUP BY reason""",
            (fold(annotator),),
        )
        return Counter(dict(rows))

    def _offer_shared(self, annotator: str, leases: list[tuple[int, str, str, str]]) -> list[int]:
        """With nothing else free, a dialog that is labeled twice need not wait for the one person who has it open."""
        database, person = self._database, fold(annotator)
        recused = database.column(RecusalRow.select(RecusalRow.dialog).where(RecusalRow.person == person))
        holders = Counter(number for number, _, _, holder in leases if holder != person)
        for number, _, _, holder in leases:
            if holder == person or holders[number] > 1 or number in recused or not self._is_doubled(number):
                continue
            if database.value(DialogRow.select(DialogRow.head).where(DialogRow.id == number)) == 0:
                if database.value(PairRow.select(PairRow.offered).where(PairRow.dialog == number)) != holder:
                    database.insert(PairRow.replace(dialog=number, offered=person))
                return [number]
        return []
