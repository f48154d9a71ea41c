"""JSON that keeps each number as it was spelled, so that `1e5` and `1.10` come back unchanged."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from turnwise.storage.errors import BadInput


class Spelled(float):
    """A number that Python would print differently from its source."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> "Spelled":
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __reduce__(self) -> tuple[type["Spelled"], tuple[str]]:
        return Spelled, (self.text,)


def _integer(text: str) -> int | Spelled:
    # Python refuses to convert integers of thousands of digits.
    return Spelled(text) if text == "-0" or len(text) > 100 else int(text)


def real(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else Spelled(text)


def _constant(text: str) -> None:
    raise BadInput(f"{text} is not valid JSON; write null or a string instead")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"the key {key[:60]!r} appears twice in one object")
    return members


DECODER = json.JSONDecoder(parse_int=_integer, parse_float=real, parse_constant=_constant, object_pairs_hook=_object)
_TRUSTING = json.JSONDecoder(parse_int=_integer, parse_float=real)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def loads(text: str) -> Any:
    """Parse what `dumps` wrote. Users' files go through `formats.jsonstream` instead."""
    return _TRUSTING.decode(text)


def dumps(value: Any) -> str:
    """One line of JSON."""
    if not _holds_spelled(value):
        return _ENCODER.encode(value)
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{dumps(key)}: {dumps(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(dumps, value)) + "]"


def _holds_spelled(value: Any) -> bool:
    waiting = [value]
    for item in waiting:
        if isinstance(item, str):
            continue
        if isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, (list, tuple)):
            waiting += item
        elif isinstance(item, Spelled):
            return True
    return False


def spelling(number: float) -> str:
    return number.text if isinstance(number, Spelled) else repr(number)
