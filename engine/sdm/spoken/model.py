"""The weights of SDM on speech: fitting them to a corpus, and the beliefs and joint states that they give.

The paper's goals never change. Ours do, so a transition model runs first, and its belief is a feature of the CRF.
Each hypothesis has two scores from the same features, one for staying and one for entering:

    P(v | u) = exp(stay(u) if v = u else enter(v)) / (exp(stay(u)) + Σ_{w ≠ u} exp(enter(w)))

Summing over u carries a belief forward without ever committing to a guess, so there is no exposure bias. Where the
last turn is labeled, u can be that label instead.
"""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from turnwise.engine.crf.belief_propagation import Floats, Graph
from turnwise.engine.crf.model import Design, Weights, train
from turnwise.engine.crf.top_states import top_states
from turnwise.engine.sdm.prior import DECLARED
from turnwise.engine.sdm.spoken.corpus import ABSENT, Corpus
from turnwise.storage.records import Slot, State

STAY = "stay: "
# Transition scores are clipped to this, which keeps their sums precise.
STRONGEST = 15.0

RELATIONS: Weights = {f"declared {name}": weight for name, weight in DECLARED.items()}

# A value enters when it is heard, more readily an empty slot or one that was asked for, and stays until it is denied.
TRANSITIONS: Weights = {
    "bias value": -6.0,
    "bias dontcare": -6.0,
    "bias empty": -7.0,
    "bias none": -5.0,
    "recency level": 4.5,
    "recency score": 4.0,
    "asked asked heard": 1.0,
    "asked this affirm": 8.0,
    "words match": 2.0,
    "intent restart empty": 8.0,
    f"{STAY}bias empty": -1.0,
    f"{STAY}recency level": 2.0,
    f"{STAY}recency score": 3.0,
    f"{STAY}asked this affirm": 2.0,
    f"{STAY}asked this negate": -7.0,
    f"{STAY}intent denied": -7.0,
}

# The CRF's prior passes the transitions' belief through.
FIELD: Weights = {"carried log": 1.0, "same": -1.5, "valid table False": -0.5, **RELATIONS}

TOP_STATES, TOP_VALUES = 10, 5
# L1 is eased for fewer labeled nodes than this.
ENOUGH_NODES = 400
TOLERANCE = 3e-4
CARRIED = "carried"
FLOOR = 1e-5


@dataclass(frozen=True)
class Penalty:
    """The strengths of the penalties on the weights' distance from their prior."""

    l1: float
    prior_l1: float  # on the prior's features
    l2: float


# The paper's L1. The field's L2 keeps it near the transitions' belief while labels are few.
PAPER_PENALTY = Penalty(2.5, 10.0, 1.0)
FIELD_PENALTY = Penalty(2.5, 10.0, 30.0)
TRANSITION_PENALTY = Penalty(1.0, 4.0, 4.0)


@dataclass(frozen=True)
class TrackedTurn:
    """The tracker's beliefs after one turn."""

    # Each slot's values with their probabilities. "" is unset, and what they lack of 1 is None's share.
    slots: Mapping[Slot, Mapping[str, float]]
    # The likeliest whole states, best first.
    states: tuple[tuple[State, float], ...]


def family_of(name: str) -> str:
    return name.removeprefix(STAY).partition(" ")[0]


@dataclass(frozen=True)
class SpokenModel:
    """The CRF's weights and the transition model's. With no `transitions`, this is the paper's model."""

    field: Weights
    transitions: Weights | None

    @classmethod
    def fit(cls, corpus: Corpus, *, without: Collection[str] = (), deadline: float = math.inf) -> "SpokenModel":
        """Fit to a corpus, leaving out the families in `without`. Leaving out `CARRIED` leaves out the transitions."""

        def used(name: str) -> bool:
            return family_of(name) not in without

        def shared(name: str) -> bool:
            """The transitions have weighed single words already, on these same dialogs."""
            return used(name) and not (family_of(name) == "words" and "|" in name)

        if CARRIED in without:
            return cls(_fit(corpus.design, used, RELATIONS, PAPER_PENALTY, deadline), None)
        halfway = (time.monotonic() + deadline) / 2
        transitions = _fit(transition_design(corpus), used, TRANSITIONS, TRANSITION_PENALTY, halfway)
        design = _with_carried(corpus, carry(corpus, transitions, follow_labels=False))
        return cls(_fit(design, shared, FIELD, FIELD_PENALTY, deadline), transitions)

    def track(self, corpus: Corpus, *, follow_labels: bool = False) -> Iterator[list[TrackedTurn]]:
        """Each dialog's turns. With `follow_labels`, the transitions take over from the first label on."""
        design = corpus.design
        if self.transitions is not None:
            design = _with_carried(corpus, carry(corpus, self.transitions, follow_labels=False))
        weights = np.array([self.field.get(name, 0.0) for name in design.names])
        unary, pairwise = design.unary @ weights, design.pairwise @ weights
        if follow_labels and self.transitions is not None:
            followed = np.log(carry(corpus, self.transitions, follow_labels=True))
            unary = np.where(_after_a_label(corpus), followed, unary)
            # No relation may argue with a pair of values that a person has just labeled.
            pairwise[np.isin(design.graph.cells, corpus.last_label).all(axis=1)] = 0
        rows = design.graph.beliefs(unary, pairwise, tolerance=1e-3).rows
        for turns in corpus.turns:
            yield [_decode(corpus, nodes, pairs, unary, pairwise, rows) for nodes, pairs in turns]


