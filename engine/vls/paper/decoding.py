"""Greedy decoding: a batch of dialogs writes each span in step, and keeps its caches across turns."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch

from turnwise.engine.text.words import content, key_of
from turnwise.engine.vls.backbone import Cache, Segment
from turnwise.engine.vls.compact.decoding import WIDTH
from turnwise.engine.vls.compact.response_retrieval import WordGraph
from turnwise.engine.vls.compact.sequence import focus_after, matches_of, result_of
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.notation import Held, Kind, Notation, Written
from turnwise.storage.records import (
    DONTCARE,
    ActKey,
    Changes,
    Dialog,
    Slot,
    State,
    TurnHypotheses,
    apply_changes,
    changes_between,
    fold,
)

# Of a full window, when its front is cut. The cache is lost each time, so a token at a time would be slow.
KEPT_SHARE = 0.75


class DecoderState:
    """One dialog's tokens so far, with the state that they have led to."""

    def __init__(self, notation: Notation) -> None:
        self.notation = notation
        self.tokens: list[int] = []
        self.state: State = {}
        self.focus = ""
        self.cache = Cache()
        self.allowed: list[int] | None = None  # the tokens that may come next, unless any may
        self._start = 0  # of the window
        self._heard: list[str] = []  # the dialog's messages, as their words between spaces

    def hear(self, text: str) -> None:
        """Note a message of the dialog, whose words may then be values."""
        self._heard.append(f" {' '.join(content(text))} ")

    def admits(self, slot: Slot, value: str, *, strict: bool) -> bool:
        """Whether a value cannot be another customer's. Unless `strict`, only those of private slots are doubted."""
        lexicon, said = self.notation.codec.lexicon, f" {' '.join(content(value))} "
        if any(said in message for message in self._heard) or fold(value) in (DONTCARE, fold(self.state.get(slot, ""))):
            return True
        return lexicon.may_offer(slot, value) and (not strict or bool(lexicon.spelling(slot, key_of(value))))

    def add(self, kind: Kind, tokens: Sequence[int]) -> None:
        opening, closing = self.notation.delimiters(kind)
        self.tokens += [opening, *tokens, closing]

    def believe(self, state: State) -> Changes:
        changes = changes_between(self.state, state)
        self.state, self.focus = apply_changes(self.state, changes), focus_after(self.focus, changes)
        return changes

    def result(self) -> list[int]:
        """d for the present state."""
        return self.notation.result(result_of(matches_of(self.notation.codec.lexicon, self.state, self.focus)))

    def add_latent(self, state: State, acts: Sequence[ActKey]) -> None:
        self.believe(state)
        self.add("b", self.notation.belief(state))
        self.add("d", self.result())
        self.add("a", self.notation.acts(acts))

    def place(self) -> tuple[int, int, State, str]:
        return len(self.tokens), self._start, self.state, self.focus

    def rewind(self, place: tuple[int, int, State, str]) -> None:
        length, start, self.state, self.focus = place
        del self.tokens[length:]
        self.cache.length = min(self.cache.length, length - start) if start == self._start else 0
        self._start = start

    def unread(self) -> list[int]:
        """The tokens of the window that the cache has not seen."""
        window = self.notation.codec.window
        if len(self.tokens) - self._start > window:
            self._start, self.cache.length = len(self.tokens) - int(KEPT_SHARE * window), 0
        return self.tokens[self._start + self.cache.length :]


def writing(
    model: PaperModel, pages: Sequence[DecoderState], kind: Kind, graph: WordGraph[int] | None = None
) -> Iterator[list[Written]]:
    """Add a span to each page, along `graph` if given. Yields the spans so far: at the start, and after each token."""
    opening, closing = pages[0].notation.delimiters(kind)
    spans = [Written([], []) for _ in pages]
    unfinished = list(zip(pages, spans, strict=True))
    for page in pages:
        page.tokens.append(opening)
    yield spans
    while unfinished:
        for page, span in unfinished:
            page.allowed = None if graph is None else graph.after(span.tokens) or [closing]
        choices = _next_tokens(model, [page for page, _ in unfinished])
        asked, unfinished = unfinished, []
        for (page, span), (token, odds) in zip(asked, choices, strict=True):
            if token == closing or len(span.tokens) == model.longest[kind]:
                page.tokens.append(closing)
            else:
                page.tokens.append(token)
                span.tokens.append(token)
                span.odds.append(odds)
                unfinished.append((page, span))
        yield spans


def write_latent(
    model: PaperModel, pages: Sequence[DecoderState]
) -> list[tuple[TurnHypotheses, dict[Kind, list[int]]]]:
    """Decode b, look up d and decode a. Gives each page's h as it was parsed, and token for token."""
    notation = pages[0].notation
    *_, beliefs = writing(model, pages, "b")
    strict = model.memory.masked  # a bot repeats its belief, so none of it may come from the weights alone
    held = [
        {slot: each for slot, each in notation.read_belief(b).items() if page.admits(slot, each.value, strict=strict)}
        for page, b in zip(pages, beliefs, strict=True)
    ]
    changes, results = [], []
    for page, each in zip(pages, held, strict=True):
        changes.append(page.believe({slot: found.value for slot, found in each.items()}))
        results.append(page.result())
        page.add("d", results[-1])
    *_, acts = writing(model, pages, "a")
    return [
        (_guess(changed, belief, notation.read_acts(a)), {"b": b.tokens, "d": d, "a": a.tokens})
        for changed, belief, b, d, a in zip(changes, held, beliefs, results, acts, strict=True)
    ]


def in_step(dialogs: Sequence[Dialog], notation: Notation) -> Iterator[tuple[int, dict[int, DecoderState]]]:
    """Each turn's number, with a page for each dialog of a batch that has such a turn, by the dialog's number."""
    by_length = sorted(range(len(dialogs)), key=lambda number: len(dialogs[number].turns))
    for first in range(0, len(dialogs), WIDTH):
        pages, turn = {number: DecoderState(notation) for number in by_length[first : first + WIDTH]}, 0
        while pages := {number: page for number, page in pages.items() if turn < len(dialogs[number].turns)}:
            yield turn, pages
            turn += 1


@torch.no_grad()
def _next_tokens(model: PaperModel, pages: Sequence[DecoderState]) -> list[tuple[int, float]]:
    unread = [page.unread() for page in pages]
    segments = [Segment(len(tokens), page.cache) for tokens, page in zip(unread, pages, strict=True)]
    hidden = model.hidden(model.embed([token for tokens in unread for token in tokens]), segments)
    log_probs = model.log_probs(hidden[[end - 1 for end in accumulate(map(len, unread))]])
    for row, page in zip(log_probs, pages, strict=True):
        if page.allowed is not None:
            kept = row[page.allowed]
            row.fill_(-torch.inf)[page.allowed] = kept
    best = log_probs.max(dim=1)
    return list(zip(best.indices.tolist(), best.values.exp().tolist(), strict=True))


def _guess(changes: Changes, belief: dict[Slot, Held], acts: dict[ActKey, float]) -> TurnHypotheses:
    """A slot that b no longer names has no tokens to take odds from, so its withdrawal is put at evens."""
    held = {slot: belief.get(slot, Held("", 0.5, 1.0)) for slot in changes}
    slot_odds = {slot: each.slot_odds for slot, each in held.items()}
    return TurnHypotheses(
        changes, tuple(acts), slot_odds, {s: {each.value: each.value_odds} for s, each in held.items()}, acts
    )
