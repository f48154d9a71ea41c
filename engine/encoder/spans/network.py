"""The network that scores spans, and its training.

For each slot, a turn has one softmax over the spans of the user's message and "none", whose score is 0:

    P(span | slot) ∝ exp(score(span, slot) + bias(state so far, slot))

The state enters only through the bias. So all spans are scored in one batch, and a dialog is then decoded turn by turn
at almost no cost. The loss is the negative log of the probability of all the choices that give the labeled state.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from turnwise.engine.budget import Budget
from turnwise.engine.encoder.spans.reading import FEATURES, MESSAGE_WIDTH, WORD_WIDTH, Passage

WORD_HIDDEN, SPAN_HIDDEN = 64, 32
# A turn's context has a gist for each of its message, the user's last, all earlier ones, and the system's prompt.
CONTEXT_WIDTH = 4 * MESSAGE_WIDTH
# How much the words before a span and after it count, the nearest first.
BEFORE, AFTER = (1.0, 0.7, 0.5, 0.3), (0.7, 0.4)
# Adam moves every weight at about the same pace. These factors let those that are few and telling move faster.
FEATURE_GAIN, CONTEXT_GAIN, STATE_GAIN, TIED_GAIN = 3.0, 3.0, 8.0, 1.5
INITIAL_SCORE, LARGEST_SCORE = -5.0, 30.0
BATCH, LEARNING_RATE, WEIGHT_DECAY, WARM_UP_STEPS = 32, 4e-3, 0.05, 10
INPUT_DROPOUT, DROPOUT = 0.2, 0.3
# How often a turn that sets nothing is drawn, beside one that does.
IDLE_WEIGHT = 0.35


@dataclass(frozen=True)
class Example:
    """A passage of a labeled turn."""

    passage: Passage
    context: Tensor  # [CONTEXT_WIDTH]
    state: Tensor  # [2 × slots]: which slots were set before the turn, and which of them were set last
    right: Tensor  # [pairs, 2]: each span that is a slot's labeled value, and that slot
    changed: Tensor  # [slots]: true where the turn took a new value from this passage, so that "none" is wrong


class Batch:
    """Passages laid end to end."""

    def __init__(self, passages: Sequence[Passage], contexts: Sequence[Tensor]) -> None:
        lengths = torch.tensor([len(passage.words) for passage in passages])
        self.sizes = [len(passage.spans) for passage in passages]
        self.owners = torch.repeat_interleave(torch.tensor(self.sizes))  # each span's passage
        starts = lengths.cumsum(0) - lengths
        spans = torch.cat([passage.spans for passage in passages]) + starts[self.owners, None]
        self.firsts, self.lasts = spans.T.contiguous()
        self.vectors = torch.cat([passage.vectors for passage in passages])
        self.word_features = torch.cat([passage.word_features for passage in passages])
        self.span_features = torch.cat([passage.span_features for passage in passages])
        self.contexts = torch.stack(list(contexts))
        self._has_before = torch.ones(len(self.vectors), 1).index_fill(0, starts, 0)
        self._has_after = self._has_before.roll(-1, 0)

    def before(self, rows: Tensor) -> Tensor:
        """For each word, the row of the word before it in its passage, or zeros."""
        return rows.roll(1, 0) * self._has_before

    def after(self, rows: Tensor) -> Tensor:
        return rows.roll(-1, 0) * self._has_after

    def over_spans(self, rows: Tensor, *, mean: bool) -> Tensor:
        """Splits the words' rows in three, and adds up a span's first, its last, and the sum or mean of the third."""
        first, last, inner = rows.chunk(3, dim=1)
        sums = inner.cumsum(0)
        inside = sums.index_select(0, self.lasts) - pad(sums, (0, 0, 1, 0)).index_select(0, self.firsts)
        inside = inside / (self.lasts - self.firsts + 1)[:, None] if mean else inside
        return first.index_select(0, self.firsts) + last.index_select(0, self.lasts) + inside


class SpanNetwork(nn.Module):
    """Scores every span for every slot. Each score has a part that all slots share, for being a value at all."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.word = nn.Linear(WORD_WIDTH, WORD_HIDDEN)
        self.word_features = nn.EmbeddingBag(FEATURES, WORD_HIDDEN, mode="sum")
        self.neighbours = nn.Linear(3 * WORD_HIDDEN, WORD_HIDDEN)
        self.span = nn.Linear(WORD_HIDDEN, 3 * SPAN_HIDDEN)
        self.span_features = nn.EmbeddingBag(FEATURES, SPAN_HIDDEN, mode="sum")
        self.surroundings = nn.Linear(WORD_HIDDEN, 2 * SPAN_HIDDEN)
        self.context = nn.Linear(CONTEXT_WIDTH, SPAN_HIDDEN)
        self.from_spans = nn.Linear(SPAN_HIDDEN, 1 + slots)
        self.from_words = nn.Linear(WORD_HIDDEN, 3 * (1 + slots))
        self.from_context = nn.Parameter(torch.zeros(CONTEXT_WIDTH, slots))
        self.from_state = nn.Parameter(torch.zeros(2 * slots, slots))
        self.from_own_state = nn.Parameter(torch.zeros(2))  # tied across slots
        for table in (self.word_features, self.span_features):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, batch: Batch) -> Tensor:
        """[spans, slots]"""
        words = self.word(self._dropped(batch.vectors, INPUT_DROPOUT))
        words = self._dropped(gelu(words + FEATURE_GAIN * self.word_features(batch.word_features)))
        triples = torch.cat([batch.before(words), words, batch.after(words)], dim=1)
        words = words + self._dropped(gelu(self.neighbours(triples)))

        contexts = self._dropped(batch.contexts)
        spans = batch.over_spans(self.span(words), mean=True) + FEATURE_GAIN * self.span_features(batch.span_features)
        spans = spans + self._around(batch, words) + self.context(contexts).index_select(0, batch.owners)

        scores = self.from_spans(gelu(spans)) + batch.over_spans(self.from_words(words), mean=False)
        by_turn = CONTEXT_GAIN * contexts @ self.from_context + INITIAL_SCORE
        return scores[:, :1] + scores[:, 1:] + by_turn.index_select(0, batch.owners)

    def state_weights(self) -> Tensor:
        """[2 × slots, slots]: a state times this is its bias."""
        own = torch.kron(self.from_own_state[:, None], torch.eye(self.from_state.shape[1]))
        return STATE_GAIN * (self.from_state + TIED_GAIN * own)

    def _around(self, batch: Batch, words: Tensor) -> Tensor:
        """What the nearest words outside each span say of it."""
        sides = []
        for rows, shift, weights, edges in zip(
            self.surroundings(words).chunk(2, dim=1),
            (batch.before, batch.after),
            (BEFORE, AFTER),
            (batch.firsts, batch.lasts),
            strict=True,
        ):
            total = torch.zeros_like(rows)
            for weight in weights:
                rows = shift(rows)
                total = total + weight * rows
            sides.append(total.index_select(0, edges))
        return sides[0] + sides[1]

    def _dropped(self, rows: Tensor, share: float = DROPOUT) -> Tensor:
        # Several times as fast on a CPU as torch's own dropout.
        return rows * ((torch.rand_like(rows) > share) / (1 - share)) if self.training else rows


