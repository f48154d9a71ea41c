"""The paper's training sequences, Eq. (3) and (4): whole dialogs, each span between delimiters, cut from the front.

    p_θ reads  u b d a r  each turn, and learns b, a and r
    q_φ reads  u r b d a  each turn, and learns b and a

    b   [hotel] area north stars 4 [train] day friday
    d   [2-3]
    a   [hotel] [inform] name phone [general] [reqmore]

d comes from the tables, and an opening delimiter is forced, so neither has a loss or a KL. Delimiters, bracketed names
and placeholders are marks: tokens beyond the tokenizer's, which no text can spell.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple

from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.text.words import key_of
from turnwise.engine.vls.common.codec import Codec, Symbol, placeholder_symbol
from turnwise.engine.vls.common.examples import TrainingExample
from turnwise.engine.vls.common.lookup import MATCH_COUNTS, NO_TABLE
from turnwise.engine.vls.common.model import Role
from turnwise.storage.records import ActKey, Dialog, Slot, State, apply_changes, fold

Kind = Literal["u", "b", "d", "a", "r"]
KINDS: tuple[Kind, ...] = ("u", "b", "d", "a", "r")
ORDER: Mapping[Role, tuple[Kind, ...]] = {"p": ("u", "b", "d", "a", "r"), "q": ("u", "r", "b", "d", "a")}
LEARNED: Mapping[Role, tuple[Kind, ...]] = {"p": ("b", "a", "r"), "q": ("b", "a")}


class DecodedSpan(NamedTuple):
    """A span as a model wrote it, without delimiters, and the probability that it gave each token."""

    tokens: list[int]
    probs: list[float]


class BeliefValue(NamedTuple):
    """A value read from a decoded b, with the probabilities of its slot's tokens and of its own."""

    value: str
    slot_odds: float
    value_odds: float


def marks_of(codec: Codec) -> Iterator[Symbol]:
    """Every mark that a project needs, in a fixed order, some more than once."""
    yield from (Symbol(edge, slot=kind) for kind in KINDS for edge in ("sos", "eos"))
    yield from (Symbol("matches", slot=result) for result in (*MATCH_COUNTS, NO_TABLE))
    yield from (Symbol("domain", each[0]) for each in (*codec.slots, *codec.acts))
    yield from (Symbol("act", act=act.act) for act in codec.acts)
    yield from map(placeholder_symbol, sorted(codec.placeholders))


