"""The tracker for dialogs with N-best lists: fit, track, save and load."""

import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnwise.engine.evaluation.scored_turns import is_spoken
from turnwise.engine.sdm.spoken.corpus import Corpus, CorpusBuilder, FeatureSet
from turnwise.engine.sdm.spoken.corpus_statistics import CorpusStatistics, DialogCounts
from turnwise.engine.sdm.spoken.model import SpokenModel, TrackedTurn
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Dialog

# These bound a fit's time and memory, however large the project.
MAX_DIALOGS, MAX_TURNS, MAX_ROWS = 3_000, 200, 300_000
# This many are read even after the deadline.
MIN_DIALOGS = 20


@dataclass(frozen=True)
class SpokenTracker:
    """Tracks the state of a spoken dialog."""

    model: SpokenModel
    statistics: CorpusStatistics

    @classmethod
    def fit(
        cls, dialogs: Sequence[Dialog], lexicon: Lexicon, *, deadline: float = math.inf, seed: int = 0
    ) -> "SpokenTracker":
        """Learn from the spoken ones among `dialogs`, which `lexicon` has counted. They may have no labels."""
        spoken = [dialog for dialog in dialogs if is_spoken(dialog) and dialog.has_labels]
        random.Random(seed).shuffle(spoken)
        sample = sorted(spoken, key=_has_states, reverse=True)[:MAX_DIALOGS]
        corpus, statistics = training_corpus(sample, lexicon, FeatureSet(), deadline=(time.monotonic() + deadline) / 2)
        return cls(SpokenModel.fit(corpus, deadline=deadline), statistics)

    def track(self, dialog: Dialog, lexicon: Lexicon, *, follow_labels: bool) -> list[TrackedTurn]:
        """Each turn's beliefs, from the user's turns up to it and the system's before it.

        With `follow_labels`, earlier turns' labeled states count too.
        """
        builder = CorpusBuilder(FeatureSet())
        builder.add(dialog, lexicon, self.statistics, admit_labels=follow_labels)
        return next(self.model.track(builder.build(), follow_labels=follow_labels))

    def to_json(self) -> dict[str, Any]:
        return {**vars(self.model), "background": self.statistics.to_json()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "SpokenTracker":
        return cls(
            SpokenModel(document["field"], document["transitions"]), CorpusStatistics.from_json(document["background"])
        )


def _has_states(dialog: Dialog) -> bool:
    return any(turn.state is not None for turn in dialog.turns)


def training_corpus(
    dialogs: Sequence[Dialog], lexicon: Lexicon, feature_set: FeatureSet, *, deadline: float = math.inf
) -> tuple[Corpus, CorpusStatistics]:
    """The dialogs as a corpus. Each is read with the statistics of the others alone, as a new dialog will be."""
    started = time.monotonic()
    tallies: list[DialogCounts] = []
    for dialog in dialogs:
        if len(tallies) >= MIN_DIALOGS and time.monotonic() > started + (deadline - started) / 4:
            break
        tallies.append(DialogCounts.of(replace(dialog, turns=dialog.turns[:MAX_TURNS]), lexicon))
    statistics, builder = CorpusStatistics.gather(dialogs, tallies), CorpusBuilder(feature_set)
    for count, (dialog, tally) in enumerate(zip(dialogs, tallies, strict=False)):
        if builder.rows > MAX_ROWS or (count >= MIN_DIALOGS and time.monotonic() > deadline):
            break
        if _has_states(dialog):
            opening = replace(dialog, turns=dialog.turns[:MAX_TURNS])
            builder.add(opening, lexicon.without(dialog), statistics.without(tally))
    return builder.build(), statistics
