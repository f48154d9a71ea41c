"""Finding the values that an answer quotes, such as the price in an act that tells it.

A logistic regression gives each word a probability of being in a value of each slot, or of none. It learns from
wherever an answer has the values of its labeled acts. Slots are known by their bare names, which all domains share.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from turnwise.engine.classifiers.answers import Answer
from turnwise.engine.classifiers.regression import Points, fit_softmax, read_model, write_model
from turnwise.engine.classifiers.terms import Vocabulary
from turnwise.engine.text.words import is_punctuation
from turnwise.storage.records import Act, ActKey

MAX_SLOTS = 64
L2, ITERATIONS = 0.5, 40
# A value needs one word that is this likely. It extends over the words that are this likely beside its best one.
LEAST, EXTENDING = 0.1, 0.5


@dataclass(frozen=True)
class QuoteTagger:
    """A fitted tagger of the words of answers."""

    slots: Sequence[str]  # the first is "", for a word in no value
    verbs: Collection[str]  # those whose slots mostly come with a quoted value, unlike a request's
    vocabulary: Vocabulary
    weights: np.ndarray  # [terms + width, slots]

    @classmethod
    def fit(
        cls,
        answers: Sequence[Answer],
        acts: Sequence[Collection[Act]],
        vectors: np.ndarray | None = None,
        folds: np.ndarray | None = None,
    ) -> tuple["QuoteTagger", list[np.ndarray]] | None:
        """The tagger, or None if no answer quotes a value. `vectors` has a row for each word of each answer.

        Given each answer's fold, it also returns each one's odds from a fit without its fold, and the tagger is then
        the mean of those fits.
        """
        places = [
            {act: answer.find(act.value) for act in own if act.slot} for answer, own in zip(answers, acts, strict=True)
        ]
        quoted = [act for own in places for act, found in own.items() if found]
        if not quoted:
            return None
        slots = ["", *sorted(slot for slot, _ in Counter(act.slot for act in quoted).most_common(MAX_SLOTS))]
        uses, quotes = Counter(act.act for own in places for act in own), Counter(act.act for act in quoted)
        verbs = sorted(verb for verb in quotes if 3 * quotes[verb] >= uses[verb])
        truth = np.concatenate([_marks(answer, own, slots) for answer, own in zip(answers, places, strict=True)])
        rows = _rows(answers)
        vocabulary = Vocabulary.fit(rows, power=0.0, least=2)
        points = _points(vocabulary, rows, vectors)
        if folds is None:
            return cls(slots, verbs, vocabulary, fit_softmax(points, truth, len(slots), L2, ITERATIONS)), []
        by_word, odds, fits = (
            np.repeat(folds, [len(each.words) for each in answers]),
            np.zeros((len(rows), len(slots))),
            [],
        )
        for fold in np.unique(folds):
            kept = by_word != fold
            fits.append(fit_softmax(points[kept], truth[kept], len(slots), L2, ITERATIONS))
            odds[~kept] = softmax(points[~kept] @ fits[-1], axis=1)
        return cls(slots, verbs, vocabulary, np.mean(fits, axis=0)), _by_answer(odds, answers)

    def odds(self, answers: Sequence[Answer], vectors: np.ndarray | None = None) -> list[np.ndarray]:
        """For each answer, [words, slots]."""
        return _by_answer(softmax(_points(self.vocabulary, _rows(answers), vectors) @ self.weights, axis=1), answers)

    def column(self, act: ActKey) -> int:
        """Where the odds are for the act's value, or 0 if it takes none."""
        return self.slots.index(act.slot) if act.act in self.verbs and act.slot in self.slots else 0

    def with_values(self, acts: Iterable[Act], answer: Answer) -> tuple[Act, ...]:
        """The acts, each with the words of the answer that are likeliest to be its value, if any are likely."""
        [odds] = self.odds([answer])
        return tuple(
            replace(act, value=_best_quote(odds[:, column], answer)) if (column := self.column(act.key)) else act
            for act in acts
        )

    def save(self, file: Path) -> None:
        write_model(file, [self.slots, self.verbs], {"model": {"weights": self.weights, **vars(self.vocabulary)}})

    @classmethod
    def load(cls, file: Path) -> "QuoteTagger":
        (slots, verbs), parts = read_model(file)
        return cls(slots, verbs, Vocabulary.of(parts["model"]), parts["model"]["weights"])


def _rows(answers: Sequence[Answer]) -> list[list[tuple[float, list[str]]]]:
    """Each word's view, weighed so that every feature counts 1."""
    return [[(len(features) ** 0.5, features)] for answer in answers for features in answer.word_features()]


def _points(vocabulary: Vocabulary, rows: list[list[tuple[float, list[str]]]], vectors: np.ndarray | None) -> Points:
    return Points(vocabulary.matrix(rows), np.zeros((len(rows), 0), np.float32) if vectors is None else vectors)


def _marks(answer: Answer, places: Mapping[Act, Sequence[range]], slots: Sequence[str]) -> np.ndarray:
    """Each word's slot. A value inside a longer one, such as a type in a name, gives way to it."""
    marks = np.zeros(len(answer.words), int)
    for act in sorted(places, key=lambda act: len(act.value)):
        for place in places[act] if act.slot in slots else ():
            marks[place] = slots.index(act.slot)
    return marks


def _by_answer(rows: np.ndarray, answers: Sequence[Answer]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(answer.words) for answer in answers]))[:-1]


def _best_quote(odds: np.ndarray, answer: Answer) -> str:
    """The run of likely words around the likeliest one, without punctuation at its ends."""
    is_word = np.array([not is_punctuation(word.text) for word in answer.words])
    if (odds * is_word).max(initial=0) < LEAST:
        return ""
    best = int((odds * is_word).argmax())
    likely = odds > EXTENDING * odds[best]
    runs = np.cumsum(~likely)
    inside = np.flatnonzero((runs == runs[best]) & likely & is_word)
    return answer.text[answer.words[inside[0]].start : answer.words[inside[-1]].end]
