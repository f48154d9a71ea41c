"""The fast worker: it refits SDM after every few saves, and between refits gets the queue ready."""

import queue
import sys
from contextlib import suppress

from turnwise.engine.jobs import guesses
from turnwise.engine.jobs.blind import BlindScorer
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint, Manifest
from turnwise.engine.jobs.models import Models
from turnwise.engine.jobs.ranker import Ranker
from turnwise.engine.jobs.refit import refit_sdm
from turnwise.engine.jobs.rules import sdm_is_due
from turnwise.engine.jobs.runs import record_end
from turnwise.engine.jobs.snapshot import Snapshot, has_training_labels
from turnwise.engine.jobs.upkeep import Upkeep
from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog

POLL_SECONDS = 0.5
REFIT_SECONDS = 60.0
# Small, so that neither a refit nor a dialog that someone has opened waits long behind a batch.
BATCH = 4


class FastWorker:
    def __init__(self, project: Project, *, train: bool) -> None:
        self._project, self._train = project, train
        self._checkpoints = Checkpoints(project.checkpoints)
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        self._ranker = Ranker(project, self._models.sdm)
        self._blind = BlindScorer(project, self._models)
        self._upkeep = Upkeep(project, self._models.sdm)
        self._refit_requested = False
        self._opened: list[str] = []
        # Work that failed, or is complete, is not tried again until q_φ or the store's version moves on.
        self._refit_for: tuple[str, int] | None = None
        self._unusable_q = ""
        self._held_for: tuple[str, int] | None = None

    def serve(self, requests: "queue.SimpleQueue[tuple[str, str]]") -> None:
        while True:
            wait = 0.0 if self.step() else POLL_SECONDS
            with suppress(queue.Empty):
                self.take(*requests.get(timeout=wait))
                while True:
                    self.take(*requests.get_nowait())

    def take(self, request: str, subject: str = "") -> None:
        if request == "refit":
            self._refit_requested = True
        elif request == "decode":
            self._opened.insert(0, subject)

    def step(self) -> bool:
        """Do the most urgent piece of work, and say whether there was any."""
        refitted = self._train and self._refit_is_due()
        if refitted:
            self._refit()
        # All in one step, so that a stream of saves cannot starve the queue of a ranking or of hypotheses.
        ranked = self._ranker.step(self._checkpoints.serving())
        decoded = self._decode_ahead()
        busy = self._blind.step(self._checkpoints.serving()) or decoded or ranked or refitted
        return self._upkeep.step(self._checkpoints.serving(), idle=not busy) or busy

    def _refit_is_due(self) -> bool:
        store = self._project.store
        if self._checkpoints.serving().pinned:
            self._refit_requested, self._refit_for = False, None
            return False
        if self._refit_requested:
            return True
        version = store.version()
        if (self._checkpoints.serving().q, version) == self._refit_for:
            return False
        fitted = self._served_manifest()
        if fitted is None or fitted.warm_up:
            return has_training_labels(self._project)
        return sdm_is_due(
            self._project.settings.retrain,
            changed=version != fitted.version,
            new_saves=store.save_count() - fitted.saves,
            fitted_on=fitted.labeled,
            reshaped=store.reshaped_at() > fitted.version,
        )

    def _served_manifest(self) -> Manifest | None:
        with suppress(DamagedCheckpoint):
            if name := self._checkpoints.serving().sdm:
                return self._checkpoints.manifest(name)
        return None

    def _refit(self) -> None:
        self._refit_requested, self._unusable_q = False, ""
        self._refit_for = (self._checkpoints.serving().q, self._project.store.version())
        try:
            refit_sdm(self._project, Budget.of(REFIT_SECONDS))
        except Busy:
            self._refit_requested = True
        except TurnwiseError as error:
            # The run's record has it for the page.
            print(error, file=sys.stderr)

    def _decode_ahead(self) -> bool:
        q_name = self._checkpoints.serving().q
        if not q_name or q_name == self._unusable_q:
            self._opened.clear()
            return False
        try:
            dialogs = self._next_to_decode(q_name)
            if dialogs:
                q = self._models.q.get(q_name)
                decoded = guesses.decode(q, dialogs, self._project.store.model_ontology(), Budget())
                self._project.store.put_guesses(q_name, decoded)
        except TurnwiseError as error:
            if self._checkpoints.serving().q == q_name:
                self._unusable_q = q_name
                record_end(self._project, "sdm", "failed", f"Proposals come from SDM alone. {error}")
            return False
        return bool(dialogs)

    def _next_to_decode(self, q_name: str) -> list[Dialog]:
        """Dialogs that someone has open, then the head of the queue, then those that teach and judge SDM."""
        store = self._project.store
        opened, self._opened = self._opened[:BATCH], self._opened[BATCH:]
        urgent = []
        for id in opened:
            # The page may ask about a dialog that is not stored.
            with suppress(BadInput):
                urgent.append(store.get(id).dialog)
        urgent += store.queue_head(guesses.AHEAD)
        if dialogs := guesses.missing(self._project, q_name, urgent):
            return dialogs[:BATCH]
        if not self._train or self._held_for == (q_name, store.version()):
            return []
        snapshot, taught = Snapshot.take(self._project), set(self._checkpoints.manifest(q_name).taught)
        dialogs = guesses.missing(self._project, q_name, [*snapshot.judges(taught), *snapshot.held(taught)])
        if not dialogs:
            self._held_for = (q_name, snapshot.version)
        return dialogs[:BATCH]
