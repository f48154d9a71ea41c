"""How many of the current labels use each name."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, starmap

from peewee import chunked

from turnwise.storage.db.connection import PAGE, Database
from turnwise.storage.db.dialogs import shown
from turnwise.storage.db.label_codec import LabelCodec, read_log
from turnwise.storage.db.overlap import unsettled
from turnwise.storage.db.tables import DialogRow, RevisionRow, SlotRow
from turnwise.storage.names import Name, Rename
from turnwise.storage.records import fold


@dataclass(frozen=True)
class Usage:
    """A value counts as one label on each turn whose state holds it, and an act on each turn that has it."""

    labels: Counter[Name] = field(default_factory=Counter)
    dialogs: Counter[Name] = field(default_factory=Counter)


@dataclass(frozen=True)
class Clashes:
    """Where a merge would bring two different values to one slot."""

    turns: int = 0
    dialogs: tuple[str, ...] = ()


class UsageCounter:
    """Reads every current revision once after a rename, and otherwise only those that came or went."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._version = -1
        self._renames: tuple[Rename, ...] = ()
        self._heads: set[int] = set()
        self._usage = Usage()

    def usage(self) -> Usage:
        database = self._database
        with self._lock, database.reading():
            if (version := database.count("data")) == self._version:
                return self._usage
            heads, renames, codec = set(_heads(database)), read_log(database).renames, LabelCodec(database)
            before, known = self._usage, self._heads
            gone = [labels for _, labels in _revisions(database, known - heads)]
            # The revisions of a deleted dialog are no longer there to be subtracted.
            if renames != self._renames or len(gone) != len(known - heads):
                before, known, gone = Usage(), set(), []
            more = _count((labels for _, labels in _revisions(database, heads - known)), codec)
            less = _count(gone, codec)
            self._usage = Usage(before.labels + more.labels - less.labels, before.dialogs + more.dialogs - less.dialogs)
            self._version, self._renames, self._heads = version, renames, heads
            return self._usage


def awaits_review(database: Database, name: Name) -> bool:
    """Whether a state that waits for a reviewer has this domain or slot. A held import's names are in no schema."""
    with database.reading():
        codec = LabelCodec(database)
        numbers = (number for (number,) in database.rows(SlotRow.select(SlotRow.id)))
        wanted = {number for number in numbers if name.covers(codec.slot_label(number)[0])}
        waiting = database.rows(RevisionRow.select(RevisionRow.id).where(unsettled())) if wanted else []
        return any(
            slot in wanted
            for _, labels in _revisions(database, {number for (number,) in waiting})
            for state, *_ in json.loads(labels)
            for slot, _ in state or ()
        )


def label_test(name: Name, codec: LabelCodec) -> Callable[[str], bool]:
    """A function that says whether a revision's stored labels use the name."""
    in_state = cache(lambda number, value: name.covers(codec.slot_label(number, value)[0]))
    in_act = cache(lambda number, value: name.covers(codec.act_label(number, value)))
    return lambda labels: any(
        any(starmap(in_state, state or ())) or any(starmap(in_act, acts or ())) for state, acts, _ in json.loads(labels)
    )


def dialogs_using(database: Database, name: Name) -> list[str]:
    """The ids of the dialogs whose current labels use the name."""
    with database.reading():
        heads, uses_it = _heads(database), label_test(name, LabelCodec(database))
        return [heads[head] for head, labels in _revisions(database, heads) if uses_it(labels)]


def clashes(database: Database, merge: Rename) -> Clashes:
    if merge.old.kind not in ("domain", "slot"):
        return Clashes()
    turns, dialogs = 0, []
    with database.reading():
        heads, codec = _heads(database), LabelCodec(database)
        moves = cache(lambda number: merge.old.covers(codec.slot_label(number)[0]))
        target = cache(lambda slot: merge.apply(Name.of(slot)).as_slot)
        for head, labels in _revisions(database, heads):
            if not any(moves(number) for state, *_ in json.loads(labels) for number, _ in state or ()):
                continue
            found = sum(
                any(fold(state.get(target(slot), value)) != fold(value) for slot, value in state.items())
                for state in (turn.state or {} for turn in codec.read_labels(labels))
            )
            turns += found
            dialogs += [heads[head]] if found else []
    return Clashes(turns, tuple(dialogs))


def _heads(database: Database) -> dict[int, str]:
    row = DialogRow
    return dict(database.rows(row.select(row.head, row.name).where(row.head > 0, shown(row.batch))))


def _revisions(database: Database, numbers: Iterable[int]) -> Iterator[tuple[int, str]]:
    row = RevisionRow
    for page in chunked(sorted(numbers), PAGE):
        yield from database.rows(row.select(row.id, row.labels).where(row.id.in_(page)))


def _count(revisions: Iterable[str], codec: LabelCodec) -> Usage:
    slot_name = cache(lambda number, value=None: codec.slot_label(number, value)[0])
    act_name, patterns = cache(codec.act_label), cache(Name.patterns)
    labels: Counter[Name] = Counter()
    usage = Usage()
    for text in revisions:
        turns = json.loads(text)
        values = [label for state, *_ in turns for label in state or ()]
        slots = {number for number, _ in values}
        names = [act_name(*label) for _, acts, _ in turns for label in acts or ()]
        names += [slot_name(*label) for label in values]
        acts = {number for _, said, _ in turns for number, _ in said or ()}
        if len(set(map(slot_name, slots))) < len(slots) or len(set(map(act_name, acts))) < len(acts):
            # Two stored labels may have become one.
            shown_turns = codec.read_labels(text)
            names = [Name.of(*label) for turn in shown_turns for label in (turn.state or {}).items()]
            names += [Name.of(act.key, act.value) for turn in shown_turns for act in turn.acts or ()]
        labels.update(names)
        usage.dialogs.update(set(chain.from_iterable(map(patterns, set(names)))))
    for name, count in labels.items():
        usage.labels.update(dict.fromkeys(patterns(name), count))
    return usage
