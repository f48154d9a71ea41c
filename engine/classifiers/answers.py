"""An answer as the act models read it: its words and sentences, with what is known about each word."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from turnwise.engine.text.entities import Entities
from turnwise.engine.text.typed.finder import typed_spans
from turnwise.engine.text.words import Word, kind_of, words

SENTENCE_ENDS = frozenset(".?!;。؟।")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Answer:
    """One message, word by word."""

    text: str
    words: Sequence[Word]
    tags: Sequence[Sequence[str]]  # [words]: the kind of typed value that each is in, and the columns that hold it
    plain: Sequence[str]  # [words]: stems with all numbers alike, and a column's name for a table's cell
    domains: Mapping[str, float]  # how far the cells that it mentions point to each table

    @classmethod
    def read(cls, text: str, entities: Entities) -> "Answer":
        found = words(text)
        starts, plain = [word.start for word in found], [_DIGITS.sub("0", word.text[:6]) for word in found]
        tags: list[list[str]] = [[] for _ in found]
        for span in typed_spans(text):
            for index in range(bisect_left(starts, span.start), bisect_left(starts, span.end)):
                tags[index].append(f"kind {span.kind}")
        domains: dict[str, float] = {}
        for cell in entities.mentioned(text):
            columns = sorted({each.name.lower() for each in cell.columns})
            tables = {each.domain for each in cell.columns}
            for index in range(bisect_left(starts, cell.start), bisect_left(starts, cell.end)):
                # A time or a count fits so many columns that a match says nothing.
                if cell.end - cell.start > 5 or not kind_of(found[index].text):
                    tags[index] += [f"column {column}" for column in columns]
                    plain[index] = f"<{columns[0]}>"
            for table in tables:
                domains[table] = domains.get(table, 0.0) + 1 / len(tables) ** 2
        return cls(text, found, tags, plain, domains)

    @cached_property
    def sentences(self) -> list[range]:
        """The words of each sentence. There is at least one."""
        ends = [index for index, word in enumerate(self.words[:-1], start=1) if word.text in SENTENCE_ENDS]
        return [range(*bounds) for bounds in pairwise((0, *ends, len(self.words)))]

    @cached_property
    def bags(self) -> list[set[str]]:
        """The terms of each sentence."""
        found = []
        for sentence in self.sentences:
            plain = [term for term, _ in groupby(self.plain[index] for index in sentence)]
            stems = (self.words[index].text[:5] for index in sentence if self.words[index].text.isalpha())
            tags = (tag for index in sentence for tag in self.tags[index])
            found.append({*plain, *stems, *tags, *map(" ".join, pairwise(("^", *plain, "$")))})
        return found

    def find(self, value: str) -> list[range]:
        """The words at each place where the answer quotes a value."""
        wanted, said = [word.text for word in words(value)], [word.text for word in self.words]
        firsts = (first for first in range(len(said)) if wanted and said[first] == wanted[0])
        return [range(first, first + len(wanted)) for first in firsts if said[first : first + len(wanted)] == wanted]

    def word_features(self) -> list[list[str]]:
        """For each word, its own terms and those around it."""
        plain = [*self.plain, "$", "$", "^", "^"]  # so that an index just out of range finds an edge
        shapes = [*(_shape(self.text[word.start : word.end]) for word in self.words), "$", "^"]
        rows = []
        for sentence in self.sentences:
            opening = sentence.start  # of the value that the word is in
            for index in sentence:
                word, tags = self.words[index].text, self.tags[index]
                opening = opening if tags and index > sentence.start and tags == self.tags[index - 1] else index
                sort = tags[-1] if tags else shapes[index]
                leading = self.plain[max(sentence.start, opening - 3) : opening] if tags else ()
                features = (
                    *("bias", f"word {word[:6]}", f"length {min(len(word), 11)} {shapes[index]}", *tags),
                    *(f"{step} {plain[index + step]}" for step in (-2, -1, 1, 2)),
                    *(f"shape {step} {shapes[index + step]}" for step in (-1, 0, 1)),
                    *(f"{sort} after {plain[opening - 1]}", f"{sort} before {plain[index + 1]}"),
                    *(f"{sort} near {term}" for term in leading),
                    *(f"near {term}" for term in self.plain[max(sentence.start, index - 4) : index]),
                    f"question {self.words[sentence[-1]].text == '?'}",
                )
                rows.append(list(dict.fromkeys(features)))
        return rows


def _shape(word: str) -> str:
    classes = ("0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in word[:12])
    return "".join(kind for kind, _ in groupby(classes))
