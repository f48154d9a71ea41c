"""The labels of whole dialogs, such as the reason for each: a probability for every value.

Two ridge regressions score a label's values, and the labels show how far each counts.

- One reads what a dialog is about. It first moves each dialog toward its nearest neighbours, labeled or not, so one
  example of a value speaks for the whole cluster around it. That suits a reason.
- The other reads the user's own phrases and the ending, which suits an outcome or a sentiment.

A value's name and description count as one more example of it, so a value with no labels is found too.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from turnwise.engine.classifiers import terms
from turnwise.engine.classifiers.novelty import Examples, Novelty
from turnwise.engine.classifiers.regression import (
    Embed,
    Odds,
    Points,
    Solution,
    calibrate,
    nearest,
    no_vectors,
    read_model,
    unit,
    write_model,
)
from turnwise.engine.classifiers.terms import Views, Vocabulary
from turnwise.storage.records import Dialog, Turn

# Each label's values, with their descriptions.
Declared = Mapping[str, Mapping[str, str]]

MIN_LABELED, MAX_LABELED, MAX_NEIGHBOURS = 200, 3_000, 1_500  # dialogs
MAX_VALUES = 300  # of one label
FEW_LABELS = 3
# Words are read from the first and last turns, and vectors are made of fewer, which cost far more.
WORD_TURNS, VECTOR_TURNS, ENDING_TURNS = 40, 6, 2
VECTOR_CHARACTERS = 500  # of one message
FULL_LENGTH = 60  # characters; a shorter message, such as a greeting, counts for less in its dialog's vector
# A dialog has one neighbour for so many dialogs that could be one, up to a limit. They make up this much of it.
DIALOGS_PER_NEIGHBOUR, NEAREST, PULL = 60, 10, 0.8
RIDGE, BULK_RIDGE = 0.3, 2.0
# The weights of the two scores before any label, and how firmly each is held.
PRIOR, L2 = (10.0, 4.0), (0.1, 0.1)
BATCH = 1_000


class Guess(NamedTuple):
    """What the classifier makes of one label of a dialog."""

    odds: Odds  # over all the known values, given that it is one of them
    novelty: float  # the probability that it is none of them


Guesses = Mapping[str, Guess]  # by label


def guess_labels(
    known: Sequence[Dialog], dialogs: Iterable[Dialog], declared: Declared, embed: Embed = no_vectors
) -> Iterator[Guesses]:
    """Guesses for each of `dialogs`, from the labels and the text of the `known` ones, which may be unlabeled.

    A dialog that is among those, by its id, gets the guesses of a fit without its labels.
    """
    model, held_out = LabelClassifier.fit(known, declared, embed) or (None, {})
    remaining = iter(dialogs)
    while batch := list(islice(remaining, BATCH)):
        guessed = model.guess(batch, embed) if model else [{} for _ in batch]
        yield from ({**own, **held_out.get(dialog.id, {})} for dialog, own in zip(batch, guessed, strict=True))


def vector_texts(dialog: Dialog) -> list[str]:
    """The messages whose vectors make up that of the dialog's subject."""
    messages = (text for turn in dialog.turns[:VECTOR_TURNS] for text in (turn.user, turn.system))
    return [text[:VECTOR_CHARACTERS] for text in messages if text.strip()]


def _ending_texts(dialog: Dialog) -> list[str]:
    messages = (text for turn in dialog.turns[-ENDING_TURNS:] for text in (turn.user, turn.system))
    return [text[-VECTOR_CHARACTERS:] for text in messages if text.strip()]


def _pooled(messages: Sequence[Sequence[str]], embed: Embed) -> np.ndarray:
    """One unit vector for each list of messages."""
    texts = [text for own in messages for text in own]
    weights = np.array([min(len(text), FULL_LENGTH) for text in texts], np.float32)
    sums = sparse.csr_array(
        (weights, np.arange(len(texts)), np.cumsum([0, *map(len, messages)])), (len(messages), len(texts))
    )
    return unit(sums @ embed(texts))


def _read(dialog: Dialog) -> Sequence[Turn]:
    turns, half = dialog.turns, WORD_TURNS // 2
    return turns if len(turns) <= WORD_TURNS else (*turns[:half], *turns[-half:])


def _subject_views(dialog: Dialog) -> Views:
    messages = (text for turn in _read(dialog) for text in (turn.user, turn.system))
    return [(1.0, terms.stems(" ".join(messages)))]


def _manner_views(dialog: Dialog) -> Views:
    said = " ".join(turn.user for turn in _read(dialog))
    return [(0.7, terms.phrases(said, "user: ")), (0.7, terms.phrases(" ".join(_ending_texts(dialog)), "end: "))]


