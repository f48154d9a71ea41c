"""Turns the user's messages into what the span tagger reads: vectors and features of their words and spans.

A feature says what sort of word or span it is, and never which. So the tagger cannot get by on remembering values, as
SDM's lexicon does that already. There are few enough features to be hashed into a small table.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice

import numpy as np
import torch
from torch import Tensor

from turnwise.engine.encoder.embedding import Encoder, Tokens
from turnwise.engine.text.privacy import SEVERAL
from turnwise.engine.text.typed.finder import readings
from turnwise.engine.text.typed.vocabulary import is_name, is_place, standing
from turnwise.engine.text.windows import Window, windows
from turnwise.engine.text.words import Word, words
from turnwise.storage.records import Dialog

FEATURES = 2_048
# Vectors keep this many principal components, which are found from about this many characters of messages.
WORD_WIDTH, MESSAGE_WIDTH, SAMPLE_CHARACTERS = 256, 32, 30_000
# Their standard deviations, which are set low so that the network leans on the features first.
WORD_SCALE, MESSAGE_SCALE = 0.4, 0.4
ENCODED_AT_ONCE = 128
# The encoder sees only how long such a number is. Its digits would let the network learn the labels by heart.
_LONG_NUMBER = re.compile(r"\d{3,}")


@dataclass(frozen=True)
class Passage:
    """A message, or one window of a long one, with every span that could be a value."""

    text: str
    words: Sequence[Word]
    vectors: Tensor  # [words, WORD_WIDTH]
    word_features: Tensor  # [words, features]
    spans: Tensor  # [spans, 2]: the first word and the last
    span_features: Tensor  # [spans, features]
    gist: Tensor  # [MESSAGE_WIDTH]

    def quote(self, span: int) -> str:
        first, last = self.spans[span].tolist()
        return self.text[self.words[first].start : self.words[last].end]


@dataclass(frozen=True)
class Projection:
    """Takes vectors to their principal components, partly whitened."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def fit(cls, vectors: Tensor, width: int, scale: float) -> "Projection":
        mean = vectors.mean(dim=0)
        centred = vectors - mean
        _, spread, axes = torch.svd_lowrank(centred, min(width, *centred.shape))
        matrix = axes / (spread + 0.01 * spread[0] + 1e-6).sqrt()
        matrix *= scale / ((centred @ matrix).square().mean().sqrt() + 1e-6)
        return cls(mean, torch.nn.functional.pad(matrix, (0, width - matrix.shape[1])).contiguous())

    def __call__(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) @ self.matrix


@dataclass(frozen=True)
class Reader:
    """What is learned from the project's text, with no labels."""

    word_projection: Projection
    message_projection: Projection
    # For each word that several dialogs have, how common it is. A word that few customers use is often a value.
    commonness: Mapping[str, int]
    longest: int  # span, in words

    @classmethod
    def fit(cls, dialogs: Sequence[Dialog], encoder: Encoder, longest: int) -> "Reader":
        """Some message of the dialogs must have a word."""
        messages = dict.fromkeys(turn.user for dialog in dialogs for turn in dialog.turns)
        texts = [window.text for message in messages for window in windows(message)[:2] if words(window.text)]
        lengths = accumulate(map(len, texts))
        sample = [text for text, total in zip(texts, lengths, strict=True) if total <= SAMPLE_CHARACTERS]
        encoded = list(_encode(sample, encoder))
        uses = Counter(
            word for dialog in dialogs for word in {word.text for turn in dialog.turns for word in words(turn.user)}
        )
        return cls(
            Projection.fit(torch.cat([vectors for vectors, _, _ in encoded]), WORD_WIDTH, WORD_SCALE),
            Projection.fit(torch.stack([gist for _, gist, _ in encoded]), MESSAGE_WIDTH, MESSAGE_SCALE),
            {word: int(math.log(count, SEVERAL) + 1e-9) for word, count in uses.items() if count >= SEVERAL},
            longest,
        )

    def read(self, messages: Sequence[str], encoder: Encoder) -> dict[str, list[Passage]]:
        """Each message's passages. One with no words has none."""
        passages: dict[str, list[Passage]] = {message: [] for message in messages}
        cut = [(message, window) for message in passages for window in windows(message) if words(window.text)]
        encoded = _encode([window.text for _, window in cut], encoder)
        for (message, window), (vectors, gist, pieces) in zip(cut, encoded, strict=True):
            if passage := self._passage(window, vectors, gist, pieces):
                passages[message].append(passage)
        return passages

    def _passage(self, window: Window, vectors: Tensor, gist: Tensor, pieces: Sequence[int]) -> Passage | None:
        text, found = window.text, words(window.text)
        spans = [
            (first, last)
            for first, word in enumerate(found)
            if word.start in window.core
            for last in range(first, min(first + self.longest, len(found)))
        ]
        if not spans:
            return None
        # The most convincing reading comes first, and so is written last.
        typed = {(each.first, each.stop - 1): f"{each.kind} {each.sure}" for each in reversed(readings(text))}
        within = {index: kind for (first, last), kind in typed.items() for index in range(first, last + 1)}
        word_features = [
            (
                *_spelling_features(text[word.start : word.end], word.text, min(pieces[index], 4)),
                _hash(f"common {self.commonness.get(word.text, 0)} {word.text.isalpha()}"),
                _hash(f"within {within.get(index)}"),
                _hash(f"place {index == 0} {index == len(found) - 1}"),
            )
            for index, word in enumerate(found)
        ]
        return Passage(
            text,
            found,
            self.word_projection(vectors),
            torch.tensor(word_features, dtype=torch.int32),
            torch.tensor(spans),
            torch.tensor(list(_span_features(text, found, spans, typed)), dtype=torch.int32),
            self.message_projection(gist),
        )


