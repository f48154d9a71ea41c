"""Which domain each turn is about, from the text alone. A source sees no labels, so it follows its own belief."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import softmax

from turnwise.engine.classifiers import terms
from turnwise.engine.classifiers.regression import calibrate
from turnwise.engine.encoder.acts.cues import KernelRidge, Samples, answer_samples
from turnwise.engine.encoder.acts.reading import ReadTurn
from turnwise.storage.records import State, changes_between

# The weights before any label of the belief so far, the regression's score, the domain's name in the user's message
# and in the answer, and its table's cells in each.
PRIOR, L2 = (2.5, 3.0, 3.0, 1.5, 1.5, 1.5), (1.0,) * 6

Read = Sequence[Sequence[ReadTurn]]  # dialogs


@dataclass(frozen=True)
class Focus:
    """A fitted model of the domain under discussion."""

    domains: Sequence[str]
    ridge: KernelRidge
    weights: np.ndarray

    @classmethod
    def fit(cls, dialogs: Read, domains: Sequence[str]) -> tuple["Focus", np.ndarray]:
        """The model, and its out-of-fold beliefs for all the turns, [turns, domains]."""
        truths = [_discussed(dialog, domains) for dialog in dialogs]
        wanted = np.vstack(truths)
        ridge, solution = KernelRidge.solve(_samples(dialogs), wanted)
        scores = solution.held_out(np.repeat(np.arange(len(dialogs)), [*map(len, dialogs)]))
        before = np.vstack([np.vstack([0 * truth[:1], truth[:-1]]) for truth in truths])
        known = wanted.any(axis=1)
        features = np.dstack([before, _evidence(dialogs, domains, scores)])[known]
        weights = calibrate(features, wanted[known].argmax(axis=1), PRIOR, L2) if known.any() else np.array(PRIOR)
        model = cls(domains, ridge, weights)
        return model, model._follow(dialogs, scores)

    def beliefs(self, dialogs: Read) -> np.ndarray:
        return self._follow(dialogs, self.ridge.scores(_samples(dialogs)))

    def _follow(self, dialogs: Read, scores: np.ndarray) -> np.ndarray:
        beliefs = _evidence(dialogs, self.domains, scores) @ self.weights[1:]
        positions = chain.from_iterable(range(len(dialog)) for dialog in dialogs)
        for row, position in enumerate(positions if self.domains else ()):
            beliefs[row] = softmax(beliefs[row] + (self.weights[0] * beliefs[row - 1] if position else 0))
        return np.asarray(beliefs)


def _discussed(dialog: Sequence[ReadTurn], domains: Sequence[str]) -> np.ndarray:
    """By the labels, [turns, domains] with a 1 for the domain of each turn from the first that has one."""
    marks, current = np.zeros((len(dialog), len(domains)), np.float32), ""
    state: State = {}
    for row, each in zip(marks, dialog, strict=True):
        before, state = state, state if each.turn.state is None else each.turn.state
        votes = Counter(slot.domain for slot, value in changes_between(before, state).items() if value)
        votes.update({act.domain: 2 for act in each.acts})
        # A turn that touches two domains is usually leaving the one it was in.
        current = max([(votes[name], name != current, name) for name in domains if votes[name]], default=(current,))[-1]
        row[:] = [name == current for name in domains]
    return marks


def _samples(dialogs: Read) -> Samples:
    turns = list(chain.from_iterable(dialogs))
    views = [[(0.8, set().union(*each.answer.bags)), (0.8, {f"user: {t}" for t in each.user.plain})] for each in turns]
    return views, answer_samples(turns)[1]


def _evidence(dialogs: Read, domains: Sequence[str], scores: np.ndarray) -> np.ndarray:
    """[turns, domains, features]."""
    names = [terms.stems(terms.described(domain, "")) for domain in domains]
    rows = []
    for each in chain.from_iterable(dialogs):
        messages = each.user, each.answer
        said = [terms.stems(message.text) for message in messages]
        rows += [
            [*(name <= stems for stems in said), *(min(message.domains.get(domain, 0), 1) for message in messages)]
            for domain, name in zip(domains, names, strict=True)
        ]
    return np.dstack([scores, np.reshape(rows, (*scores.shape, 4))])
