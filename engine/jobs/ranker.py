"""Keeping the stored ranking up to date, at a cost that does not grow with the project."""

import random
from contextlib import suppress
from typing import TYPE_CHECKING

from turnwise.engine.jobs.checkpoints import Serving
from turnwise.engine.jobs.guesses import AHEAD
from turnwise.engine.jobs.models import Shelf
from turnwise.engine.selection.ranking import POOL, RANKED, Propose, rank
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project

if TYPE_CHECKING:
    from turnwise.engine.sdm.model import Sdm

PROPOSING_SECONDS = 4.0


class Ranker:
    def __init__(self, project: Project, sdms: "Shelf[Sdm]") -> None:
        self._store, self._sdms = project.store, sdms
        self._ranked_for: tuple[str, int] | None = None
        self._version = 0

    def step(self, serving: Serving) -> bool:
        """Rank if there is a new SDM, or new dialogs, or the ranking runs low. Says whether it did."""
        store = self._store
        if store.order() != "informative":
            return False
        version, occasion = store.version(), (serving.sdm, store.totals().dialogs)
        # With fewer left than are decoded ahead, q_φ would start on dialogs that the next ranking passes over.
        if occasion == self._ranked_for and (version == self._version or len(store.ranking()) >= AHEAD):
            return False
        self._ranked_for, self._version = occasion, version
        self._rank(serving, random.Random(version))
        return True

    def _rank(self, serving: Serving, rng: random.Random) -> None:
        store, before = self._store, self._store.ranking()
        # The best of the last pool meet a new one, so over time all of a large project is looked at.
        pool = {}
        for id in before:
            with suppress(BadInput):  # deleted just now
                pool[id] = store.get(id).dialog
        # Decoding costs more than ranking, so a dialog that q_φ has read keeps its place.
        decoded = store.guesses(serving.q, before)
        kept = [id for id in pool if id in decoded][:RANKED]
        pool |= {dialog.id: dialog for dialog in store.candidates(POOL - len(before), start=rng.random())}
        known = {dialog.id: dialog for dialog in store.open_dialogs() if dialog.split == "train"}
        known |= {id: pool[id] for id in kept}
        latest = store.dialogs(splits=("train",), has_labels=True, limit=POOL, newest_first=True)
        known |= {dialog.id: dialog for dialog in latest if dialog.labeled}
        candidates = [dialog for id, dialog in pool.items() if id not in known]
        ranked = rank(candidates, list(known.values()), self._propose(serving.sdm), seconds=PROPOSING_SECONDS)
        store.put_ranking([*kept, *ranked])

    def _propose(self, name: str) -> Propose | None:
        if (sdm := self._sdms.get_if_sound(name)) is None:
            return None
        ontology = self._store.model_ontology()
        return lambda dialog: sdm.propose(dialog, ontology)
