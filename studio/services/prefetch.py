"""Proposals for the dialogs that come next, made while the annotator is still reading the one before."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology
from turnwise.studio.services import editor_messages
from turnwise.studio.services.autocomplete import generation
from turnwise.studio.services.editor_messages import Json

KEPT = 32
# The editor asks for the later turns of a long dialog once it is open.
FIRST_TURNS = 32


@dataclass(frozen=True)
class Inputs:
    """All that a dialog's proposals depend on."""

    dialog: Dialog
    ontology: Ontology
    generation: str
    sdm: str
    q: str
    is_decoded: bool  # by q_φ


class ProposalPrefetcher:
    """Thread-safe."""

    def __init__(self, project: Project, runtime: ModelRuntime) -> None:
        self._store, self._runtime = project.store, runtime
        self._checkpoints = Checkpoints(project.checkpoints)
        # Replaced whole, so that readers need no lock.
        self._prepared: dict[str, tuple[Inputs, list[Json]]] = {}
        self._preparing = threading.Lock()

    def ready(self, dialog: Dialog) -> list[Json]:
        """The first turns' proposals, if they were prepared and still hold. It never waits for a model."""
        inputs, proposals = self._prepared.get(dialog.id, (None, []))
        return proposals if inputs and inputs == self._inputs(dialog) else []

    def prepare(self, dialogs: Iterable[Dialog]) -> None:
        """`dialogs` are those not yet `ready`. Everyone waits for the same ones, so one thread at a time does it."""
        if not self._preparing.acquire(blocking=False):
            return
        try:
            for dialog in dialogs:
                self._prepare(dialog)
        finally:
            self._preparing.release()

    def _prepare(self, dialog: Dialog) -> None:
        inputs = self._inputs(dialog)
        # Until a model is served, the very next save may bring the first one.
        if inputs.sdm:
            start = replace(dialog, turns=dialog.turns[:FIRST_TURNS])
            proposals = editor_messages.proposals_json(start, self._runtime.propose(start))
            others = [pair for pair in self._prepared.items() if pair[0] != dialog.id]
            self._prepared = dict([*others[1 - KEPT :], (dialog.id, (inputs, proposals))])

    def _inputs(self, dialog: Dialog) -> Inputs:
        store, serving = self._store, self._checkpoints.serving()
        is_decoded = bool(serving.q and store.hypotheses.get(serving.q, [dialog.id]))
        return Inputs(dialog, store.model_ontology(), generation(store), serving.sdm, serving.q, is_decoded)
