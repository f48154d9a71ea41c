"""Finding the labeled turns and dialogs that are most like a new one, by TF-IDF over character n-grams."""

from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from turnwise.storage.content import digest
from turnwise.storage.records import Dialog

# Only so much of a text is compared.
MOST_CHARACTERS = 400
OPENING_TURNS = 3

# A dialog, and the index of one of its turns.
Place = tuple[Dialog, int]

_NGRAMS = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=2**18, alternate_sign=False, norm=None)


class Examples:
    """Labeled training dialogs, to be shown as examples. A dialog is never an example for itself or for a copy."""

    def __init__(self, labeled: Sequence[Dialog]) -> None:
        self._turns = _Index(
            ((dialog, number), _exchange(dialog, number))
            for dialog in labeled
            for number, turn in enumerate(dialog.turns)
            if turn.has_labels
        )
        self._dialogs = _Index(((dialog, 0), _opening(dialog)) for dialog in labeled if dialog.labels)

    def turns_like(self, dialog: Dialog, number: int, count: int) -> list[Place]:
        return self._turns.nearest(_exchange(dialog, number), dialog, count)

    def dialogs_like(self, dialog: Dialog, count: int) -> list[Dialog]:
        return [similar for similar, _ in self._dialogs.nearest(_opening(dialog), dialog, count)]


class _Index:
    def __init__(self, entries: Iterable[tuple[Place, str]]) -> None:
        self._entries = list(entries)
        if self._entries:
            self._weighting = TfidfTransformer(sublinear_tf=True)
            self._vectors = self._weighting.fit_transform(_NGRAMS.transform(text for _, text in self._entries))

    def nearest(self, text: str, own: Dialog, count: int) -> list[Place]:
        """The most similar entries, no two of one text, and the most similar last, where a model heeds it most."""
        if not self._entries:
            return []
        likeness = (self._vectors @ self._weighting.transform(_NGRAMS.transform([text])).T).toarray().ravel()
        found: dict[str, Place] = {}
        own_text = digest(own.turns)
        for index in np.argsort(-likeness, kind="stable"):
            place, wording = self._entries[index]
            if len(found) == count:
                break
            if wording not in found and digest(place[0].turns) != own_text:
                found[wording] = place
        return [*found.values()][::-1]


def _exchange(dialog: Dialog, number: int) -> str:
    turn, asked = dialog.turns[number], dialog.turns[number - 1].system if number else ""
    return " ".join(text[:MOST_CHARACTERS] for text in (asked, turn.user, turn.system))


def _opening(dialog: Dialog) -> str:
    return " ".join(turn.user[:MOST_CHARACTERS] for turn in dialog.turns[:OPENING_TURNS])
