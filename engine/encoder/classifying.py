"""The encoder's heads for intents and dialog labels: the classifiers of SDM, with sentence vectors beside the words."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Self, TypeVar

from turnwise.engine.budget import Budget
from turnwise.engine.classifiers.dialog_labels import Guesses, LabelClassifier, vector_texts
from turnwise.engine.classifiers.intents import IntentClassifier, clipped, user_turns
from turnwise.engine.classifiers.regression import Odds
from turnwise.engine.encoder.embedding import Encoder
from turnwise.storage.records import SILENT, Dialog, TurnHypotheses
from turnwise.storage.schema import Ontology

FILE = "head.safetensors"
# Of a head's budget, what embedding may take. It is silent on the labeled dialogs that it had no time for.
EMBEDDING_SHARE, MIN_DIALOGS = 0.7, 200
MAX_UNLABELED_MESSAGES = 2_500

T = TypeVar("T")
# For each dialog, each turn's hypotheses.
Decoded = list[list[TurnHypotheses]]


@dataclass(frozen=True)
class IntentHead:
    """Gives `intent_odds`."""

    classifier: IntentClassifier

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        unlabeled: Sequence[Dialog],
        ontology: Ontology,
        encoder: Encoder,
        *,
        budget: Budget,
        seed: int,
    ) -> tuple[Self, Decoded] | None:
        declared, embed = ontology.schema.intents, encoder.sentences
        if not declared and not any(turn.intents for dialog in dialogs for turn in dialog.turns):
            return None
        labeled = [dialog for dialog in dialogs if any(turn.intents is not None for turn in dialog.turns)]
        early = budget.share(EMBEDDING_SHARE)
        labeled = _embedded(labeled, _messages, encoder, early, least=MIN_DIALOGS)
        messages = list(dict.fromkeys(text for dialog in unlabeled for text in _messages(dialog)))
        neighbours = _embedded(messages[:MAX_UNLABELED_MESSAGES], lambda text: [text], encoder, early)
        fitted = IntentClassifier.fit(labeled, declared, embed, follow_labels=False, unlabeled=neighbours)
        if not fitted:
            return None
        classifier, held_out = fitted
        head = cls(classifier)
        read = _embedded(dialogs, _messages, encoder, budget, least=MIN_DIALOGS)
        decoded = [*head.hypotheses(read, ontology, encoder), *([SILENT] * len(d.turns) for d in dialogs[len(read) :])]
        for dialog, turns in zip(dialogs, decoded, strict=True):
            for index, odds in held_out.get(dialog.id, {}).items():
                turns[index] = replace(SILENT, intent_odds=odds)
        return head, decoded

    def hypotheses(self, dialogs: Sequence[Dialog], ontology: Ontology, encoder: Encoder) -> Decoded:
        turns = [turn for dialog in dialogs for turn in user_turns(dialog, follow_labels=False)]
        odds = iter(self.classifier.odds(turns, encoder.sentences))
        return [_with_intents(islice(odds, len(dialog.turns))) for dialog in dialogs]

    def save(self, folder: Path) -> None:
        self.classifier.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(IntentClassifier.load(folder / FILE))


@dataclass(frozen=True)
class LabelHead:
    """Gives `label_odds`."""

    classifier: LabelClassifier

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        unlabeled: Sequence[Dialog],
        ontology: Ontology,
        encoder: Encoder,
        *,
        budget: Budget,
        seed: int,
    ) -> tuple[Self, Decoded] | None:
        if not any(ontology.schema.labels.values()) and not any(dialog.labels for dialog in dialogs):
            return None
        known = _embedded(
            [*dialogs, *unlabeled], vector_texts, encoder, budget.share(EMBEDDING_SHARE), least=MIN_DIALOGS
        )
        if not (fitted := LabelClassifier.fit(known, ontology.schema.labels, encoder.sentences)):
            return None
        classifier, held_out = fitted
        guessed = chain(classifier.guess(dialogs[: len(known)], encoder.sentences), repeat({}))
        return cls(classifier), [
            _with_labels(dialog, {**own, **held_out.get(dialog.id, {})})
            for dialog, own in zip(dialogs, guessed, strict=False)
        ]

    def hypotheses(self, dialogs: Sequence[Dialog], ontology: Ontology, encoder: Encoder) -> Decoded:
        return [*map(_with_labels, dialogs, self.classifier.guess(dialogs, encoder.sentences))]

    def save(self, folder: Path) -> None:
        self.classifier.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(LabelClassifier.load(folder / FILE))


def _embedded(
    items: Sequence[T], texts_of: Callable[[T], Sequence[str]], encoder: Encoder, budget: Budget, *, least: int = 0
) -> list[T]:
    """The first items, at `least` so many and more while there is time, with their texts in the encoder's cache."""
    done: list[T] = []
    for batch in chain([items[:least]], budget.batches(items[least:])):
        encoder.sentences([text for item in batch for text in texts_of(item)])
        done += batch
    return done


def _messages(dialog: Dialog) -> list[str]:
    return [clipped(turn.user) for turn in dialog.turns]


def _with_intents(odds: Iterable[Odds]) -> list[TurnHypotheses]:
    return [replace(SILENT, intent_odds=each) for each in odds]


def _with_labels(dialog: Dialog, guesses: Guesses) -> list[TurnHypotheses]:
    odds = {name: guess.odds for name, guess in guesses.items()}
    return [*[SILENT] * (len(dialog.turns) - 1), replace(SILENT, label_odds=odds)]
