"""An SDM behind a bridge. It stands apart from `bridging` because importing SDM's libraries takes a second."""

from collections.abc import Sequence

from turnwise.engine.sdm.model import Sdm
from turnwise.engine.serving.rename_adapter import RenameAdapter
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology
from turnwise.storage.translation import translate_hypotheses


class AdaptedSdm(Sdm):
    def __init__(self, sdm: Sdm, version: int) -> None:
        super().__init__(sdm._parts, sdm._lexicon)
        self._bridge = RenameAdapter(version)

    def propose(
        self,
        dialog: Dialog,
        ontology: Ontology,
        *,
        guesses: Sequence[TurnHypotheses] | None = None,
        follow_labels: bool = True,
    ) -> list[Proposal]:
        way = self._bridge.to(ontology)
        if guesses and way.back:
            guesses = [translate_hypotheses(guess, way.back) for guess in guesses]
        proposals = super().propose(way.ask(dialog), way.then, guesses=guesses, follow_labels=follow_labels)
        return way.proposals(dialog, proposals, follow_labels=follow_labels)
