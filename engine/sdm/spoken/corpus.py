"""Dialogs as one graph: a node for each slot at each turn, and a row of features for each of its hypotheses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from turnwise.engine.crf.belief_propagation import Ints
from turnwise.engine.crf.model import Design, Examples
from turnwise.engine.sdm.candidates import identity
from turnwise.engine.sdm.spoken.corpus_statistics import CorpusStatistics
from turnwise.engine.sdm.spoken.features import (
    EXTRA_RELATIONS,
    EXTRAS,
    PAPER,
    PAPER_RELATIONS,
    Family,
    Relation,
    related,
    words,
)
from turnwise.engine.sdm.spoken.hypotheses import Hypothesis, HypothesisHistory
from turnwise.engine.sdm.spoken.observations import Item, Listener
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Dialog, Slot, State

ABSENT = -1


@dataclass(frozen=True)
class Recipe:
    families: tuple[Family, ...] = PAPER + EXTRAS
    relations: tuple[Relation, ...] = PAPER_RELATIONS + EXTRA_RELATIONS
    depth: int | None = None  # of the N-best lists


@dataclass(frozen=True)
class Corpus:
    """A node's rows are Empty, its values and None. A node of an unlabeled turn has `ABSENT` as its truth."""

    design: Design
    # By node: its slot, its turn's number in the dialog, and the row of the last turn's label, or ABSENT.
    slots: Sequence[Slot]
    steps: Ints
    held: Ints
    # By row: its value as a label would spell it, and the same hypothesis's row a turn earlier, or ABSENT.
    values: Sequence[str]
    earlier: Ints
    # By dialog and turn: its nodes, and its pairs.
    turns: Sequence[Sequence[tuple[slice, slice]]]


class CorpusBuilder:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._examples = Examples()
        self._slots: list[Slot] = []
        self._steps: list[int] = []
        self._held: list[int] = []
        self._truth: list[int] = []
        self._values: list[str] = []
        self._earlier: list[int] = []
        self._turns: list[list[tuple[slice, slice]]] = []

    @property
    def rows(self) -> int:
        return len(self._values)

    def add(
        self, dialog: Dialog, lexicon: Lexicon, background: CorpusStatistics, *, admit_labels: bool = False
    ) -> None:
        """With `admit_labels`, the values of earlier labels are hypotheses too, though nothing observed them."""
        listener = Listener(lexicon, background.script, depth=self._recipe.depth)
        ledger = HypothesisHistory(lexicon, background, words=words in self._recipe.families)
        before: State | None = {}
        earlier: dict[tuple[Item, str], int] = {}
        spellings: dict[Item, str] = {}
        self._turns.append([])
        for turn, now in zip(dialog.turns, listener.observe(dialog), strict=True):
            ledger.record(now)
            for slot, value in (before or {}).items() if admit_labels else ():
                spellings[ledger.admit(listener.item(slot, value)).item] = value
            nodes = self._add_turn(ledger, before, turn.state)
            rows = [each for node in nodes for each in node]
            self._earlier += [earlier.get((each.item, each.kind), ABSENT) for each in rows]
            earlier = {(each.item, each.kind): row for row, each in enumerate(rows, self.rows)}
            spellings |= {each.item: listener.spelling(each.item) for each in rows if each.item not in spellings}
            self._values += [spellings[each.item] for each in rows]
            before = turn.state

    def build(self) -> Corpus:
        truth, steps, held, earlier = (
            np.array(each, dtype=np.int64) for each in (self._truth, self._steps, self._held, self._earlier)
        )
        design = replace(self._examples.design(), truth=truth)
        return Corpus(design, self._slots, steps, held, self._values, earlier, self._turns)

    def _add_turn(self, ledger: HypothesisHistory, before: State | None, label: State | None) -> list[list[Hypothesis]]:
        examples, families = self._examples, self._recipe.families
        nodes, features, start = [], [], self.rows
        for slot, node in ledger.nodes.items():
            nodes.append(rows := node.rows)
            features.append([[f for family in families for f in family(each, node, ledger)] for each in rows])
            self._slots.append(slot)
            self._steps.append(ledger.turn)
            self._held.append(ABSENT if before is None else start + _index(before.get(slot, ""), node.values))
            self._truth.append(ABSENT if label is None else start + _index(label.get(slot, ""), node.values))
            start += len(rows)
        where, first_pair = examples.add(features, [0] * len(nodes)), len(examples.cells)
        examples.relate(where, related(nodes, ledger, self._recipe.relations))
        self._turns[-1].append((where, slice(first_pair, len(examples.cells))))
        return nodes


def _index(label: str, values: Iterable[str]) -> int:
    """A label that is not among the hypotheses is None, the last row."""
    return ["", *values, identity(label)].index(identity(label))
