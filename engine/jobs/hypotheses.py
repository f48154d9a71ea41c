"""q_φ's hypotheses: decoded once for a dialog, on q_φ's own history, and stored under the checkpoint's name."""

from collections.abc import Collection, Iterable, Sequence

from turnwise.engine.budget import Budget
from turnwise.engine.interfaces import InferenceModel
from turnwise.engine.jobs.splits import Snapshot
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, TurnHypotheses
from turnwise.storage.schema import Ontology

# How far down the queue hypotheses are kept ready.
AHEAD = 24


def decode(
    q: InferenceModel, dialogs: Sequence[Dialog], ontology: Ontology, budget: Budget
) -> dict[str, list[TurnHypotheses]]:
    """The hypotheses for as many of the first dialogs as the budget allows."""
    guesses: dict[str, list[TurnHypotheses]] = {}
    for batch in budget.batches(dialogs):
        decoded = q.guess([dialog.without_labels() for dialog in batch], ontology)
        guesses.update(zip((dialog.id for dialog in batch), decoded, strict=True))
    return guesses


def missing(project: Project, q_name: str, dialogs: Iterable[Dialog]) -> list[Dialog]:
    by_id = {dialog.id: dialog for dialog in dialogs}
    stored = project.store.hypotheses.get(q_name, list(by_id))
    return [dialog for id, dialog in by_id.items() if id not in stored]


def unbiased(
    project: Project, q_name: str, snapshot: Snapshot, taught: Collection[str]
) -> dict[str, list[TurnHypotheses]]:
    """The stored hypotheses for labeled dialogs whose labels q_φ never saw: held, dev, or labeled since."""
    ids = [dialog.id for dialog in (*snapshot.train, *snapshot.dev) if dialog.id not in taught]
    return dict(project.store.hypotheses.get(q_name, ids))
