"""A conditional random field over named features, shared by the tracker, the act tagger and the fusion stage.

Every θ is a sum of weights, so with observed rows y and prior weights w₀ training minimises

    log Z(w) − θ_w(y) + l1 ‖w − w₀‖₁ + l2 ‖w − w₀‖² / 2

with log Z from tree-reweighted belief propagation. With no data, the weights are the prior. The model is
equation 16 of Lee (2013), and the gradient is equation 26.
"""

import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from turnwise.engine.crf.belief_propagation import Floats, Graph, Ints, Segments
from turnwise.engine.crf.owlqn import minimise

# A name alone is an indicator.
Feature = str | tuple[str, float]
Weights = Mapping[str, float]
# The features of each value of one node.
Node = Sequence[Sequence[Feature]]
# The features of a pair of (node, value), the earlier node first.
Pair = tuple[tuple[int, int], tuple[int, int], Sequence[Feature]]


def scores(rows: Iterable[Iterable[Feature]], weights: Weights) -> Floats:
    """Each row's θ: the weighted sum of its features."""
    weight = weights.get
    totals = [sum([weight(f, 0.0) if isinstance(f, str) else weight(f[0], 0.0) * f[1] for f in row]) for row in rows]
    return np.array(totals, dtype=float)


@dataclass(frozen=True)
class Field:
    """One turn's nodes, scored."""

    unary: Sequence[Floats] = ()
    pairs: Mapping[tuple[tuple[int, int], tuple[int, int]], float] = field(default_factory=dict)
    marginals: Sequence[Floats] = ()


def infer(
    scored: Sequence[Floats], weights: Weights, relate: Callable[[list[Floats]], Sequence[Pair]] | None = None
) -> Field:
    """The field over scored nodes. `relate` gives the pairs that matter, from each node's distribution alone."""
    if not scored:
        return Field()
    runs, unary = Segments([len(node) for node in scored]), np.concatenate(scored)
    alone = runs.split(np.exp(runs.softmax(unary)[0]))
    if not (pairs := relate(alone) if relate else ()):
        return Field(runs.split(unary), {}, alone)
    graph = Graph(runs.sizes, [(runs.starts[i] + a, runs.starts[j] + b) for (i, a), (j, b), _ in pairs])
    pairwise = scores((features for _, _, features in pairs), weights)
    by_place = {(first, second): score for (first, second, _), score in zip(pairs, pairwise.tolist(), strict=True)}
    return Field(runs.split(unary), by_place, runs.split(graph.beliefs(unary, pairwise, tolerance=1e-3).rows))


def binned(name: str, probability: float) -> str:
    """An indicator of which tenth a score is in, so that its effect need not be linear."""
    return f"{name}@{min(9, max(0, int(probability * 10)))}"


def logit(probability: float, *, margin: float = 0.01) -> float:
    clipped = min(max(probability, margin), 1 - margin)
    return math.log(clipped / (1 - clipped))


