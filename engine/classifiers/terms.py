"""Texts as bags of terms, and bags as sparse vectors. Nothing here knows a language."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
from scipy import sparse

from turnwise.engine.text.words import MARKS, UNSPACED

# Bags of terms, each with a weight. A bag's vector is scaled to that length, so that a long one outweighs no other.
Views = Sequence[tuple[float, Collection[str]]]

# A model has a weight for each term and target, so one with many targets keeps fewer terms.
MIN_TERMS, MAX_TERMS, MAX_WEIGHTS = 2_000, 60_000, 6_000_000
STEM = 5  # characters
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]+|[{MARKS}])+|[?!？！؟]|[\u2600-\u27bf\U0001f300-\U0001faff]")
_DIGIT = re.compile(r"\d")
_UNSPACED_PAIR = re.compile(rf"(?=([{UNSPACED}]{{2}}))")


def plain_words(text: str) -> list[str]:
    """The words, emoji and question marks of a text, case-folded and with all digits alike."""
    return _WORD.findall(_DIGIT.sub("0", text.casefold()))


def stems(text: str) -> set[str]:
    """The openings of a text's words. In a script without spaces, pairs of characters stand in for words."""
    found = {word[:STEM] for word in plain_words(text)}
    return found if text.isascii() else found.union(_UNSPACED_PAIR.findall(text))


def phrases(text: str, prefix: str = "") -> set[str]:
    """A text's words and pairs of words. The prefix keeps them apart from those of another text."""
    words = plain_words(text)
    return {prefix + term for term in (*words, *map(" ".join, pairwise(("^", *words, "$"))))}


def spellings(text: str) -> set[str]:
    """A text's runs of two to four characters, which survive typos, inflection and missing spaces."""
    line = f" {' '.join(plain_words(text))} "
    return {"~" + line[start : start + size] for size in (2, 3, 4) for start in range(len(line) - size + 1)}


def described(name: str, description: str) -> str:
    """A name such as "lost_card" or "LostCard" with its description, as a sentence that someone might have said."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name).lower()
    return f"{words}. {description}" if description else words


@dataclass(frozen=True)
class Vocabulary:
    """The terms of some samples. It holds their hashes, and so none of the text."""

    codes: np.ndarray  # [terms], sorted
    rarity: np.ndarray  # [terms + 1]: the last is that of any other term

    @classmethod
    def fit(cls, samples: Sequence[Views], *, power: float, least: int = 1, targets: int = 1) -> "Vocabulary":
        """Keep the terms that `least` samples have. Rarity is the inverse document frequency to the `power`."""
        codes, spread = np.unique(_hashed(samples), return_counts=True)
        room = min(MAX_TERMS, max(MIN_TERMS, MAX_WEIGHTS // targets))
        kept = np.sort(np.argsort(-spread, kind="stable")[: min(room, max(1, np.count_nonzero(spread >= least)))])
        rarity = (1 + np.log((1 + len(samples)) / (1 + np.append(spread[kept], 0)))) ** power
        return cls(codes[kept], rarity.astype(np.float32))

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Vocabulary":
        return cls(arrays["codes"], arrays["rarity"])

    def matrix(self, samples: Sequence[Views]) -> sparse.csr_array:
        """[samples, terms]. An unknown term has no column, but it counts in its bag's length."""
        codes, width = _hashed(samples), len(self.codes)
        bags = [(row, weight, len(bag)) for row, views in enumerate(samples) for weight, bag in views]
        rows, weights, sizes = np.array(bags).reshape(-1, 3).T
        bag = np.repeat(np.arange(len(bags)), sizes.astype(int))
        columns = np.minimum(np.searchsorted(self.codes, codes), width - 1)
        known = self.codes[columns] == codes
        values = self.rarity[np.where(known, columns, width)]
        values = values * weights[bag] / np.sqrt(np.bincount(bag, values**2))[bag]
        places = rows[bag][known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_array((values[known].astype(np.float32), places), shape=(len(samples), width))


def _hashed(samples: Sequence[Views]) -> np.ndarray:
    """Every term's code, bag after bag. Each bag is sorted, since a set's order would change sums in their last bit."""
    bags = (sorted(map(crc32, map(str.encode, bag))) for views in samples for _, bag in views)
    return np.array([code for bag in bags for code in bag], np.uint32)
