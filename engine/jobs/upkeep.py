"""What the fast worker does for the Browse tab: it indexes the dialogs' words, and notes where SDM is unsure."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from turnwise.engine.jobs.checkpoints import Serving
from turnwise.engine.jobs.models import Shelf
from turnwise.engine.selection.ranking import MOST_TURNS
from turnwise.storage.errors import Busy, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, State, changes_between

if TYPE_CHECKING:
    from turnwise.engine.sdm.model import Sdm

# Short, so that a refit or an opened dialog never waits long.
INDEXING_SECONDS = 0.4
SURVEYING_SECONDS = 0.05
MOST_SURVEYED_AT_ONCE = 16
# After a full disk, say.
RETRY_SECONDS = 300.0
# As in the editor, assets/page/labels.js.
DOUBT_BELOW = 0.7


class Upkeep:
    def __init__(self, project: Project, sdms: "Shelf[Sdm]") -> None:
        self._store, self._sdms = project.store, sdms
        self._index_from = 0.0
        self._surveyed_for: tuple[str, int] | None = None

    def step(self, serving: Serving, *, idle: bool) -> bool:
        """Says whether the index has more to take. The survey is never urgent, so the worker rests between steps."""
        if self._index():
            return True
        if idle and serving.sdm:
            self._survey(serving.sdm)
        return False

    def _index(self) -> bool:
        try:
            return time.monotonic() >= self._index_from and self._store.extend_index(INDEXING_SECONDS)
        except Busy:
            return False
        except TurnwiseError as error:
            print(error, file=sys.stderr)
            self._index_from = time.monotonic() + RETRY_SECONDS
            return False

    def _survey(self, name: str) -> None:
        store, occasion = self._store, (name, self._store.version())
        if occasion == self._surveyed_for:
            return
        dialogs = store.to_survey(name, MOST_SURVEYED_AT_ONCE)
        if not dialogs or (sdm := self._sdms.get_if_sound(name)) is None:
            self._surveyed_for = occasion
            return
        ontology, deadline, doubts = store.model_ontology(), time.monotonic() + SURVEYING_SECONDS, {}
        for dialog in dialogs:
            opening = replace(dialog, turns=dialog.turns[:MOST_TURNS])
            doubts[dialog.id] = count_doubts(opening, sdm.propose(opening, ontology))
            if time.monotonic() > deadline:
                break
        store.put_doubts(name, doubts)


def count_doubts(dialog: Dialog, proposals: Sequence[Proposal]) -> int:
    """How many of the proposed values and acts are doubtful. A value counts where it is set, and not again."""
    before: State = {}
    chances = []
    for turn, proposal in zip(dialog.turns, proposals, strict=True):
        if turn.state is None:
            chances += [proposal.slot_confidence.get(slot, 1.0) for slot in changes_between(before, proposal.state)]
        if turn.acts is None:
            chances += [proposal.act_confidence.get(act.key, 1.0) for act in proposal.acts]
        before = proposal.state if turn.state is None else turn.state
    return sum(chance < DOUBT_BELOW for chance in chances)
