"""Writing labels and proposals as JSON that names their subjects by stable ids, and reading them back.

A revision's labels are keyed by layer. Each layer has an entry a turn: null, or the items as `[id, value]`.

    {"format": 2, "turns": 2, "state": [[[1, "north"]], null], "acts": [[], []], "stamps": [["ann", "2026-…"], null]}

The dialog's own labels have one entry in all. Beside them are their "stamp", and in "bulk" the ids of those that were
accepted in bulk. A key whose entries are all null is left out. Release 0.2 wrote a list of `[state, acts, stamp]`,
one a turn.

A rename retires the rows of the subjects that it touches, and revisions go on naming those rows. What a retired
row means today is found by replaying the log from the rename that retired it, so no revision is ever rewritten.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from turnwise.storage.db.connection import Database, compact
from turnwise.storage.db.runs import read_retired
from turnwise.storage.db.tables import NAME_COLUMNS, SUBJECT_TABLES, Listed, RenamingRow
from turnwise.storage.layers import LABELS, LAYERS, TURN_LAYERS, Holder, Item, Label, LabelLayer, items_of
from turnwise.storage.names import Name, Names, Rank, Rename, renamed_label, replay
from turnwise.storage.records import (
    ActKey,
    Intent,
    Labeled,
    Labeling,
    LabelName,
    Labels,
    Proposal,
    Provenance,
    Slot,
    Subject,
    check_room,
)
from turnwise.storage.translation import translate_proposal

FORMAT = 2
# The paths in a revision's labels that say nothing of its turns' labels.
DIALOG_KEYS = ("$.format", "$.turns", "$.labels", "$.stamp", "$.bulk")

Kind = type[Subject]
StoredItem = tuple[int, str]

# Every save runs these, so they are plain SQL, which spares the time to build them.
_NAMES: Mapping[Any, str] = {
    kind: f"SELECT id, retired, {', '.join(NAME_COLUMNS[kind])} FROM {table._meta.table_name}"
    for kind, table in SUBJECT_TABLES.items()
}


class RenameLog:
    """The renames in effect, oldest first."""

    def __init__(self, renames: tuple[Rename, ...]) -> None:
        self.renames = renames
        self._routes: dict[tuple[Name, int], tuple[Name, Rank, dict[str | None, str | None]]] = {}

    def trace(self, subject: Subject, value: str | None, since: int) -> tuple[Name, Rank]:
        """What a label became by the rename numbered `since` and those after it."""
        if (key := (Name.of(subject), since)) not in self._routes:
            later = [rename for rename in self.renames if rename.number >= since]
            head, route = key[0], []
            for rename in later:
                if rename.old.head.covers(head):
                    head = rename.apply(head)
                    route.append(rename)
            values = {rename.old.value for rename in route}
            spellings = {old: replay(Name.of(subject, old), route)[0].value for old in values}
            self._routes[key] = (*replay(Name.of(subject), route), spellings)
        head, rank, spellings = self._routes[key]
        return head.with_value(spellings.get(value, value)), rank


def read_log(database: Database) -> RenameLog:
    row = RenamingRow
    query = row.select(row.old, row.new, row.merged, row.id, row.version).where(~row.undone).order_by(row.id)
    return _log(tuple(database.rows(query)))


@lru_cache(maxsize=4)
def _log(rows: tuple[tuple[str, str, int, int, int], ...]) -> RenameLog:
    """Cached with its routes, so that reading a dialog does not slow as the log grows."""
    return RenameLog(
        tuple(
            Rename(Name(*json.loads(old)), Name(*json.loads(new)), bool(merged), number, version)
            for old, new, merged, number, version in rows
        )
    )


def parse_labels(text: str) -> dict[str, Any]:
    """A revision's labels in the keyed format, whichever format they were stored in."""
    stored = msgspec.json.decode(text)
    if isinstance(stored, list):
        return dict(zip(("state", "acts", "stamps"), zip(*stored, strict=True), strict=True), turns=len(stored))
    if stored["format"] != FORMAT:
        raise ValueError(f"the labels have the unknown format {stored['format']}")
    return dict(stored)


def stored_items(text: str) -> Iterator[tuple[LabelLayer[Any], list[StoredItem]]]:
    """Each layer of a revision, with the items of all its turns."""
    stored = parse_labels(text)
    for layer in LAYERS:
        yield layer, [item for items in stored.get(layer.name, ()) if items for item in items]


@dataclass(frozen=True)
class _Index:
    subjects: Mapping[int, Any]
    ids: Mapping[Any, int]  # of the names in use today
    retired: Mapping[int, int]  # the rename that retired each id


@lru_cache(maxsize=16)
def _indexed(kind: type, rows: tuple[tuple[Any, ...], ...]) -> _Index:
    """One save reads the names several times. Cached by the rows themselves, this can never be out of date."""
    subjects = {number: kind(*name) for number, _, *name in rows}
    retired = {number: rename for number, rename, *_ in rows if rename}
    return _Index(subjects, {name: number for number, name in subjects.items() if number not in retired}, retired)


