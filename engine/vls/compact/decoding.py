"""Greedy decoding under the grammar, for many dialogs at once.

Each dialog is a generator that yields a `DecodeRequest` whenever it has a real choice, and is sent the answer's
probabilities. `run_all` answers all open questions with one packed forward pass, and keeps each dialog's cache
across its turns. Forced tokens ride along with the next question.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from turnwise.engine.vls.backbone import Cache, Segment
from turnwise.engine.vls.compact.grammar import Grammar
from turnwise.engine.vls.compact.network import CandidateTokens, HeadInput, Network
from turnwise.engine.vls.compact.sequence import SequenceBuilder
from turnwise.engine.vls.compact.tokens import END_ACTS, END_STATE, Evidence, Options, Symbol, Tag, Token
from turnwise.storage.records import ActKey, Slot, TurnHypotheses, fold

WIDTH = 24  # dialogs at once: enough to fill the matrix products, with about 15 MB of cache each
MAX_ITEMS = 16  # changes, and acts, in one turn
# Many acts would do in a reply, and share the odds. So p_θ stops only if that is likelier than all of them together.
STOP_ODDS = 0.5
MIN_ODDS = 0.005  # runners-up below this are not worth storing

T = TypeVar("T")
Odds = Mapping[Token, float]


@dataclass(frozen=True)
class DecodeRequest:
    tokens: Sequence[Token]  # those that the cache has not seen
    tags: Sequence[Tag]
    cursor: "DecoderState"
    options: Options
    evidence: Evidence


Decoding = Generator[DecodeRequest, Odds, T]


class DecoderState:
    """Decodes at the end of a tape."""

    def __init__(self, tape: SequenceBuilder) -> None:
        self.tape = tape
        self.cache = Cache()
        self._turn_start = -1
        self._states: Tensor | None = None
        self._cached: list[tuple[Token, Tag]] = []

    def ask(self, options: Options, evidence: Evidence) -> Decoding[Odds]:
        if len(options) == 1:
            return dict.fromkeys(options, 1.0)
        return (yield self._question(options, evidence))

    def _question(self, options: Options, evidence: Evidence) -> DecodeRequest:
        """The cache is kept as far as it agrees with the tape, which may have been rewound or opened a window."""
        start = self.tape.windows[-1]
        window = list(zip(self.tape.tokens[start:], self.tape.tags[start:], strict=True))
        kept = min(len(self._cached), len(window) - 1)
        if self._cached[:kept] != window[:kept]:
            kept = next(index for index in range(kept) if self._cached[index] != window[index])
        if self._turn_start != self.tape.turn_start:
            self._turn_start, self._states = self.tape.turn_start, None
            kept = min(kept, self._turn_start - start)
        elif self._states is not None:
            self._states = self._states[: start + kept - self._turn_start]
        self._cached, self.cache.length = window, kept
        return DecodeRequest(self.tape.tokens[start + kept :], self.tape.tags[start + kept :], self, options, evidence)

    def turn_states(self, new: Tensor) -> Tensor:
        """The hidden states of the open turn so far, given those of the tokens that the last question fed."""
        states = new if self._states is None else torch.cat([self._states, new])
        self._states = states[self.tape.turn_start - len(self.tape.tokens) :]
        return self._states

    def guess(self, grammar: Grammar) -> Decoding[TurnHypotheses]:
        """Decode the open turn's h. The tape is left as it was, for the caller to write this or the true labels."""
        tape, mark = self.tape, len(self.tape.tokens)
        values: dict[Slot, Mapping[str, float]] = {}
        written: dict[Slot, str] = {}
        slot_steps: list[Odds] = []
        while (
            symbol := (yield from self._next(grammar.slots(written), tape.slot_evidence, END_STATE, slot_steps))
        ) != END_STATE:
            slot = Slot(symbol.domain, symbol.slot)
            written[slot], values[slot] = yield from self._value(grammar, slot)
        changes = {slot: value for slot, value in written.items() if fold(value) != fold(tape.state.get(slot, ""))}
        tape.tags[-1] = tape.result_tag(*tape.after(changes))
        acts: list[ActKey] = []
        act_steps: list[Odds] = []
        while (
            symbol := (yield from self._next(grammar.acts(acts), tape.act_evidence, END_ACTS, act_steps))
        ) != END_ACTS:
            acts.append(ActKey(*symbol[1:]))
        tape.rewind(mark)
        return TurnHypotheses(
            changes=changes,
            acts=tuple(acts),
            slot_odds={
                Slot(symbol.domain, symbol.slot): odds
                for symbol, odds in _membership(slot_steps, END_STATE).items()
                if (slot := Slot(symbol.domain, symbol.slot)) in changes or slot not in written
            },
            value_odds={slot: values[slot] for slot in changes},
            act_odds={ActKey(*symbol[1:]): odds for symbol, odds in _membership(act_steps, END_ACTS).items()},
        )

    def _next(self, options: Options, evidence: Evidence, end: Symbol, steps: list[Odds]) -> Decoding[Symbol]:
        odds = yield from self.ask(options if len(steps) < MAX_ITEMS else {end: options[end]}, evidence)
        steps.append(odds)
        token = max(odds, key=odds.__getitem__)
        if token == END_ACTS and self.tape.role == "p" and odds[token] < STOP_ODDS:
            token = max((act for act in odds if act != END_ACTS), key=odds.__getitem__)
        assert isinstance(token, Symbol)
        self.tape.append([token])
        return token

    def _value(self, grammar: Grammar, slot: Slot) -> Decoding[tuple[str, Mapping[str, float]]]:
        """The greedy value, and the odds of each candidate. A branch not taken gives its odds to its best-sourced."""
        branch, reach, start = grammar.values(slot), 1.0, len(self.tape.tokens)
        values: dict[str, float] = {}
        while branch.children:
            odds = yield from self.ask(branch.options, self.tape.value_evidence(slot, self.tape.tokens[start:]))
            best = max(odds, key=odds.__getitem__)
            values |= {
                branch.children[t].value: reach * p for t, p in odds.items() if t != best and reach * p > MIN_ODDS
            }
            branch, reach = branch.children[best], reach * odds[best]
            self.tape.append([best])
        return branch.value, values | {branch.value: reach}


