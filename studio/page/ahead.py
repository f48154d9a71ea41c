"""Proposals for the dialogs that come next, made while the annotator is still reading the one before."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from turnwise.engine.jobs.checkpoints import Checkpoints
from turnwise.engine.jobs.workbench import Workbench
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.studio.page import wire
from turnwise.studio.page.wire import Json

KEPT = 32
# Pages look ahead every five seconds. Between two looks, a model that has just been replaced may still be heard:
# loading its successor takes a second, which no save should wait for. Each proposal names the model that made it.
GRACE_SECONDS = 10.0

# The served SDM and q_φ, and whether q_φ has decoded the dialog.
Makers = tuple[str, str, bool]


@dataclass(frozen=True)
class Prepared:
    dialog: Dialog
    ontology: Ontology
    makers: Makers
    checked: float  # when `makers` were last seen to be the served ones
    proposals: list[Json]


class Ahead:
    """Safe among threads."""

    def __init__(self, project: Project, workbench: Workbench) -> None:
        self._store, self._workbench = project.store, workbench
        self._checkpoints = Checkpoints(project.checkpoints)
        # Replaced whole, so that readers need no lock.
        self._prepared: dict[str, Prepared] = {}
        self._preparing = threading.Lock()

    def proposals(self, dialog: Dialog) -> list[Json]:
        """Those that were prepared, if they still hold, or else new ones."""
        known = self._known(dialog)
        if known and (time.monotonic() - known.checked < GRACE_SECONDS or known.makers == self._makers(dialog)):
            return known.proposals
        return wire.proposals_json(dialog, self._workbench.propose(dialog))

    def prepare(self, dialogs: Iterable[Dialog]) -> None:
        """Everyone waits for the same dialogs, so while one thread is at it the others need not be."""
        if not self._preparing.acquire(blocking=False):
            return
        try:
            for dialog in dialogs:
                self._prepare(dialog)
        finally:
            self._preparing.release()

    def _prepare(self, dialog: Dialog) -> None:
        makers, known, ontology = self._makers(dialog), self._known(dialog), self._store.model_ontology()
        if not makers[0]:
            # Until a model is served, the very next save may bring the first one.
            return
        if known is None or known.makers != makers:
            proposals = wire.proposals_json(dialog, self._workbench.propose(dialog))
            known = Prepared(dialog, ontology, makers, 0.0, proposals)
        others = [pair for pair in self._prepared.items() if pair[0] != dialog.id]
        self._prepared = dict([*others[1 - KEPT :], (dialog.id, replace(known, checked=time.monotonic()))])

    def _known(self, dialog: Dialog) -> Prepared | None:
        known = self._prepared.get(dialog.id)
        return known if known and known.dialog == dialog and known.ontology is self._store.model_ontology() else None

    def _makers(self, dialog: Dialog) -> Makers:
        serving = self._checkpoints.serving()
        return serving.sdm, serving.q, bool(serving.q and self._store.guesses(serving.q, [dialog.id]))
