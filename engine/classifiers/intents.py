"""What the user means by a message: the probability of each intent, of which a message may have several or none.

A ridge regression scores the intents. An intent's name and description count as one more example of it, so one that is
only declared can be proposed too. A logistic function of an intent's score and of its lead over the others, fitted to
the out-of-fold scores, gives its probability.

A message's vector is first moved toward those of the nearest unlabeled messages, which evens out its accidents.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from turnwise.engine.classifiers import terms
from turnwise.engine.classifiers.regression import (
    Embed,
    Odds,
    Points,
    Solution,
    calibrate_yes_no,
    nearest,
    no_vectors,
    read_model,
    unit,
    write_model,
)
from turnwise.engine.classifiers.terms import Views, Vocabulary
from turnwise.storage.records import Dialog

MAX_INTENTS = 300  # the commonest
MAX_TURNS = 4_000
MAX_DIALOG_TURNS = 200
MAX_CHARACTERS = 2_000  # of a message that is learned from or embedded, half from each end
RIDGE, NAME_RIDGE = 0.5, 0.2
VECTOR_WEIGHT = 1.3
# A message has one neighbour for so many unlabeled messages, up to a limit.
MESSAGES_PER_NEIGHBOUR, NEAREST = 200, 5
SHARPNESS = 6.0
# The weights of a constant, an intent's score and its lead before any label, and how firmly each is held.
PRIOR, L2 = (-1.5, 2.0, 0.7), (1.0, 0.5, 4.0)


class UserTurn(NamedTuple):
    """A user's message with what came before it."""

    text: str
    prompt: str = ""  # the system's last message
    position: int | None = None
    last: tuple[str, ...] = ()  # the intents of the turn before
    earlier: frozenset[str] = frozenset()  # those of all the turns before

    def followed_by(self, text: str, prompt: str, intents: Iterable[str]) -> "UserTurn":
        """The next turn, once this one has these intents."""
        position, last = 0 if self.position is None else self.position + 1, tuple(intents)
        return UserTurn(text, clipped(prompt), position, last, self.earlier.union(last))


# Stands before a dialog's first turn.
START = UserTurn("")


def clipped(text: str) -> str:
    half = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]} {text[-half:]}"


def user_turns(dialog: Dialog, *, follow_labels: bool) -> list[UserTurn]:
    """The dialog's turns, each after the labeled intents of the turns before it, or after none."""
    turns, prompt, intents = [START], "", tuple[str, ...]()
    for turn in dialog.turns:
        turns.append(turns[-1].followed_by(turn.user, prompt, intents))
        prompt, intents = turn.system, (turn.intents or ()) if follow_labels else ()
    return turns[1:]


def _views(turn: UserTurn) -> Views:
    wording = [(0.63, terms.phrases(turn.text)), (0.77, terms.spellings(turn.text))]
    if turn.position is None:
        return wording
    words = terms.plain_words(turn.text)
    length = len(words)
    shape = ["always:", f"digits: {any(map(str.isdigit, turn.text))}"]
    return [
        *wording,
        (0.35, [*shape, *(f"words: {min(length, most)} of {most}" for most in (2, 4, 7))]),
        (0.3, [f"opens {size}: {word[:size]}" for word in words[:1] for size in (2, 4)]),
        (0.35, terms.phrases(turn.prompt, "prompt: ") if turn.prompt else ()),
        (0.3, [f"turn: {min(turn.position, 4)}", *(f"last: {intent}" for intent in turn.last)]),
        (0.3, [f"earlier: {intent}" for intent in turn.earlier]),
    ]


