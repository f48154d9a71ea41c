"""The encoder's heads for intents and dialog labels: the classifiers of SDM, with sentence vectors beside the words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from turnwise.engine.budget import Budget
from turnwise.engine.classifiers.dialog_labels import Guesses, LabelClassifier, vector_texts
from turnwise.engine.classifiers.intents import IntentClassifier, clipped, user_turns
from turnwise.engine.classifiers.regression import Odds
from turnwise.engine.encoder.embedding import Encoder
from turnwise.storage.records import Dialog, TurnHypotheses
from turnwise.storage.schema import Ontology

FILE = "head.safetensors"
# Of a head's budget, what embedding the unlabeled dialogs may take.
UNLABELED_SHARE = 0.7
MAX_UNLABELED_MESSAGES = 2_500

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
        # The labeled turns come first into the encoder's cache, and then as many others as there is time for.
        embed([clipped(turn.user) for dialog in dialogs for turn in dialog.turns])
        messages = list(dict.fromkeys(clipped(turn.user) for dialog in unlabeled for turn in dialog.turns))
        neighbours: list[str] = []
        for batch in budget.share(UNLABELED_SHARE).batches(messages[:MAX_UNLABELED_MESSAGES]):
            embed(batch)
            neighbours += batch
        fitted = IntentClassifier.fit(dialogs, declared, embed, follow_labels=False, unlabeled=neighbours)
        assert fitted, "there is an intent"
        head, held_out = cls(fitted[0]), fitted[1]
        odds = head._odds(dialogs, encoder)
        return head, [
            _with_intents(held_out.get(dialog.id, {}).get(index, each) for index, each in enumerate(own))
            for dialog, own in zip(dialogs, odds, strict=True)
        ]

    def hypotheses(self, dialogs: Sequence[Dialog], ontology: Ontology, encoder: Encoder) -> Decoded:
        return [*map(_with_intents, self._odds(dialogs, encoder))]

    def save(self, folder: Path) -> None:
        self.classifier.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(IntentClassifier.load(folder / FILE))

    def _odds(self, dialogs: Sequence[Dialog], encoder: Encoder) -> list[list[Odds]]:
        turns = [turn for dialog in dialogs for turn in user_turns(dialog, follow_labels=False)]
        odds = iter(self.classifier.odds(turns, encoder.sentences))
        return [list(islice(odds, len(dialog.turns))) for dialog in dialogs]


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
        embed, known = encoder.sentences, list(dialogs)
        # This fills the encoder's cache, with as many dialogs as there is time for.
        embed([text for dialog in dialogs for text in vector_texts(dialog)])
        for batch in budget.share(UNLABELED_SHARE).batches(unlabeled):
            embed([text for dialog in batch for text in vector_texts(dialog)])
            known += batch
        fitted = LabelClassifier.fit(known, ontology.schema.labels, embed)
        assert fitted, "some label has a value"
        classifier, held_out = fitted
        guessed = zip(dialogs, classifier.guess(dialogs, embed), strict=True)
        return cls(classifier), [_with_labels(each, {**own, **held_out.get(each.id, {})}) for each, own in guessed]

    def hypotheses(self, dialogs: Sequence[Dialog], ontology: Ontology, encoder: Encoder) -> Decoded:
        return [*map(_with_labels, dialogs, self.classifier.guess(dialogs, encoder.sentences))]

    def save(self, folder: Path) -> None:
        self.classifier.save(folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(LabelClassifier.load(folder / FILE))


def _with_intents(odds: Iterable[Odds]) -> list[TurnHypotheses]:
    return [TurnHypotheses({}, (), {}, {}, {}, intent_odds=each) for each in odds]


def _with_labels(dialog: Dialog, guesses: Guesses) -> list[TurnHypotheses]:
    odds: Mapping[str, Odds] = {name: guess.odds for name, guess in guesses.items()}
    silent = [TurnHypotheses({}, (), {}, {}, {})] * (len(dialog.turns) - 1)
    return [*silent, TurnHypotheses({}, (), {}, {}, {}, label_odds=odds)]
