"""The acts that the head may propose, and for one turn the features of those that are plausible."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from turnwise.engine.classifiers.answers import Answer
from turnwise.engine.classifiers.quotes import QuoteTagger
from turnwise.engine.encoder.acts.cues import parts_of
from turnwise.storage.records import ActKey

MAX_KNOWN, MAX_ACTS = 500, 1_500
MAX_PLAUSIBLE, MIN_PLAUSIBILITY = 40, 0.03
NAME_STEM = 4  # characters


class Evidence(NamedTuple):
    """What the first stages make of one turn."""

    answer: Answer
    whole: np.ndarray  # [targets]: the answer's scores
    sentences: np.ndarray  # [sentences, targets]
    quotes: np.ndarray  # [words, slots]
    focus: np.ndarray  # [domains]


class Candidates:
    """The labeled acts, and new ones whose parts have gone together in labels."""

    def __init__(self, counts: Mapping[ActKey, int], domains: Sequence[str], quotes: QuoteTagger | None) -> None:
        known = sorted(sorted(counts, key=lambda act: (-counts[act], act))[:MAX_KNOWN])
        self.acts = [*known, *_combinations(known, domains)][:MAX_ACTS]
        self._counts = np.array([counts.get(act, 0) for act in self.acts], float)
        self._quote = np.array([quotes.column(act) if quotes else 0 for act in self.acts])
        verbs = quotes.verbs if quotes else ()
        parts = [parts_of(act, act.domain in domains, act.act in verbs) for act in self.acts]
        targets = {name: index for index, name in enumerate(sorted(set().union(*parts[: len(known)])))}
        self.width = len(targets) + 1  # the last is for the parts that no label has, and scores zero
        self._parts = np.array([[targets.get(name, len(targets)) for name in own] for own in parts])
        self.columns = {act: own.tolist() for act, own in zip(known, self._parts, strict=False)}
        self._domain = np.array([domains.index(act.domain) if act.domain in domains else -1 for act in self.acts])
        self._names, self._name = np.unique([act.slot[:NAME_STEM].casefold() for act in self.acts], return_inverse=True)
        self._subject = self._grouped(lambda act: (act.domain, act.slot))
        self._verb = self._grouped(lambda act: (act.domain, act.act))
        self._phrase, self._object = self._grouped(lambda act: act[1:]), self._parts[:, 2]

    def features(self, evidence: Evidence, own: Counter[ActKey] | None = None) -> tuple[list[ActKey], np.ndarray]:
        """The plausible acts with their features. A training turn's dialog has the acts `own`, which do not count."""
        answer, quoting = evidence.answer, self._quote > 0
        whole, sentences = evidence.whole[self._parts], evidence.sentences[:, self._parts]  # [(sentences,) acts, parts]
        best, verb = sentences.max(axis=0), np.clip(sentences[:, :, 1], 0, 1)
        quoted = np.array([evidence.quotes[each].max(axis=0, initial=0) for each in answer.sentences])[:, self._quote]
        quoted *= quoting
        openings = [{answer.words[index].text[:NAME_STEM] for index in each} for each in answer.sentences]
        named = np.array([[name in own for name in self._names] for own in openings])[:, self._name]
        columns = {tag.removeprefix("column ")[:NAME_STEM] for tags in answer.tags for tag in tags}
        listed = np.array([name in columns for name in self._names])[self._name] & quoting
        focus = np.append(evidence.focus, 1.0)[self._domain]
        # The verb and the slot must be in one sentence.
        with_value, with_name = (verb * quoted).max(axis=0), (verb * named).max(axis=0)
        with_object = (verb * np.clip(sentences[:, :, 2], 0, 1)).max(axis=0)
        ways = [best[:, 0], whole[:, 0], with_value, with_object, 0.7 * with_name, 0.3 * listed * verb.max(axis=0)]
        plausibility = focus * np.max(ways, axis=0)
        kept = np.argsort(-plausibility, kind="stable")[:MAX_PLAUSIBLE]
        kept = kept[plausibility[kept] > MIN_PLAUSIBILITY]

        counts = self._counts - [own[act] for act in self.acts] if own else self._counts
        subject, same_verb, phrase = (
            np.bincount(ids, counts)[ids] for ids in (self._subject, self._verb, self._phrase)
        )
        rival, fellow = (_best_other(plausibility, ids, kept) for ids in (self._object, self._verb))
        top = quoted.max(axis=0)
        either = [with_name, rival, fellow, plausibility >= rival, *best[:, :3].T, np.ones(len(top))]
        features = [
            *(np.log(np.maximum(focus, 0.003)), top, quoting * np.log(top + 0.01), with_value, listed),
            *(with_object, np.sqrt(with_object), named.any(axis=0), *whole.T, *best[:, 3:].T),
            *np.sqrt(np.maximum(best, 0)).T,
            *(each * side for each in either for side in (quoting, ~quoting)),
            *(np.log1p(counts), counts == 0, subject == 0, same_verb == 0, phrase == 0),
            *(quoting * np.log((counts + 0.3) / (subject + 1)), np.log((counts + 0.3) / (same_verb + 3))),
        ]
        return [self.acts[index] for index in kept], np.array(features, np.float32).T[kept]

    def _grouped(self, key: Callable[[ActKey], Hashable]) -> np.ndarray:
        """For each act, a number that it shares with those of the same key."""
        numbers: dict[Hashable, int] = {}
        return np.array([numbers.setdefault(key(act), len(numbers)) for act in self.acts])


def _combinations(known: Collection[ActKey], domains: Collection[str]) -> list[ActKey]:
    """The unlabeled acts whose verb their domain has used, and whose slot went with that domain or that verb."""
    slotted = [act for act in known if act.slot]
    found = {
        ActKey(domain, verb, act.slot)
        for domain, verb in {act[:2] for act in slotted}
        for act in slotted
        if act.domain == domain or (act.act == verb and act.domain in domains)
    }
    return sorted(found.difference(known))


def _best_other(scores: np.ndarray, groups: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """For each of the `kept` items, the best score of another kept one in its group. The rest get 0."""
    others = (groups[kept][:, None] == groups[kept]) & ~np.eye(len(kept), dtype=bool)
    best = np.zeros(len(scores))
    best[kept] = (others * scores[kept]).max(axis=1, initial=0)
    return best
