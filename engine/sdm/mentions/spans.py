"""Finding stretches of text that look like a value of an open slot, though no such value is known.

Three kinds of logistic regression score each word: whether a value starts there, whether one ends there, and for each
slot name whether the word is inside one. They learn from wherever a dialog's labeled values occur in its text.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, repeat
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from turnwise.engine.crf.belief_propagation import Floats
from turnwise.engine.text.typed.finder import readings
from turnwise.engine.text.typed.reading import Passage as Text
from turnwise.engine.text.words import is_punctuation, words
from turnwise.storage.records import fold

FOLDS = 3
MAX_NAMES = 64
MAX_SPAN_WORDS = 14  # Chinese counts characters
MAX_TRAINING_WORDS = 50_000
MIN_SPAN_SCORE = 0.02
PER_NAME = 3
_DIGITS = re.compile(r"\d+")


class Span(NamedTuple):
    """The words from `first` up to `stop`, which look like a value of the slots of some name."""

    first: int
    stop: int
    name: str
    span_score: float
    literal: bool  # whether such slots are labeled in the text's own spelling


class Passage(NamedTuple):
    """One dialog's messages in order, window by window, and the values that its open slots took, by slot name."""

    texts: Sequence[str]
    values: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class SpanFinder:
    """Finds spans that look like values of the open slots."""

    names: Sequence[str]
    literal: Sequence[bool]  # [names]
    terms: Sequence[str]
    weights: Floats  # [terms, 2 + names]: start, end, then inside

    @classmethod
    def fit(cls, passages: Sequence[Passage]) -> tuple["SpanFinder", list["SpanFinder"]]:
        """The finder, and for each passage one that has not seen it."""
        frequent = Counter(name for passage in passages for name in passage.values)
        names = [name for name, _ in frequent.most_common(MAX_NAMES)]
        rows: list[list[str]] = []
        marks = []
        owners: list[int] = []
        for index, passage in enumerate(passages):
            if names and len(rows) < MAX_TRAINING_WORDS:
                for position, text in enumerate(passage.texts):
                    rows += _describe(text, passage.texts[position - 1] if position else "")
                    marks.append(_mark(text, passage.values, names))
                owners += [index] * (len(rows) - len(owners))
        if not rows:
            empty = cls([], [], [], np.zeros((0, 2)))
            return empty, [empty] * len(passages)
        terms = [term for term, count in Counter(term for row in rows for term in row).items() if count > 1]
        matrix = _matrix(rows, {term: index for index, term in enumerate(terms)})
        truth, part = np.concatenate(marks), np.array(owners) % FOLDS
        literal = [_is_literal(name, passages) for name in names]
        folds = [_regress(matrix[part != out], truth[part != out]) for out in range(FOLDS)]
        partial = [cls(names, literal, terms, weights) for weights in folds]
        # The CRF is fitted to the folds' scores. Their mean has the same scale, which a fit to all the data has not.
        whole = cls(names, literal, terms, np.mean(folds, axis=0))
        return whole, [partial[index % FOLDS] for index in range(len(passages))]

    def find(self, text: str, before: str) -> Iterator[Span]:
        """The likeliest spans of `text`, which answers `before`."""
        if not self.names or not (rows := _describe(text, before)):
            return
        odds = expit(_matrix(rows, self._columns) @ self.weights)
        inside = np.vstack([np.zeros(len(self.names)), np.cumsum(odds[:, 2:], axis=0)])
        # A mark such as a currency sign can bound a value, but needs better evidence than a word.
        least = np.array([0.2 if is_punctuation(word.text) else MIN_SPAN_SCORE for word in words(text)])
        opens, closes = (np.flatnonzero(odds[:, side] > least) for side in (0, 1))
        gaps = closes - opens[:, None]
        starts, ends = np.nonzero((gaps >= 0) & (gaps < MAX_SPAN_WORDS))
        firsts, lasts = opens[starts], closes[ends]  # [spans]
        covered = np.minimum(firsts[:, None] + np.arange(MAX_SPAN_WORDS), lasts[:, None])  # [spans, words]
        mean = (inside[lasts + 1] - inside[firsts]) / (lasts + 1 - firsts)[:, None]
        whole = np.sqrt(odds[covered, 2:].min(axis=1) * mean)
        span_score = np.sqrt((odds[firsts, 0] * odds[lasts, 1])[:, None] * whole)  # [spans, names]
        for index in np.flatnonzero((span_score > 2 * MIN_SPAN_SCORE).any(axis=0)).tolist():
            for best in np.argsort(-span_score[:, index], kind="stable")[:PER_NAME].tolist():
                if (score := float(span_score[best, index])) > 2 * MIN_SPAN_SCORE:
                    yield Span(int(firsts[best]), int(lasts[best]) + 1, self.names[index], score, self.literal[index])

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}


