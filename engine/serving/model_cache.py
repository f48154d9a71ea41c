"""The served models, loaded when first needed and again when a promotion replaces them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from turnwise.engine.interfaces import GenerativeModel, InferenceModel
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.serving.rename_adapter import AdaptedGenerativeModel, AdaptedInferenceModel, RenameAdapter
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology

if TYPE_CHECKING:
    from turnwise.engine.sdm.model import Sdm

T = TypeVar("T")


@dataclass(frozen=True)
class FusedProposer:
    """An SDM, and the name of the q_φ whose hypotheses it weighs. Page, `propose` and `evaluate` all come here."""

    sdm: "Sdm"
    sdm_name: str
    q_name: str = ""

    def propose(
        self,
        dialog: Dialog,
        ontology: Ontology,
        guesses: Sequence[TurnHypotheses] | None,
        *,
        follow_labels: bool = True,
    ) -> list[Proposal]:
        name = f"{self.q_name}+{self.sdm_name}" if guesses else self.sdm_name
        proposals = self.sdm.propose(dialog, ontology, guesses=guesses or None, follow_labels=follow_labels)
        return [replace(proposal, model=name) for proposal in proposals]


class ModelCache(Generic[T]):
    """Holds the one model of its kind that was last asked for. Safe among threads."""

    def __init__(self, checkpoints: Checkpoints, part: str, read: Callable[[Path, int], T]) -> None:
        """`read` is given the model's folder, and the store's version when the model learned from it."""
        self._checkpoints, self._part, self._read = checkpoints, part, read
        self._lock = threading.Lock()
        self._held: dict[str, T] = {}

    def get(self, name: str) -> T:
        with self._lock:
            if name not in self._held:
                self._held.clear()
                folder = self._checkpoints.verify(name, self._part)
                version = self._checkpoints.manifest(name).version
                try:
                    self._held[name] = self._read(folder, version)
                except TurnwiseError as error:
                    raise DamagedCheckpoint(str(error)) from error
            return self._held[name]

    def clear(self) -> None:
        with self._lock:
            self._held.clear()

    def get_if_sound(self, name: str) -> T | None:
        try:
            return self.get(name) if name else None
        except DamagedCheckpoint:
            return None


class Models:
    """Each answers in today's names, whatever was renamed or removed since it was trained."""

    def __init__(self, checkpoints: Checkpoints, precision: str) -> None:
        self.sdm = ModelCache(checkpoints, "model", _read_sdm)
        self.q = ModelCache(checkpoints, "q", lambda folder, version: _read_q(folder, version, precision))
        self.p = ModelCache(checkpoints, "p", lambda folder, version: _read_p(folder, version, precision))

    def clear(self) -> None:
        """Drop what is loaded, for when a checkpoint's name may have come to mean other files."""
        for shelf in (self.sdm, self.q, self.p):
            shelf.clear()


# Each import waits until its model is wanted: torch takes seconds to load, and SDM's libraries about one.


def _read_sdm(folder: Path, version: int) -> "Sdm":
    from turnwise.engine.sdm.model import Sdm
    from turnwise.engine.serving.sdm_adapter import AdaptedSdm

    return AdaptedSdm(Sdm.load(folder), version)


def _read_q(folder: Path, version: int, precision: str) -> InferenceModel:
    from turnwise.engine.vls.presets import load_inference

    return AdaptedInferenceModel(load_inference(folder, precision=precision), RenameAdapter(version))


def _read_p(folder: Path, version: int, precision: str) -> GenerativeModel:
    from turnwise.engine.vls.presets import load_bot

    return AdaptedGenerativeModel(load_bot(folder, precision=precision), RenameAdapter(version))
