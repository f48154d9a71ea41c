"""The speaker, the words and the time of a JSON message."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs.columns import STAMPS
from turnwise.storage.formats.logs.ordering import Scale
from turnwise.storage.formats.logs.sides import plain
from turnwise.storage.formats.shapes import as_text, wrong

_SPEECH = (None, "text", "input_text", "output_text")
_RASA_SPEAKERS = ("user", "bot", "agent")


def speaker_of(value: Any, key: str) -> str:
    if isinstance(value, dict):
        value = value.get("role") or value.get("type") or value.get("name")
    return as_text(value, f'"{key}"').strip()


def unboxed(value: Any) -> Any:
    """An id or a time out of its object: MongoDB's {"$oid": …} and {"$date": …}, or a reference such as {"id": …}."""
    while isinstance(value, dict) and len(value) == 1 and ((key := next(iter(value))) == "id" or key[:1] == "$"):
        value = value[key]
    return value


def words_of(content: Any) -> tuple[str, bool]:
    """The text of a message's content, and whether it has other parts, such as an image or a tool's result."""
    if isinstance(content, bool):
        raise wrong("its content", "text or a list of parts", content)
    if not isinstance(content, list | dict):
        return as_text(content, "its content"), False
    parts = content if isinstance(content, list) else content.get("parts") or [content]
    texts = []
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") in _SPEECH and "text" in part and not part.get("thought"):
            text = part["text"]
            texts.append(as_text(text.get("value") if isinstance(text, dict) else text, 'a part\'s "text"'))
    return "\n".join(filter(None, texts)), not isinstance(parts, list) or len(texts) < len(parts)


def event_text(event: dict[str, Any]) -> str:
    """What a Rasa event says aloud. Actions and slots are the bot's own guesses, and no labels."""
    text = as_text(event.get("text"), '"text"') if event.get("event") in _RASA_SPEAKERS else ""
    return "" if text == "/session_start" else text


def is_newest_first(messages: Sequence[Any]) -> bool:
    """Help desks' APIs list messages so. Every message must have a time, and the times must fall, however read."""
    if len(messages) < 2 or not isinstance(messages[0], dict) or not (key := _time_key(tuple(messages[0]))):
        return False
    scale, times = Scale(key, None), []
    try:
        for message in messages:
            if not isinstance(message, dict) or not (time := scale.read(as_text(unboxed(message.get(key)), key))):
                return False
            times.append(time)
    except BadInput:
        return False
    readings = (scale.values(times, way) for way in scale.readings)
    return all(each[0] > each[-1] and all(one >= other for one, other in pairwise(each)) for each in readings)


@lru_cache(256)
def _time_key(keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if plain(key) in STAMPS or plain(key) == "time"), None)
