"""The top M joint states of a pairwise field, searched among each node's top K values (Lee 2013, section 3.3).

Connected components are independent, so each is ranked alone and the rankings are merged. A small component is
enumerated. A large one is searched with a beam, and its probabilities are lower bounds, as its Z is TRBP's.
"""

import heapq
import math
from collections.abc import Mapping, Sequence

import numpy as np

from turnwise.engine.crf.belief_propagation import Floats, Graph

# θ_ij by ((node, value), (node, value)), the earlier node first. Pairs that are absent score 0.
Pairs = Mapping[tuple[tuple[int, int], tuple[int, int]], float]
# Values for some nodes with their log-probability, best first.
Ranking = list[tuple[float, tuple[int, ...]]]

MAX_ENUMERATED = 20_000
BEAM = 256


def top_states(unary: Sequence[Floats], pairs: Pairs, *, m: int, k: int) -> list[tuple[tuple[int, ...], float]]:
    """Up to `m` states, best first, each as a value index for every node with its probability.

    `unary` and `pairs` are log-potentials. A node's top `k` are by marginal probability.
    """
    parts: list[tuple[list[int], Ranking]] = []
    for nodes, own in _components(len(unary), pairs):
        scores = [unary[node] for node in nodes]
        if not own:
            ranking = _rank_alone(scores[0].tolist(), min(m, k))
        elif math.prod(max(len(each), 2) for each in scores) <= MAX_ENUMERATED:
            ranking = _enumerate(scores, own, m, k)
        else:
            ranking = _search(scores, own, m, k)
        parts.append((nodes, ranking))
    return _merge(parts, len(unary), m)


def _components(count: int, pairs: Pairs) -> list[tuple[list[int], Pairs]]:
    """Each component's nodes, and its pairs with the nodes numbered within it."""
    groups = [[node] for node in range(count)]
    for (i, _), (j, _) in pairs:
        if groups[i] is not groups[j]:
            joined = sorted(groups[i] + groups[j])
            for node in joined:
                groups[node] = joined
    place = {node: index for first, group in enumerate(groups) if group[0] == first for index, node in enumerate(group)}
    own: dict[int, dict] = {group[0]: {} for group in groups}
    for ((i, a), (j, b)), score in pairs.items():
        own[groups[i][0]][(place[i], a), (place[j], b)] = score
    return [(groups[first], local) for first, local in own.items()]


def _rank_alone(scores: list[float], count: int) -> Ranking:
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    peak = scores[order[0]]
    log_z = peak + math.log(sum([math.exp(score - peak) for score in scores]))
    return [(scores[value] - log_z, (value,)) for value in order[:count]]


def _enumerate(unary: Sequence[Floats], pairs: Pairs, m: int, k: int) -> Ranking:
    axes = range(len(unary))
    joint = unary[0]
    for scores in unary[1:]:
        joint = np.add.outer(joint, scores)
    for ((i, a), (j, b)), score in pairs.items():
        cell: list[int | slice] = [slice(None)] * len(unary)
        cell[i], cell[j] = a, b
        joint[tuple(cell)] += score
    joint -= joint.max()
    mass = np.exp(joint)
    joint -= math.log(mass.sum())
    for axis in axes:
        if len(unary[axis]) > k:
            marginal = mass.sum(axis=tuple(other for other in axes if other != axis))
            joint.swapaxes(0, axis)[np.argsort(-marginal, kind="stable")[k:]] = -math.inf
    flat = joint.ravel()
    best = np.argpartition(-flat, m)[:m] if len(flat) > m else np.arange(len(flat))
    states = zip(*(values.tolist() for values in np.unravel_index(best, joint.shape)), strict=True)
    return sorted((each for each in zip(flat[best].tolist(), states, strict=True) if each[0] > -math.inf), reverse=True)


def _search(unary: Sequence[Floats], pairs: Pairs, m: int, k: int) -> Ranking:
    """Extends the best partial states a node at a time, each scored by the most that its open pairs could add."""
    sizes = [len(scores) for scores in unary]
    starts = np.cumsum(sizes) - sizes
    graph = Graph(sizes, [(starts[i] + a, starts[j] + b) for (i, a), (j, b) in pairs])
    beliefs = graph.beliefs(np.concatenate(unary), np.array(list(pairs.values())))
    tops = [np.argsort(-marginal, kind="stable")[:k] for marginal in np.split(beliefs.rows, starts[1:])]
    ranks = [{value: rank for rank, value in enumerate(top.tolist())} for top in tops]
    scores = [each[top] for each, top in zip(unary, tops, strict=True)]
    earlier: list[dict[int, Floats]] = [{} for _ in unary]
    for ((i, a), (j, b)), score in pairs.items():
        if a in ranks[i] and b in ranks[j]:
            earlier[j].setdefault(i, np.zeros((len(tops[i]), len(tops[j]))))[ranks[i][a], ranks[j][b]] = score
    # Moving a pair's best case to its earlier node changes no state's score, and lets the beam look ahead.
    for j in reversed(range(len(unary))):
        for i, table in earlier[j].items():
            ahead = (table + scores[j]).max(axis=1)
            table -= ahead[:, None]
            scores[i] = scores[i] + ahead

    states, totals = np.zeros((1, 0), dtype=int), np.zeros(1)
    for own, tables in zip(scores, earlier, strict=True):
        extended = totals[:, None] + own + sum(table[states[:, i]] for i, table in tables.items())
        kept, values = np.divmod(np.argsort(-extended, axis=None, kind="stable")[: max(BEAM, m)], len(own))
        states, totals = np.column_stack([states[kept], values]), extended[kept, values]
    log_z = max(beliefs.log_z, float(np.logaddexp.reduce(totals)))
    return [
        (float(total) - log_z, tuple(int(top[rank]) for top, rank in zip(tops, state, strict=True)))
        for total, state in zip(totals[:m], states[:m], strict=True)
    ]


def _merge(parts: Sequence[tuple[list[int], Ranking]], count: int, m: int) -> list[tuple[tuple[int, ...], float]]:
    """Combine the components' rankings. In the top m, only the m − 1 with the closest runners-up can vary."""
    undecided = (part for part in parts if len(part[1]) > 1)
    varied = heapq.nsmallest(m - 1, undecided, key=lambda part: part[1][0][0] - part[1][1][0])
    merged: Ranking = [(sum(ranking[0][0] for _, ranking in parts), ())]
    for _, ranking in varied:
        options = [
            (total + score - ranking[0][0], (*choices, choice))
            for place, (total, choices) in enumerate(merged, 1)
            for choice, (score, _) in enumerate(ranking[: m // place])
        ]
        merged = sorted(options, key=lambda option: -option[0])[:m]
    best = {node: value for nodes, ranking in parts for node, value in zip(nodes, ranking[0][1], strict=True)}
    states = []
    for total, choices in merged:
        state = [best[node] for node in range(count)]
        for (nodes, ranking), choice in zip(varied, choices, strict=True):
            for node, value in zip(nodes, ranking[choice][1], strict=True):
                state[node] = value
        states.append((tuple(state), math.exp(total)))
    return states