class Notation:
    """Writes each span of a turn as tokens, and reads b, a and r back from whatever a model wrote.

    Domains and acts that came after training have no mark, and are left out.
    """

    def __init__(self, codec: Codec, tokenizer: Any, marks: Sequence[Symbol]) -> None:
        self.codec, self._tokenizer = codec, tokenizer
        self._marks = dict(enumerate(marks, len(tokenizer)))
        self._ids = {mark: number for number, mark in self._marks.items()}
        self._slots: dict[str, list[str]] = defaultdict(list)
        for slot in codec.slots:
            self._slots[slot.domain].append(slot.name)
        self._act_slots = {act.slot for act in codec.acts if act.slot}

    def delimiters(self, kind: Kind) -> tuple[int, int]:
        return self._ids[Symbol("sos", slot=kind)], self._ids[Symbol("eos", slot=kind)]

    def text(self, text: str) -> list[int]:
        """In lower case, as the paper's corpora are, so that a value is copied token for token."""
        return [piece for piece in self.codec.value(text) if isinstance(piece, int)]

    def belief(self, state: State) -> list[int]:
        tokens = []
        for domain, slots in groupby(sorted(self.codec.known_state(state)), key=lambda slot: slot.domain):
            if head := self._ids.get(Symbol("domain", domain)):
                tokens += [head, *(token for slot in slots for token in self.text(slot.name) + self.text(state[slot]))]
        return tokens

    def result(self, result: str) -> list[int]:
        return [self._ids[Symbol("matches", slot=result)]]

    def acts(self, acts: Iterable[ActKey]) -> list[int]:
        """An act with no slot has a mark to itself, so it survives beside the same act with slots."""
        tokens, last = [], None
        for act in sorted(self.codec.known_acts(acts)):
            domain, name = self._ids.get(Symbol("domain", act.domain)), self._ids.get(Symbol("act", act=act.act))
            if domain and name:
                if last is None or last.domain != act.domain:
                    tokens += [domain, name]
                elif last.act != act.act or not last.slot:
                    tokens.append(name)
                tokens += self.text(act.slot)
                last = act
        return tokens

    def reply(self, template: str) -> list[int]:
        tokens = (self._ids.get(t) if isinstance(t, Symbol) else t for t in self.codec.template(template))
        return [token for token in tokens if token is not None]

    def closed_reply(self, template: str) -> list[int]:
        return [*self.reply(template), self.delimiters("r")[1]]

    def starts_word(self, token: int) -> bool:
        return token in self._marks or self.codec.starts_word(token)

    def read_reply(self, tokens: Sequence[int]) -> str:
        found = (self._marks.get(token, token) for token in tokens)
        return self.codec.template_text([t for t in found if isinstance(t, int) or t.kind == "placeholder"])

    def read_belief(self, written: DecodedSpan) -> dict[Slot, BeliefValue]:
        """What stands outside a domain, or before its first slot, is dropped, and so is a slot with no value."""
        belief: dict[Slot, BeliefValue] = {}
        for mark, stretch in self._stretches(written.tokens):
            if mark.kind != "domain":
                continue
            tokens, probs = written.tokens[stretch], written.probs[stretch]
            names = list(self._find(tokens, self._slots.get(mark.domain, ()), valued=True))
            for (name, start, middle), (_, end, _) in pairwise([*names, ("", len(tokens), 0)]):
                slot = Slot(mark.domain, name)
                if value := self._spelled(slot, tokens[middle:end]):
                    belief.setdefault(
                        slot, BeliefValue(value, math.prod(probs[start:middle]), math.prod(probs[middle:end]))
                    )
        return belief

    def read_acts(self, written: DecodedSpan) -> dict[ActKey, float]:
        """The acts that the project knows, with their probabilities."""
        acts: dict[ActKey, float] = {}
        domain = None
        for mark, stretch in self._stretches(written.tokens):
            if mark.kind == "domain":
                domain = mark.domain
            elif mark.kind == "act" and domain is not None:
                names = self._find(written.tokens[stretch], self._act_slots, valued=False)
                for name, start, end in list(names) or [("", 0, 0)]:
                    probs = written.probs[stretch.start - 1] * math.prod(written.probs[stretch][start:end])
                    acts.setdefault(ActKey(domain, mark.act, name), probs)
        return {act: probs for act, probs in acts.items() if act in self.codec.acts}

    def _stretches(self, tokens: Sequence[int]) -> Iterator[tuple[Symbol, slice]]:
        """Each mark, with the words that follow it."""
        places = [at for at, token in enumerate(tokens) if token in self._marks]
        return ((self._marks[tokens[at]], slice(at + 1, end)) for at, end in pairwise([*places, len(tokens)]))

    def _find(self, tokens: list[int], names: Collection[str], *, valued: bool) -> Iterator[tuple[str, int, int]]:
        """Where slots are named. With values about, a name counts only once, in order, and with a word after it."""
        spelled = sorted(((self.text(name), name) for name in names), key=lambda pair: (-len(pair[0]), pair[1]))
        at, last = 0, ""
        while at < len(tokens):
            for pieces, name in spelled:
                end = at + len(pieces)
                fits = not valued or (name > last and end < len(tokens))
                if fits and pieces and tokens[at:end] == pieces and self._ends_word(pieces, tokens[end : end + 1]):
                    yield name, at, end
                    at, last = end + valued, name
                    break
            else:
                at += 1

    def _ends_word(self, pieces: list[int], following: list[int]) -> bool:
        return not following or self._decode(pieces + following).startswith(f"{self._decode(pieces)} ")

    def _spelled(self, slot: Slot, tokens: list[int]) -> str:
        """A known value gets back the capitals that it lost, and loses the spaces that some tokenizers add."""
        value = self._decode(tokens).replace("\ufffd", "").strip()
        known = self.codec.lexicon.spelling(slot, key_of(value))
        return known if known and fold(known).replace(" ", "") == fold(value).replace(" ", "") else value

    def _decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


@dataclass(frozen=True)
class Spans:
    """One turn's tokens, without delimiters."""

    tokens: Mapping[Kind, list[int]]
    not_targets: frozenset[Kind] = frozenset()  # read, but given no loss
    masked_reply: list[int] | None = None  # p_θ's r, where it differs from q_φ's


@dataclass(frozen=True)
class Layout:
    """A dialog as one model reads it, and the positions of its targets."""

    tokens: list[int]
    latent: list[int]
    response: list[int]


def labeled_spans(
    dialog: Dialog, notation: Notation, delexicaliser: Delexicaliser, masker: Delexicaliser
) -> list[Spans]:
    """The spans of a labeled dialog's turns. q_φ's r comes from `delexicaliser`, and p_θ's from `masker`."""
    turns = []
    state: State = {}
    for turn in TrainingExample.labeled(dialog, notation.codec, masker, counted=False).turns:
        state = apply_changes(state, turn.changes)
        tokens: dict[Kind, list[int]] = {
            "u": notation.text(turn.user),
            "b": notation.belief(state),
            "d": notation.result(turn.result),
            "a": notation.acts(turn.acts or ()),
            "r": notation.reply(delexicaliser.template(turn.answer)),
        }
        is_target: dict[Kind, bool] = {"b": turn.state_is_target, "a": turn.acts is not None, "r": turn.reply_is_target}
        not_targets = frozenset(kind for kind in is_target if not is_target[kind])
        turns.append(Spans(tokens, not_targets, notation.reply(turn.template)))
    return turns


def lay_out(turns: Iterable[Spans], role: Role, notation: Notation) -> Layout:
    """The turns as one model's sequence."""
    tokens: list[int] = []
    latent: list[int] = []
    response: list[int] = []
    for turn in turns:
        for kind in ORDER[role]:
            opening, closing = notation.delimiters(kind)
            start = len(tokens) + 1
            masked = turn.masked_reply if (role, kind) == ("p", "r") else None
            tokens += [opening, *(turn.tokens[kind] if masked is None else masked), closing]
            if kind in LEARNED[role] and kind not in turn.not_targets:
                (response if kind == "r" else latent).extend(range(start, len(tokens)))
    cut = max(0, len(tokens) - notation.codec.window)
    return Layout(tokens[cut:], [at - cut for at in latent if at > cut], [at - cut for at in response if at > cut])
