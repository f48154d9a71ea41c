"""What agents keep saying: their sentences, grouped by set phrase or else by shared words.

Each group suggests an act, and perhaps a slot.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from turnwise.engine.text.privacy import SEVERAL, Customers
from turnwise.engine.text.typed.finder import typed_spans
from turnwise.engine.topics.keywords import CHARACTERS, EMPTY_WORDS, keywords
from turnwise.engine.topics.meanings import Exchange, asked_for, asks, meaning, set_phrase
from turnwise.storage.records import ActKey, Dialog
from turnwise.storage.schema import SlotSpec
from turnwise.storage.topics import Pattern, Quote

# Two sentences say the same if the cosine of their TF-IDF vectors is at least this.
SAME_SENTENCE = 0.62
EMPTY_WORD_WEIGHT = 0.5
MOST_WORDINGS, MOST_GROUPS = 3_000, 300
MOST_ACTS, MOST_SLOTS = 16, 40
LEAST_SHARE = 0.005
MOST_TURNS = 60
# A group's meaning is judged on this many of its sentences.
EXCHANGES, EXAMPLES = 40, 3
PLAIN_REPLY_CHARACTERS = 15

_SENTENCE = re.compile(r"\S.*?(?:[.?!]+(?=\s|$)|[。？！؟]+|$)", re.MULTILINE)
# A word, or one character of a script without spaces.
_TERM = "[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]|[^\\W\\d_\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]+"


# A group of sentences is known by its set phrase's act, or by the number of the wording that leads it.
Group = str | int


@dataclass(frozen=True)
class _Sentence:
    dialog: int
    turn: int
    text: str
    span: tuple[int, int]


class PatternFinder:
    """Finds the patterns in some dialogs, and then recognises them in any. An id is a place in `patterns`."""

    def __init__(self, dialogs: Sequence[Dialog]) -> None:
        self.patterns: list[Pattern] = []
        sentences, customers = list(_sentences(dialogs)), Customers(dialogs, ())
        terms = (re.findall(_TERM, " ".join(turn.system for turn in dialog.turns).lower()) for dialog in dialogs)
        if not (public := customers.shared(terms)):
            return
        self._tfidf = TfidfVectorizer(token_pattern=_TERM, vocabulary=sorted(public), binary=True)
        self._tfidf.fit(sentence.text for sentence in sentences)
        self._tfidf.idf_ = self._tfidf.idf_ * [
            EMPTY_WORD_WEIGHT if term in EMPTY_WORDS else 1 for term in sorted(public)
        ]
        wordings = Counter(sentence.text for sentence in sentences if not set_phrase(sentence.text))
        texts, counts = zip(*wordings.most_common(MOST_WORDINGS) or [("", 0)], strict=True)
        vectors = self._vectors(texts)
        self._leaders = vectors[_leaders(vectors, np.array(counts))]
        groups = defaultdict(list)
        for sentence, group in zip(sentences, self._groups(sentences), strict=True):
            groups[group].append(sentence)
        # Groups that mean the same, such as two ways to ask for a name, are one pattern.
        meant: dict[ActKey, list[Group]] = defaultdict(list)
        specs: dict[ActKey, SlotSpec | None] = {}
        for group in sorted((each for each in groups if each != -1), key=lambda group: -len(groups[group])):
            if found := _meaning(groups[group], dialogs):
                meant[found[0]].append(group)
                specs.setdefault(*found)
        sizes = {act: len({each.dialog for group in meant[act] for each in groups[group]}) for act in meant}
        self._pattern_of: dict[Group, int] = {}
        ranked = sorted((act for act in sizes if sizes[act] >= LEAST_SHARE * len(dialogs)), key=lambda act: -sizes[act])
        for act in [act for act in ranked if not act.slot][:MOST_ACTS] + [act for act in ranked if act.slot][
            :MOST_SLOTS
        ]:
            self._pattern_of |= dict.fromkeys(meant[act], len(self.patterns))
            examples = _examples([each for group in meant[act] for each in groups[group]], dialogs)
            self.patterns.append(Pattern(len(self.patterns), act, sizes[act], examples, specs[act]))

    def said(self, dialogs: Sequence[Dialog]) -> list[list[tuple[int, int]]]:
        """For each dialog, each turn whose answer has a pattern, with that pattern."""
        found: list[dict[tuple[int, int], None]] = [{} for _ in dialogs]
        sentences = list(_sentences(dialogs)) if self.patterns else []
        for sentence, group in zip(sentences, self._groups(sentences), strict=True):
            if group in self._pattern_of:
                found[sentence.dialog][sentence.turn, self._pattern_of[group]] = None
        return list(map(list, found))

    def _vectors(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """Questions and statements have separate dimensions. Half of a question's vector is what it asks for."""
        asking = np.array([[float(asks(text))] for text in texts])
        objects = [asked_for(text.casefold()) if asks(text) else "" for text in texts]
        weights = normalize(self._tfidf.transform(texts) + self._tfidf.transform(objects))
        return sparse.hstack([weights.multiply(asking), weights.multiply(1 - asking)], format="csr")

    def _groups(self, sentences: Sequence[_Sentence]) -> list[Group]:
        """Each sentence's group, or -1."""
        texts, leaders = [sentence.text for sentence in sentences], [-1] * len(sentences)
        if texts and self._leaders.shape[0]:
            cosines = (self._vectors(texts) @ self._leaders.T).toarray()
            leaders = np.where(cosines.max(axis=1) >= SAME_SENTENCE, cosines.argmax(axis=1), -1).tolist()
        return [set_phrase(text) or leader for text, leader in zip(texts, leaders, strict=True)]


