"""Each slot's hypotheses so far, with the evidence for each. It is built from observations alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from turnwise.engine.sdm.spoken.corpus_statistics import CorpusStatistics
from turnwise.engine.sdm.spoken.observations import Observation, Prompt, SlotValue
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import DONTCARE, Slot

BINS = 10
# Past this many in a slot, the hypotheses with the least recent support are forgotten.
MAX_HYPOTHESES = 24
# With up to this many slots, each has a node from the start, whose None allows for a value that was missed.
FEW_SLOTS = 12


def bin_of(score: float) -> int:
    return min(BINS - 1, max(0, int(score * BINS)))


@dataclass(slots=True)
class Hypothesis:
    """A possible value of a slot, with all the evidence for it so far."""

    item: SlotValue
    kind: str  # "value", "dontcare", "empty" or "none"
    prior: float = 0.0  # its share of the slot's labels
    # How often each bin of scores was observed.
    informs: dict[int, int] = field(default_factory=dict)
    affirms: dict[int, int] = field(default_factory=dict)
    negates: dict[int, int] = field(default_factory=dict)
    highest: float = 0.0
    accumulated: float = 0.0
    decayed: float = 0.0  # the focus baseline's belief, which decides what is forgotten first
    implied: bool = False
    refused: bool = False
    # The last turn that informed it, and with what score.
    last_turn: int = -1
    last_score: float = 0.0
    matched: bool = False


@dataclass(slots=True)
class Node:
    """One slot's hypotheses, as of the latest turn."""

    slot: Slot
    empty: Hypothesis
    none: Hypothesis
    values: dict[str, Hypothesis] = field(default_factory=dict)
    # This turn's informed values, with their scores.
    informed: dict[str, float] = field(default_factory=dict)
    # How the last prompt bears on the slot.
    cue: str = ""
    # The value that the user's words last matched.
    matched: str = ""

    @property
    def rows(self) -> list[Hypothesis]:
        return [self.empty, *self.values.values(), self.none]


class HypothesisHistory:
    """Accumulates a dialog's observations into hypotheses for each slot."""

    def __init__(self, lexicon: Lexicon, statistics: CorpusStatistics, *, words: bool) -> None:
        """Without `words`, only acts make hypotheses."""
        self.lexicon, self.statistics, self._words = lexicon, statistics, words
        self.nodes: dict[Slot, Node] = {}
        self.turn = -1
        self.now = Observation(Prompt(), (), ())
        self.announced: Mapping[SlotValue, float] = {}
        for slot in lexicon.slots if len(lexicon.slots) <= FEW_SLOTS else ():
            self.node(slot)

    def node(self, slot: Slot) -> Node:
        if slot not in self.nodes:
            empty, none = Hypothesis(SlotValue(slot, ""), "empty", decayed=1.0), Hypothesis(SlotValue(slot, ""), "none")
            self.nodes[slot] = Node(slot, empty, none)
        return self.nodes[slot]

    def admit(self, item: SlotValue) -> Hypothesis:
        values = self.node(item.slot).values
        if item.value not in values:
            kind = "dontcare" if item.value == DONTCARE else "value"
            values[item.value] = Hypothesis(item, kind, self._prior(item))
        return values[item.value]

    def record(self, now: Observation) -> None:
        self.turn, self.now = self.turn + 1, now
        self._record_prompt(now.prompt)
        self._record_acts(now)
        if self._words:
            self._record_words(now)
        for node in self.nodes.values():
            self._update_node(node, now)

    def _record_prompt(self, prompt: Prompt) -> None:
        for slot in prompt.asked:
            self.node(slot)
        for item in (*prompt.confirmed, *prompt.choices):
            self.admit(item)
        for item in prompt.implied:
            self.admit(item).implied = True
        for item in prompt.refused:
            self.admit(item).refused = True

    def _record_acts(self, now: Observation) -> None:
        for item, score in now.informed.items():
            each = self.admit(item)
            _count(each.informs, score)
            each.accumulated += score
            each.highest, each.last_turn, each.last_score = max(each.highest, score), self.turn, score
        if yes := now.roles.get("affirm"):
            for each in map(self.admit, now.prompt.confirmed):
                _count(each.affirms, yes)
                each.accumulated += yes
        no = now.roles.get("negate", 0.0)
        doubted = dict.fromkeys((*now.prompt.confirmed, *now.prompt.implied), no) if no else {}
        for item in dict.fromkeys((*doubted, *now.denied)):
            each, score = self.admit(item), max(doubted.get(item, 0.0), now.denied.get(item, 0.0))
            _count(each.negates, score)
            each.accumulated -= score
            each.implied = each.implied and score < 0.5

    def _record_words(self, now: Observation) -> None:
        announced = self.statistics.announced(now.words).items()
        self.announced = {item: share for item, share in announced if self._may_announce(item, now)}
        for item in now.matches:
            self.admit(item).matched = True
            self.nodes[item.slot].matched = item.value
        for item in self.announced:
            self.admit(item)
        for slot in (*now.prompt.topics, *sorted(now.named)) if now.words else ():
            self.admit(SlotValue(slot, DONTCARE))

    def _may_announce(self, item: SlotValue, now: Observation) -> bool:
        """Whether a phrase may add this hypothesis. It never brings in another caller's details."""
        node = self.nodes.get(item.slot)
        return item in now.matches or (node is not None and item.value in node.values) or self.lexicon.may_offer(*item)

    def _update_node(self, node: Node, now: Observation) -> None:
        node.cue = now.prompt.cue(node.slot)
        node.informed = dict(_of(node.slot, now.informed))
        if asserted := dict(_of(node.slot, now.asserted)):
            kept = max(1 - sum(asserted.values()), 0.0)
            for each in node.rows:
                each.decayed = each.decayed * kept + asserted.get(each.item.value, 0.0)
        if len(node.values) > MAX_HYPOTHESES:
            ranked = sorted(node.values.values(), key=lambda each: -each.decayed)
            # Half the room goes to the newest, which may have no score yet.
            newest = list(node.values)[-MAX_HYPOTHESES // 2 :]
            keep = {*newest, *(each.item.value for each in ranked[: MAX_HYPOTHESES // 2])}
            node.values = {value: each for value, each in node.values.items() if value in keep}

    def _prior(self, item: SlotValue) -> float:
        spelling = DONTCARE if item.value == DONTCARE else self.lexicon.spelling(*item)
        count = max(self.lexicon.count(item.slot, spelling), 0) if spelling else 0
        return count and count / sum(self.lexicon.counts[item.slot].values())


def _count(bins: dict[int, int], score: float) -> None:
    bins[bin_of(score)] = bins.get(bin_of(score), 0) + 1


def _of(slot: Slot, scores: Mapping[SlotValue, float]) -> Iterable[tuple[str, float]]:
    return ((item.value, score) for item, score in scores.items() if item.slot == slot)