def _is_literal(name: str, passages: Sequence[Passage]) -> bool:
    quoted = [
        any(fold(value) in text.casefold() for text in passage.texts)
        for passage in passages
        for value in passage.values.get(name, ())
    ]
    return sum(quoted) >= 0.97 * len(quoted)


def _describe(text: str, before: str) -> list[list[str]]:
    """The features of each word."""
    found = words(text)
    plain = ["^", "^", *(_DIGITS.sub("0", word.text) for word in found), "$", "$"]
    shape = ["^", "^", *(_shape(text[word.start : word.end]) for word in found), "$", "$"]
    asked = [f"asked {word.text}" for word in words(before)[-8:]]
    near = [f"near {word}" for word in plain]
    within: list[list[str]] = [[] for _ in found]
    for kind, first, stop, sure in readings(text):
        for index in range(first, stop):
            edges = f"phrase opens {index == first}", f"phrase closes {index == stop - 1}"
            within[index] += (f"in {kind}", *edges) if sure else (f"maybe {kind}",)
    sort = f"^^{Text(text, found, ()).sorts}$$"
    return [
        [
            "bias",
            *dict.fromkeys(within[i - 2]),
            *(f"-2 {plain[i - 2]}", f"-1 {plain[i - 1]}", f"0 {plain[i]}", f"1 {plain[i + 1]}", f"2 {plain[i + 2]}"),
            *(f"shape-1 {shape[i - 1]}", f"shape0 {shape[i]}", f"shape1 {shape[i + 1]}"),
            f"left {plain[i - 2]} {plain[i - 1]}",
            f"right {plain[i + 1]} {plain[i + 2]}",
            f"shapes {shape[i - 1]} {shape[i]} {shape[i + 1]}",
            f"after {plain[i - 1]} {shape[i]}",
            f"before {plain[i + 1]} {shape[i]}",
            *(f"sort0 {sort[i]}", f"sort-1 {sort[i - 1 : i + 1]}", f"sort1 {sort[i : i + 2]}"),
            *(f"ending {plain[i][-2:]}", f"tail {plain[i][-4:]}", f"head {plain[i][:4]}"),
            f"length {shape[i]} {min(len(found[i - 2].text), 12) if shape[i] == '0' else ''}",
            *near[max(2, i - 5) : i - 1],
            *(asked if shape[i] != "a" else ()),
        ]
        for i in range(2, len(found) + 2)
    ]


@lru_cache(maxsize=32_768)
def _shape(word: str) -> str:
    classes = "".join("0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in word[:12])
    return re.sub(r"(.)\1+", r"\1", classes)


def _mark(text: str, values: Mapping[str, Sequence[str]], names: Sequence[str]) -> np.ndarray:
    """The targets of each word: whether a value starts there, ends there, and covers it."""
    said = [word.text for word in words(text)]
    marks = np.zeros((len(said), 2 + len(names)), dtype=bool)
    for column, name in enumerate(names, start=2):
        for value in values.get(name, ()):
            wanted = [word.text for word in words(value)]
            for first in range(len(said) if wanted else 0):
                if said[first] == wanted[0] and said[first : first + len(wanted)] == wanted:
                    marks[first, 0] = marks[first + len(wanted) - 1, 1] = True
                    marks[first : first + len(wanted), column] = True
    return marks


def _matrix(rows: Sequence[Sequence[str]], columns: Mapping[str, int]) -> sparse.csr_array:
    found = np.array(list(map(columns.get, chain.from_iterable(rows), repeat(-1))), dtype=np.int32)
    indices = found[found >= 0]
    ends = np.append(0, np.cumsum(found >= 0))[[0, *accumulate(map(len, rows))]].astype(np.int32)
    return sparse.csr_array((np.ones(len(indices)), indices, ends), shape=(len(rows), len(columns)))


def _regress(matrix: sparse.csr_array, truth: np.ndarray) -> Floats:
    weights = np.zeros((matrix.shape[1], truth.shape[1]))
    for column, wanted in enumerate(truth.T):
        if wanted.any() and not wanted.all():
            model = LogisticRegression(solver="liblinear", dual=True, fit_intercept=False, tol=0.3, random_state=0)
            weights[:, column] = model.fit(matrix, wanted).coef_[0]
        else:
            weights[:1, column] = -8.0  # the first term is the bias
    return weights
