"""The stable ids by which revisions name slots and acts, and labels and proposals written with them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from turnwise.storage.db.connection import Database
from turnwise.storage.db.retired_models import read_retired
from turnwise.storage.db.tables import ActRow, Listed, RenamingRow, SlotRow
from turnwise.storage.names import Name, Names, Rank, Rename, acts_after, replay, settled
from turnwise.storage.records import Act, ActKey, Labels, Proposal, Provenance, Slot, State, Turn, check_room
from turnwise.storage.translation import translate_proposal

# The log of renames and merges.
#
# A rename retires the rows of the slots and acts that it touches, and revisions go on naming those rows. What a retired
# row means today is found by replaying the log from the entry that retired it, so no revision is ever rewritten.


class RenameLog:
    """The renames in effect, oldest first."""

    def __init__(self, renames: tuple[Rename, ...]) -> None:
        self.renames = renames
        self._routes: dict[tuple[Slot | ActKey, int], tuple[Name, Rank, dict[str | None, str | None]]] = {}

    def trace(self, subject: Slot | ActKey, value: str | None, since: int) -> tuple[Name, Rank]:
        """What a label became by the rename numbered `since` and those after it."""
        if (subject, since) not in self._routes:
            later = [rename for rename in self.renames if rename.number >= since]
            head, route = Name.of(subject), []
            for rename in later:
                if rename.old.head.covers(head):
                    head = rename.apply(head)
                    route.append(rename)
            values = {rename.old.value for rename in route}
            spellings = {old: replay(Name.of(subject, old), route)[0].value for old in values}
            self._routes[subject, since] = (*replay(Name.of(subject), route), spellings)
        (domain, act, slot, _), rank, spellings = self._routes[subject, since]
        return Name(domain, act, slot, spellings.get(value, value)), rank


def read_log(database: Database) -> RenameLog:
    row = RenamingRow
    query = row.select(row.old, row.new, row.merged, row.id, row.version).where(~row.undone).order_by(row.id)
    return _log(tuple(database.rows(query)))


@lru_cache(maxsize=4)
def _log(rows: tuple[tuple[str, str, int, int, int], ...]) -> RenameLog:
    """Kept with its routes, so that reading a dialog does not slow as the log grows."""
    return RenameLog(
        tuple(
            Rename(Name(*json.loads(old)), Name(*json.loads(new)), bool(merged), number, version)
            for old, new, merged, number, version in rows
        )
    )


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class _Index:
    names: Mapping[int, Any]
    ids: Mapping[Any, int]  # of the names in use today
    retired: Mapping[int, int]


@lru_cache(maxsize=8)
def _indexed(kind: type, rows: tuple[tuple[Any, ...], ...]) -> _Index:
    """One save reads the names several times. Cached by the rows themselves, this can never be out of date."""
    names = {number: kind(*name) for number, _, *name in rows}
    retired = {number: rename for number, rename, *_ in rows if rename}
    return _Index(names, {name: number for number, name in names.items() if number not in retired}, retired)


class LabelCodec:
    """The ids as one transaction sees them. Writing a new name gives it an id, which `settle` makes lasting.

    Reading gives today's names. Writing labels or proposals accepts former names too.
    """

    def __init__(self, database: Database, *, batch: int | None = None) -> None:
        self._database = database
        self._batch = batch
        slots = _indexed(Slot, tuple(database.execute("SELECT id, retired, domain, name FROM slot")))
        acts = _indexed(ActKey, tuple(database.execute("SELECT id, retired, domain, name, slot FROM act")))
        self._slots: dict[int, Slot] = dict(slots.names)
        self._acts: dict[int, ActKey] = dict(acts.names)
        self._slot_ids: dict[Slot, int] = dict(slots.ids)
        self._act_ids: dict[ActKey, int] = dict(acts.ids)
        self._retired_slots, self._retired_acts = slots.retired, acts.retired
        self._read: dict[tuple[int, str], tuple[Slot, str]] = {}
        self._read_acts: dict[tuple[int, str], Act] = {}
        self.used_slots: set[int] = set()
        self.used_acts: set[int] = set()

    @cached_property
    def names(self) -> Names:
        if not (renames := self._log.renames):
            return Names()
        return Names(renames, [*map(Name.of, self._slot_ids), *map(Name.of, self._act_ids)])

    @cached_property
    def _log(self) -> RenameLog:
        return read_log(self._database)

    def slot_id(self, slot: Slot) -> int:
        number = self._slot_ids.get(slot)
        if number is None:
            check_room("slots", len(self._slot_ids) + 1)
            row = SlotRow.insert(domain=slot.domain, name=slot.name, listed=Listed.NO, batch=self._batch)
            number = self._slot_ids[slot] = self._database.insert(row)
            self._slots[number] = slot
        self.used_slots.add(number)
        return number

    def act_id(self, act: ActKey) -> int:
        number = self._act_ids.get(act)
        if number is None:
            check_room("acts", len(self._act_ids) + 1)
            row = ActRow.insert(domain=act.domain, name=act.act, slot=act.slot, listed=Listed.NO, batch=self._batch)
            number = self._act_ids[act] = self._database.insert(row)
            self._acts[number] = act
        self.used_acts.add(number)
        return number

    def slot_ids(self, slot: Slot) -> list[int]:
        """Every id that now stands for this slot."""
        return [number for number in self._slots if self.slot_label(number)[0].as_slot == slot]

    def slot_label(self, number: int, value: str | None = None) -> tuple[Name, Rank]:
        """What a stored id and value mean today."""
        return self._trace(self._slots[number], self._retired_slots.get(number, 0), value)

    def act_label(self, number: int, value: str | None = None) -> Name:
        return self._trace(self._acts[number], self._retired_acts.get(number, 0), value)[0]

    def _trace(self, subject: Slot | ActKey, retired: int, value: str | None) -> tuple[Name, Rank]:
        return self._log.trace(subject, value, retired) if retired else (Name.of(subject, value), ())

    def settle(self, listed: Listed) -> None:
        """Keep the names written since the last call from any sweep, and list them at least this widely."""
        # An import may have written a name before it was renamed.
        for number in self.used_slots & self._retired_slots.keys():
            self.slot_id(self.slot_label(number)[0].as_slot)
        for number in self.used_acts & self._retired_acts.keys():
            self.act_id(self.act_label(number).as_key)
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

    def follow(self, turns: Sequence[Labels | Turn]) -> list[Labels]:
        """The labels, with today's names in place of former ones."""
        names = self.names
        return [
            Labels(turn.state and names.state(turn.state), turn.acts and names.acts(turn.acts), turn.stamp)
            if names
            else Labels(turn.state, turn.acts, turn.stamp)
            for turn in turns
        ]

    def write_labels(self, turns: Sequence[Labels | Turn]) -> str:
        """Each turn as `[state, acts, stamp]`: `[[slot id, value]…]`, `[[act id, value]…]`, `[author, time]`."""
        slots = self._slot_ids
        acts: Mapping[Any, int] = self._act_ids
        written = []
        for turn in self.follow(turns) if self.names else turns:
            # Looking a known name up here, without a call, halves the time that an import spends on this.
            state = [(slots.get(slot) or self.slot_id(slot), value) for slot, value in (turn.state or {}).items()]
            said = [(acts.get((a.domain, a.act, a.slot)) or self.act_id(a.key), a.value) for a in turn.acts or ()]
            self.used_slots.update(map(itemgetter(0), state))
            self.used_acts.update(map(itemgetter(0), said))
            stamp = turn.stamp and (turn.stamp.author, turn.stamp.time)
            written.append((None if turn.state is None else state, None if turn.acts is None else said, stamp))
        return msgspec.json.encode(written).decode()

    def read_labels(self, text: str) -> tuple[Labels, ...]:
        return tuple(
            Labels(
                None if state is None else self._state(state),
                None if acts is None else self._said(acts),
                stamp and Provenance(*stamp),
            )
            for state, acts, stamp in json.loads(text)
        )

    def _state(self, stored: Sequence[tuple[int, str]]) -> State:
        if not self._retired_slots:
            return {self._slots[number]: value for number, value in stored}
        state = dict(self._read.get((number, value)) or self._read_value(number, value) for number, value in stored)
        return state if len(state) == len(stored) else settled(self.slot_label(*label) for label in stored)

    def _read_value(self, number: int, value: str) -> tuple[Slot, str]:
        name, _ = self.slot_label(number, value)
        return self._read.setdefault((number, value), (name.as_slot, name.value or ""))

    def _said(self, stored: Sequence[tuple[int, str]]) -> tuple[Act, ...]:
        if not self._retired_acts:
            return tuple(Act(*self._acts[number], value) for number, value in stored)
        acts = tuple(self._read_acts.get((number, value)) or self._read_act(number, value) for number, value in stored)
        if len(set(acts)) == len(acts):
            return acts
        return acts_after((Name.of(self._acts[act], value), self.act_label(act, value)) for act, value in stored)

    def _read_act(self, number: int, value: str) -> Act:
        name = self.act_label(number, value)
        return self._read_acts.setdefault((number, value), Act(*name.as_key, name.value or ""))

    def write_proposals(self, proposals: Sequence[Proposal | None]) -> str:
        """Those of a model that learned from deleted dialogs are left out."""
        retired = read_retired(self._database)
        return compact(
            [self._write_proposal(each) if each and not retired.includes(each.model) else None for each in proposals]
        )

    def _write_proposal(self, proposal: Proposal) -> dict[str, Any]:
        if self.names:
            proposal = translate_proposal(proposal, self.names)
        return {
            "model": proposal.model,
            "confidence": float(proposal.turn_confidence),
            "state": [(self.slot_id(slot), value) for slot, value in proposal.state.items()],
            "acts": [(self.act_id(act.key), act.value) for act in proposal.acts],
            "slot_confidence": [(self.slot_id(slot), float(p)) for slot, p in proposal.slot_confidence.items()],
            "act_confidence": [(self.act_id(act), float(p)) for act, p in proposal.act_confidence.items()],
        }

    def read_proposals(self, text: str) -> tuple[Proposal | None, ...]:
        return tuple(stored and self._read_proposal(stored) for stored in json.loads(text))

    def _read_proposal(self, stored: dict[str, Any]) -> Proposal:
        slots = sorted(((self.slot_label(slot), p) for slot, p in stored["slot_confidence"]), key=lambda x: x[0][1])
        acts = sorted(stored["act_confidence"], key=lambda each: each[1])
        return Proposal(
            state=self._state(stored["state"]),
            acts=self._said(stored["acts"]),
            model=stored["model"],
            turn_confidence=stored["confidence"],
            slot_confidence={name.as_slot: p for (name, _), p in reversed(slots)},
            act_confidence={self.act_label(act).as_key: p for act, p in acts},
        )
