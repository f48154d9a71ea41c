"""A help desk's private notes, which stand among a conversation's messages though the customer never saw them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from turnwise.storage.formats.logs.columns import YES
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.sides import plain

# What an import's report calls one.
PRIVATE_NOTE = "private note"
# Fields of yes and no, by the answer that marks a note.
_MARKS = {
    **dict.fromkeys(("private", "isprivate", "privatenote", "internal", "isinternal", "internalnote"), True),
    **dict.fromkeys(("public", "ispublic"), False),
}


@lru_cache(256)
def marking_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if plain(name) in _MARKS)


def marks(field: str, value: Any) -> bool:
    return YES.get(str(value).strip().lower()) == _MARKS[plain(field)]


def notes_among(sides: Sequence[Side | None], marked: Sequence[bool]) -> list[bool]:
    """If the user's own messages are marked too, it is the conversation that is private, as a direct message is."""
    is_direct = any(mark and side == "user" for side, mark in zip(sides, marked, strict=True))
    return [mark and side == "agent" and not is_direct for side, mark in zip(sides, marked, strict=True)]


def aside(who: str, text: str, is_note: bool) -> dict[str, Any]:
    """A message that is not speech, as the dialog's meta keeps it."""
    return {"role": who, "content": text, **({"private": True} if is_note else {})}