def _encode(texts: Sequence[str], encoder: Encoder) -> Iterator[tuple[Tensor, Tensor, list[int]]]:
    """For each text: its words' vectors, a unit vector for the whole, and how many tokens each word has."""
    remaining = iter(texts)
    while chunk := list(islice(remaining, ENCODED_AT_ONCE)):
        blanked = [_LONG_NUMBER.sub(lambda digits: "5" * len(digits[0]), text) for text in chunk]
        yield from map(_pooled, chunk, encoder.tokens(blanked))


def _pooled(text: str, tokens: Tokens) -> tuple[Tensor, Tensor, list[int]]:
    bounds = np.array([(word.start, word.end) for word in words(text)])
    overlaps = (tokens.offsets[:, 0] < bounds[:, 1:]) & (tokens.offsets[:, 1] > bounds[:, :1])  # [words, tokens]
    pieces = overlaps.sum(axis=1)
    shares = torch.from_numpy(overlaps / np.maximum(pieces, 1)[:, None]).float()
    # Each layer's vectors get unit length, so that none outweighs the others.
    layers = torch.nn.functional.normalize(torch.from_numpy(tokens.vectors), dim=-1)
    gist = torch.nn.functional.normalize(layers[:, -1].sum(dim=0), dim=0)
    return shares @ layers.flatten(1), gist, pieces.tolist()


@lru_cache(maxsize=8_192)
def _hash(feature: str) -> int:
    return zlib.crc32(feature.encode(errors="replace")) % FEATURES


def _shape(written: str) -> str:
    """A word's kinds of characters in order, as "Aa" for "Paris" and "a9" for "xk42"."""
    kinds = ("9" if each.isdigit() else "A" if each.isupper() else "a" if each.isalpha() else each for each in written)
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))[:4]


@lru_cache(maxsize=32_768)
def _spelling_features(written: str, word: str, pieces: int) -> tuple[int, ...]:
    shape = _shape(written)
    features = (
        f"shape {shape}",
        f"sized {shape} {0 if word.isalpha() else min(len(written), 11)}",
        f"length {min(len(written), 14) // 2}",
        f"standing {standing(word)}",
        f"listed {is_name(word)} {is_place(word)}",
        f"pieces {pieces} {shape}",
    )
    return tuple(map(_hash, features))


def _span_features(
    text: str, found: Sequence[Word], spans: Sequence[tuple[int, int]], typed: Mapping[tuple[int, int], str]
) -> Iterator[list[int]]:
    written = [text[word.start : word.end] for word in found]
    is_function = [standing(word.text) == "function" for word in found]
    shapes = [
        "f" if function else "x" if each.islower() and each.isalpha() and len(each) < 4 else _shape(each)
        for each, function in zip(written, is_function, strict=True)
    ]
    digits = [0, *accumulate(sum(map(str.isdigit, each)) for each in written)]
    characters, functions = [0, *accumulate(map(len, written))], [0, *accumulate(is_function)]
    for first, last in spans:
        length, own_digits = last - first + 1, digits[last + 1] - digits[first]
        features = (
            f"words {length if length < 6 else 3 + length.bit_length()}",
            f"digits {min(own_digits, 17)} {own_digits == characters[last + 1] - characters[first]}",
            f"edges {first == 0} {last == len(found) - 1}",
            f"is {typed.get((first, last))}",
            f"shapes {shapes[first : last + 1] if length <= 3 else ''}",
            f"function words {min(functions[last + 1] - functions[first], 2)}",
        )
        yield [*map(_hash, features)]
