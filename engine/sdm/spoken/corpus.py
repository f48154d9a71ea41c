"""Dialogs as one graph: a node for each slot at each turn, and a row of features for each of its hypotheses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from turnwise.engine.crf.belief_propagation import Ints
from turnwise.engine.crf.model import Design, Examples
from turnwise.engine.sdm.candidates import identity
from turnwise.engine.sdm.spoken.corpus_statistics import CorpusStatistics
from turnwise.engine.sdm.spoken.features import EXTRAS, PAPER, Family, related, words
from turnwise.engine.sdm.spoken.hypotheses import Hypothesis, HypothesisHistory
from turnwise.engine.sdm.spoken.observations import SlotValue, TurnReader
from turnwise.engine.text.lexicon import Lexicon
from turnwise.storage.records import Dialog, Slot, State

ABSENT = -1


@dataclass(frozen=True)
class FeatureSet:
    """The features to compute, and how much of each N-best list to read."""

    families: tuple[Family, ...] = PAPER + EXTRAS
    depth: int | None = None  # of the N-best lists


@dataclass(frozen=True)
class Corpus:
    """The graph of some dialogs. A node's rows are Empty, its values and None. An unlabeled truth is `ABSENT`."""

    design: Design
    # By node: its slot, its turn's number in the dialog, and the row of the last turn's label, or ABSENT.
    slots: Sequence[Slot]
    steps: Ints
    last_label: Ints
    # By row: its value as a label would spell it, and the same hypothesis's row a turn earlier, or ABSENT.
    values: Sequence[str]
    earlier: Ints
    # By dialog and turn: its nodes, and its pairs.
    turns: Sequence[Sequence[tuple[slice, slice]]]


class CorpusBuilder:
    """Builds a `Corpus`, a dialog at a time."""

    def __init__(self, feature_set: FeatureSet) -> None:
        self._feature_set = feature_set
        self._examples = Examples()
        self._slots: list[Slot] = []
        self._steps: list[int] = []
        self._last_label: list[int] = []
        self._truth: list[int] = []
        self._values: list[str] = []
        self._earlier: list[int] = []
        self._turns: list[list[tuple[slice, slice]]] = []

    @property
    def rows(self) -> int:
        return len(self._values)

    def add(
        self, dialog: Dialog, lexicon: Lexicon, statistics: CorpusStatistics, *, admit_labels: bool = False
    ) -> None:
        """Add a dialog. With `admit_labels`, the values of earlier labels are hypotheses too, even if unobserved."""
        reader = TurnReader(lexicon, statistics.prompt_acts, depth=self._feature_set.depth)
        history = HypothesisHistory(lexicon, statistics, words=words in self._feature_set.families)
        before: State | None = {}
        earlier: dict[tuple[SlotValue, str], int] = {}
        spellings: dict[SlotValue, str] = {}
        self._turns.append([])
        for turn, now in zip(dialog.turns, reader.observe(dialog), strict=True):
            history.record(now)
            for slot, value in (before or {}).items() if admit_labels else ():
                spellings[history.admit(reader.item(slot, value)).item] = value
            nodes = self._add_turn(history, before, turn.state)
            rows = [each for node in nodes for each in node]
            self._earlier += [earlier.get((each.item, each.kind), ABSENT) for each in rows]
            earlier = {(each.item, each.kind): row for row, each in enumerate(rows, self.rows)}
            spellings |= {each.item: reader.spelling(each.item) for each in rows if each.item not in spellings}
            self._values += [spellings[each.item] for each in rows]
            before = turn.state

    def build(self) -> Corpus:
        truth, steps, last_label, earlier = (
            np.array(each, dtype=np.int64) for each in (self._truth, self._steps, self._last_label, self._earlier)
        )
        design = replace(self._examples.design(), truth=truth)
        return Corpus(design, self._slots, steps, last_label, self._values, earlier, self._turns)

    def _add_turn(
        self, history: HypothesisHistory, before: State | None, label: State | None
    ) -> list[list[Hypothesis]]:
        examples, families = self._examples, self._feature_set.families
        nodes, features, start = [], [], self.rows
        for slot, node in history.nodes.items():
            nodes.append(rows := node.rows)
            features.append([[f for family in families for f in family(each, node, history)] for each in rows])
            self._slots.append(slot)
            self._steps.append(history.turn)
            self._last_label.append(ABSENT if before is None else start + _index(before.get(slot, ""), node.values))
            self._truth.append(ABSENT if label is None else start + _index(label.get(slot, ""), node.values))
            start += len(rows)
        where, first_pair = examples.add(features, [0] * len(nodes)), len(examples.cells)
        examples.relate(where, related(nodes, history))
        self._turns[-1].append((where, slice(first_pair, len(examples.cells))))
        return nodes


def _index(label: str, values: Iterable[str]) -> int:
    """A label's row in its node. One that is not among the hypotheses is None, the last row."""
    return ["", *values, identity(label)].index(identity(label))
