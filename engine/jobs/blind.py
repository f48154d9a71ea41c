"""Edits saved on blind labels: what the served models would have spared people who never saw a proposal.

These scores are only shown. They choose no model, so test dialogs may count as well as dev ones.
"""

from contextlib import suppress
from dataclasses import astuple, dataclass

from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.jobs import guesses
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.checkpoints import Serving
from turnwise.engine.jobs.models import Models, Pair
from turnwise.storage.errors import BadInput
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog

MOST_SCORED = 100
# The fast worker has more urgent work, so it scores a little at a time.
STEP_SECONDS = 1.0


@dataclass(frozen=True)
class BlindFigure:
    edits: Edits
    dialogs: int  # that it rests on
    outdated: int  # of those, the ones last scored with other models than now serve
    waiting: int  # labeled blind, and not yet scored


def blind_figure(project: Project, serving: Serving) -> BlindFigure:
    labels = project.store.blind_labels(MOST_SCORED)
    scored = [each for each in labels if each.model]
    outdated = sum(each.model != _name(serving) for each in scored)
    edits = sum((Edits(*each.edits) for each in scored), Edits())
    return BlindFigure(edits, len(scored), outdated, len(labels) - len(scored))


class BlindScorer:
    def __init__(self, project: Project, models: Models) -> None:
        self._project, self._models = project, models
        self._done_for: tuple[str, int] | None = None

    def step(self, serving: Serving) -> bool:
        """Score a few dialogs, and say whether there were any.

        The oldest scores go first, so the figure follows the models even if SDM is replaced before a pass ends.
        """
        store, name = self._project.store, _name(serving)
        occasion = (name, store.version())
        if occasion == self._done_for:
            return False
        due = [each for each in store.blind_labels(MOST_SCORED) if each.model != name]
        sdm = self._models.sdm.get_if_sound(serving.sdm) if due else None
        if sdm is None:
            self._done_for = occasion
            return False
        pair, budget = Pair(sdm, serving.sdm, serving.q), Budget.of(STEP_SECONDS)
        for labels in sorted(due, key=lambda each: each.scored):
            # It may have been deleted, or saved again, since it was listed.
            with suppress(BadInput):
                if (stored := store.get(labels.dialog_id)).revision == labels.revision:
                    store.put_blind_score(labels.revision, name, astuple(self._edits(pair, stored.dialog)))
            if not budget.left:
                break
        return True

    def _edits(self, pair: Pair, dialog: Dialog) -> Edits:
        store = self._project.store
        known, ontology = store.guesses(pair.q_name, [dialog.id]), store.model_ontology()
        if not known and (q := self._models.q.get_if_sound(pair.q_name)):
            known = guesses.decode(q, [dialog], ontology, Budget())
            store.put_guesses(pair.q_name, known)
        dialog = ontology.names.kept.dialog(dialog)
        return dialog_edits(dialog, pair.propose(dialog, ontology, known.get(dialog.id)))


def _name(serving: Serving) -> str:
    return "+".join(filter(None, (serving.q, serving.sdm)))
