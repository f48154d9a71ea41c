"""Training one tracker on some dialogs, and scoring it on others."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from turnwise.engine.evaluation.bootstrap import interval, resamples
from turnwise.engine.evaluation.labels import squared_error, state_edits
from turnwise.engine.evaluation.roc import auroc
from turnwise.engine.evaluation.scored_turns import scheduled
from turnwise.engine.research.speech_comparison import partitions
from turnwise.engine.research.speech_comparison.baselines import Ranking
from turnwise.engine.research.speech_comparison.partitions import UserModel
from turnwise.engine.sdm.spoken.corpus import CorpusBuilder, Recipe
from turnwise.engine.sdm.spoken.model import Model, family_of
from turnwise.engine.sdm.spoken.observations import Listener, Observation
from turnwise.engine.sdm.spoken.tracker import training_corpus
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Dialog, State
from turnwise.storage.schema import Ontology

# For each turn of each dialog, whole states with their probabilities, best first.
Outputs = Iterable[Iterable[Sequence[tuple[State, float]]]]


@dataclass(frozen=True)
class Result:
    """Each sequence has an entry for every scored turn."""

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

    def gain(self, other: "Result") -> tuple[float, float, float]:
        """The accuracy above another's on the same turns, and its 95% interval by a paired bootstrap over dialogs."""
        dialog = np.unique(self.dialog, return_inverse=True)[1]
        turns, won = np.bincount(dialog), np.bincount(dialog, np.subtract(self.right, other.right, dtype=float))
        low, high = interval([won[drawn].sum() / turns[drawn].sum() for drawn in resamples(len(turns))])
        return self.accuracy - other.accuracy, low, high


class Trial:
    """Only the training dialogs' labels reach a tracker."""

    def __init__(self, train: Sequence[Dialog], test: Sequence[Dialog], ontology: Ontology) -> None:
        self.train, self.test, self.lexicon = train, test, Lexicon.build(ontology, train)
        self._scheduled = scheduled(test)

    def rule(self, tracker: Callable[[Iterable[Observation]], Iterable[Ranking]], depth: int | None) -> Result:
        def outputs(dialog: Dialog) -> Iterable[Sequence[tuple[State, float]]]:
            listener = Listener(self.lexicon, {}, depth=depth)
            for ranking in tracker(listener.observe(dialog)):
                yield [({item.slot: listener.spelling(item) for item in items}, odds) for items, odds in ranking]

        return self.score(map(outputs, self.test))

    def generative(self, depth: int | None) -> Result:
        def taught(dialog: Dialog) -> Iterable[tuple[Observation, State | None]]:
            observations = Listener(self.lexicon, {}, depth=depth).observe(dialog)
            return zip(observations, (turn.state for turn in dialog.turns), strict=True)

        slots = sorted(self.lexicon.counts)
        return self.rule(partial(partitions.track, UserModel.fit(map(taught, self.train), slots), slots), depth)

    def score(self, outputs: Outputs) -> Result:
        scored = [
            (number, turn.state, states)
            for number, (dialog, counts, tracked) in enumerate(zip(self.test, self._scheduled, outputs, strict=True))
            for turn, count, states in zip(dialog.turns, counts, tracked, strict=True)
            if count and turn.state is not None
        ]
        return Result(
            [number for number, _, _ in scored],
            [state_edits(states[0][0], label) == 0 for _, label, states in scored],
            [states[0][1] for _, _, states in scored],
            sum(squared_error(states, label) for _, label, states in scored) / len(scored),
        )


class Discriminative:
    """A trial's dialogs, read once for all the models that use some of a recipe's features."""

    def __init__(self, trial: Trial, recipe: Recipe) -> None:
        self._trial = trial
        self._train, background = training_corpus(trial.train, trial.lexicon, recipe)
        builder = CorpusBuilder(recipe)
        for dialog in trial.test:
            builder.add(dialog, trial.lexicon, background)
        self._test = builder.build()

    @property
    def families(self) -> set[str]:
        """Those with a feature that fires in the training dialogs."""
        return set(map(family_of, self._train.design.names))

    def result(self, without: Collection[str] = ()) -> Result:
        tracked = Model.fit(self._train, without=without).track(self._test)
        return self._trial.score([turn.states for turn in turns] for turns in tracked)
