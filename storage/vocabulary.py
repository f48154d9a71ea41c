"""The stable ids by which revisions name slots and acts, and labels and proposals written with them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from turnwise.storage.database import Database
from turnwise.storage.records import Act, ActKey, Proposal, Slot, Stamp, State, Turn
from turnwise.storage.tables import ActRow, Listed, SlotRow

Status = Literal["unlabeled", "partial", "labeled"]


@dataclass(frozen=True)
class Labels:
    """One turn's labels. `None` means unlabeled."""

    state: State | None = None
    acts: tuple[Act, ...] | None = None
    stamp: Stamp | None = None


def status_of(turns: Sequence[Labels | Turn]) -> Status:
    if all(turn.state is not None for turn in turns):
        return "labeled"
    return "partial" if any(turn.state is not None or turn.acts is not None for turn in turns) else "unlabeled"


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Vocabulary:
    """The ids as one transaction sees them. Writing a new name gives it an id, which `settle` makes lasting."""

    def __init__(self, database: Database, *, batch: int | None = None) -> None:
        self._database = database
        self._batch = batch
        slots = database.rows(SlotRow.select(SlotRow.id, SlotRow.domain, SlotRow.name))
        acts = database.rows(ActRow.select(ActRow.id, ActRow.domain, ActRow.name, ActRow.slot))
        self._slots = {number: Slot(*name) for number, *name in slots}
        self._acts = {number: ActKey(*name) for number, *name in acts}
        self._slot_ids = {slot: number for number, slot in self._slots.items()}
        self._act_ids = {act: number for number, act in self._acts.items()}
        self.used_slots: set[int] = set()
        self.used_acts: set[int] = set()

    def slot_id(self, slot: Slot) -> int:
        number = self._slot_ids.get(slot)
        if number is None:
            row = SlotRow.insert(domain=slot.domain, name=slot.name, listed=Listed.NO, batch=self._batch)
            number = self._slot_ids[slot] = self._database.insert(row)
            self._slots[number] = slot
        self.used_slots.add(number)
        return number

    def act_id(self, act: ActKey) -> int:
        number = self._act_ids.get(act)
        if number is None:
            row = ActRow.insert(domain=act.domain, name=act.act, slot=act.slot, listed=Listed.NO, batch=self._batch)
            number = self._act_ids[act] = self._database.insert(row)
            self._acts[number] = act
        self.used_acts.add(number)
        return number

    def settle(self, listed: Listed) -> None:
        """Keep the names written since the last call from any sweep, and list them at least this widely."""
        tables: tuple[tuple[Any, set[int]], ...] = ((SlotRow, self.used_slots), (ActRow, self.used_acts))
        for table, used in tables:
            query = table.select(table.id, table.listed).where(table.listed != Listed.YES)
            for number, before in self._database.rows(query):
                if number in used:
                    after = listed or before
                    self._database.change(table.update(listed=after, batch=None).where(table.id == number))
                    if after != before:
                        self._database.bump("ontology")
            used.clear()

    def write_labels(self, turns: Sequence[Labels | Turn]) -> str:
        """Each turn as `[state, acts, stamp]`: `[[slot id, value]…]`, `[[act id, value]…]`, `[author, time]`."""
        return compact(
            [
                (
                    None if turn.state is None else [(self.slot_id(slot), value) for slot, value in turn.state.items()],
                    None if turn.acts is None else [(self.act_id(act.key), act.value) for act in turn.acts],
                    turn.stamp and (turn.stamp.author, turn.stamp.time),
                )
                for turn in turns
            ]
        )

    def read_labels(self, text: str) -> tuple[Labels, ...]:
        return tuple(
            Labels(
                None if state is None else {self._slots[slot]: value for slot, value in state},
                None if acts is None else tuple(Act(*self._acts[act], value) for act, value in acts),
                stamp and Stamp(*stamp),
            )
            for state, acts, stamp in json.loads(text)
        )

    def write_proposals(self, proposals: Sequence[Proposal | None]) -> str:
        return compact([proposal and self._write_proposal(proposal) for proposal in proposals])

    def _write_proposal(self, proposal: Proposal) -> dict[str, Any]:
        return {
            "model": proposal.model,
            "confidence": float(proposal.turn_confidence),
            "state": [(self.slot_id(slot), value) for slot, value in proposal.state.items()],
            "acts": [(self.act_id(act.key), act.value) for act in proposal.acts],
            "slot_confidence": [(self.slot_id(slot), float(p)) for slot, p in proposal.slot_confidence.items()],
            "act_confidence": [(self.act_id(act), float(p)) for act, p in proposal.act_confidence.items()],
        }

    def read_proposals(self, text: str) -> tuple[Proposal | None, ...]:
        return tuple(
            stored
            and Proposal(
                state={self._slots[slot]: value for slot, value in stored["state"]},
                acts=tuple(Act(*self._acts[act], value) for act, value in stored["acts"]),
                model=stored["model"],
                turn_confidence=stored["confidence"],
                slot_confidence={self._slots[slot]: p for slot, p in stored["slot_confidence"]},
                act_confidence={self._acts[act]: p for act, p in stored["act_confidence"]},
            )
            for stored in json.loads(text)
        )
