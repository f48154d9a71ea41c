"""The form of a value, such as four digits or two rare words, and how likely a slot is to take each form."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from turnwise.engine.text.typed.finder import readings
from turnwise.engine.text.typed.reading import Passage
from turnwise.engine.text.words import content, words

# Runs of digits by their greatest length: a PIN, a date with no marks in it, and an account or phone number.
_DIGITS = {"short": 6, "medium": 8, "long": math.inf}
# How many labels the beliefs below are worth.
PRIOR_LABELS = 2.0
STRAY = 0.004  # the chance of a form that nothing speaks for

# For each kind of slot, the chance of each sort of value before any label.
_EXPECTED: Mapping[str, Mapping[str, float]] = {
    "email": {"email": 0.9, "rare": 0.05, "mixed": 0.05},
    "date": {"date": 0.8, "weekday": 0.4, "short": 0.05, "medium": 0.1},
    "weekday": {"weekday": 0.8, "date": 0.4},
    "time": {"time": 0.9, "number": 0.03},
    "amount": {"amount": 0.8, "number": 0.5, "short": 0.15},
    "address": {"address": 0.8, "mixed": 0.3, "place": 0.05, "title": 0.05},
    "phone": {"phone": 0.9, "long": 0.8, "medium": 0.2},
    "digits": {"long": 0.6, "medium": 0.4, "short": 0.3, "phone": 0.1, "code": 0.1},
    "pin": {"short": 0.8, "number": 0.2},
    "code": {"code": 0.8, "long": 0.15, "medium": 0.3, "short": 0.3, "mixed": 0.05},
    "place": {"place": 0.8, "title": 0.4, "rare": 0.3, "name": 0.15, "words": 0.05, "address": 0.1},
    "name": {"name": 0.8, "rare": 0.5, "title": 0.3, "words": 0.04, "place": 0.05},
    "title": {"title": 0.6, "name": 0.3, "rare": 0.3, "words": 0.03, "place": 0.05, "mixed": 0.05},
    "number": {"number": 0.9, "short": 0.05},
    "": {"words": 0.3, "title": 0.2, "rare": 0.2, "name": 0.05, "place": 0.05},
}


class Form(NamedTuple):
    """What a value looks like, out of its context."""

    # A kind of typed span, with digits as "short", "medium" or "long". Else "rare" or "words" by its words, "mixed"
    # for words with numbers, or "filler" if it opens or closes with a word such as "is".
    sort: str
    length: int  # in digits for a number, and otherwise in words


@lru_cache(maxsize=65_536)
def form_of(value: str) -> Form:
    passage = Passage(value, words(value), ())
    size, sorts = len(passage.words), passage.sorts
    whole = [each for each in readings(value) if each.stop - each.first == size]
    kind = whole[0].kind if whole else ""
    if kind in ("digits", "number", "phone"):
        digits = sum(map(str.isdigit, "".join(passage.said)))
        extent = next(name for name, most in _DIGITS.items() if digits <= most)
        return Form(extent if kind == "digits" else kind, min(digits, 17))
    if kind in ("", "name", "title") and not (whole and whole[0].sure):
        if value[:1].isupper() and (len(value) <= 3 or not value.isupper()):
            kind = "title"
        elif "f" in sorts[:1] + sorts[-1:]:
            kind = "filler"
        elif any(sort in "dsmo" for sort in sorts):
            kind = "mixed"
        else:
            kind = "name" if "n" in sorts and kind else "rare" if kind or set(sorts) == {"r"} else "words"
    return Form(kind, min(size, 5))


@dataclass(frozen=True)
class Profile:
    """The forms and words of a slot's values, with what its kind leads one to expect."""

    kind: str
    forms: Counter[Form]
    words: Counter[str]
    once: int  # the values that only one dialog has

    @classmethod
    def of(cls, kind: str, counts: Mapping[str, int]) -> "Profile":
        forms: Counter[Form] = Counter()
        said: Counter[str] = Counter()
        for value, count in counts.items():
            forms[form_of(value)] += count
            said.update(dict.fromkeys(content(value), count))
        return cls(kind, forms, said, sum(count == 1 for count in counts.values()))

    def less(self, part: "Profile") -> "Profile":
        """The profile without one dialog's values. Which values are single hardly changes, so their share is kept."""
        forms = self.forms - part.forms
        return Profile(self.kind, forms, self.words - part.words, round(self.once * forms.total() / max(self.size, 1)))

    @cached_property
    def size(self) -> int:
        return self.forms.total()

    @cached_property
    def novelty(self) -> float:
        """The chance that the next value is a new one."""
        return (self.once + 1) / (self.size + 1)

    def chance(self, sort: str) -> float:
        """The chance that a value is of this sort."""
        expected = PRIOR_LABELS * _EXPECTED[self.kind].get(sort, 0.0)
        return STRAY + (self._sorts[sort] + expected) / (self.size + PRIOR_LABELS)

    def length_odds(self, form: Form) -> float:
        """How much likelier its length is among the labels of its sort than one length in three, as a logarithm."""
        return math.log((3 * self.forms[form] + PRIOR_LABELS) / (self._sorts[form.sort] + PRIOR_LABELS))

    @cached_property
    def _sorts(self) -> Counter[str]:
        sorts: Counter[str] = Counter()
        for form, count in self.forms.items():
            sorts[form.sort] += count
        return sorts
