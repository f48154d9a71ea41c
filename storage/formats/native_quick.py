"""The usual lines of the native format, decoded by msgspec straight into records, in a third of the time.

A line that is unusual or faulty in any way gives None, and is left to native.py, which alone defines the format.
The decoders pass over repeated keys, and some unknown ones. But every key is a string, so a line holds nothing else if
it has just as many strings as were made use of.
"""

from functools import lru_cache
from typing import Literal

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Act, Dialog, Origin, Provenance, Slot, Split, Turn, check_labels, check_room


class _Reserved(Struct, gc=False):
    format: Literal[1]
    origin: Origin
    split: Split | None = None


class _LabeledTurn(Struct, gc=False):
    user: str
    system: str
    state: dict[str, dict[str, str]] | None = None
    acts: tuple[Act, ...] | None = None
    turnwise: Provenance | None = None


class _Line(Struct, gc=False, kw_only=True):
    id: str
    meta: dict[str, object] | None = None
    turnwise: _Reserved | None = None


class _Raw(_Line, gc=False):
    turns: tuple[Turn, ...]


class _Labeled(_Line, gc=False):
    turns: list[_LabeledTurn]


_RAW = Decoder(_Raw, float_hook=jsontext.real).decode
_LABELED = Decoder(_Labeled, float_hook=jsontext.real).decode
# Slots repeat, and finding one is quicker than making it.
_slot = lru_cache(maxsize=1024)(Slot)


def quick_dialog(line: str) -> Dialog | None:
    if len(line) > limits.MESSAGE_CHARACTERS:
        return None
    quotes = line.count('"')
    if "\\" in line:
        quotes -= line.replace("\\\\", "").count('\\"')
    try:
        record = _raw(line) or _LABELED(line)
        turns, strings = (record.turns, 0) if isinstance(record, _Raw) else _labeled(record.turns)
    except (DecodeError, RecursionError, BadInput):
        return None
    strings += 3 + 4 * len(turns)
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
    return Dialog(name, turns, reserved.split, reserved.origin, meta) if reserved else Dialog(name, turns, meta=meta)


def _raw(line: str) -> _Raw | None:
    """Trying is quicker than looking for labels first: a state that has a value does not decode into a `Turn`."""
    try:
        record = _RAW(line)
    except DecodeError:
        return None
    return record if record.turns and record.turns[0].state is record.turns[0].acts is None else None


def _labeled(records: list[_LabeledTurn]) -> tuple[tuple[Turn, ...], int]:
    """The turns, and how many strings their labels took. Most turns repeat most of the state, which is made once."""
    turns, strings = [], 0
    made: dict[str, tuple[dict[str, str], dict[Slot, str]]] = {}
    for record in records:
        state, acts, stamp = None, record.acts, record.turnwise
        if record.state is not None:
            state = {}
            for domain, values in record.state.items():
                if domain not in made or list(made[domain][0].items()) != list(values.items()):
                    made[domain] = values, {_slot(domain, name): text for name, text in values.items() if text.strip()}
                    check_labels(made[domain][1], None)
                state.update(made[domain][1])
                strings += 1 + 2 * len(values)
            strings += 1
            check_room("slots", len(state))
        if acts is not None:
            check_labels(None, acts)
            strings += 1 + sum([4 + (2 if act.slot else 0) + (2 if act.value else 0) for act in acts])
        if stamp and (stamp.author or stamp.time) and (state is not None or acts is not None):
            strings += 5
        turns.append(Turn(record.user, record.system, state, acts, None, stamp))
    return tuple(turns), strings
