"""The speaker and the words of one JSON message."""

from typing import Any

from turnwise.storage.formats.shapes import as_text, wrong

_SPEECH = (None, "text", "input_text", "output_text")
_RASA_SPEAKERS = ("user", "bot", "agent")


def speaker_of(value: Any, key: str) -> str:
    if isinstance(value, dict):
        value = value.get("role") or value.get("type") or value.get("name")
    return as_text(value, f'"{key}"').strip()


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
