"""Correcting q_φ's samples of h with an SDM, as the page corrects its proposals.

Semi-VL alone gives q_φ nothing to learn from but p_θ, which after minutes of training knows less than it does.
SDM learns from the same labels, more from each, and makes other mistakes.
"""

from collections.abc import Sequence
from dataclasses import replace

from turnwise.engine.sdm.model import Sdm
from turnwise.storage.records import Dialog, Guess, State, changes_between
from turnwise.storage.schema import Ontology

MOST_DIALOGS = 200  # bounds the fit where no clock does


class Guide:
    def __init__(self, labeled: Sequence[Dialog], ontology: Ontology, *, seconds: float | None) -> None:
        """The served SDM will not do: it has seen the held share, so q_φ would learn from its own judges."""
        self._sdm, self._ontology = Sdm.fit(labeled[-MOST_DIALOGS:], ontology, seconds=seconds), ontology

    def correct(self, dialog: Dialog, guesses: Sequence[Guess]) -> list[Guess]:
        corrected = []
        state: State = {}
        proposals = self._sdm.propose(dialog, self._ontology, guesses=guesses, follow_labels=False)
        for guess, proposal in zip(guesses, proposals, strict=True):
            changes, state = changes_between(state, proposal.state), proposal.state
            corrected.append(replace(guess, changes=changes, acts=tuple(act.key for act in proposal.acts)))
        return corrected
