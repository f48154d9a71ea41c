"""The weights of SDM on speech: fitting them to a corpus, and the beliefs and joint states that they give."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from turnwise.engine.sdm.crf import Design, Weights, train
from turnwise.engine.sdm.graph import Floats, Graph
from turnwise.engine.sdm.joint import top_states
from turnwise.engine.speech import prior
from turnwise.engine.speech.corpus import ABSENT, Corpus
from turnwise.engine.speech.transitions import STAY, carry, transition_design
from turnwise.storage.records import Slot, State

TOP_STATES, TOP_VALUES = 10, 5
# The paper's penalties, which suit its few thousand labeled nodes and more. Fewer are penalised less.
L1, PRIOR_L1, ENOUGH_NODES = 2.5, 10.0, 4_000
# The transitions have a weight for each of many words, which want shrinking more than selecting.
TRANSITION_L1, L2 = 0.2, 1.0
TOLERANCE = 3e-4
CARRIED = "carried"
FLOOR = 1e-5


@dataclass(frozen=True)
class Tracked:
    # Each slot's values with their probabilities. "" is unset, and what they lack of 1 is None's share.
    slots: Mapping[Slot, Mapping[str, float]]
    # The likeliest whole states, best first.
    states: tuple[tuple[State, float], ...]


def family_of(name: str) -> str:
    return name.removeprefix(STAY).partition(" ")[0]


@dataclass(frozen=True)
class Model:
    """With no `transitions`, this is the paper's model. With them, their belief is one more feature of its field."""

    field: Weights
    transitions: Weights | None

    @classmethod
    def fit(
        cls,
        corpus: Corpus,
        *,
        without: Collection[str] = (),
        start: "Model | None" = None,
        deadline: float = math.inf,
    ) -> "Model":
        """`without` names families to leave out. Leaving out `CARRIED` leaves out the transitions."""
        strength = min(1.0, math.sqrt(np.count_nonzero(corpus.design.truth != ABSENT) / ENOUGH_NODES))

        def fit(design: Design, centre: Weights, initial: Weights | None, l1: float, by: float) -> Weights:
            def penalty(name: str) -> float:
                return strength * l1 * (PRIOR_L1 / L1 if family_of(name) == "prior" else 1)

            design = _restrict(design, lambda name: family_of(name) not in without)
            centre = {name: weight for name, weight in centre.items() if family_of(name) not in without}
            return train(design, centre, l1=penalty, l2=L2, start=initial, tolerance=TOLERANCE, deadline=by)

        if CARRIED in without:
            return cls(fit(corpus.design, prior.RELATIONS, start and start.field, L1, deadline), None)
        halfway = (time.monotonic() + deadline) / 2
        steps = fit(transition_design(corpus), prior.TRANSITIONS, start and start.transitions, TRANSITION_L1, halfway)
        design = _with_carried(corpus, carry(corpus, steps, follow_labels=False))
        return cls(fit(design, prior.FIELD, start and start.field, L1, deadline), steps)

    def track(self, corpus: Corpus, *, follow_labels: bool = False) -> Iterator[list[Tracked]]:
        """Each dialog's turns. With `follow_labels`, the transitions take over from the first label on."""
        design = corpus.design
        if self.transitions is not None:
            design = _with_carried(corpus, carry(corpus, self.transitions, follow_labels=False))
        weights = np.array([self.field.get(name, 0.0) for name in design.names])
        unary, pairwise = design.unary @ weights, design.pairwise @ weights
        if follow_labels and self.transitions is not None:
            followed = np.log(carry(corpus, self.transitions, follow_labels=True))
            unary = np.where(_after_a_label(corpus), followed, unary)
        rows = design.graph.beliefs(unary, pairwise, tolerance=1e-3).rows
        for turns in corpus.turns:
            yield [_decode(corpus, nodes, pairs, unary, pairwise, rows) for nodes, pairs in turns]


def _restrict(design: Design, keep: Callable[[str], bool]) -> Design:
    """Only the columns to keep, the nodes that have a truth, and the pairs that have a feature left."""
    graph, labeled = design.graph, design.truth != ABSENT
    columns = np.flatnonzero([keep(name) for name in design.names])
    rows, pairwise = labeled[graph.nodes.owner], design.pairwise[:, columns]
    cells = rows[graph.cells[:, 0]] & (np.diff(pairwise.indptr) > 0)
    place = np.cumsum(rows) - 1
    if not (rows.all() and cells.all()):
        graph = Graph(graph.nodes.sizes[labeled], place[graph.cells[cells]])
    names = [design.names[column] for column in columns]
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
    after = (corpus.held != ABSENT) & (corpus.steps > 0)
    for turns in corpus.turns:
        nodes = slice(turns[0][0].start, turns[-1][0].stop) if turns else slice(0)
        after[nodes] = np.logical_or.accumulate(after[nodes])
    return after[corpus.design.graph.nodes.owner]


def _decode(corpus: Corpus, nodes: slice, pairs: slice, unary: Floats, pairwise: Floats, rows: Floats) -> Tracked:
    """None cannot be proposed, so states are ranked without it, and scaled by the chance that no slot is None."""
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
    return Tracked(dict(zip(slots, beliefs, strict=True)), states)
