"""A hypothesis as the tracker's features see it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from turnwise.engine.sdm.hypotheses import EMPTY, Evidence, Heard, Hypothesis
from turnwise.engine.sdm.scene import Scene
from turnwise.storage.records import DONTCARE, Slot

# A feature worth more than 1 is penalised less. The words that touch a mention deserve that, for one.
STRESSED = 2.0


class Option(NamedTuple):
    """A hypothesis that would change a slot."""

    slot: Slot
    hypothesis: Hypothesis
    evidence: Evidence
    sort: str  # "value", "empty", "dontcare" or "none"
    sources: str  # where it was observed, as one word
    fill: str  # whether the slot is "unset" so far
    latest: Sequence[Heard]  # the most convincing observation from each source

    @classmethod
    def of(cls, slot: Slot, hypothesis: Hypothesis, evidence: Evidence) -> "Option":
        sort = {None: "none", EMPTY: "empty", DONTCARE: "dontcare"}.get(hypothesis.value, "value")
        sources = "+".join(dict.fromkeys(heard.source for heard in hypothesis.heard)) or sort
        fill = {EMPTY: "unset", DONTCARE: "indifferent"}.get(evidence.scene.last.state.get(slot, EMPTY), "set")
        latest: dict[str, Heard] = {}
        for heard in sorted(hypothesis.heard, key=lambda heard: (heard.sighting.inside, heard.age)):
            latest.setdefault(heard.source, heard)
        return cls(slot, hypothesis, evidence, sort, sources, fill, list(latest.values()))

    @property
    def scene(self) -> Scene:
        return self.evidence.scene

    @property
    def origin(self) -> str:
        """Its sort or, for a value, its latest source."""
        return self.sort if self.sort != "value" else self.sources.partition("+")[0]

    def widths(self, name: str) -> tuple[str, str, str]:
        """The feature for all slots, for those of this name, and for this one."""
        return _widths(name, self.slot)


@lru_cache(maxsize=65_536)
def _widths(name: str, slot: Slot) -> tuple[str, str, str]:
    return name, f"{name}|{slot.name}", f"{name}|{slot.domain}|{slot.name}"
