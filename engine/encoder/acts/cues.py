"""What an answer's wording suggests of an act's parts: one kernel ridge regression on answers, and one on sentences.

A sentence makes fewer acts than an answer, so it teaches more clearly. But labels do not say which sentence made an
act. One with a quoted value goes to that value's sentence. Any other is at first shared among all the sentences, and
then moved to those that a fit without its dialog finds likeliest.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import softmax

from turnwise.engine.classifiers import terms
from turnwise.engine.classifiers.regression import Points, Solution, unit
from turnwise.engine.classifiers.terms import Views, Vocabulary
from turnwise.engine.encoder.acts.reading import ReadTurn
from turnwise.storage.records import ActKey

RIDGE, SQUARE, CONSTANT = 0.5, 0.3, 0.05
VECTOR_WEIGHT = 0.7
ROUNDS, SHARPNESS = 2, 10.0

# Each sample's views, and its vector.
Samples = tuple[Sequence[Views], np.ndarray]


@lru_cache(maxsize=8_192)
def parts_of(act: ActKey, shared: bool, quotes: bool) -> tuple[str, ...]:
    """An act's targets: without its domain if that is `shared`, its verb, its object, both, and the whole act."""
    home = "*" if shared else act.domain
    return (
        f"shared\t{home}\t{act.act}\t{act.slot}",
        f"verb\t{home}\t{act.act}\t{bool(act.slot)}",
        f"object\t{act.slot or act.act}\t{quotes}",
        f"phrase\t{act.act}\t{act.slot}",
        f"whole\t{act.domain}\t{act.act}\t{act.slot}",
    )


@dataclass(frozen=True)
class KernelRidge:
    """A ridge regression with a quadratic kernel, whose square adds pairs of terms."""

    vocabulary: Vocabulary
    centre: np.ndarray
    points: Points
    alpha: np.ndarray  # [points, targets]

    @classmethod
    def solve(cls, samples: Samples, wanted: np.ndarray) -> tuple["KernelRidge", Solution]:
        vocabulary, centre = Vocabulary.fit(samples[0], power=0.5), samples[1].mean(axis=0)
        points = _points(vocabulary, centre, samples)
        solution = Solution(_kernel(points, points), wanted, RIDGE)
        return cls(vocabulary, centre, points, solution.alpha), solution

    def scores(self, samples: Samples) -> np.ndarray:
        return np.asarray(_kernel(_points(self.vocabulary, self.centre, samples), self.points) @ self.alpha)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"centre": self.centre, "alpha": self.alpha, **vars(self.vocabulary), **self.points.arrays()}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "KernelRidge":
        return cls(Vocabulary.of(arrays), arrays["centre"], Points.of(arrays), arrays["alpha"])


def _points(vocabulary: Vocabulary, centre: np.ndarray, samples: Samples) -> Points:
    return Points(vocabulary.matrix(samples[0]), VECTOR_WEIGHT * unit(samples[1] - centre))


def _kernel(first: Points, second: Points) -> np.ndarray:
    overlaps = first.overlaps(second)
    return overlaps * (1 + SQUARE * overlaps) + CONSTANT


def answer_samples(turns: Sequence[ReadTurn]) -> Samples:
    views = [[(1.0, set().union(*each.answer.bags)), (0.3, terms.phrases(each.user.text, "user: "))] for each in turns]
    return views, np.array([each.pooled(range(len(each.answer.words))) for each in turns])


def sentence_samples(turns: Sequence[ReadTurn]) -> Samples:
    views: list[Views] = []
    for each in turns:
        around = {f"answer: {term}" for bag in each.answer.bags for term in bag}
        views += [[(1.0, bag), (0.25, around)] for bag in each.answer.bags]
    return views, np.array([each.pooled(sentence) for each in turns for sentence in each.answer.sentences])


def by_turn(rows: np.ndarray, turns: Sequence[ReadTurn]) -> list[np.ndarray]:
    """Rows for sentences, as a view of each turn's own."""
    return np.split(rows, np.cumsum([len(each.answer.sentences) for each in turns]))[:-1]


def fit_answers(
    turns: Sequence[ReadTurn], groups: np.ndarray, columns: Mapping[ActKey, Collection[int]], width: int
) -> tuple[KernelRidge, np.ndarray]:
    """The regression, and its out-of-fold scores. `columns` are each act's targets, of which there are `width`."""
    wanted = np.zeros((len(turns), width), np.float32)
    for row, each in zip(wanted, turns, strict=True):
        row[[column for act in each.acts for column in columns.get(act, ())]] = 1
    model, solution = KernelRidge.solve(answer_samples(turns), wanted)
    return model, solution.held_out(groups)


def fit_sentences(
    turns: Sequence[ReadTurn], groups: np.ndarray, columns: Mapping[ActKey, Sequence[int]], width: int
) -> tuple[KernelRidge, list[np.ndarray]]:
    """The same for sentences, with each turn's scores as [sentences, targets]."""
    groups = np.repeat(groups, [len(each.answer.sentences) for each in turns])
    places = [
        [(list(columns[act.key]), _sentence_of(act.value, each)) for act in each.turn.acts or () if act.key in columns]
        for each in turns
    ]

    def assigned(scores: np.ndarray) -> np.ndarray:
        wanted = np.zeros_like(scores)
        for own, rows, scored in zip(places, by_turn(wanted, turns), by_turn(scores, turns), strict=True):
            for targets, sentence in own:
                # An act's first two targets, which leave out its domain, choose its sentence.
                shares = softmax(SHARPNESS * scored[:, targets[:2]].sum(axis=1)) if sentence is None else sentence
                rows[:, targets] = np.maximum(rows[:, targets], shares[:, None])
        return wanted

    model, solution = KernelRidge.solve(sentence_samples(turns), assigned(np.zeros((len(groups), width), np.float32)))
    for _ in range(ROUNDS):
        solution.aim_at(assigned(solution.held_out(groups)))
    model = KernelRidge(model.vocabulary, model.centre, model.points, solution.alpha)
    return model, by_turn(solution.held_out(groups), turns)


def _sentence_of(value: str, turn: ReadTurn) -> np.ndarray | None:
    """1 for the sentence that first quotes the value and 0 for the others, or None if none does."""
    places = turn.answer.find(value)
    return np.array([places[0].start in each for each in turn.answer.sentences], np.float32) if places else None
