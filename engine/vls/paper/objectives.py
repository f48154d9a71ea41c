"""The paper's objectives for one dialog, as losses. With h sampled from q_φ, Semi-VL maximises Eq. (7),

    J_VL = Σ_t log p_θ(r_t | ≺)  −  Σ_t Σ_i KL[q_φ(h_t^i | ≺) ‖ p_θ(h_t^i | ≺)]

over the whole vocabulary. As in the authors' code, each sum is taken as a mean per token.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from turnwise.engine.vls.backbone import Segment, embedding_scale
from turnwise.engine.vls.common.learner import token_kl
from turnwise.engine.vls.paper.model import PaperModel
from turnwise.engine.vls.paper.sequences import Layout


def token_losses(model: PaperModel, layout: Layout, embeddings: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """−log P of each token of h, and of r."""
    targets = layout.latent + layout.response
    log_probs = predict(model, layout, targets, embeddings)
    losses = -log_probs[range(len(targets)), [layout.tokens[at] for at in targets]]
    return losses[: len(layout.latent)], losses[len(layout.latent) :]


def semi_vl_losses(
    q: PaperModel, p: PaperModel, q_layout: Layout, p_layout: Layout, *, pull: float
) -> tuple[Tensor, Tensor]:
    """The two terms of −J_VL, (response, KL). `pull` scales the KL's gradient into φ; 1 is the paper's objective."""
    # The same token of h has different positions in the two layouts, and a cut may leave them different numbers.
    shared = min(len(q_layout.latent), len(p_layout.latent))
    h_in_q, h_in_p = (layout.latent[len(layout.latent) - shared :] for layout in (q_layout, p_layout))
    r_in_p = p_layout.response

    log_q = predict(q, q_layout, h_in_q)  # log q_φ(h_t^i | ≺)
    stt = straight_through(p, p_layout, h_in_p, log_q)  # STT(h_t^i)
    log_p_h, log_p_r = predict(p, p_layout, h_in_p + r_in_p, stt).split([shared, len(r_in_p)])

    response = -log_p_r[range(len(r_in_p)), [p_layout.tokens[at] for at in r_in_p]]  # −log p_θ(r_t | ≺)
    kl = token_kl(log_q, log_p_h, pull=pull)  # KL[q_φ(h_t^i | ≺) ‖ p_θ(h_t^i | ≺)]
    return per_token(response), per_token(kl)


def semi_st_losses(p: PaperModel, layout: Layout, *, through: bool) -> tuple[Tensor, Tensor]:
    """(−J_ST-response, −J_ST-joint) for h that p_θ sampled itself, which enters straight `through` or as tokens."""
    embeddings = straight_through(p, layout, layout.latent, predict(p, layout, layout.latent)) if through else None
    latent, response = token_losses(p, layout, embeddings)
    return per_token(response), per_token(latent, response)


def straight_through(model: PaperModel, layout: Layout, positions: list[int], log_probs: Tensor) -> Tensor:
    """Eq. (6): the layout's embeddings, with (one_hot + softmax − softmax.detach()) @ E at these positions."""
    softmax = log_probs.exp()
    nudges = (softmax - softmax.detach()) @ model.embeddings.detach()  # zero, so E would get no gradient from it
    at = torch.tensor(positions, dtype=torch.long, device=nudges.device)
    return model.embed(layout.tokens).index_add(0, at, embedding_scale(model.backbone) * nudges)


def predict(model: PaperModel, layout: Layout, positions: Sequence[int], embeddings: Tensor | None = None) -> Tensor:
    """log P(· | ≺) at each position: [positions, vocabulary]."""
    embeddings = model.embed(layout.tokens) if embeddings is None else embeddings
    return model.log_probs(model.hidden(embeddings, [Segment(len(layout.tokens))])[[at - 1 for at in positions]])


def per_token(*losses: Tensor) -> Tensor:
    """The mean, or for no tokens a zero that `backward` accepts."""
    return torch.cat(losses).sum() / max(1, sum(map(len, losses)))
