"""Making the report: one pass over a project's dialogs, with a classifier that is fitted to its dialog labels.

The classifier reads words alone, so the report needs neither training nor a download, and it is the same everywhere.
"""

import heapq
import random
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import tee
from typing import Any

import msgspec
import numpy as np

from turnwise.engine.classifiers.dialog_labels import MAX_LABELED, MAX_NEIGHBOURS, Guess, guess_labels
from turnwise.engine.report.periods import choose_period, day_of
from turnwise.engine.report.shares import ShareEstimator
from turnwise.engine.text.typed.finder import typed_spans
from turnwise.engine.text.typed.vocabulary import is_name, standing
from turnwise.engine.text.words import words
from turnwise.storage.db.store import Store
from turnwise.storage.records import Dialog

EXAMPLES, UNFITTING_EXAMPLES = 3, 10
# A dialog is listed as fitting no value only if that is at least this likely.
LEAST_NOVELTY = 0.25
# An example is the customer's opening, up to the message with which it reaches this many words.
OPENING_WORDS, OPENING_TURNS, EXAMPLE_CHARACTERS = 9, 6, 240
PERSONAL_KINDS = {"email", "address", "phone", "digits", "code", "name", "date"}
DIALOGS_A_REPORT = 200


@dataclass(frozen=True)
class Example:
    """A dialog's id, and what the customer began with, without the personal details that were recognised."""

    dialog: str
    text: str


@dataclass(frozen=True)
class ValueShare:
    """One value of a dialog label. `trend` has its share in each of the report's periods."""

    share: float
    low: float
    high: float
    labeled: int
    trend: tuple[float, ...]
    examples: tuple[Example, ...]


@dataclass(frozen=True)
class LabelSummary:
    """What a label's shares rest on, and the unlabeled dialogs that seem to fit none of its values."""

    labeled: int
    sampled: int  # of those, how many were drawn at random, and so correct the shares
    unfitting: tuple[Example, ...]


@dataclass(frozen=True)
class Report:
    """What customers ask. Values come with the largest share first."""

    dialogs: int
    labels: dict[str, dict[str, ValueShare]]
    summaries: dict[str, LabelSummary]
    period: str  # day, week, month or year
    periods: dict[str, int]  # the number of dialogs in each that has any, by its first day; none with fewer than two

    def document(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])


def make_report(store: Store, progress: Callable[[float], None] = lambda _: None) -> Report:
    """The report on one snapshot of the dialogs. Those from the chat tester are not customers', and are left out."""
    with store.snapshot():
        ontology, drawn, total = store.model_ontology(), store.queue.randomly_drawn(), store.dialogs.totals().dialogs

        def read(**choice: Any) -> Iterable[Dialog]:
            dialogs = (dialog for dialog in store.dialogs.iterate(**choice) if dialog.origin != "chat")
            return map(ontology.names.kept.dialog, dialogs)

        declared = {name: values for name, values in ontology.schema.labels.items() if values}
        tallies = {name: _Tally(name, list(values)) for name, values in declared.items()}
        known = _training_sample(read(splits=("train",))) if declared else []
        dialogs, copies = tee(read())
        by_day, count = defaultdict[date, int](int), 0
        for count, (dialog, guesses) in enumerate(zip(dialogs, guess_labels(known, copies, declared), strict=True), 1):
            if day := day_of(dialog):
                by_day[day] += 1
            for name, tally in tallies.items():
                tally.add(dialog, guesses[name], day, is_random=dialog.id in drawn)
            if not count % DIALOGS_A_REPORT:
                progress(count / total)

    period, start_of = choose_period(by_day)
    periods = defaultdict[date, list[date]](list)
    for day in sorted(by_day):
        periods[start_of(day)].append(day)
    shown = periods if len(periods) > 1 else {}
    return Report(
        count,
        {name: tally.values(shown.values()) for name, tally in tallies.items()},
        {name: tally.summary() for name, tally in tallies.items()},
        period,
        {start.isoformat(): sum(map(by_day.__getitem__, days)) for start, days in shown.items()},
    )


def _training_sample(dialogs: Iterable[Dialog]) -> list[Dialog]:
    """As many dialogs as the classifier uses: those with checked labels, with bulk labels, and with none."""
    rng, kept = random.Random(0), defaultdict[int, list[tuple[float, str, Dialog]]](list)
    for dialog in dialogs:
        kind = 2 if dialog.checked_labels else 1 if dialog.labels else 0
        _keep_best(kept[kind], (rng.random(), dialog.id, dialog), MAX_LABELED if kind else MAX_NEIGHBOURS)
    return [dialog for heap in kept.values() for _, _, dialog in heap]


