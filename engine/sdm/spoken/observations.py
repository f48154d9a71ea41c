"""All that a tracker may see of a turn: the system's last prompt, the N-best list and the best hypothesis's words.

Acts count by their roles in the schema, so nothing past this module knows a corpus's act names.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from turnwise.engine.sdm.candidates import identity
from turnwise.engine.text.lexicon import Lexicon, Mention
from turnwise.engine.text.words import is_punctuation, key_of, words
from turnwise.storage.records import DONTCARE, Act, Dialog, Slot, SluHypothesis, Turn

# What a value in a turn with no N-best list scores.
TYPED_SCORE = 0.9
MAX_ENTRIES = 100
# A last score that is what the others leave of 1 can be this far below 0.
ROUNDING = 1e-6
ROLES = frozenset(
    {"inform", "deny", "affirm", "negate", "alternatives", "restart", "request"}
    | {"confirm", "implicit_confirm", "select", "offer", "cannot_help"}
)


class SlotValue(NamedTuple):
    """A slot with one of its values."""

    slot: Slot
    value: str  # an identity, which all spellings of the value share


@dataclass(frozen=True)
class Prompt:
    """What the system said before the user's turn."""

    asked: tuple[Slot, ...] = ()
    confirmed: tuple[SlotValue, ...] = ()
    implied: tuple[SlotValue, ...] = ()
    choices: tuple[SlotValue, ...] = ()
    refused: tuple[SlotValue, ...] = ()
    described: tuple[SlotValue, ...] = ()
    offered: tuple[SlotValue, ...] = ()

    @cached_property
    def topics(self) -> tuple[Slot, ...]:
        """The slots that an answer with no slot of its own is about."""
        return tuple(dict.fromkeys((*self.asked, *(item.slot for item in (*self.confirmed, *self.choices)))))

    def cue(self, slot: Slot) -> str:
        """How the prompt bears on a slot."""
        if slot in self.asked:
            return "asked"
        for cue, items in (("confirmed", self.confirmed), ("choice", self.choices), ("refused", self.refused)):
            if items and any(item.slot == slot for item in items):
                return cue
        if self.topics:
            return "elsewhere"
        return "offer" if self.offered else "refusal" if self.refused else "open"


@dataclass(frozen=True)
class NBestEntry:
    """One entry of an N-best list."""

    score: float
    informed: tuple[SlotValue, ...] = ()
    denied: tuple[SlotValue, ...] = ()
    roles: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Observation:
    """What one turn shows: the system's prompt, the N-best list and the user's words."""

    prompt: Prompt
    nbest: tuple[NBestEntry, ...]  # best first, and their scores sum to 1 at most
    words: tuple[str, ...]
    # How the words match each known value, and the word before the match.
    matches: Mapping[SlotValue, tuple[str, str]] = field(default_factory=dict)
    named: frozenset[Slot] = frozenset()

    @cached_property
    def informed(self) -> Mapping[SlotValue, float]:
        return _totals((each.score, each.informed) for each in self.nbest)

    @cached_property
    def denied(self) -> Mapping[SlotValue, float]:
        return _totals((each.score, each.denied) for each in self.nbest)

    @cached_property
    def roles(self) -> Mapping[str, float]:
        return _totals((each.score, sorted(each.roles)) for each in self.nbest)

    @cached_property
    def asserted(self) -> Mapping[SlotValue, float]:
        """The probability that the user put each value forward, by informing it or by affirming its confirmation."""
        return _totals((each.score, self.assertions(each)) for each in self.nbest)

    def assertions(self, entry: NBestEntry) -> tuple[SlotValue, ...]:
        return tuple(dict.fromkeys((*entry.informed, *(self.prompt.confirmed if "affirm" in entry.roles else ()))))


def _totals(groups: Iterable[tuple[float, Iterable]]) -> dict:
    totals: dict = {}
    for score, keys in groups:
        for key in keys:
            totals[key] = totals.get(key, 0.0) + score
    return totals


