"""The tracker's worker: it refits after every few saves, and in between prepares the queue and the search."""

import queue
import random
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from turnwise.engine.active_learning.ranking import MOST_TURNS, POOL, RANKED, Propose, rank
from turnwise.engine.budget import Budget
from turnwise.engine.interfaces import Tracker
from turnwise.engine.jobs import hypotheses
from turnwise.engine.jobs.hypotheses import AHEAD
from turnwise.engine.jobs.rules import refit_is_due
from turnwise.engine.jobs.runs import record_end
from turnwise.engine.jobs.splits import Snapshot, has_training_labels
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.test_scoring import BlindScorer
from turnwise.engine.serving.checkpoints import Checkpoints, Serving
from turnwise.engine.serving.model_cache import ModelCache, Models
from turnwise.engine.serving.registry import TRACKER, learner_for, roles
from turnwise.storage.errors import BadInput, Busy, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, State, changes_between

POLL_SECONDS = 0.5
REFIT_SECONDS = 60.0
RANKING_SECONDS = 4.0
# These are small, so that neither a refit nor a dialog that someone has opened waits long.
DECODED_AT_ONCE = 4
INDEXING_SECONDS = 0.4
SURVEYING_SECONDS = 0.05
MOST_SURVEYED_AT_ONCE = 16
# Of the dialogs that people opened and that lack hypotheses, only the latest are still worth decoding.
MOST_OPENED = 64
# Before indexing is tried again, as after a full disk.
RETRY_SECONDS = 300.0
# A value or an act with a lower probability is doubtful, as in the editor.
DOUBT_BELOW = 0.7


class Ranker:
    """Keeps the queue in informative order."""

    def __init__(self, project: Project, trackers: ModelCache[Tracker]) -> None:
        self._store, self._trackers = project.store, trackers
        self._ranked_for: tuple[str, int] | None = None
        self._version = 0

    def step(self, serving: Serving) -> bool:
        """Rank if there is a new tracker, or new dialogs, or the ranking runs low. Says whether it did."""
        store = self._store
        if store.queue.order() != "informative":
            return False
        version, occasion = store.version(), (serving.tracker, store.dialogs.totals().dialogs)
        # With fewer left than are decoded ahead, the sources would start on dialogs that the next ranking passes over.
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
        # Decoding costs more than ranking, so a dialog that a source has read keeps its place.
        decoded = {id for name in serving.sources.values() for id in store.hypotheses.get(name, before)}
        kept = [id for id in pool if id in decoded][:RANKED]
        pool |= {dialog.id: dialog for dialog in store.queue.candidates(POOL - len(before), start=rng.random())}
        known = {dialog.id: dialog for dialog in store.queue.open_dialogs() if dialog.split == "train"}
        known |= {id: pool[id] for id in kept}
        latest = store.dialogs.iterate(splits=("train",), checked=True, limit=POOL, newest_first=True)
        main = store.layers.main()
        known |= {dialog.id: dialog for dialog in latest if main.is_complete(dialog)}
        candidates = [dialog for id, dialog in pool.items() if id not in known]
        ranked = rank(candidates, list(known.values()), self._propose(serving.tracker), seconds=RANKING_SECONDS)
        store.queue.put_ranking([*kept, *ranked])

    def _propose(self, name: str) -> Propose | None:
        if (tracker := self._trackers.get_if_sound(name)) is None:
            return None
        ontology = self._store.model_ontology()
        return lambda dialog: tracker.propose(dialog, ontology)


class Indexer:
    """Extends the search's text index, and counts the doubtful proposals in waiting dialogs."""

    def __init__(self, project: Project, trackers: ModelCache[Tracker]) -> None:
        self._store, self._trackers = project.store, trackers
        self._index_from = 0.0
        self._surveyed_for: tuple[str, int] | None = None

    def step(self, serving: Serving, *, idle: bool) -> bool:
        """Says whether the index has more to take. The survey is never urgent, so the worker rests between steps."""
        if self._index():
            return True
        if idle and serving.tracker:
            self._survey(serving.tracker)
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
        if not dialogs or (tracker := self._trackers.get_if_sound(name)) is None:
            self._surveyed_for = occasion
            return
        ontology, deadline, doubts = store.model_ontology(), time.monotonic() + SURVEYING_SECONDS, {}
        for dialog in dialogs:
            opening = replace(dialog, turns=dialog.turns[:MOST_TURNS])
            doubts[dialog.id] = count_doubts(opening, tracker.propose(opening, ontology))
            if time.monotonic() > deadline:
                break
        store.search.put_doubts(name, doubts)


def count_doubts(dialog: Dialog, proposals: Sequence[Proposal]) -> int:
    """How many of the proposed labels are doubtful. A slot's value counts where it is set, and not again."""
    before: State = {}
    chances = []
    for turn, proposal in zip(dialog.turns, proposals, strict=True):
        if turn.state is None:
            chances += [proposal.slot_confidence.get(slot, 1.0) for slot in changes_between(before, proposal.state)]
        if turn.acts is None:
            chances += [proposal.act_confidence.get(act.key, 1.0) for act in proposal.acts]
        if turn.intents is None:
            chances += [proposal.intent_confidence.get(intent, 1.0) for intent in proposal.intents]
        lacking = (name for name in proposal.labels if name not in (dialog.labels or {}))
        chances += [max(proposal.label_odds[name].values()) for name in lacking]
        before = proposal.state if turn.state is None else turn.state
    return sum(chance < DOUBT_BELOW for chance in chances)