def _keep_best(heap: list[tuple[float, str, Dialog]], entry: tuple[float, str, Dialog], most: int) -> None:
    (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, entry)


class _Tally:
    """The sums and the best examples of one label, as its dialogs go by."""

    def __init__(self, name: str, values: Sequence[str]) -> None:
        self._name, self._values = name, values
        self._estimator = ShareEstimator(len(values))
        self._days = defaultdict[date, np.ndarray](lambda: np.zeros((2, len(values))))  # labels, and guesses
        self._typical: list[list[tuple[float, str, Dialog]]] = [[] for _ in values]
        self._novel: list[tuple[float, str, Dialog]] = []

    def add(self, dialog: Dialog, guess: Guess, day: date | None, *, is_random: bool) -> None:
        """A label that was accepted in bulk has taught the classifier, and here its dialog counts as unlabeled."""
        odds = np.array([guess.odds[value] for value in self._values])
        if (label := dialog.checked_labels.get(self._name)) is None:
            value, counted = int(odds.argmax()), odds
            self._estimator.add_unlabeled(odds)
            if guess.novelty >= LEAST_NOVELTY:
                _keep_best(self._novel, (guess.novelty, dialog.id, dialog), 3 * UNFITTING_EXAMPLES)
        else:
            value = self._values.index(label)
            counted = np.eye(1, len(odds), value)[0]
            self._estimator.add_labeled(value, odds, is_random=is_random)
        if label is not None or odds[value] > 0.5:
            _keep_best(self._typical[value], (odds[value] + (label is not None), dialog.id, dialog), 3 * EXAMPLES)
        if day:
            self._days[day][int(label is None)] += counted

    def values(self, periods: Collection[Sequence[date]]) -> dict[str, ValueShare]:
        share, low, high = (each.tolist() for each in self._estimator.shares())
        trends = np.reshape([self._shares_in(days) for days in periods], (len(periods), len(self._values))).T.tolist()
        labeled = self._estimator.labeled
        return {
            self._values[i]: ValueShare(
                share[i], low[i], high[i], int(labeled[i]), tuple(trends[i]), _examples(self._typical[i], EXAMPLES)
            )
            for i in sorted(range(len(share)), key=lambda i: -share[i])
        }

    def summary(self) -> LabelSummary:
        estimator = self._estimator
        return LabelSummary(int(estimator.labeled.sum()), estimator.sampled, _examples(self._novel, UNFITTING_EXAMPLES))

    def _shares_in(self, days: Sequence[date]) -> np.ndarray:
        """The shares in one period. Too few labels fall in it, so its guesses get the correction of the whole."""
        labeled, guessed = np.sum([self._days[day] for day in days], axis=0)
        corrected = guessed * self._estimator.corrected() / np.maximum(self._estimator.guessed, 1e-9)
        counts = labeled + guessed.sum() * corrected / (corrected.sum() or 1)
        return np.asarray(counts / (counts.sum() or 1))


def _examples(ranked: Iterable[tuple[float, str, Dialog]], most: int) -> tuple[Example, ...]:
    """The best dialogs whose openings differ."""
    by_text: dict[str, Example] = {}
    for _, id, dialog in sorted(ranked, reverse=True):
        if text := _opening(dialog):
            by_text.setdefault(text.casefold(), Example(id, text))
    return tuple(by_text.values())[:most]


def _opening(dialog: Dialog) -> str:
    said: list[str] = []
    for turn in dialog.turns[:OPENING_TURNS]:
        if turn.user.strip() and len(words(" ".join(said))) < OPENING_WORDS:
            said.append(_masked(" ".join(turn.user[: 2 * EXAMPLE_CHARACTERS].split())))
    text = " / ".join(said)
    return text if len(text) <= EXAMPLE_CHARACTERS else f"{text[:EXAMPLE_CHARACTERS]}…"


def _masked(text: str) -> str:
    """The text with a placeholder for whatever may be a personal detail, since a report gets passed around."""
    for span in reversed(typed_spans(text)):
        if span.kind in PERSONAL_KINDS:
            text = f"{text[: span.start]}[{span.kind}]{text[span.end :]}"
    # A name that is also a common word, such as Mark, shows only by its capital.
    return re.sub(r"\w+", lambda word: "[name]" if _is_capitalised_name(word[0]) else word[0], text)


def _is_capitalised_name(word: str) -> bool:
    return word.istitle() and is_name(word.casefold()) and standing(word.casefold()) != "function"
