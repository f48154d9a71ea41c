"""Using a model that is older than a rename.

It is asked in the names that it learned and its answers are put into today's, so a rename costs it nothing. A merge
cannot be put backwards: the model goes on with both names, and its answers are merged.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from turnwise.engine.interfaces import Exchange, GenerativeModel, InferenceModel
from turnwise.storage.names import Name, Rename, Translation
from turnwise.storage.records import Dialog, Proposal, State, TurnHypotheses
from turnwise.storage.schema import Ontology
from turnwise.storage.translation import translate_hypotheses, translate_ontology, translate_proposal


@dataclass(frozen=True)
class NameMapping:
    today: Ontology
    then: Ontology  # today's, in the model's names
    back: Translation
    since: Translation

    def ask(self, dialog: Dialog) -> Dialog:
        return self.back.dialog(self.today.names.kept.dialog(dialog))

    def guess(self, guess: TurnHypotheses) -> TurnHypotheses:
        for step in filter(None, (self.since, self.today.names.kept)):
            guess = translate_hypotheses(guess, step)
        return guess

    def exchange(self, exchange: Exchange) -> Exchange:
        return _translate_exchange(_translate_exchange(exchange, self.since), self.today.names.kept)

    def proposals(self, dialog: Dialog, proposals: list[Proposal], *, follow_labels: bool) -> list[Proposal]:
        """Nothing removed is proposed. Nor is withdrawing it: where a label has it, it carries on."""
        names = self.today.names
        if not names.kept:
            return proposals
        before: State = {}
        answers = []
        for turn, proposal in zip(names.dialog(dialog).turns, proposals, strict=True):
            whole = translate_proposal(translate_proposal(proposal, self.since), names)
            kept = translate_proposal(whole, names.kept)
            carried = {
                slot: value
                for slot, value in before.items()
                if slot not in kept.state and (slot in whole.state or names.is_removed(Name.of(slot, value)))
            }
            confidence = {**kept.slot_confidence, **dict.fromkeys(carried, 1.0)}
            answers.append(replace(kept, state={**kept.state, **carried}, slot_confidence=confidence))
            before = turn.state if follow_labels and turn.state is not None else answers[-1].state
        return answers


class RenameAdapter:
    """For a model that learned from the store at `version`. Safe among threads."""

    def __init__(self, version: int) -> None:
        self._version = version
        self._last: NameMapping | None = None

    def to(self, ontology: Ontology) -> NameMapping:
        crossing = self._last
        if crossing is None or crossing.today is not ontology:
            since = [rename for rename in ontology.names.renames if rename.version > self._version]
            back = Translation([Rename(each.new, each.old) for each in reversed(since) if not each.merged])
            crossing = self._last = NameMapping(ontology, translate_ontology(ontology, back), back, Translation(since))
        return crossing


@dataclass(frozen=True)
class AdaptedInferenceModel:
    model: InferenceModel
    bridge: RenameAdapter

    def guess(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = False
    ) -> list[list[TurnHypotheses]]:
        way = self.bridge.to(ontology)
        guessed = self.model.guess([*map(way.ask, dialogs)], way.then, follow_labels=follow_labels)
        return [[*map(way.guess, turns)] for turns in guessed]

    def propose(
        self, dialogs: Sequence[Dialog], ontology: Ontology, *, follow_labels: bool = True
    ) -> list[list[Proposal]]:
        way = self.bridge.to(ontology)
        proposed = self.model.propose([*map(way.ask, dialogs)], way.then, follow_labels=follow_labels)
        return [way.proposals(*pair, follow_labels=follow_labels) for pair in zip(dialogs, proposed, strict=True)]


@dataclass(frozen=True)
class AdaptedGenerativeModel:
    model: GenerativeModel
    bridge: RenameAdapter

    def reply(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Exchange:
        way = self.bridge.to(ontology)
        return way.exchange(self.model.reply(_told(history, way), user, way.then))

    def stream(self, history: Sequence[Exchange], user: str, ontology: Ontology) -> Iterator[Exchange]:
        way = self.bridge.to(ontology)
        for exchange in self.model.stream(_told(history, way), user, way.then):
            yield way.exchange(exchange)

    def converse(self, dialogs: Sequence[Dialog], ontology: Ontology) -> list[list[Exchange]]:
        way = self.bridge.to(ontology)
        return [[*map(way.exchange, exchanges)] for exchanges in self.model.converse(dialogs, way.then)]

    def mask(self, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
        way = self.bridge.to(ontology)
        self.model.mask(map(way.ask, dialogs), way.then)

    def response_loss(self, dialogs: Sequence[Dialog], ontology: Ontology) -> float:
        way = self.bridge.to(ontology)
        return self.model.response_loss([*map(way.ask, dialogs)], way.then)


def _told(history: Sequence[Exchange], way: NameMapping) -> list[Exchange]:
    """A chat may have begun before the rename."""
    return [_translate_exchange(_translate_exchange(each, way.today.names), way.back) for each in history]


def _translate_exchange(exchange: Exchange, by: Translation) -> Exchange:
    if not by:
        return exchange
    domain = (by.name(Name(exchange.domain)) or Name()).domain or ""
    return replace(exchange, state=by.state(exchange.state), acts=by.keys(exchange.acts), domain=domain)
