"""The training objectives. On an unlabeled dialog, with h sampled from q_φ, Semi-VL maximises

    J_VL = Σ_t log p_θ(r_t | ≺)  −  Σ_t Σ_i KL[q_φ(h_t^i | ≺) ‖ p_θ(h_t^i | ≺)]

where h enters p_θ by the straight-through trick, so that the first term reaches φ. Each sum is taken as a
dialog's mean per token, and then over the dialogs. Every function here returns losses, to be minimised.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from turnwise.engine.vls.compact.model import Model
from turnwise.engine.vls.compact.network import CandidateTokens, HeadInput, Network
from turnwise.engine.vls.compact.sequence import DecisionPoint, SequenceBuilder
from turnwise.engine.vls.compact.tokens import Source


@dataclass(frozen=True)
class Batch:
    """Tapes packed end to end."""

    tapes: Sequence[SequenceBuilder]

    def embed(self, network: Network) -> Tensor:
        return network.embed(
            [token for tape in self.tapes for token in tape.tokens], [tag for tape in self.tapes for tag in tape.tags]
        )

    def hidden(self, network: Network, embeddings: Tensor | None = None) -> Tensor:
        segments = [segment for tape in self.tapes for segment in tape.segments]
        return network(self.embed(network) if embeddings is None else embeddings, segments)

    @property
    def offsets(self) -> list[int]:
        return list(accumulate((len(tape.tokens) for tape in self.tapes), initial=0))

    def picks(self) -> list[tuple[int, DecisionPoint]]:
        """Every pick, with the number of its tape."""
        return [(number, pick) for number, tape in enumerate(self.tapes) for pick in tape.picks]

    def views(self, picks: Sequence[tuple[int, DecisionPoint]]) -> list[HeadInput]:
        """Where these picks lie in this batch. They may come from the other model's tapes of the same h."""
        offsets, tapes = self.offsets, self.tapes
        return [HeadInput(offsets[n], tapes[n].latent_positions[p.index], tapes[n].evidence[p.index]) for n, p in picks]

    def mean(self, losses: Tensor, numbers: Sequence[int]) -> Tensor:
        """Of `losses`, one a token: first within each tape, given the `numbers` of theirs, and then over the tapes."""
        sizes = Counter(numbers)
        return losses @ losses.new_tensor([1 / sizes[number] for number in numbers]) / len(self.tapes)


class SemiVlLosses(NamedTuple):
    response: Tensor
    kl: Tensor
    # −log q_φ(h) and −log p_θ(h). They are no part of J_VL, and teach something only if h was corrected.
    q_latent: Tensor
    p_latent: Tensor


def latent_loss(network: Network, batch: Batch, hidden: Tensor) -> Tensor:
    """−log P(h), per pick. Spreading the target over a set's unwritten items averages over the set's orders."""
    picks = batch.picks()
    if not picks:
        return _nothing(hidden)
    menu = CandidateTokens.of([pick.options for _, pick in picks])
    targets = torch.zeros(menu.sources.shape)
    for row, (_, pick) in enumerate(picks):
        targets[row, [menu.columns[token] for token in pick.targets]] = 1 / len(pick.targets)
    log_probs = network.log_probs(hidden, batch.views(picks), menu)
    return batch.mean(-(targets.to(hidden.device) * log_probs).sum(dim=1), [number for number, _ in picks])


def response_loss(p: Model, batch: Batch, hidden: Tensor) -> Tensor:
    """−log p_θ(r | ≺), per token, over the tokens that replies are known to use."""
    tapes, offsets = batch.tapes, batch.offsets
    places = [(number, at) for number, tape in enumerate(tapes) for at in tape.reply_positions]
    if not places:
        return _nothing(hidden)
    said = [tapes[number].tokens[at] for number, at in places]
    vocabulary = p.network.vocabulary(p.reply_tokens | dict.fromkeys(said))
    columns = {token: column for column, token in enumerate(vocabulary.tokens)}
    logits = vocabulary.logits(hidden[[offsets[number] + at - 1 for number, at in places]])
    targets = torch.tensor([columns[token] for token in said], device=hidden.device)
    return batch.mean(cross_entropy(logits, targets, reduction="none"), [number for number, _ in places])


def semi_vl_losses(q: Model, p: Model, q_batch: Batch, p_batch: Batch, *, pull: float) -> SemiVlLosses:
    """The terms of −J_VL, for two layouts of the same sampled h.

    `pull` scales the KL's gradient into φ and leaves its value alone; 1 is the paper's objective. A p_θ with
    minutes of training, which has not seen the answer either, otherwise drags q_φ's acts towards its own.
    """
    picks, menu = _shared_picks(q_batch)
    q_hidden, views = q_batch.hidden(q.network), p_batch.views(picks)
    if picks:
        log_q = q.network.log_probs(q_hidden, q_batch.views(picks), menu)
        p_hidden = p_batch.hidden(p.network, straight_through(p.network, p_batch, views, menu, log_q))
        log_p = p.network.log_probs(p_hidden, views, menu)
        log_q = torch.lerp(log_q.detach(), log_q, pull)
        kl = q_batch.mean((log_q.exp() * (log_q - log_p)).sum(dim=1), [number for number, _ in picks])
    else:
        p_hidden, kl = p_batch.hidden(p.network), _nothing(q_hidden)
    latent = latent_loss(q.network, q_batch, q_hidden), latent_loss(p.network, p_batch, p_hidden)
    return SemiVlLosses(response_loss(p, p_batch, p_hidden), kl, *latent)


def semi_st_losses(p: Model, batch: Batch, *, through: bool) -> tuple[Tensor, Tensor]:
    """Self-training on p_θ's own h: the response loss, and the latent loss that the joint variants add to it."""
    picks, menu = _shared_picks(batch)
    hidden = batch.hidden(p.network)
    if through and picks:
        views = batch.views(picks)
        log_p = p.network.log_probs(hidden, views, menu)
        hidden = batch.hidden(p.network, straight_through(p.network, batch, views, menu, log_p))
    return response_loss(p, batch, hidden), latent_loss(p.network, batch, hidden)


def straight_through(
    network: Network, batch: Batch, views: Sequence[HeadInput], menu: CandidateTokens, log_probs: Tensor
) -> Tensor:
    """The batch's embeddings with (one_hot + softmax − softmax.detach()) @ E at each view's token."""
    embeddings = batch.embed(network)
    softmax = log_probs.exp()
    nudges = (softmax - softmax.detach()) @ network.embed(list(menu.columns))
    positions = torch.tensor([view.offset + view.position for view in views], device=embeddings.device)
    return embeddings.index_add(0, positions, nudges)


def _shared_picks(batch: Batch) -> tuple[list[tuple[int, DecisionPoint]], CandidateTokens]:
    """The picks that both models can fairly be asked, with the options that p_θ would have had."""
    picks = [(number, pick) for number, pick in batch.picks() if pick.shared]
    options = [{t: source for t, source in pick.options.items() if source != Source.ANSWER} for _, pick in picks]
    return picks, CandidateTokens.of(options)


def _nothing(source: Tensor) -> Tensor:
    """A loss of zero that `backward` accepts."""
    return 0 * source.sum()
