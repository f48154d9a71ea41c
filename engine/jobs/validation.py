"""Fit the tracker, and score it, alone and with sources, on dialogs that it was not fitted on."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.interfaces import HypothesesBySource, Tracker
from turnwise.engine.jobs.hypotheses import for_dialog
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.serving.registry import TRACKER, learner_for, roles
from turnwise.engine.serving.rename_adapter import adapt
from turnwise.storage.records import Dialog, Proposal

FOLDS = 2
# Of the time for a fold, what its fit may take. Proposing takes the rest.
FIT_SHARE = 0.7


@dataclass(frozen=True)
class ValidationScore:
    """The edits that one model needed, by the id of each dialog that there was time to score it on."""

    by_dialog: Mapping[str, Edits] = field(default_factory=dict)
    proposed: Sequence[tuple[Dialog, Sequence[Proposal]]] = ()  # kept for the analysis of errors

    @classmethod
    def of(cls, proposed: Sequence[tuple[Dialog, Sequence[Proposal]]]) -> "ValidationScore":
        return cls({dialog.id: dialog_edits(dialog, proposals) for dialog, proposals in proposed}, proposed)

    @property
    def edits(self) -> Edits:
        return sum(self.by_dialog.values(), Edits())

    @property
    def dialogs(self) -> int:
        return len(self.by_dialog)

    def gains_over(self, other: "ValidationScore") -> list[int]:
        """How many fewer edits this model needed than the other, on each dialog that both were scored on."""
        return [edits.cost - self.by_dialog[id].cost for id, edits in other.shared_with(self).by_dialog.items()]

    def shared_with(self, other: "ValidationScore") -> "ValidationScore":
        return ValidationScore({id: edits for id, edits in self.by_dialog.items() if id in other.by_dialog})


@dataclass(frozen=True)
class Measurement:
    """One tracker's scores."""

    alone: ValidationScore  # without outside guesses, too
    best: ValidationScore  # with every source, on the dialogs that one has decoded; with outside guesses only, on all
    ablated: ValidationScore  # with every source but one, if one was named


def fit_tracker(
    snapshot: Snapshot, hypotheses: HypothesesBySource, budget: Budget, *, seed: int, without: Collection[str] = ()
) -> Tracker:
    """A tracker fitted to the training dialogs but those `without`, and to the sources' hypotheses for them."""
    dialogs = [dialog for dialog in snapshot.train if dialog.id not in without]
    known = {
        role: {dialog.id: by_id[dialog.id] for dialog in dialogs if by_id.get(dialog.id)}
        for role, by_id in hypotheses.items()
    }
    fit = learner_for(TRACKER).fit
    assert fit, "the tracker's learner has no job of its own"
    model = fit(dialogs, snapshot.ontology, hypotheses=known, seconds=budget.seconds, seed=seed)
    tracker: Tracker = adapt(roles()[TRACKER], model, snapshot.version)
    return tracker


def folds(dialogs: Sequence[Dialog], *, with_sources: bool) -> list[Sequence[Dialog]]:
    """The groups of validation dialogs that each need a tracker fitted without them: none if all are dev dialogs.

    The tracker learns the sources' weights on the holdout set, which also stands in for dev. So each half is scored
    by a tracker that learned them on the other.
    """
    if all(dialog.split == "dev" for dialog in dialogs):
        return []
    count = min(FOLDS if with_sources else 1, len(dialogs))
    return [dialogs[start::count] for start in range(count)]


def measure(
    snapshot: Snapshot,
    dialogs: Sequence[Dialog],
    hypotheses: HypothesesBySource,
    whole: Tracker,
    budget: Budget,
    *,
    seed: int,
    ablate: str = "",
) -> Measurement:
    """Score on as many of the dialogs as the budget allows, and also without the source in the role `ablate`.

    `whole` is the tracker fitted on every training dialog, which only dev dialogs can score.
    """
    has_hypotheses = any(hypotheses.values())
    only_guesses = not has_hypotheses and any(dialog.turns[0].suggestions for dialog in dialogs)
    groups = folds(dialogs, with_sources=has_hypotheses)
    ontology, alone, best, ablated, last_fit = snapshot.ontology, [], [], [], 0.0
    for group, share in zip(groups or [dialogs], budget.divided(len(groups) or 1), strict=True):
        if budget.left < last_fit:
            break
        tracker = whole
        if groups:
            started, ids = time.monotonic(), {dialog.id for dialog in group}
            tracker = fit_tracker(snapshot, hypotheses, share.share(FIT_SHARE), seed=seed, without=ids)
            last_fit = time.monotonic() - started
        for dialog in chain.from_iterable(share.batches(group)):
            alone.append((dialog, tracker.propose(dialog.without_suggestions(), ontology)))
            if (offered := for_dialog(hypotheses, dialog.id)) or only_guesses:
                best.append((dialog, tracker.propose(dialog, ontology, hypotheses=offered)))
            if ablate:
                others = {role: turns for role, turns in offered.items() if role != ablate}
                ablated.append((dialog, tracker.propose(dialog, ontology, hypotheses=others)))
    return Measurement(ValidationScore.of(alone), ValidationScore.of(best), ValidationScore.of(ablated))
