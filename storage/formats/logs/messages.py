"""What every reader of logs yields: messages, in excerpts of conversations."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from turnwise.storage.formats.logs.layout import Side

_MARKUP = re.compile(r"</?(?:p|div|br|span|a|b|i|em|strong|[uo]l|h\d|img|table|html)\b[^<>]*>|&(?:[a-z]+|#\w+);", re.I)


class Reason(StrEnum):
    """Why an entry of a log is in no turn."""

    BLANK = "no text"
    EVENT = "event or notice"
    NOTE = "private note"
    ATTACHMENT = "attachment"
    UNSEEN = "deleted or undelivered"
    BRANCH = "abandoned branch"
    TOOL = "tool call or result"
    REASONING = "a model's reasoning"
    UNTRAINED = "reply not to be trained on"
    SPEAKER = "prompt, or speaker who is no side"
    PREFACE = "text above the first speaker"
    OTHER_FIELD = "messages in another field"
    REPEAT = "repeat of a message"
    FOREIGN = "record of another kind"
    SILENT = "conversation with no speech"


class Message(Struct, frozen=True, array_like=True, gc=False):
    """One entry of a log. These are msgspec's records, since a million may pass through a temporary file."""

    speaker: str
    text: str
    side: Side | None = None  # where the file's maker defines it
    time: str = ""
    reason: Reason | None = None  # if it is not speech
    # Marked as private. That makes an agent's message a note, unless the whole conversation is marked.
    is_private: bool = False
    whole: Any = None  # the entry as the file has it, if it holds more than words
    tools: Sequence[tuple[str, str]] = ()  # ("tool call" or "tool result", its text)
    line: int = 0  # in a text file


class Excerpt(Struct, frozen=True, array_like=True, gc=False):
    """A whole conversation or, if it has a `group`, a part of the one that all excerpts of that group make."""

    place: str
    id: str  # without one, the dialog gets a hash of its text
    messages: list[Message]
    meta: dict[str, Any] = {}
    group: str = ""
    order: dict[str, str] = {}  # the cells by which a group is sorted, weightiest first, by their columns
    is_turn: bool = False  # the user's words and the answer to them
    split: str = ""
    message_id: str = ""  # of its one message, which an API may list on two pages

    def place_of(self, message: Message) -> str:
        return f"{self.place}, line {message.line}" if message.line else self.place


def html_text(body: str) -> str:
    """A body that may be HTML, as its reader saw it."""
    if not _MARKUP.search(body):
        return body

    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    return re.sub(r"\n{3,}", "\n\n", get_text(f"<div>{body}</div>", ParserConfig(CSS_PROFILES["strict"]))).strip()
