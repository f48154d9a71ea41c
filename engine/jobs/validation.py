"""Measure SDM, alone and with a q_φ, on dialogs that it was not fitted on."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses

# q_φ's hypotheses for each turn, by dialog id.
HypothesesById = Mapping[str, Sequence[TurnHypotheses]]

FOLDS = 2
# Of the time for a fold, what its fit may take. Proposing takes the rest.
FIT_SHARE = 0.7


@dataclass(frozen=True)
class ValidationScore:
    """The edits that one model needed, by the id of each dialog that there was time to judge it on."""

    by_dialog: Mapping[str, Edits] = field(default_factory=dict)
    # The dialogs with what was proposed for them, for the Metrics tab.
    judged: Sequence[tuple[Dialog, Sequence[Proposal]]] = ()

    @classmethod
    def of(cls, judged: Sequence[tuple[Dialog, Sequence[Proposal]]]) -> "ValidationScore":
        return cls({dialog.id: dialog_edits(dialog, proposals) for dialog, proposals in judged}, judged)

    @property
    def edits(self) -> Edits:
        return sum(self.by_dialog.values(), Edits())

    @property
    def dialogs(self) -> int:
        return len(self.by_dialog)

    def gains_over(self, other: "ValidationScore") -> list[int]:
        """How many fewer edits this model needed than the other, on each dialog that both were judged on."""
        return [edits.total - self.by_dialog[id].total for id, edits in other.shared_with(self).by_dialog.items()]

    def shared_with(self, other: "ValidationScore") -> "ValidationScore":
        return ValidationScore({id: edits for id, edits in self.by_dialog.items() if id in other.by_dialog})


@dataclass(frozen=True)
class Measurement:
    sdm: ValidationScore
    best: ValidationScore  # on the judges that have guesses


def fit_sdm(
    snapshot: Snapshot, guesses: HypothesesById, budget: Budget, *, seed: int, without: Collection[str] = ()
) -> Sdm:
    dialogs = [dialog for dialog in snapshot.train if dialog.id not in without]
    known = {dialog.id: guesses[dialog.id] for dialog in dialogs if dialog.id in guesses}
    return Sdm.fit(dialogs, snapshot.ontology, guesses=known, seconds=budget.seconds, seed=seed)


def folds(judges: Sequence[Dialog], *, with_guesses: bool) -> list[Sequence[Dialog]]:
    """The groups of judges that each need an SDM fitted without them: none if all are dev dialogs.

    The held share both teaches SDM q_φ's weight and stands in for dev, so each half is judged by an SDM that
    learned the weight on the other.
    """
    if all(dialog.split == "dev" for dialog in judges):
        return []
    count = min(FOLDS if with_guesses else 1, len(judges))
    return [judges[start::count] for start in range(count)]


def measure(
    snapshot: Snapshot, judges: Sequence[Dialog], guesses: HypothesesById, whole: Sdm, budget: Budget, *, seed: int
) -> Measurement:
    """`whole` is the SDM fitted on every training dialog, which only dev dialogs can judge."""
    groups = folds(judges, with_guesses=bool(guesses))
    ontology, alone, together, last_fit = snapshot.ontology, [], [], 0.0
    for done, group in enumerate(groups or [judges]):
        if done and budget.left < last_fit:
            break
        sdm, slot = whole, budget.share(1 / max(len(groups) - done, 1))
        if groups:
            started = time.monotonic()
            sdm = fit_sdm(snapshot, guesses, slot.share(FIT_SHARE), seed=seed, without={dialog.id for dialog in group})
            last_fit = time.monotonic() - started
        for dialog in chain.from_iterable(slot.batches(group)):
            alone.append((dialog, sdm.propose(dialog, ontology)))
            if guessed := guesses.get(dialog.id):
                together.append((dialog, sdm.propose(dialog, ontology, guesses=guessed)))
    return Measurement(ValidationScore.of(alone), ValidationScore.of(together))
