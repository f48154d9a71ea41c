"""Turns as the act head reads them: the answer with a vector for each of its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from turnwise.engine.classifiers.answers import Answer
from turnwise.engine.classifiers.regression import unit
from turnwise.engine.encoder.embedding import Encoder, Tokens
from turnwise.engine.text.entities import Entities
from turnwise.storage.records import ActKey, Turn

# The layers whose vectors are summed for a word. A sentence takes the last alone.
WORD_LAYERS = [1, 2, 3]
MAX_CHARACTERS = 1_500  # the rest of a longer message is not read


@dataclass(frozen=True)
class ReadTurn:
    """A turn with its two messages read."""

    turn: Turn
    user: Answer
    answer: Answer
    vectors: np.ndarray  # [the answer's words, layers, width]

    @cached_property
    def acts(self) -> set[ActKey]:
        return {act.key for act in self.turn.acts or ()}

    @property
    def is_whole(self) -> bool:
        return self.answer.text == self.turn.system

    @property
    def word_vectors(self) -> np.ndarray:
        return unit(unit(self.vectors[:, WORD_LAYERS]).sum(axis=1))

    def pooled(self, words: range) -> np.ndarray:
        """The vector of a stretch of the answer."""
        return unit(unit(self.vectors[words, -1]).sum(axis=0))


def read_turns(turns: Sequence[Turn], entities: Entities, encoder: Encoder) -> list[ReadTurn]:
    def read(text: str) -> Answer:
        return Answer.read(text[:MAX_CHARACTERS], entities)

    answers = {text: read(text) for text in dict.fromkeys(turn.system for turn in turns)}
    tokens = encoder.tokens([answer.text for answer in answers.values()])
    vectors = dict(zip(answers, map(_by_word, tokens, answers.values()), strict=True))
    return [ReadTurn(t, read(t.user), answers[t.system], vectors[t.system]) for t in turns]


def _by_word(tokens: Tokens, answer: Answer) -> np.ndarray:
    """For each word, the sum of the vectors of the tokens that overlap it."""
    starts, ends = np.array([word[1:] for word in answer.words], int).reshape(-1, 2).T
    overlaps = (tokens.offsets[:, 0] < ends[:, None]) & (tokens.offsets[:, 1] > starts[:, None])
    return np.tensordot(overlaps.astype(np.float32), tokens.vectors.astype(np.float32), 1)
