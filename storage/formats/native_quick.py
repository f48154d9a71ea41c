"""The fast path of the native format: msgspec decodes the usual lines into records in a third of the time.

A line that is faulty, or has anything but messages and labels, is left to native.py, which defines the format.
msgspec ignores repeated keys and some unknown ones. To detect those, the strings in the line are counted: every key is
a string, so nothing was ignored if the count equals the number of strings that were used.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.json_values import JsonStream, check_nesting
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.layers import ACTS, INTENTS, LABELS, STATE
from turnwise.storage.records import Act, Dialog, Origin, Provenance, Slot, Split, Turn, check_room

# The shortcut is given up after it fails on this many lines in a row.
MOST_MISSES = 100
# `JsonStream` passes a longer run of blank lines much faster, and refuses an endless one.
MOST_BLANKS = 100


class _Reserved(Struct, gc=False):
    format: Literal[1]
    origin: Origin
    split: Split | None = None


class _LabeledTurn(Struct, gc=False):
    user: str
    system: str
    state: dict[str, dict[str, str]] | None = None
    acts: tuple[Act, ...] | None = None
    intents: tuple[str, ...] | None = None
    turnwise: Provenance | None = None


class _Line(Struct, gc=False, kw_only=True):
    id: str
    meta: dict[str, object] | None = None
    labels: dict[str, str] | None = None
    turnwise: _Reserved | None = None


class _Raw(_Line, gc=False):
    turns: tuple[Turn, ...]


class _Labeled(_Line, gc=False):
    turns: list[_LabeledTurn]


_RAW = Decoder(_Raw, float_hook=jsontext.real).decode
_LABELED = Decoder(_Labeled, float_hook=jsontext.real).decode
# Slots repeat, and finding one is quicker than making it.
_slot = lru_cache(maxsize=1024)(Slot)


def placed_values(source: Source, shortcut: Callable[[str], Any]) -> Iterator[tuple[str, Any]]:
    """Each JSON value of the file with its place, read line by line where that is possible.

    Where `shortcut` makes something of a line, that is yielded in place of its value. `JsonStream` takes over at the
    first line that is not one short, whole object.
    """
    name, decode = source.name, jsontext.DECODER.raw_decode
    with source.open_text() as stream:
        number = misses = blanks = 0
        while line := stream.readline(limits.MEGABYTE):
            number += 1
            blanks = blanks + 1 if line == "\n" else 0
            if 0 < blanks <= MOST_BLANKS:
                continue
            if misses < MOST_MISSES:
                if (value := shortcut(line)) is not None:
                    yield f"{name}, line {number}", value
                    misses = 0
                    continue
                misses += 1
            try:
                value, end = decode(line)
                is_whole = line[end:] == "\n" and line[0] == "{"
                if "\\" in line and ("\\ud" in line or "\\uD" in line):
                    check_nesting(value)
                    jsontext.dumps(value).encode()  # raises on a lone surrogate
            except (ValueError, RecursionError, BadInput):
                is_whole = False
            if is_whole:
                yield f"{name}, line {number}", value
            else:
                yield from JsonStream(stream, name, start=line, line=number).values()
                return


def quick_dialog(line: str) -> Dialog | None:
    """The line's dialog, or None if it needs the full reader."""
    if len(line) > limits.MESSAGE_CHARACTERS:
        return None
    quotes = line.count('"')
    if "\\" in line:
        quotes -= line.replace("\\\\", "").count('\\"')
    try:
        record = _raw(line) or _LABELED(line)
        turns, strings = (record.turns, 0) if isinstance(record, _Raw) else _labeled(record.turns)
        labels = None if record.labels is None else LABELS.from_json(record.labels)
        LABELS.check(labels or {})
    except (DecodeError, RecursionError, BadInput):
        return None
    strings += 3 + 4 * len(turns) + (0 if labels is None else 1 + 2 * len(labels))
    if (meta := record.meta) is not None:
        kinds = list(map(type, meta.values()))
        # As an integer, -0 would lose its spelling.
        if dict in kinds or list in kinds or (0 in meta.values() and "-0" in line):
            return None
        strings += 1 + len(kinds) + kinds.count(str)
    if reserved := record.turnwise:
        strings += 6 if reserved.split else 4
    name = record.id
    if quotes != 2 * strings or not (name.strip() and len(name) <= limits.NAME_CHARACTERS):
        return None
    if not 0 < len(turns) <= limits.TURNS:
        return None
    split, origin = (reserved.split, reserved.origin) if reserved else (None, "import")
    return Dialog(name, turns, split, origin, meta, labels=labels)


def _raw(line: str) -> _Raw | None:
    """The line, if it has no labels. Decoding is tried at once, since it fails on any state with a value."""
    try:
        record = _RAW(line)
    except DecodeError:
        return None
    return record if record.turns and not record.turns[0].has_labels else None


def _labeled(records: list[_LabeledTurn]) -> tuple[tuple[Turn, ...], int]:
    """The turns, and the number of strings in their labels. A domain's unchanged state is reused across turns."""
    turns, strings = [], 0
    all_acts: list[Act] = []
    made: dict[str, tuple[list[tuple[str, str]], dict[Slot, str]]] = {}
    for record in records:
        state, acts, intents, stamp = None, record.acts, record.intents, record.turnwise
        if record.state is not None:
            state = {}
            for domain, values in record.state.items():
                if domain not in made or made[domain][0] != list(values.items()):
                    slots = {_slot(domain, name): text for name, text in values.items() if text.strip()}
                    STATE.check(slots)
                    made[domain] = list(values.items()), slots
                state.update(made[domain][1])
                strings += 1 + 2 * len(values)
            strings += 1
            check_room(Slot, len(state))
        if acts is not None:
            all_acts += acts
            strings += 1
        if intents is not None:
            INTENTS.check(intents)
            strings += 1 + len(intents)
        if stamp and (stamp.author or stamp.time) and not state is acts is intents is None:
            strings += 5
        turns.append(Turn(record.user, record.system, state, acts, None, stamp, intents=intents))
    ACTS.check(tuple(all_acts))
    return tuple(turns), strings + sum([4 + (2 if act.slot else 0) + (2 if act.value else 0) for act in all_acts])
