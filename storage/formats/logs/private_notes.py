"""A help desk's private notes, which stand among a conversation's messages though the customer never saw them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from turnwise.storage.formats.logs.columns import YES
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.speakers import plain

# What an import's report calls one.
PRIVATE_NOTE = "private note"
# Fields of yes and no, by the answer that marks a note.
_MARKS = {
    **dict.fromkeys(("private", "isprivate", "privatenote", "internal", "isinternal", "internalnote"), True),
    **dict.fromkeys(("public", "ispublic"), False),
}
# Fields that say what kind of message this is, with the words for a note.
_NOTES = frozenset({"note", "privatenote", "internalnote", "whisper"})
_KINDS = {
    **dict.fromkeys(("type", "kind", "messagetype", "parttype"), _NOTES),
    "visibility": _NOTES | {"private", "internal"},
}


@lru_cache(256)
def marking_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if plain(name) in _MARKS or plain(name) in _KINDS)


def marks(field: str, value: Any) -> bool:
    if words := _KINDS.get(plain(field)):
        return isinstance(value, str) and plain(value) in words
    return YES.get(str(value).strip().lower()) == _MARKS[plain(field)]


def notes_among(sides: Sequence[Side | None], marked: Sequence[bool]) -> list[bool]:
    """If all that both sides say is marked, it is the conversation that is private, as a direct message is."""
    if not any(marked):
        return list(marked)
    is_direct = "user" in sides and all(mark for side, mark in zip(sides, marked, strict=True) if side != "ignore")
    return [mark and side == "agent" and not is_direct for side, mark in zip(sides, marked, strict=True)]


def aside(who: str, text: str, is_note: bool) -> dict[str, Any]:
    """A message that is not speech, as the dialog's meta keeps it."""
    return {"role": who, "content": text, **({"private": True} if is_note else {})}
