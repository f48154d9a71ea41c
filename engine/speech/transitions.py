"""How a slot's value changes from one turn to the next, and the beliefs that follow from it.

Each hypothesis has two scores from the same features, one for staying and one for entering:

    P(v | u) = exp(stay(u) if v = u else enter(v)) / (exp(stay(u)) + Σ_{w ≠ u} exp(enter(w)))

Summing over u carries a belief forward without ever committing to a guess, so there is no exposure bias. Where the
last turn is labeled, u can be that label instead.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from turnwise.engine.sdm.crf import Design, Weights
from turnwise.engine.sdm.graph import Floats, Graph
from turnwise.engine.speech.corpus import ABSENT, Corpus

STAY = "stay: "
# Scores are clipped to this, which keeps the sums below precise.
STRONGEST = 15.0


def transition_design(corpus: Corpus) -> Design:
    """The nodes as choices given the last label. Those that follow no label have no truth."""
    design = corpus.design
    stays = np.zeros(design.unary.shape[0])
    stays[corpus.held[corpus.held != ABSENT]] = 1
    parts = [sparse.diags_array(rows) @ design.unary for rows in (1 - stays, stays)]
    names = [*design.names, *(STAY + name for name in design.names)]
    return replace(
        design,
        graph=Graph(design.graph.nodes.sizes, []),
        names=names,
        unary=sparse.hstack(parts, format="csr"),
        pairwise=sparse.csr_array((0, len(names))),
        truth=np.where(corpus.held == ABSENT, ABSENT, design.truth),
    )


def carry(corpus: Corpus, weights: Weights, *, follow_labels: bool) -> Floats:
    """Each row's probability, by the forward algorithm, for the same turn of all dialogs at once."""
    design, nodes = corpus.design, corpus.design.graph.nodes
    enter, stay = (
        np.exp(
            np.clip(design.unary @ [weights.get(prefix + name, 0.0) for name in design.names], -STRONGEST, STRONGEST)
        )
        for prefix in ("", STAY)
    )
    total = stay + (np.bincount(nodes.owner, enter)[nodes.owner] - enter)
    is_new = corpus.earlier[nodes.starts] == ABSENT
    known = corpus.held if follow_labels else np.full(len(is_new), ABSENT)
    known = np.where(is_new & (known == ABSENT), nodes.starts, known)[nodes.owner]

    beliefs = np.zeros(len(enter))
    steps = corpus.steps[nodes.owner]
    for rows in np.split(np.argsort(steps, kind="stable"), np.cumsum(np.bincount(steps))[:-1]):
        owner = np.unique(nodes.owner[rows], return_inverse=True)[1]
        carried = np.where(corpus.earlier[rows] == ABSENT, 0.0, beliefs[corpus.earlier[rows]])
        share = np.where(known[rows] == ABSENT, carried, known[rows] == rows) / total[rows]
        # The floor stands in for hypotheses that were forgotten.
        after = np.maximum(share * stay[rows] + (np.bincount(owner, share)[owner] - share) * enter[rows], 1e-12)
        beliefs[rows] = after / np.bincount(owner, after)[owner]
    return beliefs