def _membership(steps: Sequence[Odds], end: Symbol) -> dict[Symbol, float]:
    """Estimate the chance that each item is in the set. With k items still to write, a sure one gets 1/k of a step."""
    chances: dict[Symbol, float] = {}
    for number, odds in enumerate(steps):
        waiting = max(1, len(steps) - 1 - number)
        best = max(odds, key=odds.__getitem__)
        for token, probability in odds.items():
            chance = min(1.0, probability * waiting)
            if isinstance(token, Symbol) and token != end and (token == best or chance > chances.get(token, MIN_ODDS)):
                chances[token] = chance
    return chances


def run_all(network: Network, decodings: Iterable[Decoding[T]]) -> list[T]:
    """Drive every decoding to its result. A finished one makes room for the next, so the batch stays full."""
    results: dict[int, T] = {}
    asked: dict[int, tuple[Decoding[T], DecodeRequest]] = {}

    def advance(number: int, decoding: Decoding[T], odds: Odds | None) -> None:
        try:
            asked[number] = decoding, next(decoding) if odds is None else decoding.send(odds)
        except StopIteration as stop:
            results[number] = stop.value
            asked.pop(number, None)

    def step() -> None:
        answers = answer_all(network, [question for _, question in asked.values()])
        for (number, (decoding, _)), odds in zip(list(asked.items()), answers, strict=True):
            advance(number, decoding, odds)

    for number, decoding in enumerate(decodings):
        advance(number, decoding, None)
        while len(asked) >= WIDTH:
            step()
    while asked:
        step()
    return [results[number] for number in sorted(results)]


@torch.no_grad()
def answer_all(network: Network, questions: Sequence[DecodeRequest]) -> list[Odds]:
    embeddings = network.embed([t for q in questions for t in q.tokens], [tag for q in questions for tag in q.tags])
    lengths = [len(question.tokens) for question in questions]
    hidden = network(embeddings, [Segment(n, q.cursor.cache) for n, q in zip(lengths, questions, strict=True)])
    turns = [q.cursor.turn_states(new) for q, new in zip(questions, hidden.split(lengths), strict=True)]
    views, rows = [], 0
    for question, states in zip(questions, turns, strict=True):
        tape = question.cursor.tape
        views.append(HeadInput(rows - tape.turn_start, len(tape.tokens), question.evidence))
        rows += len(states)
    menu = CandidateTokens.of([question.options for question in questions])
    table = network.log_probs(torch.cat(turns), views, menu).exp().tolist()
    return [{token: row[menu.columns[token]] for token in q.options} for q, row in zip(questions, table, strict=True)]
