"""Naming groups of dialogs by the words that set them apart. Only words that several customers use count."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count
from statistics import mean

from turnwise.engine.text.privacy import Customers
from turnwise.engine.topics.keywords import as_name, impersonal, keywords, stem
from turnwise.engine.topics.space import Gist
from turnwise.storage.records import Dialog

UNNAMED = "other"
# A word is telling by the share of the group's dialogs that have it, less the other groups' mean share.
LEAST_SHARE = 0.15
WORDS_KEPT = 8
# A name's second and third words must be this telling, as a share of its first.
NEXT_WORDS = (0.3, 0.6)
OPENING_WORDS = 8


def telling_words(groups: Mapping[int, Sequence[Dialog]]) -> dict[int, dict[str, float]]:
    """Each group's most telling words with their scores, in the order in which customers say them."""
    said = {number: list(map(_opening, dialogs)) for number, dialogs in groups.items()}
    public = Customers(list(chain(*groups.values())), ()).shared(chain(*said.values()))
    shares = {number: _shares(openings) for number, openings in said.items()}
    found = {}
    for number, openings in said.items():
        others = [each for other, each in shares.items() if other != number] or [Counter()]
        spellings = Counter(word for opening in openings for word in opening if word in public)
        commonest = {stem(word): word for word, _ in reversed(spellings.most_common())}
        scores = {
            word: shares[number][key] - mean(each[key] for each in others)
            for key, word in commonest.items()
            if shares[number][key] >= LEAST_SHARE
        }
        best = sorted(scores, key=lambda word: (-scores[word], word))[:WORDS_KEPT]
        places = {word: mean(opening.index(word) for opening in openings if word in opening) for word in best}
        found[number] = {word: scores[word] for word in sorted(best, key=places.__getitem__) if scores[word] > 0}
    return found


def name_from(words: Mapping[str, float], taken: Collection[str]) -> str:
    """A name such as "check_balance", from one group's `telling_words`. It gets more words until it is not taken."""
    best = sorted(words, key=lambda word: -words[word])
    least = 1 + sum(words[word] >= share * words[best[0]] for word, share in zip(best[1:], NEXT_WORDS, strict=False))
    names = [as_name(word for word in words if word in best[:length]) for length in (least, least + 1)]
    return first_free(filter(None, names), taken)


def first_free(names: Iterable[str], taken: Collection[str]) -> str:
    """The first of the names that is not taken, or else the first with a number."""
    names = list(names) or [UNNAMED]
    return next(name for name in chain(names, (f"{names[0]}_{n}" for n in count(2))) if name not in taken)


def _opening(dialog: Dialog) -> list[str]:
    return [word for text, _ in Gist.of(dialog).requests for word in keywords(impersonal(text))][:OPENING_WORDS]


def _shares(openings: Sequence[Sequence[str]]) -> Counter[str]:
    holders = Counter(key for opening in openings for key in set(map(stem, opening)))
    return Counter({key: holders[key] / len(openings) for key in holders})