class SdmWorker:
    """Does the short jobs of a studio, one step at a time, the most urgent first."""

    def __init__(self, project: Project, *, train: bool) -> None:
        self._project, self._train = project, train
        self._checkpoints, self._models = Checkpoints.of(project), Models(project)
        self._ranker = Ranker(project, self._models.tracker)
        self._scorer = BlindScorer(project, self._models)
        self._indexer = Indexer(project, self._models.tracker)
        self._refit_requested = False
        self._opened: list[str] = []
        # Work that failed, or is complete, is not tried again until a source or the store's version changes.
        self._refitted_for: tuple[dict[str, str], int] | None = None
        self._unusable: set[str] = set()
        self._holdout_decoded_at: dict[str, int] = {}

    def serve(self, requests: "queue.SimpleQueue[tuple[str, str]]") -> None:
        """Work for ever, taking the studio's requests between steps."""
        while True:
            wait = 0.0 if self.step() else POLL_SECONDS
            with suppress(queue.Empty):
                self.take(*requests.get(timeout=wait))
                while True:
                    self.take(*requests.get_nowait())

    def take(self, request: str, subject: str = "") -> None:
        """Note a request: "refit", or "decode" with a dialog's id."""
        if request == "refit":
            self._refit_requested = True
        elif request == "decode":
            self._opened = list(dict.fromkeys([subject, *self._opened]))[:MOST_OPENED]

    def step(self) -> bool:
        """Do the most urgent piece of work, and say whether there was any."""
        refitted = self._train and self._needs_refit()
        if refitted:
            self._refit()
        # All in one step, so that a stream of saves cannot starve the queue of a ranking or of hypotheses.
        ranked = self._ranker.step(self._checkpoints.serving())
        decoded = self._decode_ahead()
        busy = self._scorer.step(self._checkpoints.serving()) or decoded or ranked or refitted
        return self._indexer.step(self._checkpoints.serving(), idle=not busy) or busy

    def _needs_refit(self) -> bool:
        store, serving = self._project.store, self._checkpoints.serving()
        if serving.pinned:
            self._refit_requested, self._refitted_for = False, None
            return False
        if self._refit_requested:
            return True
        version = store.version()
        if (serving.sources, version) == self._refitted_for:
            return False
        fitted = self._checkpoints.manifest_if_sound(serving.tracker)
        # Two learners that are promoted at once each bring a tracker that knows only the other's former model.
        if fitted is None or fitted.warm_up or fitted.sources not in (None, serving.sources):
            return has_training_labels(self._project)
        return refit_is_due(
            self._project.settings.retrain,
            changed=version != fitted.version,
            new_saves=store.revisions.save_count() - fitted.saves,
            fitted_on=fitted.labeled,
            schema_edited=store.schema.edited_at() > fitted.version,
        )

    def _refit(self) -> None:
        self._refit_requested, self._unusable = False, set()
        self._refitted_for = (self._checkpoints.serving().sources, self._project.store.version())
        try:
            refit_sdm(self._project, Budget.of(REFIT_SECONDS))
        except Busy:
            self._refit_requested = True
        except TurnwiseError as error:
            # The run's record has it for the page.
            print(error, file=sys.stderr)

    def _decode_ahead(self) -> bool:
        """Have each source decode a few dialogs, and say whether any did."""
        sources = {
            role: name for role, name in self._checkpoints.serving().sources.items() if name not in self._unusable
        }
        ids, self._opened = self._opened[:DECODED_AT_ONCE], self._opened[DECODED_AT_ONCE:] if sources else []
        decoded = [self._decode_with(role, name, ids) for role, name in sources.items()]
        return any(decoded)

    def _decode_with(self, role: str, name: str, opened: Sequence[str]) -> bool:
        try:
            dialogs = self._next_to_decode(name, opened)[:DECODED_AT_ONCE]
            hypotheses.store_missing(self._project, self._models, {role: name}, dialogs, Budget())
        except TurnwiseError as error:
            if self._checkpoints.serving().sources.get(role) == name:
                self._unusable.add(name)
                message = f"Proposals are made without {roles()[role].title}. {error}"
                record_end(self._project, learner_for(TRACKER).name, "failed", message)
            return False
        return bool(dialogs)

    def _next_to_decode(self, name: str, opened: Sequence[str]) -> list[Dialog]:
        """Dialogs that someone has open, then the head of the queue, then those that weigh and validate the source."""
        store, urgent = self._project.store, []
        for id in opened:
            # The page may ask about a dialog that is not stored.
            with suppress(BadInput):
                urgent.append(store.dialogs.get(id).dialog)
        if dialogs := hypotheses.missing(self._project, name, [*urgent, *store.queue.head(AHEAD)]):
            return dialogs
        if not self._train or self._holdout_decoded_at.get(name) == store.version():
            return []
        snapshot, seen = Snapshot.take(self._project), set(self._checkpoints.manifest(name).taught)
        dialogs = hypotheses.missing(self._project, name, [*snapshot.validation(seen), *snapshot.holdout(seen)])
        if not dialogs:
            self._holdout_decoded_at[name] = snapshot.version
        return dialogs
