"""A project's dialogs, labels and runs. Threads and processes may share one freely."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from turnwise.storage.content import digest
from turnwise.storage.db.accounts import Accounts
from turnwise.storage.db.adjudication import Adjudication
from turnwise.storage.db.backups import Backups
from turnwise.storage.db.connection import Database
from turnwise.storage.db.deletion import Deletions
from turnwise.storage.db.dialogs import Dialogs
from turnwise.storage.db.drafts import Drafts
from turnwise.storage.db.flags import Flags
from turnwise.storage.db.hypotheses import Hypotheses
from turnwise.storage.db.imports import ImportBatch, import_lock, sweep, sweep_if_dead
from turnwise.storage.db.label_errors import LabelErrors
from turnwise.storage.db.metrics import Metrics
from turnwise.storage.db.ontology import EVERY_NAME, read_ontology
from turnwise.storage.db.overlap import OverlapPolicy, SecondAnnotations
from turnwise.storage.db.queue import CHAT_SOURCES, Queue
from turnwise.storage.db.revisions import Revisions
from turnwise.storage.db.runs import Runs
from turnwise.storage.db.schema_edits import SchemaEditor
from turnwise.storage.db.search import Search
from turnwise.storage.db.tables import Listed
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.layers import check_dialog
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.storage.settings import Settings


class Store:
    def __init__(self, path: Path) -> None:
        self._database = database = Database(path)
        self.dialogs = Dialogs(database)
        self.accounts = Accounts(database)
        self.backups = Backups(database)
        self.drafts = Drafts(database)
        self.hypotheses = Hypotheses(database)
        self.deletions = Deletions(database)
        self.runs = Runs(database)
        self.flags = Flags(database, self.dialogs)
        self.overlap = OverlapPolicy(database, self.dialogs)
        self.label_errors = LabelErrors(database, self.dialogs)
        self.search = Search(database, self.dialogs)
        self.metrics = Metrics(database, self.dialogs)
        self.second_annotations = SecondAnnotations(database, self.overlap)
        self.revisions = Revisions(database, self.dialogs, self.overlap)
        self.adjudication = Adjudication(database, self.dialogs, self.flags, self.revisions)
        self.queue = Queue(database, self.dialogs, self.overlap, self.second_annotations)
        self.schema = SchemaEditor(database, self.dialogs, self.revisions, self.label_errors)
        self._ontologies: dict[tuple[Listed, ...], tuple[int, Ontology]] = {}
        sweep_if_dead(self._database)
        self.deletions.finish_pending()

    def follow_settings(self, settings: Settings) -> None:
        self.queue.lease_minutes = settings.queue.lease_minutes
        self.queue.set_order = settings.given.get("queue.order")
        self.queue.forget_overruled_choice()
        self.overlap.follow_team_settings(settings.team)

    def version(self) -> int:
        """A number that grows whenever dialogs, labels, the schema or the entity tables change."""
        return self._database.count("data")

    def epoch(self) -> int:
        """A number that grows whenever stored things vanish: at a deletion, and when a backup is restored."""
        return self._database.count("purges")

    def close(self) -> None:
        self._database.close()

    def verify(self) -> None:
        """Raise `DamagedDatabase` unless the whole file is sound. Opening trusts a large one that is unchanged."""
        self._database.verify()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All that this thread reads inside is from one moment. Others go on writing, and this thread must not."""
        try:
            with self._database.snapshot():
                yield
        finally:
            # A deletion meanwhile could not empty the log that this was reading.
            if not self._database.is_in_transaction:
                self.deletions.finish_pending()

    def ontology(self) -> Ontology:
        """The same object until the schema or a table changes, so callers may cache by its identity."""
        return self._ontology(EVERY_NAME)

    def model_ontology(self) -> Ontology:
        """What models may know: `ontology` without the slots and acts that only test dialogs' labels brought."""
        return self._ontology((Listed.YES,))

    def _ontology(self, listed: tuple[Listed, ...]) -> Ontology:
        with self._database.reading():
            version, cached = self._database.count("ontology"), self._ontologies.get(listed)
            if cached is None or cached[0] != version:
                cached = self._ontologies[listed] = (version, read_ontology(self._database, listed))
        return cached[1]

    def add_chat(self, dialog: Dialog) -> str:
        """Queue a conversation from the chat tester, and return its id.

        A missing id comes from its words, so queueing it again adds nothing. It is always a training dialog.
        Its states and acts are a model's, so they are dropped.
        """
        dialog = replace(dialog.without_labels(), id=dialog.id or f"chat-{digest(dialog.turns)[:12]}", origin="chat")
        check_dialog(dialog)
        # Within one transaction the batch is never seen unfinished, so it need not wait for the import lock.
        with self._database.writing():
            intake = ImportBatch(self._database, CHAT_SOURCES)
            intake.add(dialog, "The chat")
            intake.finish(Ontology())
        return dialog.id

    @contextmanager
    def intake(self, sources: Sequence[str]) -> Iterator[ImportBatch]:
        """An import. Unless its `finish` is called, it leaves nothing behind."""
        with import_lock(self._database.path.parent):
            sweep(self._database)
            try:
                yield ImportBatch(self._database, sources)
            finally:
                # On a full disk this fails too. The rows stay hidden, and the next opening removes them.
                with suppress(TurnwiseError):
                    sweep(self._database)
