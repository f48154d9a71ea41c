"""Look for suspect labels, with throwaway trackers that are each fitted without the dialogs that they check."""

from collections.abc import Sequence

from turnwise.engine.active_learning.label_errors import disagreements
from turnwise.engine.active_learning.ranking import text_of
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.runs import Listener, recorded
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.validation import fit_tracker
from turnwise.engine.serving.locks import LABEL_CHECK, training_lock
from turnwise.storage.db.label_errors import DIALOGS_A_WRITE, Suspect
from turnwise.storage.errors import NotReady, Remedy
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal

FOLDS = 4
# These bound memory. A later check goes on with the dialogs that this one left.
MOST_CHECKED = 5_000
MOST_TRAINED_ON = 5_000
# Of the time for a fold, what its fit may take. Proposing takes the rest.
FIT_SHARE = 0.65


def check_labels(
    project: Project, budget: Budget, *, splits: Sequence[str] = ("train", "dev"), listener: Listener | None = None
) -> str:
    """Check as many dialogs as the budget allows, and store what is found. Returns a warning if time ran out."""
    store = project.store
    with training_lock(project.checkpoints, LABEL_CHECK), recorded(project, LABEL_CHECK, listener, budget) as run:
        ontology = store.model_ontology()
        latest = store.dialogs.iterate(splits=("train",), has_labels=True, limit=MOST_TRAINED_ON, newest_first=True)
        training = Snapshot(store.version(), 0, ontology, tuple(map(ontology.names.kept.dialog, latest)), ())
        if len(set(map(text_of, training.train))) < 2:
            raise NotReady("Labels are checked against each other, which takes at least two labeled training dialogs.")
        chosen = store.label_errors.to_check(splits, MOST_CHECKED)
        dialogs = [ontology.names.kept.dialog(each.dialog) for each in chosen]
        proposals = cross_fit(dialogs, training, budget, run.report)
        checked = [each for each in chosen if each.dialog.id in proposals]
        found = disagreements([dialog for dialog in dialogs if dialog.id in proposals], proposals)
        suspects = {id: [Suspect(**vars(each)) for each in found[id]] for id in found}
        # A check that ran out of time had hurried fits, so it does not withdraw what earlier checks found.
        left = len(chosen) - len(checked)
        for start in range(0, len(checked), DIALOGS_A_WRITE):
            with run.storing():
                store.label_errors.put(run.id, checked[start : start + DIALOGS_A_WRITE], suspects, thorough=not left)
        if left:
            run.outcome = f"Time ran out after {len(checked):,} of {len(chosen):,} dialogs. {Remedy.CHECK_LONGER}"
    return run.outcome


def cross_fit(
    dialogs: Sequence[Dialog], training: Snapshot, budget: Budget, report: Listener
) -> dict[str, list[Proposal]]:
    """Proposals for the first of `dialogs`, each from a tracker that saw neither it nor a copy of its text.

    Leaving it out of the whole fit matters, since the tracker's lexicon would hold its wrong value as a known one.
    """
    texts = list(dict.fromkeys(map(text_of, dialogs)))
    folds = [set(texts[start::FOLDS]) for start in range(min(FOLDS, len(texts)))]
    proposals: dict[str, list[Proposal]] = {}
    for done, fold in enumerate(folds):
        if done and not budget.left:
            break
        report("checking labels", done / len(folds))
        share = budget.share(1 / (len(folds) - done))
        copies = {dialog.id for dialog in training.train if text_of(dialog) in fold}
        tracker = fit_tracker(training, {}, share.share(FIT_SHARE), seed=done, without=copies)
        for batch in share.batches([dialog for dialog in dialogs if text_of(dialog) in fold]):
            proposals |= {dialog.id: tracker.propose(dialog, training.ontology) for dialog in batch}
            report("checking labels", len(proposals) / len(dialogs))
    return proposals
