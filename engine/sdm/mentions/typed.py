"""Offering a message's typed values, and its plain runs of words, to the slots that take values of their form."""

import re
from collections.abc import Iterator

from turnwise.engine.sdm.mentions.utterance import CLEAR_FIT, Look, ValueMention, is_within
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.typed.finder import readings
from turnwise.engine.text.typed.forms import Form, Profile, form_of
from turnwise.engine.text.typed.reading import Passage, stretches
from turnwise.engine.text.words import words
from turnwise.storage.records import Slot

MIN_CHANCE = 0.02  # that a slot's next value is a new one of some form, from which such values are offered to it
MAX_RUN_WORDS = 14
# A name out of its context counts for this much, where the context says that it is a person's or a place's.
OUT_OF_CONTEXT = 0.3

_WORDS, _WORDS_AND_NUMBERS = re.compile("w(?:-?w)*"), re.compile("[wd](?:-?[wd])*")
_SEPARATE = frozenset({"email", "date", "weekday", "time", "amount", "phone"})


class TypedValues:
    """The typed values of one window of a message."""

    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._passage = Passage(text, words(text), lexicon.ordinary)
        self._readings = readings(text, lexicon.ordinary)
        self._sure = {(each.first, each.stop): each.kind for each in reversed(self._readings) if each.sure}
        self._marks = self._mark_words()

    @property
    def terms(self) -> list[str]:
        """The forms of its values, for a bag of words."""
        forms = [form_of(self._passage.quote(each.first, each.stop)) for each in self._readings]
        return [term for sort, length in forms for term in (f"({sort})", f"({sort} {length})")]

    def mentions(self, *, runs: bool) -> Iterator[tuple[Slot, ValueMention]]:
        """Each stretch as a value of each slot that it could fit. Plain runs of words count if `runs` is set."""
        hows = dict.fromkeys(self._runs() if runs else (), "run")
        hows |= {(each.first, each.stop): "hint" for each in self._readings if runs or each.kind != "name"}
        hows |= dict.fromkeys(self._sure, "phrase")
        profiles = {slot: profile for slot in self._lexicon.slots if (profile := self._lexicon.profile(slot))}
        for (first, stop), how in hows.items():
            # "The 7th" keeps its article, and "the 7th of May" does not.
            dated = stop - first > 2 and self._passage.said[first] == "the" and self._marks[first] == "x"
            quote = self._passage.quote(first + dated, stop)
            mention = ValueMention(first, stop, quote, how, inside=is_within(first, stop, self._sure))
            for slot, profile in profiles.items():
                if self._fit(profile, first, stop) * profile.novelty > MIN_CHANCE:
                    yield slot, mention

    def encloses(self, slot: Slot, first: int, stop: int) -> bool:
        """Whether a known value is part of a typed one that rules it out.

        The day of a date is no count, and "Paris" is not all of "Paris, France". "Friday" stands in "this Friday", for
        a slot that takes only weekdays.
        """
        profile = self._lexicon.profile(slot)
        numeric = self._passage.sorts[first:stop] in ("d", "s")
        return any(
            (numeric and kind in (*_SEPARATE, "address", "digits"))
            or (profile and kind != "title" and self._fit(profile, *stretch) > CLEAR_FIT)
            for stretch, kind in self._sure.items()
            if is_within(first, stop, [stretch])
        )

    def look(self, slot: Slot, mention: ValueMention) -> Look | None:
        """How a mention looks as a value of the slot, if that takes new values."""
        if not (profile := self._lexicon.profile(slot)):
            return None
        first, stop, marks = mention.first, mention.stop, self._marks
        return Look(
            self._form(first, stop),
            self._sure.get((first, stop), ""),
            self._fit(profile, first, stop),
            not (marks[:first] + marks[stop:]).strip(" -"),
            (first > 0 and marks[first - 1] == marks[first] != " ", marks[stop - 1 : stop + 1] in ("ww", "dd")),
        )

    def _form(self, first: int, stop: int) -> Form:
        quote = self._passage.quote(first, stop)
        incidental = (first, stop) not in self._sure and self._passage.opens_sentence(first) and quote[1:].islower()
        return form_of(quote.lower() if incidental else quote)

    def _fit(self, profile: Profile, first: int, stop: int) -> float:
        alone = profile.chance(self._form(first, stop).sort)
        kind = self._sure.get((first, stop))
        return max(profile.chance(kind), OUT_OF_CONTEXT * alone) if kind in ("name", "place") else alone

    def _mark_words(self) -> str:
        """w for a word that may be part of a value, d for such a number, x for part of a value that stands apart."""
        passage = self._passage
        marks = list(map(self._mark, passage.sorts, passage.said))
        for index, sort in enumerate(passage.sorts):
            if sort == "'":
                marks[index] = "-" if marks[index - 1] == "w" else " "
                marks[index + 1] = marks[index + 1] if marks[index - 1] == "w" else " "
        for kind, first, stop, sure in self._readings:
            if kind in _SEPARATE or (sure and form_of(passage.quote(first, stop)).sort == "long"):
                marks[first:stop] = "x" * (stop - first)
            elif kind == "code" and sure:
                marks[first:stop] = "d" * (stop - first)
        return "".join(marks)

    def _mark(self, sort: str, word: str) -> str:
        if sort in "cnkri":
            return " " if word in self._passage.ordinary else "w"
        if sort == " " and word.isalpha():
            # A script that is written without spaces has no runs.
            return "w" if len(word) > 1 else "x"
        return "d" if sort in "dsmo" else "-" if sort == "-" else " "

    def _runs(self) -> Iterator[tuple[int, int]]:
        for pattern in (_WORDS, _WORDS_AND_NUMBERS):
            yield from (run for run in stretches(pattern, self._marks) if run[1] - run[0] <= MAX_RUN_WORDS)
