"""Adding many dialogs, all or none, without holding up annotators.

SQLite has one writer, so an import writes in short transactions under a batch that no query sees, and a last one marks
it complete.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from peewee import SQL, Table

from turnwise.storage import content, ontology
from turnwise.storage.database import PAGE, Database, now
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Dialog, Split, Turn
from turnwise.storage.schema import Entity, Ontology, Schema
from turnwise.storage.tables import ActRow, BatchRow, ContentRow, DialogRow, Listed, RevisionRow, SlotRow
from turnwise.storage.vocabulary import Labels, Vocabulary, compact, status_of

PAGE_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Arrival:
    """A dialog made ready for its rows, which is work better done outside the write lock."""

    dialog: Dialog
    place: str
    digest: str
    folded: str
    body: str

    @classmethod
    def of(cls, dialog: Dialog, place: str) -> "Arrival":
        return cls(dialog, place, content.digest(dialog.turns), content.folded(dialog), content.write_body(dialog))


class Intake:
    """One batch. `counts` says how many dialogs were "added", "repeated", "attached" or "held"."""

    def __init__(self, database: Database, sources: Sequence[str]) -> None:
        self._database = database
        self._time = now()
        self._waiting: dict[str, Arrival] = {}
        self._characters = 0
        self._names: defaultdict[Listed, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
        self.counts: Counter[str] = Counter()
        self.other_split = 0
        self.tables: dict[str, Sequence[Entity]] = {}
        with database.writing():
            self._batch = database.insert(BatchRow.insert(sources=compact(sources), time=self._time, complete=False))

    def add(self, dialog: Dialog, place: str) -> None:
        if dialog.id in self._waiting or len(self._waiting) >= PAGE or self._characters > PAGE_CHARACTERS:
            self._flush()
        self._waiting[dialog.id] = arrival = Arrival.of(dialog, place)
        self._characters += len(arrival.body)

    def finish(self, declared: Ontology, implied: Sequence[Schema] = (), bundled: Sequence[Ontology] = ()) -> None:
        """Show everything at once. What is `bundled` with a corpus, and then what it implies, only fills gaps."""
        self._flush()
        database = self._database
        with database.writing():
            before = database.count("ontology")
            self._apply_staged()
            ontology.declare(database, declared.schema)
            ontology.put_tables(database, declared.tables)
            self.tables |= declared.tables
            vocabulary = Vocabulary(database)
            for listed, names in self._names.items():
                vocabulary.used_slots, vocabulary.used_acts = names
                vocabulary.settle(listed)
            for offered in bundled:
                self.tables |= ontology.offer(database, offered)
            for schema in implied:
                ontology.imply(database, schema)
            for table in (SlotRow, ActRow):
                database.change(table.update(batch=None).where(table.batch == self._batch))
            revised = database.value(RevisionRow.select(RevisionRow.id).where(RevisionRow.batch == self._batch))
            if self.counts["added"] or revised or database.count("ontology") != before:
                database.change(BatchRow.update(complete=True).where(BatchRow.id == self._batch))
                database.bump("data")
            else:
                database.change(BatchRow.delete().where(BatchRow.id == self._batch))

    def _flush(self) -> None:
        database, row = self._database, DialogRow
        with database.writing():
            query = row.select(row.name, row.id, row.digest, row.head, row.split).where(row.name.in_([*self._waiting]))
            known = {name: rest for name, *rest in database.rows(query)}
            vocabulary = Vocabulary(database, batch=self._batch)
            self._insert([arrival for name, arrival in self._waiting.items() if name not in known], vocabulary)
            for name, arrival in self._waiting.items():
                if name not in known:
                    continue
                number, digest, head, split = known[name]
                if digest != arrival.digest:
                    raise BadInput(
                        f"{arrival.place}: the id {name!r} already belongs to a dialog with different text. "
                        "Give one of the two another id."
                    )
                self.other_split += arrival.dialog.split not in (None, split)
                self.counts[self._merge(number, head, split, arrival.dialog, vocabulary)] += 1
        self._waiting.clear()
        self._characters = 0

    def _note_names(self, vocabulary: Vocabulary, listed: Listed) -> None:
        """Take the names that were just written, to be listed at the end."""
        for noted, used in zip(self._names[listed], (vocabulary.used_slots, vocabulary.used_acts), strict=True):
            noted.update(used)
            used.clear()

    def _insert(self, arrivals: list[Arrival], vocabulary: Vocabulary) -> None:
        dialogs, contents, revisions = [], [], []
        revision = self._last_id("revision")
        for number, arrival in enumerate(arrivals, self._last_id("dialog") + 1):
            dialog, head = arrival.dialog, 0
            status, split = status_of(dialog.turns), content.split_of(dialog)
            if status != "unlabeled":
                head = revision = revision + 1
                revisions.append((head, *self._revision(number, 0, "import", dialog.turns, vocabulary)))
                self._note_names(vocabulary, Listed.by_labels_of(split))
            facts = (split, dialog.origin, len(dialog.turns), arrival.digest)
            dialogs.append((number, dialog.id, self._batch, *facts, head, status, False))
            contents.append((number, arrival.folded, arrival.body))
        self._database.insert_all(_DIALOG, dialogs)
        self._database.insert_all((ContentRow.dialog, ContentRow.folded, ContentRow.body), contents)
        self._database.insert_all((RevisionRow.id, *_REVISION), revisions)
        self.counts["added"] += len(arrivals)

    def _last_id(self, table: str) -> int:
        """The highest id ever given, even to a row that is gone."""
        return self._database.value(_SEQUENCE.select(_SEQUENCE.c.seq).where(_SEQUENCE.c.name == table)) or 0

    def _revision(
        self, dialog: int, parent: int, kind: str, turns: Sequence[Labels | Turn], vocabulary: Vocabulary
    ) -> tuple[Any, ...]:
        labels = vocabulary.write_labels(turns)
        return dialog, parent, kind, self._batch, "", self._time, False, status_of(turns), labels

    def _merge(self, number: int, head: int, split: Split, dialog: Dialog, vocabulary: Vocabulary) -> str:
        """Let a known dialog's new labels fill its gaps. If any of them contradicts a label, hold them all."""
        if not dialog.has_labels:
            return "repeated"
        row = RevisionRow
        rows = self._database.rows(row.select(row.id, row.kind, row.labels).where(row.dialog == number))
        history = {revision: vocabulary.read_labels(labels) for revision, _, labels in rows}
        staged = next((revision for revision, kind, _ in rows if kind == "staged"), None)
        if any(_covers(labels, dialog.turns) for labels in history.values()):
            return "repeated"
        current = history.get(staged or head) or (Labels(),) * len(dialog.turns)
        merged = [_filled(old, new) for old, new in zip(current, dialog.turns, strict=True)]
        if not _covers(merged, dialog.turns):
            self._database.insert_all(_REVISION, [self._revision(number, head, "held", dialog.turns, vocabulary)])
            self._note_names(vocabulary, Listed.NO)
            return "held"
        if staged:
            head = self._database.value(row.select(row.parent).where(row.id == staged))
            self._database.change(row.delete().where(row.id == staged))
        self._database.insert_all(_REVISION, [self._revision(number, head, "staged", merged, vocabulary)])
        self._note_names(vocabulary, Listed.by_labels_of(split))
        return "repeated" if staged else "attached"

    def _apply_staged(self) -> None:
        database, row = self._database, RevisionRow
        staged = (row.batch == self._batch) & (row.kind == "staged")
        head = DialogRow.select(DialogRow.head).where(DialogRow.id == row.dialog)
        # An annotator who saved while this import ran keeps the last word.
        overtaken = database.change(row.update(kind="held").where(staged, row.parent != head))
        self.counts.update(attached=-overtaken, held=overtaken)
        # The plus sign keeps SQLite to the index by dialog: the one by kind would make this quadratic.
        own = row.select().where(row.dialog == DialogRow.id, SQL("+kind = 'staged'"))
        update = DialogRow.update(head=own.select(row.id), status=own.select(row.status))
        database.change(update.where(DialogRow.id.in_(row.select(row.dialog).where(staged))))
        database.change(row.update(kind="import").where(staged))


_SEQUENCE = Table("sqlite_sequence")
_DIALOG = DialogRow._meta.sorted_fields
_REVISION = [
    getattr(RevisionRow, name)
    for name in ("dialog", "parent", "kind", "batch", "author", "time", "blind", "status", "labels")
]


def _covers(labels: Sequence[Labels], turns: Sequence[Turn]) -> bool:
    """Whether `labels` already say all that the turns' labels do. The order of acts means nothing."""
    return all(
        (new.state is None or new.state == old.state)
        and (new.acts is None or (old.acts is not None and set(new.acts) == set(old.acts)))
        for old, new in zip(labels, turns, strict=True)
    )


def _filled(old: Labels, new: Turn) -> Labels:
    state = new.state if old.state is None else old.state
    acts = new.acts if old.acts is None else old.acts
    return old if (state, acts) == (old.state, old.acts) else Labels(state, acts, old.stamp or new.stamp)
