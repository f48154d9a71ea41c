"""Keeps the project's headline figure up to date: edits saved on the test split, exactly as `evaluate` gives it.

Test dialogs are labeled blind by default. Their scores are only shown, and choose no model.
"""

import time
from dataclasses import dataclass, field

from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.bootstrap import saved_interval
from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.jobs import hypotheses
from turnwise.engine.serving.checkpoints import Checkpoints, Serving
from turnwise.engine.serving.model_cache import FusedProposer, Models
from turnwise.storage.db.metrics import Evaluation
from turnwise.storage.db.store import Store
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

# Of a larger test split, the dialogs most recently labeled are scored.
MOST_SCORED = 200
# The tracker's worker has more urgent work, so it scores a little at a time.
STEP_SECONDS = 1.0


@dataclass
class _Pass:
    """One scoring of the split. It keeps its models and labels to the end, so a figure never mixes two of either."""

    proposer: FusedProposer
    version: int
    epoch: int
    labeled: int
    ontology: Ontology
    dialogs: list[Dialog]
    from_proposals: int
    scores: dict[str, tuple[Dialog, Edits]] = field(default_factory=dict)


def is_current(evaluation: Evaluation, serving: Serving, store: Store) -> bool:
    """Whether `evaluate` would give this figure now."""
    return (evaluation.model, evaluation.version) == (serving.proposer_name, store.version())


class BlindScorer:
    """Scores the served models on the test split, a few dialogs at a time."""

    def __init__(self, project: Project, models: Models | None = None) -> None:
        self._project, self._store, self._models = project, project.store, models or Models(project)
        self._begun_for: tuple[str, int, int] | None = None
        self._pass: _Pass | None = None
        self._last: _Pass | None = None

    def step(self, serving: Serving) -> bool:
        """Score a few dialogs, and say whether more are waiting."""
        try:
            if self._pass and self._pass.epoch != self._store.epoch():
                # Its dialogs may be deleted, and nothing more may be stored about those.
                self._pass = None
            if current := self._pass or self._begin(serving):
                self._pass = current
                self._advance(current)
        except TurnwiseError:
            # The models were damaged or removed, or the store is busy. The next change starts another pass.
            current = self._pass = None
        return current is not None and (self._pass is not None or current.proposer.name != serving.proposer_name)

    def _begin(self, serving: Serving) -> _Pass | None:
        store = self._store
        occasion = (serving.proposer_name, store.version(), store.epoch())
        if not serving.tracker or occasion == self._begun_for:
            return None
        self._begun_for = occasion
        with store.snapshot():
            version, epoch, ontology = store.version(), store.epoch(), store.model_ontology()
            latest = store.dialogs.iterate(splits=("test",), checked=True, limit=MOST_SCORED, newest_first=True)
            dialogs = [ontology.names.kept.dialog(dialog) for dialog in latest]
        if not dialogs:
            return None
        proposer = self._models.proposer(serving)
        labeled = Checkpoints.of(self._project).manifest(serving.tracker).labeled
        from_proposals = store.metrics.saved_from_proposals([dialog.id for dialog in dialogs])
        begun = _Pass(proposer, version, epoch, labeled, ontology, dialogs, from_proposals)
        if (last := self._last) and (last.proposer.name, last.epoch, last.ontology) == (proposer.name, epoch, ontology):
            known = ((dialog, last.scores.get(dialog.id)) for dialog in dialogs)
            begun.scores = {dialog.id: score for dialog, score in known if score and score[0] == dialog}
        return begun

    def _advance(self, current: _Pass) -> None:
        budget = Budget.of(STEP_SECONDS)
        for dialog in current.dialogs:
            if dialog.id not in current.scores:
                current.scores[dialog.id] = dialog, self._edits(current, dialog)
                if not budget.left:
                    return
        edits = [each for _, each in current.scores.values()]
        total, (low, high) = sum(edits, Edits()), saved_interval(edits) or (None, None)
        self._store.metrics.put_evaluation(
            Evaluation(
                model=current.proposer.name,
                version=current.version,
                time=time.time(),
                labeled=current.labeled,
                dialogs=len(edits),
                from_proposals=current.from_proposals,
                edits_saved=total.saved,
                low=low,
                high=high,
                label_accuracy=total.label_accuracy,
                state_edits_saved=total.state_saved,
                act_edits_saved=total.acts_saved,
                intent_edits_saved=total.intents_saved,
            )
        )
        self._last, self._pass = current, None

    def _edits(self, current: _Pass, dialog: Dialog) -> Edits:
        sources = current.proposer.sources
        hypotheses.store_missing(self._project, self._models, sources, [dialog], Budget())
        stored = hypotheses.stored_for(self._project, sources, dialog.id)
        return dialog_edits(dialog, current.proposer.propose(dialog, current.ontology, stored))
