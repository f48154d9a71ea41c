"""Fitting the act head's stages. The last learns from what the others say of dialogs that they have not seen."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from turnwise.engine.budget import Budget
from turnwise.engine.classifiers.quotes import QuoteTagger
from turnwise.engine.classifiers.regression import Points, fit_softmax, read_model, write_model
from turnwise.engine.classifiers.terms import Views, Vocabulary
from turnwise.engine.encoder.acts import cues
from turnwise.engine.encoder.acts.candidates import Candidates, Evidence
from turnwise.engine.encoder.acts.cues import KernelRidge
from turnwise.engine.encoder.acts.focus import Focus, Read
from turnwise.engine.encoder.acts.reading import ReadTurn, read_turns
from turnwise.engine.encoder.embedding import Encoder
from turnwise.engine.text.entities import Entities
from turnwise.storage.records import SILENT, ActKey, Dialog, TurnHypotheses
from turnwise.storage.schema import Ontology

FILE, QUOTES = "head.safetensors", "quotes.safetensors"
MAX_SENTENCES, MAX_DIALOG_TURNS = 4_000, 200
MIN_DIALOGS = 2  # since each is scored by a fit without it
READING_SHARE = 0.7  # of the budget
# The word tagger has more folds while they are cheap, since each then lacks less.
FOLDS, FEW_TURNS_FOLDS, FEW_TURNS = 3, 6, 500
WORD_WEIGHT = 4.0
L2, ITERATIONS = 1.0, 200

# The plausible acts of a turn, with their features.
Plausible = tuple[list[ActKey], np.ndarray]


@dataclass(frozen=True)
class Stages:
    """The models whose scores the last stage weighs."""

    counts: Mapping[ActKey, int]
    centre: np.ndarray  # of the words' vectors
    quotes: QuoteTagger | None
    answers: KernelRidge
    sentences: KernelRidge
    focus: Focus

    @classmethod
    def fit(cls, dialogs: Read, domains: Sequence[str]) -> tuple["Stages", list[Plausible]]:
        """The stages, and out-of-fold features for every turn. Each turn must have its acts labeled."""
        turns = list(chain.from_iterable(dialogs))
        groups = np.repeat(np.arange(len(dialogs)), [*map(len, dialogs)])
        counts = Counter(act for each in turns for act in sorted(each.acts))
        vectors = np.vstack([each.word_vectors for each in turns])
        centre, answers = vectors.sum(axis=0) / max(len(vectors), 1), [each.answer for each in turns]
        acts = [each.turn.acts or () for each in turns]
        folds = groups % (FEW_TURNS_FOLDS if len(turns) < FEW_TURNS else FOLDS)
        quotes, quoted = QuoteTagger.fit(answers, acts, WORD_WEIGHT * (vectors - centre), folds) or (None, [])
        candidates = Candidates(counts, domains, quotes)
        whole, by_answer = cues.fit_answers(turns, groups, candidates.columns, candidates.width)
        sentences, by_sentence = cues.fit_sentences(turns, groups, candidates.columns, candidates.width)
        focus, beliefs = Focus.fit(dialogs, domains)
        own = [Counter(act for each in dialog for act in each.acts) for dialog in dialogs]
        evidence = map(Evidence, answers, by_answer, by_sentence, quoted or _no_quotes(turns), beliefs)
        plausible = [candidates.features(each, own[group]) for each, group in zip(evidence, groups, strict=True)]
        return cls(counts, centre, quotes, whole, sentences, focus), plausible

    def plausible(self, dialogs: Read) -> list[Plausible]:
        turns = list(chain.from_iterable(dialogs))
        answers = [each.answer for each in turns]
        vectors = WORD_WEIGHT * (np.vstack([each.word_vectors for each in turns]) - self.centre)
        quoted = self.quotes.odds(answers, vectors) if self.quotes else _no_quotes(turns)
        whole = self.answers.scores(cues.answer_samples(turns))
        sentences = cues.by_turn(self.sentences.scores(cues.sentence_samples(turns)), turns)
        evidence = map(Evidence, answers, whole, sentences, quoted, self.focus.beliefs(dialogs))
        return [*map(self._candidates.features, evidence)]

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self.counts, self.focus.domains, self.quotes)


def _no_quotes(turns: Sequence[ReadTurn]) -> list[np.ndarray]:
    return [np.ones((len(each.answer.words), 1)) for each in turns]


@dataclass(frozen=True)
class ActHead:
    """Gives `acts` and `act_odds`."""

    stages: Stages
    vocabulary: Vocabulary  # of the acts' biases
    weights: np.ndarray  # [biases + features, 2]: no, then yes

    @classmethod
    def fit(
        cls,
        dialogs: Sequence[Dialog],
        unlabeled: Sequence[Dialog],
        ontology: Ontology,
        encoder: Encoder,
        *,
        budget: Budget,
        seed: int,
    ) -> tuple[Self, list[list[TurnHypotheses]]] | None:
        """It is silent on the labeled turns that it had no time or room to learn from."""
        entities, read = Entities(ontology), dict[str, list[ReadTurn]]()
        with_acts = [dialog for dialog in dialogs if any(turn.acts for turn in dialog.turns[:MAX_DIALOG_TURNS])]
        for batch in budget.share(READING_SHARE).batches(with_acts):
            turns = [[turn for turn in each.turns[:MAX_DIALOG_TURNS] if turn.acts is not None] for each in batch]
            found = iter(read_turns(list(chain.from_iterable(turns)), entities, encoder))
            read |= {dialog.id: list(islice(found, len(own))) for dialog, own in zip(batch, turns, strict=True)}
            if sum(len(each.answer.sentences) for own in read.values() for each in own) >= MAX_SENTENCES:
                break
        if len(read) < MIN_DIALOGS or not any(each.answer.words for own in read.values() for each in own):
            return None
        domains = sorted({*(slot.domain for slot in ontology.schema.slots), *ontology.tables})
        stages, plausible = Stages.fit(list(read.values()), domains)
        labeled = list(zip(chain.from_iterable(read.values()), plausible, strict=True))
        truth = np.array([act in each.acts for each, (acts, _) in labeled for act in acts], int)
        vocabulary = Vocabulary.fit([*map(_biases, stages.counts)], power=0.0)
        head = cls(stages, vocabulary, fit_softmax(_points(vocabulary, plausible), truth, 2, L2, ITERATIONS))
        held_out = head._decide([each for each, _ in labeled], plausible)
        return head, [
            [
                next(held_out) if dialog.id in read and index < MAX_DIALOG_TURNS and turn.acts is not None else SILENT
                for index, turn in enumerate(dialog.turns)
            ]
            for dialog in dialogs
        ]

    def hypotheses(self, dialogs: Sequence[Dialog], ontology: Ontology, encoder: Encoder) -> list[list[TurnHypotheses]]:
        turns = read_turns([turn for dialog in dialogs for turn in dialog.turns], Entities(ontology), encoder)
        remaining = iter(turns)
        decided = self._decide(turns, self.stages.plausible([[*islice(remaining, len(d.turns))] for d in dialogs]))
        return [list(islice(decided, len(dialog.turns))) for dialog in dialogs]

    def save(self, folder: Path) -> None:
        stages = self.stages
        if stages.quotes:
            stages.quotes.save(folder / QUOTES)
        names = {"counts": list(stages.counts.items()), "domains": stages.focus.domains, "quotes": bool(stages.quotes)}
        arrays = {
            "last": {"weights": self.weights, "centre": stages.centre, **vars(self.vocabulary)},
            "answers": stages.answers.arrays(),
            "sentences": stages.sentences.arrays(),
            "focus": {"weights": stages.focus.weights, **stages.focus.ridge.arrays()},
        }
        write_model(folder / FILE, names, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        names, arrays = read_model(folder / FILE)
        stages = Stages(
            {ActKey(*act): count for act, count in names["counts"]},
            arrays["last"]["centre"],
            QuoteTagger.load(folder / QUOTES) if names["quotes"] else None,
            KernelRidge.of(arrays["answers"]),
            KernelRidge.of(arrays["sentences"]),
            Focus(names["domains"], KernelRidge.of(arrays["focus"]), arrays["focus"]["weights"]),
        )
        return cls(stages, Vocabulary.of(arrays["last"]), arrays["last"]["weights"])

    def _decide(self, turns: Sequence[ReadTurn], plausible: Sequence[Plausible]) -> Iterator[TurnHypotheses]:
        """It is silent on an answer that it has not read to the end, where it would rule out the later acts."""
        yes = iter(softmax(_points(self.vocabulary, plausible) @ self.weights, axis=1)[:, 1].tolist())
        for turn, (acts, _) in zip(turns, plausible, strict=True):
            odds = dict(zip(acts, yes, strict=False))
            chosen = tuple(sorted(act for act in odds if odds[act] > 0.5))
            yield TurnHypotheses({}, chosen, {}, {}, odds) if turn.is_whole else SILENT


def _biases(act: ActKey) -> Views:
    return [(0.5, [act.act]), (0.5, ["\t".join(act[1:])]), (0.3, ["\t".join(act)])]


def _points(vocabulary: Vocabulary, plausible: Sequence[Plausible]) -> Points:
    biases = vocabulary.matrix([_biases(act) for acts, _ in plausible for act in acts])
    return Points(biases, np.vstack([features for _, features in plausible]))
