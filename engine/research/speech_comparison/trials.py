"""Training one tracker on some dialogs, and scoring it on others."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import roc_curve

from turnwise.engine.evaluation.bootstrap import interval, resamples
from turnwise.engine.evaluation.labels import auroc, squared_error
from turnwise.engine.evaluation.scored_turns import scheduled
from turnwise.engine.research.speech_comparison.baselines import Ranking, UserModel, partition_based
from turnwise.engine.sdm.spoken.corpus import CorpusBuilder, FeatureSet
from turnwise.engine.sdm.spoken.model import SpokenModel, family_of
from turnwise.engine.sdm.spoken.observations import Observation, TurnReader
from turnwise.engine.sdm.spoken.tracker import training_corpus
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.layers import STATE
from turnwise.storage.records import Dialog, State
from turnwise.storage.schema import Ontology

# For each turn of each dialog, whole states with their probabilities, best first.
Outputs = Iterable[Iterable[Sequence[tuple[State, float]]]]


@dataclass(frozen=True)
class Result:
    """A tracker's results. Each sequence has an entry for every scored turn."""

    dialog: Sequence[int]
    right: Sequence[bool]
    confidence: Sequence[float]
    l2: float

    @property
    def accuracy(self) -> float:
        return sum(self.right) / len(self.right)

    @property
    def auroc(self) -> float | None:
        return auroc(self.confidence, self.right)

    @property
    def roc(self) -> tuple[Sequence[float], Sequence[float]]:
        """The shares of wrong and of right states accepted as the threshold falls. Empty without both kinds."""
        return ((), ()) if self.auroc is None else roc_curve(self.right, self.confidence)[:2]

    def gain(self, other: "Result") -> tuple[float, float, float]:
        """The accuracy above another's on the same turns, and its 95% interval by a paired bootstrap over dialogs."""
        dialog = np.unique(self.dialog, return_inverse=True)[1]
        turns, won = np.bincount(dialog), np.bincount(dialog, np.subtract(self.right, other.right, dtype=float))
        low, high = interval([won[drawn].sum() / turns[drawn].sum() for drawn in resamples(len(turns))])
        return self.accuracy - other.accuracy, low, high


class Trial:
    """Trains trackers on some dialogs and scores them on others. Only the training labels reach a tracker."""

    def __init__(self, train: Sequence[Dialog], test: Sequence[Dialog], ontology: Ontology) -> None:
        self.train, self.test, self.lexicon = train, test, Lexicon.build(ontology, train)
        self._scheduled = scheduled(test)

    def rule(self, tracker: Callable[[Iterable[Observation]], Iterable[Ranking]], depth: int | None) -> Result:
        def outputs(dialog: Dialog) -> Iterable[Sequence[tuple[State, float]]]:
            reader = TurnReader(self.lexicon, {}, depth=depth)
            for ranking in tracker(reader.observe(dialog)):
                yield [({item.slot: reader.spelling(item) for item in items}, odds) for items, odds in ranking]

        return self.score(map(outputs, self.test))

    def generative(self, depth: int | None) -> Result:
        def labeled_turns(dialog: Dialog) -> Iterable[tuple[Observation, State | None]]:
            observations = TurnReader(self.lexicon, {}, depth=depth).observe(dialog)
            return zip(observations, (turn.state for turn in dialog.turns), strict=True)

        slots = sorted(self.lexicon.counts)
        return self.rule(partial(partition_based, UserModel.fit(map(labeled_turns, self.train), slots), slots), depth)

    def score(self, outputs: Outputs) -> Result:
        scored = [
            (number, turn.state, states)
            for number, (dialog, counts, tracked) in enumerate(zip(self.test, self._scheduled, outputs, strict=True))
            for turn, count, states in zip(dialog.turns, counts, tracked, strict=True)
            if count and turn.state is not None
        ]
        return Result(
            [number for number, _, _ in scored],
            [STATE.edits(states[0][0], label) == 0 for _, label, states in scored],
            [states[0][1] for _, _, states in scored],
            sum(squared_error(states, label) for _, label, states in scored) / len(scored),
        )


class Discriminative:
    """A trial's dialogs, read once for all the models that use some of a recipe's features."""

    def __init__(self, trial: Trial, feature_set: FeatureSet) -> None:
        self._trial = trial
        self._train, statistics = training_corpus(trial.train, trial.lexicon, feature_set)
        builder = CorpusBuilder(feature_set)
        for dialog in trial.test:
            builder.add(dialog, trial.lexicon, statistics)
        self._test = builder.build()

    @property
    def families(self) -> set[str]:
        """Those with a feature that fires in the training dialogs."""
        return set(map(family_of, self._train.design.names))

    def result(self, without: Collection[str] = ()) -> Result:
        tracked = SpokenModel.fit(self._train, without=without).track(self._test)
        return self._trial.score([turn.states for turn in turns] for turns in tracked)