def spoken_words(text: str) -> tuple[str, ...]:
    return tuple(word.text for word in words(text) if not is_punctuation(word.text))


def probabilities(nbest: Sequence[SluHypothesis]) -> list[float]:
    """The scores as probabilities. Negative ones are logarithms, and a sum above 1 is scaled down."""
    scores = [each.score if math.isfinite(each.score) else -math.inf for each in nbest]
    finite = [score for score in scores if score > -math.inf]
    if finite and ((peak := max(finite)) < 0 or min(finite) < -ROUNDING):
        scores = [math.exp(score - peak) for score in scores]
    scale = max([1.0, *scores])
    scores = [max(score, 0.0) / scale for score in scores]
    total = max(sum(scores), 1.0)
    return [score / total for score in scores]


class TurnReader:
    """Turns one dialog into observations, and remembers how it spelled its values."""

    def __init__(self, lexicon: Lexicon, prompt_acts: Mapping[str, Sequence[Act]], *, depth: int | None = None) -> None:
        """`prompt_acts` gives the acts of prompts that come without any. `depth` cuts the N-best lists."""
        self._lexicon, self._prompt_acts, self._depth = lexicon, prompt_acts, depth or MAX_ENTRIES
        self._roles = lexicon.ontology.schema.roles
        self._known = dict.fromkeys(lexicon.slots)
        self._spellings: dict[SlotValue, str] = {}

    def observe(self, dialog: Dialog) -> Iterator[Observation]:
        prompt = Prompt()
        for turn in dialog.turns:
            yield self._observe(turn, prompt)
            prompt = self.prompt(turn)

    def item(self, slot: Slot, value: str) -> SlotValue:
        item = SlotValue(slot, identity(value))
        self._spellings.setdefault(item, value)
        return item

    def spelling(self, item: SlotValue) -> str:
        if item.value in ("", DONTCARE):
            return item.value
        return self._lexicon.spelling(*item) or self._lexicon.recase(item.slot, self._spellings.get(item, item.value))

    def prompt(self, turn: Turn) -> Prompt:
        acts = self._known_acts(turn.system) if turn.acts is None else turn.acts
        if acts is None:
            return self._read_prompt(turn.system)
        asked: list[Slot] = []
        items: dict[str, dict[SlotValue, None]] = {}
        for act in acts:
            role, slot = self._role(act), self._slot(act)
            if role == "request" and act.slot:
                asked.append(slot)
                self._known[slot] = None
            elif act.slot and act.value.strip():
                items.setdefault(role, {})[self.item(slot, act.value)] = None
        roles = "confirm", "implicit_confirm", "select", "cannot_help", "inform", "offer"
        return Prompt(tuple(asked), *(tuple(items.get(role, ())) for role in roles))

    def _known_acts(self, text: str) -> Sequence[Act] | None:
        """The acts that these words had in another call, less those that hold its caller's details."""
        acts = self._prompt_acts.get(text)
        return acts and [
            act
            for act in acts
            if key_of(act.value) in key_of(text) or self._lexicon.may_offer(self._slot(act), act.value)
        ]

    def _read_prompt(self, text: str) -> Prompt:
        """A question confirms the value that it mentions, offers a choice of several, or asks for a slot it names."""
        items = tuple(dict.fromkeys(self.item(each.slot, each.value) for each in self._mentions(text)))
        if not text.rstrip().endswith(("?", "？")):
            return Prompt(described=items)
        if len(items) == 1:
            return Prompt(confirmed=items)
        if len({item.slot for item in items}) == 1:
            return Prompt(choices=items)
        return Prompt(asked=tuple(sorted(self._named(spoken_words(text)))), described=items)

    def _observe(self, turn: Turn, prompt: Prompt) -> Observation:
        mentions, said = self._mentions(turn.user), spoken_words(turn.user)
        starts, before = [word.start for word in words(turn.user) if not is_punctuation(word.text)], ("", *said)
        if turn.nbest is None:
            nbest = self._typed(mentions, prompt)
        else:
            ranked = sorted(zip(probabilities(turn.nbest), turn.nbest, strict=True), key=lambda pair: -pair[0])
            nbest = tuple(self._entry(score, each.acts, prompt) for score, each in ranked[: self._depth] if score)
        matches = {
            self.item(each.slot, each.value): (each.how, before[bisect_left(starts, each.start)]) for each in mentions
        }
        return Observation(prompt, nbest, said, matches, self._named(said))

    def _entry(self, score: float, acts: Sequence[Act], prompt: Prompt) -> NBestEntry:
        items: dict[str, dict[SlotValue, None]] = {"inform": {}, "deny": {}}
        roles = [self._users_role(act) for act in acts]
        for act, role in zip(acts, roles, strict=True):
            if (found := items.get(role)) is not None and act.value.strip():
                slot = self._slot(act)
                # "I don't mind" names no slot, whatever placeholder a recognizer writes there.
                bare = not act.slot or (slot not in self._known and identity(act.value) == DONTCARE)
                for each in prompt.topics if bare else (slot,):
                    # No label can hold a slot that has no domain.
                    if each.domain:
                        found[self.item(each, act.value)] = self._known[each] = None
        return NBestEntry(score, tuple(items["inform"]), tuple(items["deny"]), frozenset(roles))

    def _typed(self, mentions: Sequence[Mention], prompt: Prompt) -> tuple[NBestEntry, ...]:
        """The values in the text, where each has one slot that it could fill, or one that was asked for."""
        answered = {each[:2] for each in mentions if each.slot in prompt.topics}
        kept = [each for each in mentions if each.slot in prompt.topics or each[:2] not in answered]
        readings = Counter(each[:2] for each in kept)
        items = dict.fromkeys(self.item(each.slot, each.value) for each in kept if readings[each[:2]] == 1)
        return (NBestEntry(TYPED_SCORE, tuple(items), roles=frozenset({"inform"})),) if items else ()

    def _mentions(self, text: str) -> list[Mention]:
        """The mentions in a text that are not part of a longer one."""
        found = [each for each in self._lexicon.mentions(text) if not each.borrowed]
        outermost, reach = set(), 0
        for start, end in sorted({each[:2] for each in found}, key=lambda stretch: (stretch[0], -stretch[1])):
            if end > reach:
                outermost.add((start, end))
                reach = end
        return [each for each in found if each[:2] in outermost]

    def _named(self, said: Sequence[str]) -> frozenset[Slot]:
        phrases = {"".join(said[start : start + size]) for start in range(len(said)) for size in (1, 2, 3)}
        return frozenset(slot for name, slot in self._names if name in phrases)

    @cached_property
    def _names(self) -> list[tuple[str, Slot]]:
        lexicon = self._lexicon
        return [(key_of(name), slot) for slot in lexicon.slots for name in (slot.name, *lexicon.spec(slot).aliases)]

    def _role(self, act: Act) -> str:
        return self._roles.get(act.act) or act.act.lower()

    def _users_role(self, act: Act) -> str:
        """The role of a user's act. One with no known role is an inform, if it has a slot and a value."""
        role = self._role(act)
        return "inform" if role not in ROLES and not self._roles.get(act.act) and act.slot and act.value else role

    def _slot(self, act: Act) -> Slot:
        """The one known slot that the act names, in any case, by an alias or with no domain. Else, as it is written."""
        if (slot := Slot(act.domain, act.slot)) in self._known and act.domain:
            return slot
        name = key_of(act.slot)
        named = {each for key, each in self._names if key == name}
        named.update(each for each in self._known if each.name == act.slot and each.domain)
        fitting = [each for each in named if act.domain.casefold() in ("", each.domain.casefold())]
        return fitting[0] if act.slot and len(fitting) == 1 else slot