def loss(network: SpanNetwork, examples: Sequence[Example]) -> Tensor:
    batch = Batch([each.passage for each in examples], [each.context for each in examples])
    bias = torch.stack([each.state for each in examples]) @ network.state_weights()
    odds = (network(batch) + bias.index_select(0, batch.owners)).clamp(-LARGEST_SCORE, LARGEST_SCORE).exp()
    starts = accumulate(batch.sizes, initial=0)
    spans = torch.cat([each.right[:, 0] + start for each, start in zip(examples, starts, strict=False)])
    slots = torch.cat([each.right[:, 1] for each in examples])
    none_is_right = 1 - torch.stack([each.changed for each in examples]).float()
    right = none_is_right.index_put((batch.owners[spans], slots), odds[spans, slots], accumulate=True)
    return (torch.ones_like(right).index_add(0, batch.owners, odds).log() - right.log()).sum() / len(examples)


def train(examples: Sequence[Example], slots: int, *, steps: int, budget: Budget, rng: random.Random) -> SpanNetwork:
    """A new network. If time runs short, the learning rate falls with the clock, so that it still ends at zero."""
    network, allowed = SpanNetwork(slots), budget.seconds
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    # "ok" and "thanks" would otherwise fill the batches.
    repeats = Counter(each.passage.text for each in examples)
    weights = (1.0 if each.changed.any() else IDLE_WEIGHT / repeats[each.passage.text] ** 0.5 for each in examples)
    cumulative = list(accumulate(weights))
    for step in range(steps if examples else 0):
        left = min(1 - step / steps, 1.0 if allowed is None else budget.left / max(allowed, 1e-9))
        if left <= 0:
            break
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, left)
        optimizer.zero_grad()
        loss(network, rng.choices(examples, cum_weights=cumulative, k=BATCH)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
    return network.eval().requires_grad_(False)
