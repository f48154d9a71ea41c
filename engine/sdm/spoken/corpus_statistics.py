"""What the training dialogs show beyond single values: which values go together, and which words announce one."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

from turnwise.engine.sdm.candidates import identity
from turnwise.engine.sdm.spoken.observations import Item, Listener, spoken_words
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Act, Dialog, Slot, State, changes_between

MAX_PROMPTS = 2_000
MAX_PAIRS = 20_000
# A phrase announces a value if it did so in this many dialogs, and in this share of those that have the phrase.
MIN_DIALOGS, MIN_SHARE = 2, 0.1

ItemPair = tuple[Item, Item]


@dataclass(frozen=True)
class Tally:
    """Counts of dialogs. Pairs are sorted."""

    described: Counter[ItemPair]  # the system gave both values for one entity that it offered
    labeled: Counter[ItemPair]  # a state held both
    phrases: Counter[str]
    announced: Counter[tuple[str, Item]]  # the state took the value at a turn with the phrase

    @classmethod
    def empty(cls) -> "Tally":
        return cls(Counter(), Counter(), Counter(), Counter())

    @classmethod
    def of(cls, dialog: Dialog, lexicon: Lexicon) -> "Tally":
        listener, slots = Listener(lexicon, {}), set(lexicon.slots)
        entities: dict[Item, set[Item]] = {}
        labeled: set[ItemPair] = set()
        heard: set[str] = set()
        announced: set[tuple[str, Item]] = set()
        before: State | None = {}
        for turn in dialog.turns:
            if turn.acts and len((prompt := listener.prompt(turn)).offered) == 1:
                cells = (item for item in (*prompt.offered, *prompt.described) if item.slot in slots)
                entities.setdefault(prompt.offered[0], set()).update(cells)
            if turn.state is not None and turn.state != before:
                labeled.update(_pairs(Item(slot, identity(value)) for slot, value in turn.state.items()))
            if turn.state is not None and before is not None:
                said = phrases(spoken_words(turn.user))
                heard.update(said)
                for slot, value in changes_between(before, turn.state).items():
                    announced.update((phrase, Item(slot, identity(value))) for phrase in said if value)
            before = turn.state
        described = {pair for cells in entities.values() for pair in _pairs(cells)}
        return cls(Counter(sorted(described)), Counter(sorted(labeled)), Counter(heard), Counter(sorted(announced)))


def _pairs(items: Iterable[Item]) -> Iterator[ItemPair]:
    return ((a, b) for a, b in combinations(sorted(items), 2) if a.slot.domain == b.slot.domain and a.slot != b.slot)


def phrases(said: Sequence[str]) -> list[str]:
    return list(dict.fromkeys((*said, *map(" ".join, zip(said, said[1:], strict=False)))))


class CorpusStatistics:
    def __init__(self, tally: Tally, script: Mapping[str, Sequence[Act]]) -> None:
        """`script` holds the acts of the prompts that the system repeats word for word."""
        self.script = script
        self._tally, self._left_out = tally, Tally.empty()
        self._announces: dict[str, list[tuple[Item, int]]] = {}
        for (phrase, item), count in tally.announced.items():
            self._announces.setdefault(phrase, []).append((item, count))
        self._described_slots = {(a.slot, b.slot) for a, b in tally.described}

    @classmethod
    def gather(cls, dialogs: Sequence[Dialog], tallies: Iterable[Tally]) -> "CorpusStatistics":
        total = Tally.empty()
        for tally in tallies:
            for name, counts in vars(tally).items():
                getattr(total, name).update(counts)
        announced = {
            key: count
            for key, count in total.announced.items()
            if count >= max(MIN_DIALOGS, MIN_SHARE * total.phrases[key[0]])
        }
        kept = Tally(
            Counter(dict(total.described.most_common(MAX_PAIRS))),
            Counter(dict(total.labeled.most_common(MAX_PAIRS))),
            Counter({phrase: total.phrases[phrase] for phrase, _ in announced}),
            Counter(announced),
        )
        prompts = Counter((turn.system, turn.acts) for dialog in dialogs for turn in dialog.turns if turn.acts)
        return cls(kept, {text: acts for (text, acts), _ in reversed(prompts.most_common(MAX_PROMPTS)) if text})

    def without(self, tally: Tally) -> "CorpusStatistics":
        """A view that forgets one of the counted dialogs, so that it looks as new dialogs will."""
        view = copy.copy(self)
        view._left_out = tally
        return view

    def described(self, pair: ItemPair) -> bool | None:
        """None where the system never describes an entity by both slots."""
        if (pair[0].slot, pair[1].slot) not in self._described_slots:
            return None
        return self._tally.described[pair] > self._left_out.described[pair]

    def labeled(self, pair: ItemPair) -> int:
        return max(self._tally.labeled[pair] - self._left_out.labeled[pair], 0)

    def announced(self, said: Sequence[str]) -> dict[Item, float]:
        """For each value, the highest share of dialogs in which a phrase of these words announced it."""
        shares: dict[Item, float] = {}
        for phrase in phrases(said):
            for item, counted in self._announces.get(phrase, ()):
                count = counted - self._left_out.announced[phrase, item]
                share = count / (self._tally.phrases[phrase] - self._left_out.phrases[phrase] + 1)
                if count >= MIN_DIALOGS and share >= max(MIN_SHARE, shares.get(item, 0.0)):
                    shares[item] = share
        return shares

    def to_json(self) -> dict[str, Any]:
        script = {text: [astuple(act) for act in acts] for text, acts in self.script.items()}
        return {name: list(counts.items()) for name, counts in vars(self._tally).items()} | {"script": script}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "CorpusStatistics":
        def item(record: Sequence[Any]) -> Item:
            return Item(Slot(*record[0]), record[1])

        def pairs(name: str) -> Counter[ItemPair]:
            return Counter({(item(a), item(b)): count for (a, b), count in document[name]})

        announced = Counter({(phrase, item(record)): count for (phrase, record), count in document["announced"]})
        script = {text: [Act(*act) for act in acts] for text, acts in document["script"].items()}
        return cls(Tally(pairs("described"), pairs("labeled"), Counter(dict(document["phrases"])), announced), script)
