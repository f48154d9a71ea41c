"""Telling people apart by name. "Ann" and "ann" are one person."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from peewee import fn


def fold(name: str) -> str:
    """The form in which names are compared. SQL has it too, as `fold(name)`."""
    return unicodedata.normalize("NFKC", name).casefold()


def same_person(one: str, other: str) -> bool:
    return fold(one) == fold(other)


def is_person(column: Any, name: str) -> Any:
    """The condition that a column names this person. It can use no index."""
    return fn.fold(column) == fold(name)


def distinct_people(names: Iterable[str]) -> list[str]:
    """Each person once, by the first spelling given."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return list(first.values())
