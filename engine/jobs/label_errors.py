"""Look for suspect labels, with SDMs that are each fitted without the dialogs that they check and then thrown away."""

from collections.abc import Callable, Sequence

from turnwise.engine.active_learning.label_errors import disagreements
from turnwise.engine.active_learning.ranking import text_of
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.runs import Listener, recorded
from turnwise.engine.sdm.model import Sdm
from turnwise.engine.serving.locks import training_lock
from turnwise.storage.db.label_errors import DIALOGS_A_WRITE, Suspect
from turnwise.storage.errors import NotReady
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal
from turnwise.storage.schema import Ontology

FOLDS = 4
# These bound memory. A later check goes on with the dialogs that this one left.
MOST_CHECKED = 5_000
MOST_TAUGHT = 5_000
# Of the time for a fold, what its fit may take. Proposing takes the rest.
FIT_SHARE = 0.65


def check_labels(
    project: Project, budget: Budget, *, splits: Sequence[str] = ("train", "dev"), listener: Listener | None = None
) -> str:
    """Check as many dialogs as the budget allows, and store what is found. Returns a warning if time ran out."""
    store = project.store
    with training_lock(project.checkpoints, "suspects"), recorded(project, "suspects", listener, budget) as run:
        ontology = store.model_ontology()
        latest = store.dialogs.iterate(splits=("train",), has_labels=True, limit=MOST_TAUGHT, newest_first=True)
        taught = list(map(ontology.names.kept.dialog, latest))
        if len(set(map(text_of, taught))) < 2:
            raise NotReady("Labels are checked against each other, which takes at least two labeled training dialogs.")
        chosen = store.label_errors.to_check(splits, MOST_CHECKED)
        dialogs = [ontology.names.kept.dialog(each.dialog) for each in chosen]
        proposals = cross_fit(dialogs, taught, ontology, budget, run.report)
        checked = [each for each in chosen if each.dialog.id in proposals]
        found = disagreements([dialog for dialog in dialogs if dialog.id in proposals], proposals)
        suspects = {id: [Suspect(**vars(each)) for each in found[id]] for id in found}
        # A check that ran out of time had hurried fits and a short record, so its silence clears nobody.
        left = len(chosen) - len(checked)
        for start in range(0, len(checked), DIALOGS_A_WRITE):
            with run.storing():
                store.label_errors.put(run.id, checked[start : start + DIALOGS_A_WRITE], suspects, thorough=not left)
        if left:
            run.outcome = (
                f"Time ran out after {len(checked):,} of {len(chosen):,} dialogs. Check again to go on, or for longer "
                "with 'turnwise suspects --minutes M', which finds more."
            )
    return run.outcome


def cross_fit(
    dialogs: Sequence[Dialog],
    taught: Sequence[Dialog],
    ontology: Ontology,
    budget: Budget,
    report: Callable[[str, float], None],
) -> dict[str, list[Proposal]]:
    """Proposals for the first of `dialogs`, each from an SDM that saw neither it nor a copy of its text.

    Leaving it out of the whole fit matters, since SDM's lexicon would hold its wrong value as a known one.
    """
    texts = list(dict.fromkeys(map(text_of, dialogs)))
    folds = [set(texts[start::FOLDS]) for start in range(min(FOLDS, len(texts)))]
    proposals: dict[str, list[Proposal]] = {}
    for done, fold in enumerate(folds):
        if done and not budget.left:
            break
        report("checking labels", done / len(folds))
        slot = budget.share(1 / (len(folds) - done))
        others = [dialog for dialog in taught if text_of(dialog) not in fold]
        sdm = Sdm.fit(others, ontology, seconds=slot.share(FIT_SHARE).seconds, seed=done)
        for batch in slot.batches([dialog for dialog in dialogs if text_of(dialog) in fold]):
            proposals |= {dialog.id: sdm.propose(dialog, ontology) for dialog in batch}
            report("checking labels", len(proposals) / len(dialogs))
    return proposals
