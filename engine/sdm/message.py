"""A whole message, read in windows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from turnwise.engine.sdm.reading import read
from turnwise.engine.sdm.spans import SpanFinder
from turnwise.engine.sdm.utterance import MAX_SIGHTINGS, Sighting, Utterance
from turnwise.engine.text.gazetteer import Gazetteer
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.windows import windows
from turnwise.engine.text.words import key_of
from turnwise.storage.records import Slot


@dataclass(frozen=True, eq=False)
class Message:
    """Its own turn weighs each window. Later turns see it through the summaries below."""

    text: str
    windows: Sequence[Utterance]

    @classmethod
    def read(cls, text: str, before: str, lexicon: Lexicon, spans: SpanFinder) -> "Message":
        """`before` is the message that this one answers."""
        utterances, before = [], windows(before)[-1].text
        for window in windows(text):
            utterances.append(read(window.text, lexicon, spans.find(window.text, before), core=window.core))
            before = window.text
        return cls(text, utterances)

    def window(self, index: int) -> Utterance:
        """Past its end, the last."""
        return self.windows[min(index, len(self.windows) - 1)]

    def says(self, value: str) -> bool:
        """Whether the text has the value, whatever its case and spacing."""
        gazetteer = Gazetteer([key_of(value)])
        return any(hit.how == "exact" for window in windows(self.text) for hit in gazetteer.find(window.text))

    @cached_property
    def located(self) -> Mapping[Slot, Sequence[tuple[Utterance, Sighting]]]:
        """Each slot's sightings with their windows: each value where it last came up, and sure ones first."""
        found: dict[Slot, list[tuple[Utterance, Sighting]]] = defaultdict(list)
        later: set[tuple[Slot, str]] = set()
        for window in reversed(self.windows):
            for slot, seen in window.sightings.items():
                found[slot] += [(window, each) for each in seen if (slot, each.key) not in later]
                later.update((slot, each.key) for each in seen)
        if len(self.windows) == 1:
            return dict(found)
        return {slot: sorted(seen, key=lambda pair: not pair[1].sure)[:MAX_SIGHTINGS] for slot, seen in found.items()}

    @cached_property
    def sightings(self) -> Mapping[Slot, Sequence[Sighting]]:
        return {slot: [sighting for _, sighting in seen] for slot, seen in self.located.items()}

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset().union(*(window.stems for window in self.windows))

    @cached_property
    def questioned(self) -> frozenset[str]:
        return frozenset().union(*(window.questioned for window in self.windows))


SILENCE = Message("", [Utterance((), {}, (), ())])
