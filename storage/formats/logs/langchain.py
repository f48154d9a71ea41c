"""LangChain's serialised messages, which keep their fields one level down."""

from typing import Any

_CALLS = ("tool_calls", "function_call")


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """One that `messages_to_dict` or `dumpd` wrote, as a plain message with a role. Any other, as it is."""
    if "type" not in message or "content" in message:
        return message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        fields, kind, outer = message.get("kwargs"), path[-1], {}
    else:
        fields, kind = message.get("data"), message["type"]
        outer = {key: value for key, value in message.items() if key not in ("type", "data")}
    if not isinstance(fields, dict) or "content" not in fields or not isinstance(kind, str):
        return message
    # A streamed answer is an "AIMessageChunk". A "ChatMessage" has a role of its own.
    role = fields.get("role") or kind.removesuffix("Chunk").removesuffix("Message").lower()
    older = fields.get("additional_kwargs")
    calls = {key: older[key] for key in _CALLS if older.get(key)} if isinstance(older, dict) else {}
    return {"role": role} | outer | {key: value for key, value in fields.items() if key not in ("type", "role")} | calls
