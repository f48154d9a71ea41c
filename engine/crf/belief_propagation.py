"""A pairwise Markov random field, and its marginals by tree-reweighted belief propagation.

    p(x) ∝ exp(Σ_i θ_i(x_i) + Σ_ij θ_ij(x_i, x_j))

With edge appearance probabilities ρ, the messages and beliefs are

    m_ij(x_j) ∝ Σ_xi exp(θ_ij / ρ_ij) μ_i(x_i) / m_ji(x_i)        μ_i ∝ exp(θ_i) Π_j m_ji ^ ρ_ij

which is exact on forests, and bounds log Z from above with loops (Wainwright, Jaakkola and Willsky 2005, and
appendix C of Lee 2013).

Everything is flat, so that one pass serves the turns of a whole corpus. A *row* is one value of one node. A *cell* is
a pair of rows whose θ_ij may differ from 0: relational factors are sparse, and the other pairs cost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Messages are sums of 1 and exp(θ/ρ) − 1, which lose their precision past this.
STRONGEST = 25.0
DAMPING = 0.3


class Segments:
    """Consecutive runs of a flat array, none of them empty."""

    def __init__(self, sizes: Sequence[int] | Ints) -> None:
        self.sizes = np.asarray(sizes, dtype=np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(self.sizes)), self.sizes)

    def split(self, flat: Floats) -> list[Floats]:
        return [
            flat[start : start + size] for start, size in zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        ]

    def softmax(self, scores: Floats) -> tuple[Floats, Floats]:
        """The log-probabilities within each run, and each run's log-normaliser."""
        if not len(scores):
            return scores, scores
        peak = np.maximum.reduceat(scores, self.starts)
        total = peak + np.log(np.add.reduceat(np.exp(scores - peak[self.owner]), self.starts))
        return scores - total[self.owner], total


@dataclass(frozen=True)
class Beliefs:
    """The marginal probability of each row and each cell, with log Z."""

    rows: Floats
    cells: Floats
    log_z: float
    # Log-messages, from which a later call with similar scores can start.
    messages: Floats


class Graph:
    """The structure of a field, indexed for message passing."""

    def __init__(self, sizes: Sequence[int] | Ints, cells: Sequence[tuple[int, int]] | Ints) -> None:
        """`sizes` counts each node's rows. `cells` are distinct pairs of rows, the earlier node's first."""
        self.nodes = Segments(sizes)
        self.cells = np.asarray(cells, dtype=np.int64).reshape(-1, 2)
        ends = self.nodes.owner[self.cells]
        edges, edge_of_cell = np.unique(ends, axis=0, return_inverse=True)
        self._edge = edge_of_cell.ravel()
        self._rho = appearance(edges)
        # A port is a row as one edge sees it: it holds that edge's message to the row.
        self._ends = Segments(self.nodes.sizes[edges.ravel()])
        shift = self.nodes.starts[edges.ravel()] - self._ends.starts
        self._row = np.arange(len(self._ends.owner)) + shift[self._ends.owner]
        self._port_rho = self._rho[self._ends.owner // 2]
        self._left = self.cells[:, 0] - shift[2 * self._edge]
        self._right = self.cells[:, 1] - shift[2 * self._edge + 1]

    def beliefs(
        self, unary: Floats, pairwise: Floats, *, start: Floats | None = None, sweeps: int = 50, tolerance: float = 1e-4
    ) -> Beliefs:
        """Pass messages for `sweeps` rounds, or until none moves by `tolerance`."""
        ports = len(self._row)
        gain = np.expm1(np.clip(pairwise / self._rho[self._edge], -STRONGEST, STRONGEST))
        messages = np.zeros(ports) if start is None else start
        moved = np.inf if ports else 0.0
        for sweep in range(sweeps + 1):
            log_rows, node_z = self.nodes.softmax(unary + np.bincount(self._row, self._port_rho * messages, len(unary)))
            log_cavity, end_z = self._ends.softmax(log_rows[self._row] - messages)
            cavity = np.exp(log_cavity)
            left, right = cavity[self._left], cavity[self._right]
            if sweep == sweeps or moved < tolerance:
                break
            sent = np.bincount(self._right, left * gain, ports) + np.bincount(self._left, right * gain, ports)
            step = np.log1p(sent) - messages
            messages = messages + (1 - DAMPING) * step
            moved = np.abs(step).max()
        edge_z = 1 + np.bincount(self._edge, left * right * gain, len(self._rho))
        log_z = node_z.sum() + self._rho @ (np.log(edge_z) + end_z[0::2] + end_z[1::2])
        return Beliefs(np.exp(log_rows), left * right * (gain + 1) / edge_z[self._edge], float(log_z), messages)


def appearance(edges: Ints) -> Floats:
    """Each edge's probability of being in a uniformly drawn spanning tree, which is its effective resistance.

    `edges` are sorted pairs of nodes, the earlier first. Runs of them that share no node are solved apart.
    """
    rho = np.ones(len(edges))
    if len(edges) < 3:
        return rho
    cuts = np.flatnonzero(edges[1:, 0] > np.maximum.accumulate(edges[:-1, 1])) + 1
    for run in np.split(np.arange(len(edges)), cuts):
        if len(run) >= 3:
            nodes, local = np.unique(edges[run].ravel(), return_inverse=True)
            incidence = np.zeros((len(run), len(nodes)))
            incidence[np.arange(len(run))[:, None], local.reshape(-1, 2)] = (1, -1)
            inverse = np.linalg.pinv(incidence.T @ incidence, rcond=1e-9, hermitian=True)
            rho[run] = ((incidence @ inverse) * incidence).sum(axis=1)
    return rho