class LabelCodec:
    """Converts between records and stored JSON, with the ids as one transaction sees them.

    Reading gives today's names, and writing accepts former names too. Writing a new name gives it an id, which
    `list_used` makes permanent.
    """

    def __init__(self, database: Database, *, batch: int | None = None) -> None:
        self._database = database
        self._batch = batch
        indices = {kind: _indexed(kind, tuple(database.execute(query))) for kind, query in _NAMES.items()}
        self._subjects = {kind: dict(index.subjects) for kind, index in indices.items()}
        self._ids = {kind: dict(index.ids) for kind, index in indices.items()}
        self._retired = {kind: index.retired for kind, index in indices.items()}
        self._renamed: dict[tuple[Kind, int, str], Item] = {}
        # The ids that were written since the last `list_used`.
        self.used: dict[Kind, set[int]] = {kind: set() for kind in indices}

    @cached_property
    def names(self) -> Names:
        if not (renames := self._log.renames):
            return Names()
        return Names(renames, [Name.of(subject) for ids in self._ids.values() for subject in ids])

    @cached_property
    def _log(self) -> RenameLog:
        return read_log(self._database)

    def id_of(self, subject: Subject) -> int:
        """The id of a subject under this very name, which gets one if it is new."""
        kind = type(subject)
        number = self._ids[kind].get(subject)
        if number is None:
            check_room(kind, len(self._ids[kind]) + 1)
            name = dict(zip(NAME_COLUMNS[kind], subject, strict=True))
            number = self._database.insert(SUBJECT_TABLES[kind].insert(**name, listed=Listed.NO, batch=self._batch))
            self._ids[kind][subject], self._subjects[kind][number] = number, subject
        self.used[kind].add(number)
        return number

    def ids_under(self, kind: Kind, name: Name) -> list[int]:
        """Every id whose present name this one covers."""
        return [number for number in self._subjects[kind] if name.covers(self.name(kind, number))]

    def name(self, kind: Kind, number: int, value: str | None = None) -> Name:
        """What a stored id and value mean today."""
        return self._trace(kind, number, value)[0]

    def _trace(self, kind: Kind, number: int, value: str | None) -> tuple[Name, Rank]:
        subject, retired = self._subjects[kind][number], self._retired[kind].get(number)
        return self._log.trace(subject, value, retired) if retired else (Name.of(subject, value), ())

    def test_for(self, name: Name) -> Callable[[str], bool]:
        """A function that says whether a revision's stored labels use the name."""
        covers = cache(lambda layer, item: name.covers(self.name(layer.subject, *item)))
        may_hide = self.may_hide(name)

        def uses_it(text: str) -> bool:
            if not any(covers(layer, tuple(item)) for layer, items in stored_items(text) for item in items):
                return False
            return not may_hide or any(name.covers(Name.of(*item)) for item in items_of(self.read_labels(text)))

        return uses_it

    def may_hide(self, name: Name) -> bool:
        """Whether labels may have this value stored and yet show another, to which it lost in a merge."""
        return name.value is not None and any(each.merged and each.old.value is None for each in self._log.renames)

    def list_used(self, listed: Listed) -> None:
        """List the names written since the last call at least this widely, and keep them if their import fails."""
        for kind, used in self.used.items():
            if not used:
                continue
            # An import may have written a name before it was renamed.
            for number in used & self._retired[kind].keys():
                self.id_of(self.name(kind, number).subject)
            table = SUBJECT_TABLES[kind]
            query = table.select(table.id, table.listed).where(table.listed != Listed.YES)
            for number, before in self._database.rows(query):
                if number in used:
                    after = listed or before
                    self._database.change(table.update(listed=after, batch=None).where(table.id == number))
                    if after != before:
                        self._database.bump("ontology")
            used.clear()

    def write_labels(self, labeled: Labeled) -> str:
        labeled = self.names.labeling(labeled) if self.names else labeled
        columns = {layer.name: self._write(layer, layer.holders(labeled)) for layer in LAYERS}
        columns["stamps"] = [turn.stamp and (turn.stamp.author, turn.stamp.time) for turn in labeled.turns]
        filled = {key: column for key, column in columns.items() if column.count(None) < len(column)}
        if labeled.stamp and labeled.labels is not None:
            filled["stamp"] = [labeled.stamp.author, labeled.stamp.time]
            if bulk := labeled.bulk_labels:
                filled["bulk"] = [self.id_of(LabelName(name)) for name in bulk]
        return msgspec.json.encode({"format": FORMAT, "turns": len(labeled.turns), **filled}).decode()

    def _write(self, layer: LabelLayer[Any], holders: Sequence[Holder]) -> list[Any]:
        known, used, items = self._ids[layer.subject].get, self.used[layer.subject], layer.items
        # Looking a known name up here, without a call, halves the time that an import spends on this.
        column = [
            None if label is None else [(known(key) or self.id_of(key), value) for key, value in items(label)]
            for label in map(attrgetter(layer.name), holders)
        ]
        used.update(map(itemgetter(0), chain.from_iterable(filter(None, column))))
        return column

    def read_keywords(self, text: str) -> dict[str, Any]:
        """The labels as keywords for `Labeling`, with each of its turns as keywords for `Turn` or `Labels`."""
        stored = parse_labels(text)
        stamps = stored.get("stamps") or [None] * stored["turns"]
        turns: list[dict[str, Any]] = [{"stamp": stamp and Provenance(*stamp)} for stamp in stamps]
        for layer in TURN_LAYERS:
            if layer.name in stored:
                for turn, label in zip(turns, self._read(layer, stored[layer.name]), strict=True):
                    turn[layer.name] = label
        if LABELS.name not in stored:
            return {"turns": turns}
        [items], in_bulk = stored[LABELS.name], stored.get("bulk", ())
        parts = ([item for item in items if (item[0] in in_bulk) == is_bulk] for is_bulk in (False, True))
        checked, bulk = self._read(LABELS, list(parts))
        whole = Labeling((), stamp=Provenance(*stored["stamp"]) if "stamp" in stored else None)
        return vars(whole.with_labels(checked or {}, bulk or {})) | {"turns": turns}

    def read_labels(self, text: str) -> Labeling:
        keywords = self.read_keywords(text)
        return Labeling(tuple(Labels(**labels) for labels in keywords.pop("turns")), **keywords)

    def _read(self, layer: LabelLayer[Label], column: Sequence[Sequence[StoredItem] | None]) -> list[Label | None]:
        if self._retired[layer.subject]:
            return [None if stored is None else self._read_renamed(layer, stored) for stored in column]
        subjects, build = self._subjects[layer.subject], layer.from_items
        return [
            None if stored is None else build([(subjects[number], value) for number, value in stored])
            for stored in column
        ]

    def _read_renamed(self, layer: LabelLayer[Label], stored: Sequence[StoredItem]) -> Label:
        kind = layer.subject
        items = [
            self._renamed.get((kind, number, value)) or self._item(kind, number, value) for number, value in stored
        ]
        if len(dict(items) if layer.is_mapping else set(items)) == len(items):
            return layer.from_items(items)
        # A merge may have made two of the items one.
        before = (Name.of(self._subjects[kind][number], value) for number, value in stored)
        return renamed_label(
            layer, ((old, *self._trace(kind, *item)) for old, item in zip(before, stored, strict=True))
        )

    def _item(self, kind: Kind, number: int, value: str) -> Item:
        name = self.name(kind, number, value)
        return self._renamed.setdefault((kind, number, value), (name.subject, name.value or ""))

    def write_proposals(self, proposals: Sequence[Proposal | None]) -> str:
        """The proposals as JSON. Those of a model that learned from deleted dialogs are left out."""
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
            **{layer.name: self._write(layer, [proposal])[0] for layer in LAYERS if layer.of(proposal) is not None},
            "slot_confidence": [(self.id_of(slot), float(p)) for slot, p in proposal.slot_confidence.items()],
            "act_confidence": [(self.id_of(act), float(p)) for act, p in proposal.act_confidence.items()],
            "intent_confidence": [
                (self.id_of(Intent(name)), float(proposal.intent_confidence.get(name, 1.0)))
                for name in proposal.intents
            ],
            "label_confidence": [float(proposal.label_odds[name][value]) for name, value in proposal.labels.items()],
        }

    def read_proposals(self, text: str) -> tuple[Proposal | None, ...]:
        return tuple(stored and self._read_proposal(stored) for stored in json.loads(text))

    def _read_proposal(self, stored: dict[str, Any]) -> Proposal:
        labels: dict[str, Any] = {
            layer.name: self._read(layer, [stored[layer.name]])[0] for layer in TURN_LAYERS if layer.name in stored
        }
        slots = sorted(
            ((self._trace(Slot, slot, None), p) for slot, p in stored["slot_confidence"]), key=lambda x: x[0][1]
        )
        acts = sorted(stored["act_confidence"], key=itemgetter(1))
        intents = sorted(stored.get("intent_confidence", ()), key=itemgetter(1))
        chosen = zip(stored.get(LABELS.name, ()), stored.get("label_confidence", ()), strict=True)
        odds = sorted(((self._trace(LabelName, *item), p) for item, p in chosen), key=lambda x: x[0][1])
        return Proposal(
            **labels,
            model=stored["model"],
            turn_confidence=stored["confidence"],
            slot_confidence={name.as_slot: p for (name, _), p in reversed(slots)},
            act_confidence={self.name(ActKey, act).as_key: p for act, p in acts},
            intent_confidence={self.name(Intent, intent).intent or "": p for intent, p in intents},
            label_odds={name.label or "": {name.value or "": p} for (name, _), p in reversed(odds)},
        )
