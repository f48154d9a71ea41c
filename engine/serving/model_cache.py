"""A project's models, loaded when first needed and again when a promotion replaces them."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from turnwise.engine.interfaces import GenerativeModel, InferenceModel, Tracker
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint, ModelSet
from turnwise.engine.serving.registry import BOT, TRACKER, Role, roles
from turnwise.engine.serving.rename_adapter import adapt
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology

Model = TypeVar("Model")


@dataclass(frozen=True)
class FusedProposer:
    """A tracker, with the names of the sources that it weighs. The page, `propose` and `evaluate` all use one."""

    tracker: Tracker
    tracker_name: str
    sources: Mapping[str, str] = field(default_factory=dict)  # checkpoints by role

    @property
    def name(self) -> str:
        return "+".join([*self.sources.values(), self.tracker_name])

    def propose(
        self,
        dialog: Dialog,
        ontology: Ontology,
        hypotheses: Mapping[str, Sequence[TurnHypotheses]],
        *,
        follow_labels: bool = True,
    ) -> list[Proposal]:
        """`hypotheses` are by role. Each proposal names the outside sources and the checkpoints behind it."""
        offered = {role: turns for role, turns in hypotheses.items() if turns}
        outside = [suggestion.source for turn in dialog.turns[:1] for suggestion in turn.suggestions]
        name = "+".join([*outside, *(self.sources[role] for role in offered), self.tracker_name])
        proposals = self.tracker.propose(dialog, ontology, hypotheses=offered, follow_labels=follow_labels)
        return [replace(proposal, model=name) for proposal in proposals]


class ModelCache(Generic[Model]):
    """Holds the model that was last asked for in one role, adapted to today's names. Thread-safe."""

    def __init__(self, project: Project, role: Role) -> None:
        self._project, self._role = project, role
        self._lock = threading.Lock()
        self._loaded: dict[str, Model] = {}

    def get(self, name: str) -> Model:
        with self._lock:
            if name not in self._loaded:
                self._loaded.clear()
                self._loaded[name] = self._load(name)
            return self._loaded[name]

    def get_if_sound(self, name: str) -> Model | None:
        try:
            return self.get(name) if name else None
        except DamagedCheckpoint:
            return None

    def clear(self) -> None:
        with self._lock:
            self._loaded.clear()

    def _load(self, name: str) -> Any:
        checkpoints = Checkpoints.of(self._project)
        folder, version = checkpoints.verify(name, self._role.folder), checkpoints.manifest(name).version
        try:
            return adapt(self._role, self._role.load(folder, self._project.settings), version)
        except TurnwiseError as error:
            raise DamagedCheckpoint(str(error)) from error


class Models:
    """A cache for each role."""

    def __init__(self, project: Project) -> None:
        caches: dict[str, ModelCache[Any]] = {name: ModelCache(project, role) for name, role in roles().items()}
        self.tracker: ModelCache[Tracker] = caches.pop(TRACKER)
        self.bot: ModelCache[GenerativeModel] = caches.pop(BOT)
        self.sources: Mapping[str, ModelCache[InferenceModel]] = caches

    def proposer(self, served: ModelSet) -> FusedProposer:
        """It loads the tracker, and no source."""
        return FusedProposer(self.tracker.get(served.tracker), served.tracker, served.sources)

    def clear(self) -> None:
        """Drop what is loaded, for when a checkpoint's name may have come to mean other files."""
        self.tracker.clear()
        self.bot.clear()
        for cache in self.sources.values():
            cache.clear()