class _Rows:
    """A sparse matrix that grows a row at a time."""

    def __init__(self, columns: dict[str, int]) -> None:
        self._columns = columns
        self._indices, self._values, self._ends = array("i"), array("d"), array("i", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(self, features: Sequence[Feature]) -> None:
        columns = self._columns
        self._indices.extend([columns.setdefault(f if isinstance(f, str) else f[0], len(columns)) for f in features])
        self._values.extend([1.0 if isinstance(f, str) else f[1] for f in features])
        self._ends.append(len(self._indices))

    def matrix(self) -> sparse.csr_array:
        parts = (np.array(self._values), np.array(self._indices), np.array(self._ends))
        return sparse.csr_array(parts, shape=(len(self), len(self._columns)))


@dataclass(frozen=True)
class Design:
    """Examples as matrices, with a column for each name."""

    graph: Graph
    names: Sequence[str]
    unary: sparse.csr_array
    pairwise: sparse.csr_array
    truth: Ints  # each node's true row


class Examples:
    """The nodes of many turns with their true values, side by side as one graph."""

    def __init__(self) -> None:
        self.columns: dict[str, int] = {}
        self.unary, self.pairwise = _Rows(self.columns), _Rows(self.columns)
        self.sizes: list[int] = []
        self.cells: list[tuple[int, int]] = []
        self.truth: list[int] = []
        self._starts: list[int] = []

    def add(self, nodes: Sequence[Node], truth: Sequence[int]) -> slice:
        """Add one turn's nodes with their true values, and return where they lie among all nodes."""
        for node, value in zip(nodes, truth, strict=True):
            self._starts.append(len(self.unary))
            self.truth.append(len(self.unary) + value)
            self.sizes.append(len(node))
            for row in node:
                self.unary.add(row)
        return slice(len(self.sizes) - len(nodes), len(self.sizes))

    def relate(self, where: slice, pairs: Iterable[Pair]) -> None:
        """Add relational factors among the nodes that `add` put at `where`."""
        starts = self._starts[where]
        for (i, a), (j, b), features in pairs:
            self.cells.append((starts[i] + a, starts[j] + b))
            self.pairwise.add(features)

    def design(self) -> Design:
        graph, truth = Graph(self.sizes, self.cells), np.array(self.truth, dtype=np.int64)
        return Design(graph, list(self.columns), self.unary.matrix(), self.pairwise.matrix(), truth)

    def alone(self, weights: Weights) -> list[Floats]:
        """Each node's distribution, with no regard to pairs."""
        unary = self.unary.matrix() @ np.array([weights.get(name, 0.0) for name in self.columns])
        return np.split(np.exp(Segments(self.sizes).softmax(unary)[0]), self._starts[1:])


class Likelihood:
    """The negative log-likelihood of examples and its gradient, as a function of the weights of `names`."""

    def __init__(self, examples: Examples | Design, *, sweeps: int = 8, tolerance: float = 1e-2) -> None:
        design = examples if isinstance(examples, Design) else examples.design()
        self._graph, unary, pairwise = design.graph, design.unary, design.pairwise
        true_rows = np.zeros(unary.shape[0])
        true_rows[design.truth] = 1
        counts = true_rows @ unary + true_rows[self._graph.cells].prod(axis=1) @ pairwise
        # A feature of one row can only memorise it, and such features are most of the columns.
        uses = np.bincount(np.concatenate([unary.indices, pairwise.indices]), minlength=len(counts))
        kept: Ints = np.flatnonzero(uses > 1)
        self.names = [design.names[column] for column in kept]
        self._unary, self._pairwise, self._counts = unary[:, kept], pairwise[:, kept], counts[kept]
        self._true_rows = true_rows
        self._sweeps, self._tolerance = sweeps, tolerance
        self._messages: Floats | None = None

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        beliefs = self._graph.beliefs(
            self._unary @ weights,
            self._pairwise @ weights,
            start=self._messages,
            sweeps=self._sweeps,
            tolerance=self._tolerance,
        )
        self._messages = beliefs.messages
        expected = self._unary.T @ beliefs.rows + self._pairwise.T @ beliefs.cells
        return beliefs.log_z - float(self._counts @ weights), expected - self._counts

    def curvature(self) -> Floats:
        """A rough diagonal of the Hessian: rows that are true weigh most, as the others soon become improbable."""
        return (0.02 + 0.2 * self._true_rows) @ self._unary.power(2) + 0.02 * self._pairwise.power(2).sum(axis=0)


def train(
    examples: Examples | Design,
    prior: Weights,
    *,
    l1: float | Callable[[str], float],
    l2: float,
    start: Weights | None = None,
    iterations: int = 100,
    tolerance: float = 1e-3,
    deadline: float = math.inf,
) -> dict[str, float]:
    """The weights that minimise the penalised loss, by OWL-QN. Those that are zero are left out."""
    if not len(examples.truth):
        return dict(prior)
    likelihood = Likelihood(examples)
    centre = np.array([prior.get(name, 0.0) for name in likelihood.names])
    initial = centre if start is None else np.array([start.get(name, 0.0) for name in likelihood.names])
    # The optimiser sees rescaled weights, as features differ by orders of magnitude in how often they fire.
    scale = 1 / np.sqrt(likelihood.curvature() + l2 + 1)

    def objective(point: Floats) -> tuple[float, Floats]:
        shift = point * scale
        loss, gradient = likelihood(centre + shift)
        return loss + l2 * float(shift @ shift) / 2, (gradient + l2 * shift) * scale

    penalty = scale * (np.array([l1(name) for name in likelihood.names]) if callable(l1) else l1)
    best = minimise(
        objective, (initial - centre) / scale, penalty, iterations=iterations, tolerance=tolerance, deadline=deadline
    )
    learned = dict(zip(likelihood.names, (centre + best * scale).tolist(), strict=True))
    return {name: weight for name, weight in {**prior, **learned}.items() if weight}
