"""The page's proposals, from the SDM that is served. Where none is, one is fitted first."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field

from turnwise.engine.jobs.bridged_sdm import BridgedSdm
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.jobs.locks import training_lock
from turnwise.engine.jobs.models import Models, Pair
from turnwise.engine.jobs.refit import refit_sdm
from turnwise.engine.jobs.snapshot import has_training_labels
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal

FIRST_FIT_SECONDS = 6.0


@dataclass(frozen=True)
class Prediction:
    proposals: list[Proposal] = field(default_factory=list)
    problem: str = ""  # why there are none: a broken engine costs the annotator proposals, never the means to label
    lacks_guesses: bool = False  # the served q_φ has yet to decode the dialog


class ServedSdm:
    """Thread-safe. It predicts in the caller's process, and `SdmProcess` runs one in a process of its own."""

    def __init__(self, project: Project) -> None:
        self._project, self._checkpoints = project, Checkpoints(project.checkpoints)
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        """Drop the loaded models."""
        with self._lock:
            self._models = Models(self._checkpoints, self._project.settings.vls.precision)
            self._fit_tried_at: int | None = None
            self._untaught: Sdm | None = None

    def predict(self, dialog: Dialog | None) -> Prediction:
        """With no dialog, it only gets the model ready."""
        store = self._project.store
        with self._lock:
            try:
                pair = self._served_pair() or self._first_pair()
            except (TurnwiseError, OSError) as error:
                return Prediction(problem=str(error))
            if pair is None or dialog is None:
                return Prediction()
            guesses = store.guesses(pair.q_name, [dialog.id]).get(dialog.id) if pair.q_name else None
            proposals = pair.propose(dialog, store.model_ontology(), guesses)
        return Prediction(proposals, lacks_guesses=bool(pair.q_name) and guesses is None)

    def _served_pair(self) -> Pair | None:
        serving = self._checkpoints.serving()
        with suppress(DamagedCheckpoint):
            return Pair(self._models.sdm.get(serving.sdm), serving.sdm, serving.q) if serving.sdm else None
        return None

    def _first_pair(self) -> Pair | None:
        """Fit an SDM here and now, where none is served or its files are damaged."""
        version = self._project.store.version()
        if not has_training_labels(self._project):
            ontology = self._project.store.model_ontology()
            if not ontology.schema.slots:
                return None
            self._untaught = self._untaught or BridgedSdm(Sdm.fit([], ontology), version)
            return Pair(self._untaught, "sdm")
        if version != self._fit_tried_at:
            self._fit_tried_at = version
            # If the fast worker is already at it, its fit is as near as one begun now.
            with training_lock(self._project.checkpoints, "sdm", wait=2 * FIRST_FIT_SECONDS):
                pass
            if not self._served_pair():
                refit_sdm(self._project, Budget.of(FIRST_FIT_SECONDS), warm_up=True)
        return self._served_pair()