def transition_design(corpus: Corpus) -> Design:
    """The nodes as choices given the last label. Those that follow no label have no truth."""
    design = corpus.design
    stays = np.zeros(design.unary.shape[0])
    stays[corpus.last_label[corpus.last_label != ABSENT]] = 1
    parts = [sparse.diags_array(rows) @ design.unary for rows in (1 - stays, stays)]
    names = [*design.names, *(STAY + name for name in design.names)]
    return replace(
        design,
        graph=Graph(design.graph.nodes.sizes, []),
        names=names,
        unary=sparse.hstack(parts, format="csr"),
        pairwise=sparse.csr_array((0, len(names))),
        truth=np.where(corpus.last_label == ABSENT, ABSENT, design.truth),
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
    known = corpus.last_label if follow_labels else np.full(len(is_new), ABSENT)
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


def _fit(design: Design, keep: Callable[[str], bool], centre: Weights, penalty: Penalty, deadline: float) -> Weights:
    design = _restrict(design, keep)
    strength = min(1.0, math.sqrt(len(design.truth) / ENOUGH_NODES))
    return train(
        design,
        {name: weight for name, weight in centre.items() if keep(name)},
        l1=lambda name: strength * (penalty.prior_l1 if family_of(name) == "prior" else penalty.l1),
        l2=penalty.l2,
        tolerance=TOLERANCE,
        deadline=deadline,
    )


def _restrict(design: Design, keep: Callable[[str], bool]) -> Design:
    """Only the columns to keep, the nodes that have a truth, and the pairs that have a feature left."""
    graph, labeled = design.graph, design.truth != ABSENT
    columns = np.flatnonzero([keep(name) for name in design.names])
    rows, pairwise = labeled[graph.nodes.owner], design.pairwise[:, columns]
    cells = rows[graph.cells[:, 0]] & (np.diff(pairwise.indptr) > 0)
    place = np.cumsum(rows) - 1
    if not (rows.all() and cells.all()):
        graph = Graph(graph.nodes.sizes[labeled], place[graph.cells[cells]])
    names = [design.names[column] for column in columns.tolist()]
    return Design(graph, names, design.unary[rows][:, columns], pairwise[cells], place[design.truth[labeled]])


def _with_carried(corpus: Corpus, beliefs: Floats) -> Design:
    design = corpus.design
    added = sparse.csr_array(np.column_stack([np.log(np.maximum(beliefs, FLOOR)), beliefs]))
    return replace(
        design,
        names=[*design.names, f"{CARRIED} log", f"{CARRIED} belief"],
        unary=sparse.hstack([design.unary, added], format="csr"),
        pairwise=sparse.hstack([design.pairwise, sparse.csr_array((design.pairwise.shape[0], 2))], format="csr"),
    )


def _after_a_label(corpus: Corpus) -> np.ndarray:
    """For each row, whether an earlier turn of its dialog is labeled."""
    after = (corpus.last_label != ABSENT) & (corpus.steps > 0)
    for turns in corpus.turns:
        nodes = slice(turns[0][0].start, turns[-1][0].stop) if turns else slice(0)
        after[nodes] = np.logical_or.accumulate(after[nodes])
    return after[corpus.design.graph.nodes.owner]


def _decode(corpus: Corpus, nodes: slice, pairs: slice, unary: Floats, pairwise: Floats, rows: Floats) -> TrackedTurn:
    """One turn's beliefs and top states. States are ranked without None, and scaled by the chance of no None."""
    graph, slots = corpus.design.graph, corpus.slots[nodes]
    starts = graph.nodes.starts[nodes]
    spans = [
        slice(*ends) for ends in zip(starts.tolist(), (starts + graph.nodes.sizes[nodes] - 1).tolist(), strict=True)
    ]
    cells = graph.cells[pairs]
    owners = graph.nodes.owner[cells]
    ends = zip((owners - nodes.start).tolist(), (cells - graph.nodes.starts[owners]).tolist(), strict=True)
    factors = {
        ((i, a), (j, b)): score for ((i, j), (a, b)), score in zip(ends, pairwise[pairs].tolist(), strict=True) if score
    }
    values = [corpus.values[span] for span in spans]
    observed = math.prod(1 - float(rows[span.stop]) for span in spans)
    states = tuple(
        ({slot: own[index] for slot, own, index in zip(slots, values, state, strict=True) if index}, odds * observed)
        for state, odds in top_states([unary[span] for span in spans], factors, m=TOP_STATES, k=TOP_VALUES)
    )
    beliefs = (dict(zip(own, rows[span].tolist(), strict=True)) for own, span in zip(values, spans, strict=True))
    return TrackedTurn(dict(zip(slots, beliefs, strict=True)), states)
