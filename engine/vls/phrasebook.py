"""The answers that training has seen, by their acts, as a grammar for p_θ's replies.

After minutes of training p_θ chooses acts well before it can word them: left free, it gives its commonest sentence
whatever they are. So where answers with like acts are known, it chooses among their words.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from turnwise.storage.records import ActKey

MOST_ANSWERS = 10_000  # the latest are kept
MIN_LIKENESS = 0.6  # below this p_θ writes freely
SHARPNESS = 15.0  # an answer that is 0.2 less alike counts a twentieth as much

Answer = tuple[tuple[ActKey, ...], str]  # acts in order, and a template
Trait = tuple[str, str, str]


class Phrasebook:
    def __init__(self, answers: Iterable[Answer] = (), *, basis: str = "") -> None:
        self.basis = basis  # a digest of the labels and tables that its templates were made by
        self._templates: dict[tuple[ActKey, ...], dict[str, None]] = {}
        self._answers: dict[Answer, None] = {}
        self._traits: dict[tuple[ActKey, ...], Counter[Trait]] = {}
        self.add(answers)

    def __iter__(self) -> Iterator[Answer]:
        return iter(self._answers)

    def add(self, answers: Iterable[Answer]) -> None:
        for acts, template in answers:
            key = tuple(sorted(acts))
            if key and template.strip():
                self._answers.pop((key, template), None)  # so that it counts as the latest
                self._answers[key, template] = None
                self._templates.setdefault(key, {})[template] = None
                self._traits.setdefault(key, _traits(key))
        while len(self._answers) > MOST_ANSWERS:
            key, template = oldest = next(iter(self._answers))
            del self._answers[oldest], self._templates[key][template]
            if not self._templates[key]:
                del self._templates[key], self._traits[key]

    def recall(self, acts: Sequence[ActKey]) -> Iterator[tuple[str, float]]:
        """Templates whose acts are like these, the most alike first, each with a weight."""
        wanted = _traits(acts)
        likeness = {key: _likeness(wanted, traits) for key, traits in self._traits.items()}
        for key in sorted((key for key in likeness if likeness[key] >= MIN_LIKENESS), key=lambda k: (-likeness[k], k)):
            weight = math.exp(SHARPNESS * (likeness[key] - 1))
            yield from ((template, weight) for template in self._templates[key])


def _traits(acts: Sequence[ActKey]) -> Counter[Trait]:
    """A slot counts for more than its act or domain: an address is given in much the same words anywhere."""
    traits: Counter[Trait] = Counter()
    for domain, act, slot in acts:
        traits[domain, "", ""] = traits["", act, ""] = 1
        if slot:
            traits["", act, slot] = traits["", "", slot] = 2
    return traits


def _likeness(wanted: Counter[Trait], found: Counter[Trait]) -> float:
    """An F-score that leans to recall, since leaving something unsaid is worse than saying more."""
    shared = sum(weight for trait, weight in wanted.items() if trait in found)
    return 3 * shared / (2 * wanted.total() + found.total())
