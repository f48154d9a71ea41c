"""Measure SDM, alone and with a q_φ, on dialogs that it was not fitted on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from turnwise.engine.evaluation.labels import Edits, dialog_edits
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.snapshot import Snapshot
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Guess

# q_φ's hypotheses for each turn, by dialog id.
Guesses = Mapping[str, Sequence[Guess]]

FOLDS = 2
# Of the time for a fold, what its fit may take. Proposing takes the rest.
FIT_SHARE = 0.75


@dataclass(frozen=True)
class Figure:
    edits: Edits = Edits()
    dialogs: int = 0

    def plus(self, edits: Edits) -> "Figure":
        return Figure(self.edits + edits, self.dialogs + 1)


@dataclass(frozen=True)
class Measurement:
    sdm: Figure
    best: Figure  # on the judges that have guesses


def fit_sdm(snapshot: Snapshot, guesses: Guesses, budget: Budget, *, seed: int, without: Collection[str] = ()) -> Sdm:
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
    snapshot: Snapshot, judges: Sequence[Dialog], guesses: Guesses, whole: Sdm, budget: Budget, *, seed: int
) -> Measurement:
    """`whole` is the SDM fitted on every training dialog, which only dev dialogs can judge."""
    groups = folds(judges, with_guesses=bool(guesses))
    alone = together = Figure()
    for done, group in enumerate(groups or [judges]):
        sdm = whole
        if groups:
            time = budget.share(FIT_SHARE / (len(groups) - done))
            sdm = fit_sdm(snapshot, guesses, time, seed=seed, without={dialog.id for dialog in group})
        for dialog in group:
            alone = alone.plus(dialog_edits(dialog, sdm.propose(dialog, snapshot.ontology)))
            if guessed := guesses.get(dialog.id):
                together = together.plus(dialog_edits(dialog, sdm.propose(dialog, snapshot.ontology, guesses=guessed)))
    return Measurement(alone, together)
