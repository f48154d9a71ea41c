"""The fast worker: it refits SDM after every few saves, and between refits gets the queue ready."""

import queue
import random
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from turnwise.engine.active_learning.ranking import MOST_TURNS, POOL, RANKED, Propose, rank
from turnwise.engine.budget import Budget
from turnwise.engine.jobs import hypotheses
from turnwise.engine.jobs.hypotheses import AHEAD
from turnwise.engine.jobs.rules import sdm_is_due
from turnwise.engine.jobs.runs import record_end
from turnwise.engine.jobs.splits import Snapshot, has_training_labels
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.test_scoring import BlindScorer
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, Manifest, Serving
from turnwise.engine.serving.model_cache import ModelCache, Models
from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, State, changes_between

if TYPE_CHECKING:
    from turnwise.engine.sdm.model import Sdm

PROPOSING_SECONDS = 4.0


class Ranker:
    def __init__(self, project: Project, sdms: "ModelCache[Sdm]") -> None:
        self._store, self._sdms = project.store, sdms
        self._ranked_for: tuple[str, int] | None = None
        self._version = 0

    def step(self, serving: Serving) -> bool:
        """Rank if there is a new SDM, or new dialogs, or the ranking runs low. Says whether it did."""
        store = self._store
        if store.queue.order() != "informative":
            return False
        version, occasion = store.version(), (serving.sdm, store.dialogs.totals().dialogs)
        # With fewer left than are decoded ahead, q_φ would start on dialogs that the next ranking passes over.
        if occasion == self._ranked_for and (version == self._version or len(store.queue.ranking()) >= AHEAD):
            return False
        self._ranked_for, self._version = occasion, version
        self._rank(serving, random.Random(version))
        return True

    def _rank(self, serving: Serving, rng: random.Random) -> None:
        store, before = self._store, self._store.queue.ranking()
        # The best of the last pool meet a new one, so over time all of a large project is looked at.
        pool = {}
        for id in before:
            with suppress(BadInput):  # deleted just now
                pool[id] = store.dialogs.get(id).dialog
        # Decoding costs more than ranking, so a dialog that q_φ has read keeps its place.
        decoded = store.hypotheses.get(serving.q, before)
        kept = [id for id in pool if id in decoded][:RANKED]
        pool |= {dialog.id: dialog for dialog in store.queue.candidates(POOL - len(before), start=rng.random())}
        known = {dialog.id: dialog for dialog in store.queue.open_dialogs() if dialog.split == "train"}
        known |= {id: pool[id] for id in kept}
        latest = store.dialogs.iterate(splits=("train",), has_labels=True, limit=POOL, newest_first=True)
        known |= {dialog.id: dialog for dialog in latest if dialog.labeled}
        candidates = [dialog for id, dialog in pool.items() if id not in known]
        ranked = rank(candidates, list(known.values()), self._propose(serving.sdm), seconds=PROPOSING_SECONDS)
        store.queue.put_ranking([*kept, *ranked])

    def _propose(self, name: str) -> Propose | None:
        if (sdm := self._sdms.get_if_sound(name)) is None:
            return None
        ontology = self._store.model_ontology()
        return lambda dialog: sdm.propose(dialog, ontology)


# Short, so that a refit or an opened dialog never waits long.
INDEXING_SECONDS = 0.4
SURVEYING_SECONDS = 0.05
MOST_SURVEYED_AT_ONCE = 16
# After a full disk, say.
RETRY_SECONDS = 300.0
# As in the editor, assets/page/labels.js.
DOUBT_BELOW = 0.7


class Indexer:
    def __init__(self, project: Project, sdms: "ModelCache[Sdm]") -> None:
        self._store, self._sdms = project.store, sdms
        self._index_from = 0.0
        self._surveyed_for: tuple[str, int] | None = None

    def step(self, serving: Serving, *, idle: bool) -> bool:
        """Says whether the index has more to take. The survey is never urgent, so the worker rests between steps."""
        if self._index():
            return True
        if idle and serving.sdm:
            self._survey(serving.sdm)
        return False

    def _index(self) -> bool:
        try:
            return time.monotonic() >= self._index_from and self._store.search.extend_index(INDEXING_SECONDS)
        except Busy:
            return False
        except TurnwiseError as error:
            print(error, file=sys.stderr)
            self._index_from = time.monotonic() + RETRY_SECONDS
            return False

    def _survey(self, name: str) -> None:
        store, occasion = self._store, (name, self._store.version())
        if occasion == self._surveyed_for:
            return
        dialogs = store.search.to_survey(name, MOST_SURVEYED_AT_ONCE)
        if not dialogs or (sdm := self._sdms.get_if_sound(name)) is None:
            self._surveyed_for = occasion
            return
        ontology, deadline, doubts = store.model_ontology(), time.monotonic() + SURVEYING_SECONDS, {}
        for dialog in dialogs:
            opening = replace(dialog, turns=dialog.turns[:MOST_TURNS])
            doubts[dialog.id] = count_doubts(opening, sdm.propose(opening, ontology))
            if time.monotonic() > deadline:
                break
        store.search.put_doubts(name, doubts)


def count_doubts(dialog: Dialog, proposals: Sequence[Proposal]) -> int:
    """How many of the proposed values and acts are doubtful. A value counts where it is set, and not again."""
    before: State = {}
    chances = []
    for turn, proposal in zip(dialog.turns, proposals, strict=True):
        if turn.state is None:
            chances += [proposal.slot_confidence.get(slot, 1.0) for slot in changes_between(before, proposal.state)]
        if turn.acts is None:
            chances += [proposal.act_confidence.get(act.key, 1.0) for act in proposal.acts]
        before = proposal.state if turn.state is None else turn.state
    return sum(chance < DOUBT_BELOW for chance in chances)


POLL_SECONDS = 0.5
REFIT_SECONDS = 60.0
# Small, so that neither a refit nor a dialog that someone has opened waits long behind a batch.
BATCH = 4


class SdmWorker:
    def __init__(self, project: Project, *, train: bool) -> None:
        self._project, self._train = project, train
        self._checkpoints = Checkpoints(project.checkpoints)
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        self._ranker = Ranker(project, self._models.sdm)
        self._blind = BlindScorer(project, self._models)
        self._upkeep = Indexer(project, self._models.sdm)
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
            new_saves=store.revisions.save_count() - fitted.saves,
            fitted_on=fitted.labeled,
            reshaped=store.schema.reshaped_at() > fitted.version,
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
                decoded = hypotheses.decode(q, dialogs, self._project.store.model_ontology(), Budget())
                self._project.store.hypotheses.put(q_name, decoded)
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
                urgent.append(store.dialogs.get(id).dialog)
        urgent += store.queue.head(hypotheses.AHEAD)
        if dialogs := hypotheses.missing(self._project, q_name, urgent):
            return dialogs[:BATCH]
        if not self._train or self._held_for == (q_name, store.version()):
            return []
        snapshot, taught = Snapshot.take(self._project), set(self._checkpoints.manifest(q_name).taught)
        dialogs = hypotheses.missing(self._project, q_name, [*snapshot.judges(taught), *snapshot.held(taught)])
        if not dialogs:
            self._held_for = (q_name, snapshot.version)
        return dialogs[:BATCH]
