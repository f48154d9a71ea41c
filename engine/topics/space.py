"""A dialog as one vector, in which nearness means that the customers want the same thing.

It joins several views, each of which errs in its own way. The encoder knows paraphrases, but is swayed by tone. TF-IDF
tells "add" from "remove", but knows no synonyms. The agent's questions show what kind of request the agent took it for.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from turnwise.engine.encoder.embedding import Encoder
from turnwise.engine.topics.keywords import CHARACTERS, keywords, stem
from turnwise.storage.records import Dialog

# Reading stops at these many keywords a side, or after these many turns.
CUSTOMER_WORDS, AGENT_WORDS, TURNS = 20, 40, 12
# The encoder reads the first messages that have keywords. A message counts by its keywords, up to a few, and each
# counts less than the one before.
REQUESTS, FULL_WEIGHT_WORDS, DECAY = 2, 4, 0.7
EMBEDDED_AGENT_WORDS = 20
WORD_DIMENSIONS = 100
PAGE = 250
# Taking away the mean vector stresses what sets topics apart. Taking all of it would split a log of one topic.
CENTRING = 0.35
ENCODER_WEIGHT, WORDS_WEIGHT, AGENT_WEIGHT = 2.0, 1.5, 0.85
# The cosine from which the centres of two groups are those of one topic. Words alone see less likeness.
SAME_TOPIC, SAME_TOPIC_BY_WORDS = 0.58, 0.43


@dataclass(frozen=True)
class Gist:
    """What a dialog's opening says."""

    requests: tuple[tuple[str, float], ...]  # the customer's first messages that say something, with their weights
    customer: tuple[str, ...]  # keywords
    agent: tuple[str, ...]
    first: int  # the turn of the first request

    @classmethod
    def of(cls, dialog: Dialog) -> "Gist":
        requests: list[tuple[str, float]] = []
        customer: list[str] = []
        agent: list[str] = []
        first = 0
        for index, turn in enumerate(dialog.turns[:TURNS]):
            if len(customer) < CUSTOMER_WORDS and (said := keywords(turn.user)):
                first = first if requests else index
                requests.append((turn.user[:CHARACTERS], min(len(said), FULL_WEIGHT_WORDS) * DECAY ** len(requests)))
                customer += said
            if len(agent) < AGENT_WORDS:
                agent += keywords(turn.system)
        return cls(tuple(requests[:REQUESTS]), tuple(customer[:CUSTOMER_WORDS]), tuple(agent[:AGENT_WORDS]), first)


class WordSpace:
    """TF-IDF over the stems that at least two texts have, reduced by SVD so that words which go together are alike."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        holders = Counter(chain.from_iterable({*map(stem, text)} for text in texts))
        self.stems = {each for each, count in holders.items() if count > 1}
        self._tfidf = TfidfVectorizer(analyzer=_stems, vocabulary=sorted(self.stems), sublinear_tf=True)
        self._axes = np.eye(len(self.stems), dtype=np.float32)
        if self.stems:
            weights = self._tfidf.fit_transform(texts)
            if len(self.stems) > WORD_DIMENSIONS:
                self._axes = TruncatedSVD(WORD_DIMENSIONS, random_state=0).fit(weights).components_.T

    def vectors(self, texts: Sequence[Sequence[str]]) -> np.ndarray:
        return self._tfidf.transform(texts) @ self._axes if self.stems else np.zeros((len(texts), 1))


def _stems(text: Sequence[str]) -> list[str]:
    return [stem(word) for word in text]


class DialogSpace:
    """The vectors of dialogs. All that it learns, it learns from the gists that it is made with.

    Without an encoder, only the words' views are used. `progress` is told the share of those gists that it has read.
    """

    def __init__(self, gists: Sequence[Gist], encoder: Encoder | None, progress: Callable[[float], object]) -> None:
        self._encoder = encoder
        self.same_topic = SAME_TOPIC if encoder else SAME_TOPIC_BY_WORDS
        self._customer = WordSpace([gist.customer for gist in gists])
        self._agent = WordSpace([gist.agent for gist in gists])
        pages = []
        for start in range(0, len(gists), PAGE):
            pages.append(self._views(gists[start : start + PAGE]))
            progress(min(1.0, (start + PAGE) / len(gists)))
        views = np.concatenate(pages)
        self._mean = views.mean(axis=0)
        self.fitted = self._centred(views)  # the vectors of `gists`

    def vectors(self, gists: Sequence[Gist]) -> np.ndarray:
        """A unit vector for each gist."""
        return self._centred(self._views(gists))

    def _centred(self, views: np.ndarray) -> np.ndarray:
        return normalize(views - CENTRING * self._mean)

    def _views(self, gists: Sequence[Gist]) -> np.ndarray:
        views = [
            (WORDS_WEIGHT, self._customer.vectors([gist.customer for gist in gists])),
            (WORDS_WEIGHT * AGENT_WEIGHT, self._agent.vectors([gist.agent for gist in gists])),
        ]
        if self._encoder:
            told = ([word for word in gist.agent if stem(word) in self._agent.stems] for gist in gists)
            answers = [[(" ".join(words[:EMBEDDED_AGENT_WORDS]), 1.0)] if words else [] for words in told]
            views += [
                (ENCODER_WEIGHT, _weighted_sums(self._encoder, [gist.requests for gist in gists])),
                (ENCODER_WEIGHT * AGENT_WEIGHT, _weighted_sums(self._encoder, answers)),
            ]
        return normalize(np.hstack([weight**0.5 * normalize(view) for weight, view in views])).astype(np.float32)


def _weighted_sums(encoder: Encoder, groups: Sequence[Sequence[tuple[str, float]]]) -> np.ndarray:
    """For each group of texts, the weighted sum of their sentence vectors. An empty group's is zero."""
    items = [(number, text, weight) for number, group in enumerate(groups) for text, weight in group]
    numbers, texts, weights = zip(*items or [(0, "", 0.0)], strict=True)
    vectors = encoder.sentences(texts) * np.array(weights, np.float32)[:, None]
    sums = np.zeros((len(groups), vectors.shape[1]), np.float32)
    np.add.at(sums, list(numbers), vectors)
    return sums