@dataclass(frozen=True)
class IntentClassifier:
    """A fitted classifier of users' messages."""

    intents: Sequence[str]
    vocabulary: Vocabulary
    neighbours: np.ndarray  # [unlabeled messages, width]
    weights: np.ndarray  # [terms + width, intents + 1]: the last column is for a message with no intent
    calibration: np.ndarray

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        declared: Mapping[str, str],
        embed: Embed = no_vectors,
        *,
        follow_labels: bool,
        unlabeled: Sequence[str] = (),
        most: int = MAX_TURNS,
    ) -> tuple["IntentClassifier", dict[str, dict[int, Odds]]] | None:
        """The classifier, and out-of-fold odds for the turns that it learned from, by dialog id and turn.

        `declared` holds intents with their descriptions. With `follow_labels`, it learns to use the intents of earlier
        turns. It learns from at `most` so many turns, and is None if there are no intents.
        """
        used = Counter(intent for dialog in dialogs for turn in dialog.turns for intent in turn.intents or ())
        if not (intents := sorted(sorted({*declared, *used}, key=lambda name: (-used[name], name))[:MAX_INTENTS])):
            return None
        places = _sample(dialogs, min(most, MAX_TURNS))
        read = {number: user_turns(dialogs[number], follow_labels=follow_labels) for number in dict(places)}
        turns = [turn._replace(text=clipped(turn.text)) for number, index in places for turn in [read[number][index]]]
        turns += [UserTurn(clipped(terms.described(intent, declared.get(intent, "")))) for intent in intents]
        truths = [*(dialogs[number].turns[index].intents or () for number, index in places), *zip(intents)]
        wanted = np.array([[*(intent in truth for intent in intents), not truth] for truth in truths], np.float32)

        views, labeled = [*map(_views, turns)], len(places)
        vocabulary = Vocabulary.fit(views, power=0.5, targets=len(intents))
        neighbours = embed(unlabeled)
        points = Points(vocabulary.matrix(views), _vectors(turns, neighbours, embed))
        solution = Solution(points.overlaps(points), wanted, np.repeat([RIDGE, NAME_RIDGE], [labeled, len(intents)]))
        groups = np.array([*(number for number, _ in places), *[-1] * len(intents)])
        features = _features(solution.held_out(groups)[:labeled])
        calibration = calibrate_yes_no(features, wanted[:labeled, :-1], PRIOR, L2)
        model = cls(intents, vocabulary, neighbours, points.weights(solution.alpha), calibration)
        held_out: dict[str, dict[int, Odds]] = {}
        for (number, index), odds in zip(places, model._odds(features), strict=True):
            held_out.setdefault(dialogs[number].id, {})[index] = odds
        return model, held_out

    def odds(self, turns: Sequence[UserTurn], embed: Embed = no_vectors) -> list[Odds]:
        """For each turn, the probability of every intent."""
        points = Points(self.vocabulary.matrix([*map(_views, turns)]), _vectors(turns, self.neighbours, embed))
        return self._odds(_features(points @ self.weights))

    def save(self, file: Path) -> None:
        arrays = {"neighbours": self.neighbours, "weights": self.weights, "calibration": self.calibration}
        write_model(file, self.intents, {"vocabulary": vars(self.vocabulary), "model": arrays})

    @classmethod
    def load(cls, file: Path) -> "IntentClassifier":
        intents, parts = read_model(file)
        return cls(intents, Vocabulary.of(parts["vocabulary"]), **parts["model"])

    def _odds(self, features: np.ndarray) -> list[Odds]:
        return [dict(zip(self.intents, row, strict=True)) for row in expit(features @ self.calibration).tolist()]


def _vectors(turns: Sequence[UserTurn], neighbours: np.ndarray, embed: Embed) -> np.ndarray:
    vectors = embed([clipped(turn.text) for turn in turns])
    if count := min(NEAREST, len(neighbours) // MESSAGES_PER_NEIGHBOUR):
        vectors = vectors + nearest(vectors @ neighbours.T, count) @ neighbours
    return VECTOR_WEIGHT * unit(vectors)


def _sample(dialogs: Sequence[Dialog], most: int) -> list[tuple[int, int]]:
    """The labeled turns to learn from, each as its dialog's position and its own."""
    by_intents: dict[frozenset[str], list[tuple[int, int]]] = {}
    for number, dialog in enumerate(dialogs):
        for index, turn in enumerate(dialog.turns[:MAX_DIALOG_TURNS]):
            if turn.intents is not None:
                by_intents.setdefault(frozenset(turn.intents), []).append((number, index))
    # Within a kind of turn the ranks grow with the square root of its size, so a cut spares the rare kinds most.
    draw = random.Random(0)
    ranked = [(draw.random() * len(places) ** 0.5, place) for places in by_intents.values() for place in places]
    return sorted(place for _, place in sorted(ranked)[:most])


def _features(scores: np.ndarray) -> np.ndarray:
    """[turns, intents, features], from scores that end with the column for no intent."""
    lead = logit(np.clip(softmax(SHARPNESS * scores, axis=1), 1e-3, 1 - 1e-3))
    return np.stack([np.ones_like(scores), scores, lead], axis=-1)[:, :-1]
