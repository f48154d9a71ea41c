"""Taking parsed JSON as the type that a format expects, or saying what was found instead."""

from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.jsontext import spelling

_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}


def wrong(what: str, expected: str, value: Any) -> BadInput:
    return BadInput(f"{what} must be {expected}, but is {_KINDS.get(type(value), 'a number')}")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_text(value: Any, what: str) -> str:
    """A number becomes its source text, and null is empty."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if is_number(value):
        return spelling(value)
    raise wrong(what, "text", value)


def as_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise wrong(what, "an object", value)
    return value


def as_optional_object(value: Any, what: str) -> dict[str, Any]:
    return {} if value is None else as_object(value, what)


def as_list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise wrong(what, "a list", value)
    return value


def as_optional_list(value: Any, what: str) -> list[Any]:
    return [] if value is None else as_list(value, what)


def check_format(version: Any, known: int) -> None:
    if version is None or as_text(version, '"format"') == str(known) or version == known:
        return
    if not is_number(version) or version < known:
        raise BadInput(f'"format" must be {known}, not {version!r:.60}')
    raise BadInput(f"the format is version {version}, and this release reads version {known}; upgrade Turnwise")