def _sentences(dialogs: Sequence[Dialog]) -> Iterator[_Sentence]:
    for number, dialog in enumerate(dialogs):
        for index, turn in enumerate(dialog.turns[:MOST_TURNS]):
            for found in _SENTENCE.finditer(turn.system[:CHARACTERS]):
                yield _Sentence(number, index, found[0], found.span())


def _leaders(vectors: sparse.csr_matrix, counts: np.ndarray) -> list[int]:
    """Again and again, the wording that says the same as the most sentences that no earlier one stands for.

    Wordings that recur exactly come first. Otherwise one that asks two questions at once would lead them both.
    """
    same, waiting, leaders = (vectors @ vectors.T >= SAME_SENTENCE).astype(np.int32), counts.copy(), list[int]()
    while len(leaders) < MOST_GROUPS:
        support = (same @ waiting) * (waiting > 0)
        leader = int((waiting if waiting.max() >= SEVERAL else support).argmax())
        if support.max() < SEVERAL:
            break
        leaders.append(leader)
        waiting[leader] = 0
        waiting[same[leader].indices] = 0
    return leaders


def _meaning(group: Sequence[_Sentence], dialogs: Sequence[Dialog]) -> tuple[ActKey, SlotSpec | None] | None:
    spread = list({each.dialog: each for each in group}.values())
    spread = spread[:: max(1, len(spread) // EXCHANGES)][:EXCHANGES]
    exchanges = [Exchange(each.text, _reply(each, dialogs)) for each in spread]
    return meaning(exchanges, Customers([dialogs[each.dialog] for each in spread], ()))


def _examples(sentences: Sequence[_Sentence], dialogs: Sequence[Dialog]) -> tuple[Quote, ...]:
    """The commonest wordings, or one several times, each where the customer's reply is a short, plain value."""

    def plainness(sentence: _Sentence) -> tuple[bool, bool, int]:
        reply = _reply(sentence, dialogs)
        return bool(typed_spans(reply)), bool(keywords(reply)), -abs(len(reply) - PLAIN_REPLY_CHARACTERS)

    commonest = [text for text, _ in Counter(each.text for each in sentences).most_common(EXAMPLES)]
    alike = ([each for each in sentences if each.text == text][:EXCHANGES] for text in commonest)
    best = [sorted(each, key=plainness, reverse=True) for each in alike]
    chosen = [*(each[0] for each in best), *best[0][1:]][:EXAMPLES]
    return tuple(Quote(dialogs[each.dialog].id, each.turn, *each.span) for each in chosen)


def _reply(sentence: _Sentence, dialogs: Sequence[Dialog]) -> str:
    later = dialogs[sentence.dialog].turns[sentence.turn + 1 :]
    return later[0].user[:CHARACTERS] if later else ""