@dataclass(frozen=True)
class _Space:
    """Places dialogs as points, once by their subject and once by their manner."""

    vocabulary: Vocabulary
    centre: np.ndarray  # of the dialogs' vectors: what they all share, such as the agents' stock phrases
    neighbours: Points

    @classmethod
    def fit(
        cls, examples: Sequence[Dialog], names: Sequence[Dialog], neighbours: Sequence[Dialog], embed: Embed
    ) -> "_Space":
        examples = [*examples, *names]
        subjects = map(_subject_views, {id(dialog): dialog for dialog in (*examples, *neighbours)}.values())
        # Each kind of view has terms of its own, so the manner's need not be counted in the unlabeled dialogs.
        vocabulary = Vocabulary.fit([*subjects, *map(_manner_views, examples)], power=1.0, targets=len(names))
        vectors = _pooled([*map(vector_texts, neighbours)], embed)
        centre = vectors.sum(axis=0) / (len(vectors) + 5)
        points = Points(vocabulary.matrix([*map(_subject_views, neighbours)]), unit(vectors - centre))
        return cls(vocabulary, centre, points)

    def subjects(self, dialogs: Sequence[Dialog], embed: Embed, *, are_names: bool = False) -> Points:
        vectors = _pooled([*map(vector_texts, dialogs)], embed)
        centre = vectors.sum(axis=0) / (len(vectors) + 1) if are_names else self.centre
        return self._smoothed(Points(self.vocabulary.matrix([*map(_subject_views, dialogs)]), unit(vectors - centre)))

    def manners(self, dialogs: Sequence[Dialog], embed: Embed) -> Points:
        vectors = _pooled([*map(_ending_texts, dialogs)], embed)
        return Points(self.vocabulary.matrix([*map(_manner_views, dialogs)]), 0.7 * vectors)

    def _smoothed(self, points: Points) -> Points:
        """Each point moved toward its nearest neighbours. Words and vectors together have length 1 at most."""
        others, scale = self.neighbours, np.float32(0.5**0.5 if self.centre.size else 1.0)
        if not (count := min(NEAREST, len(others.vectors) // DIALOGS_PER_NEIGHBOUR)):
            return Points(scale * points.terms, scale * points.vectors)
        pull = PULL * nearest(scale**2 * points.overlaps(others), count)
        return Points(
            scale * ((1 - PULL) * points.terms + pull @ others.terms),
            scale * ((1 - PULL) * points.vectors + pull @ others.vectors),
        )


@dataclass(frozen=True)
class _Label:
    """The classifier of one label."""

    values: Sequence[str]
    counts: np.ndarray  # [values]: how many dialogs have each
    subject: np.ndarray  # [terms + width, values]
    manner: np.ndarray
    calibration: np.ndarray
    novelty: Novelty

    def guess(self, subjects: Points, manners: Points) -> list[Guess]:
        scores = np.dstack([subjects @ self.subject, manners @ self.manner])
        return self.guesses(scores, self.novelty.odds(subjects.terms, scores[:, :, 0]))

    def guesses(self, scores: np.ndarray, novelty: np.ndarray) -> list[Guess]:
        """From the subject's and the manner's scores, [dialogs, values, 2]."""
        odds = softmax(scores @ self.calibration, axis=1).tolist()
        return list(map(Guess, (dict(zip(self.values, row, strict=True)) for row in odds), novelty.tolist()))


def _known_values(examples: Sequence[Dialog], declared: Declared) -> Declared:
    """Each label's commonest values, declared or used, with their descriptions. A label with none is left out."""
    used = Counter(pair for each in examples for pair in (each.labels or {}).items())
    pairs = {*used, *((name, value) for name in declared for value in declared[name])}
    known: dict[str, dict[str, str]] = {}
    for name, value in sorted(pairs, key=lambda pair: (pair[0], -used[pair], pair[1])):
        if len(known.setdefault(name, {})) < MAX_VALUES:
            known[name][value] = declared.get(name, {}).get(value, "")
    return {name: dict(sorted(values.items())) for name, values in known.items()}


def _as_dialogs(described: Mapping[str, str]) -> list[Dialog]:
    """For each value, a dialog in which the user says its name and description."""
    return [Dialog("", (Turn(terms.described(value, text), ""),)) for value, text in described.items()]


def _fit_label(
    name: str, described: Mapping[str, str], dialogs: Sequence[Dialog], space: _Space, embed: Embed
) -> tuple[_Label, list[Guess]]:
    """One label's classifier, from dialogs that all have the label, and out-of-fold guesses for those."""
    values, size = list(described), len(dialogs)
    names = _as_dialogs(described)
    truth = np.array([*(values.index((dialog.labels or {})[name]) for dialog in dialogs), *range(len(values))])
    wanted = np.eye(len(values), dtype=np.float32)[truth]
    checked = np.flatnonzero([name in dialog.checked_labels for dialog in dialogs])
    ridge = np.repeat([BULK_RIDGE, RIDGE], [size, len(values)])
    ridge[checked] = RIDGE

    own, named = space.subjects(dialogs, embed), space.subjects(names, embed, are_names=True)
    subjects = Points(sparse.vstack([own.terms, named.terms], format="csr"), np.vstack([own.vectors, named.vectors]))
    manners = space.manners([*dialogs, *names], embed)
    by_subject, by_manner = (Solution(points.overlaps(points), wanted, ridge) for points in (subjects, manners))
    scores = np.dstack([each.held_out(np.arange(len(truth))) for each in (by_subject, by_manner)])
    calibration = calibrate(scores[checked], truth[checked], PRIOR, L2)
    said = space.vocabulary.matrix([*map(_subject_views, (*dialogs, *names))])
    examples = Examples(said, subjects.terms, truth, scores[:, :, 0], by_subject.held_out(truth))
    counts = wanted[:size].sum(axis=0)
    novelty, held_out = Novelty.fit(examples, checked, counts)
    weights = subjects.weights(by_subject.alpha), manners.weights(by_manner.alpha)
    label = _Label(values, counts, *weights, calibration, novelty)
    return label, label.guesses(scores[:size], held_out[:size])


@dataclass(frozen=True)
class LabelClassifier:
    """A fitted classifier of whole dialogs."""

    space: _Space
    labels: Mapping[str, _Label]

    @classmethod
    def fit(
        cls, dialogs: Sequence[Dialog], declared: Declared, embed: Embed = no_vectors, *, most: int = MAX_LABELED
    ) -> tuple["LabelClassifier", dict[str, dict[str, Guess]]] | None:
        """The classifier, and out-of-fold guesses for the labels that it learned from, by dialog id.

        It learns from at `most` so many. Dialogs without labels serve as neighbours. Labels that were accepted in
        bulk train it, and take no part in its calibration. It is None if no label has a value.
        """
        shuffled = random.Random(0).sample(dialogs, len(dialogs))
        examples = sorted((each for each in shuffled if each.labels), key=lambda each: not each.checked_labels)
        if not (described := _known_values(examples, declared)):
            return None
        # Each label costs a fit, so with many labels each has fewer examples.
        del examples[max(MIN_LABELED, min(most, MAX_LABELED) * FEW_LABELS // max(FEW_LABELS, len(described))) :]
        names = [dialog for values in described.values() for dialog in _as_dialogs(values)]
        space = _Space.fit(examples, names, shuffled[:MAX_NEIGHBOURS], embed)
        labels, held_out = {}, dict[str, dict[str, Guess]]()
        for name, values in described.items():
            own = [dialog for dialog in examples if (dialog.labels or {}).get(name) in values]
            labels[name], guesses = _fit_label(name, values, own, space, embed)
            for dialog, guess in zip(own, guesses, strict=True):
                held_out.setdefault(dialog.id, {})[name] = guess
        return cls(space, labels), held_out

    def guess(self, dialogs: Sequence[Dialog], embed: Embed = no_vectors) -> list[Guesses]:
        subjects, manners = self.space.subjects(dialogs, embed), self.space.manners(dialogs, embed)
        by_label = [label.guess(subjects, manners) for label in self.labels.values()]
        return [dict(zip(self.labels, guesses, strict=True)) for guesses in zip(*by_label, strict=True)]

    def save(self, file: Path) -> None:
        space = self.space
        parts = {"space": {"centre": space.centre, **vars(space.vocabulary), **space.neighbours.arrays()}}
        for number, label in enumerate(self.labels.values()):
            parts[str(number)] = {key: array for key, array in vars(label).items() if isinstance(array, np.ndarray)}
            parts[f"novelty {number}"] = vars(label.novelty)
        write_model(file, {name: label.values for name, label in self.labels.items()}, parts)

    @classmethod
    def load(cls, file: Path) -> "LabelClassifier":
        values, parts = read_model(file)
        space = _Space(Vocabulary.of(parts["space"]), parts["space"]["centre"], Points.of(parts["space"]))
        labels = {
            name: _Label(values[name], **parts[str(number)], novelty=Novelty(**parts[f"novelty {number}"]))
            for number, name in enumerate(values)
        }
        return cls(space, labels)
