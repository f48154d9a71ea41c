"""What the training dialogs show beyond single values: which values go together, and which words announce one."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

from turnwise.engine.sdm.candidates import identity
from turnwise.engine.sdm.spoken.observations import SlotValue, TurnReader, spoken_words
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Act, Dialog, Slot, State, changes_between

MAX_PROMPTS = 2_000
MAX_PAIRS = 20_000
# A phrase announces a value if it did so in this many dialogs, and in this share of those that have the phrase.
MIN_DIALOGS, MIN_SHARE = 2, 0.1

ValuePair = tuple[SlotValue, SlotValue]


@dataclass(frozen=True)
class DialogCounts:
    """In how many dialogs each pair of values and each phrase occurred. Pairs are sorted."""

    described: Counter[ValuePair]  # the system gave both values for one entity that it offered
    phrases: Counter[str]
    announced: Counter[tuple[str, SlotValue]]  # the state took the value at a turn with the phrase

    @classmethod
    def empty(cls) -> "DialogCounts":
        return cls(Counter(), Counter(), Counter())

    @classmethod
    def of(cls, dialog: Dialog, lexicon: Lexicon) -> "DialogCounts":
        reader, slots = TurnReader(lexicon, {}), set(lexicon.slots)
        entities: dict[SlotValue, set[SlotValue]] = {}
        heard: set[str] = set()
        announced: set[tuple[str, SlotValue]] = set()
        before: State | None = {}
        for turn in dialog.turns:
            if turn.acts and len((prompt := reader.prompt(turn)).offered) == 1:
                cells = (item for item in (*prompt.offered, *prompt.described) if item.slot in slots)
                entities.setdefault(prompt.offered[0], set()).update(cells)
            if turn.state is not None and before is not None:
                said = phrases(spoken_words(turn.user))
                heard.update(said)
                for slot, value in changes_between(before, turn.state).items():
                    announced.update((phrase, SlotValue(slot, identity(value))) for phrase in said if value)
            before = turn.state
        described = {pair for cells in entities.values() for pair in _pairs(cells)}
        return cls(Counter(sorted(described)), Counter(heard), Counter(sorted(announced)))


def _pairs(items: Iterable[SlotValue]) -> Iterator[ValuePair]:
    return ((a, b) for a, b in combinations(sorted(items), 2) if a.slot.domain == b.slot.domain and a.slot != b.slot)


def phrases(said: Sequence[str]) -> list[str]:
    return list(dict.fromkeys((*said, *map(" ".join, zip(said, said[1:], strict=False)))))


class CorpusStatistics:
    """The counts of all training dialogs, and the acts of the system's stock prompts."""

    def __init__(self, tally: DialogCounts, prompt_acts: Mapping[str, Sequence[Act]]) -> None:
        """`prompt_acts` holds the acts of the prompts that the system repeats word for word."""
        self.prompt_acts = prompt_acts
        self._tally, self._left_out = tally, DialogCounts.empty()
        self._announces: dict[str, list[tuple[SlotValue, int]]] = {}
        for (phrase, item), count in tally.announced.items():
            self._announces.setdefault(phrase, []).append((item, count))
        self._described_slots = {(a.slot, b.slot) for a, b in tally.described}

    @classmethod
    def gather(cls, dialogs: Sequence[Dialog], tallies: Iterable[DialogCounts]) -> "CorpusStatistics":
        total = DialogCounts.empty()
        for tally in tallies:
            for name, counts in vars(tally).items():
                getattr(total, name).update(counts)
        announced = {
            key: count
            for key, count in total.announced.items()
            if count >= max(MIN_DIALOGS, MIN_SHARE * total.phrases[key[0]])
        }
        kept = DialogCounts(
            Counter(dict(total.described.most_common(MAX_PAIRS))),
            Counter({phrase: total.phrases[phrase] for phrase, _ in announced}),
            Counter(announced),
        )
        prompts = Counter((turn.system, turn.acts) for dialog in dialogs for turn in dialog.turns if turn.acts)
        return cls(kept, {text: acts for (text, acts), _ in reversed(prompts.most_common(MAX_PROMPTS)) if text})

    def without(self, tally: DialogCounts) -> "CorpusStatistics":
        """A view that forgets one of the counted dialogs, so that it looks as new dialogs will."""
        view = copy.copy(self)
        view._left_out = tally
        return view

    def described(self, pair: ValuePair) -> bool | None:
        """Whether the system gave one entity both values. None if it never describes one by both slots."""
        if (pair[0].slot, pair[1].slot) not in self._described_slots:
            return None
        return self._tally.described[pair] > self._left_out.described[pair]

    def announced(self, said: Sequence[str]) -> dict[SlotValue, float]:
        """For each value, the highest share of dialogs in which a phrase of these words announced it."""
        shares: dict[SlotValue, float] = {}
        for phrase in phrases(said):
            for item, counted in self._announces.get(phrase, ()):
                count = counted - self._left_out.announced[phrase, item]
                share = count / (self._tally.phrases[phrase] - self._left_out.phrases[phrase] + 1)
                if count >= MIN_DIALOGS and share >= max(MIN_SHARE, shares.get(item, 0.0)):
                    shares[item] = share
        return shares

    def to_json(self) -> dict[str, Any]:
        prompt_acts = {text: [astuple(act) for act in acts] for text, acts in self.prompt_acts.items()}
        return {name: list(counts.items()) for name, counts in vars(self._tally).items()} | {"script": prompt_acts}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "CorpusStatistics":
        def item(record: Sequence[Any]) -> SlotValue:
            return SlotValue(Slot(*record[0]), record[1])

        described = Counter({(item(a), item(b)): count for (a, b), count in document["described"]})
        announced = Counter({(phrase, item(record)): count for (phrase, record), count in document["announced"]})
        prompt_acts = {text: [Act(*act) for act in acts] for text, acts in document["script"].items()}
        return cls(
            DialogCounts(described, Counter(dict(document["phrases"])), announced),
            prompt_acts,
        )
