"""Finding the conversations in a JSON file, however it wraps them, with only one in memory at a time."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, Literal

from turnwise.storage.formats.io.json_values import JsonStream, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs.columns import IDS, SPEAKERS, TEXTS, is_log
from turnwise.storage.formats.logs.speakers import plain

CALLS = ("tool_calls", "function_call")
# Where a conversation keeps its messages.
LISTS = (
    *("messages", "conversations", "events", "conversation", "turns", "dialog", "dialogue", "chat", "utterances"),
    *("history", "transcript", "contents", "log", "prompt", "chosen", "rejected"),
)
_WORDS = frozenset({"parts", "toolcalls", "functioncall"}).union(*TEXTS[:2], {"value"})
_KEYS_TRIED = 100
_ITEMS_SKIPPED = 10_000
_EVENT_KEYS = {"timestamp", "text", "name"}
END = object()

Kind = Literal["chats", "messages", "rows"]


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """A LangChain message (from `messages_to_dict` or `dumpd`) as a plain one with a role. Any other is unchanged."""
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
    calls = {key: older[key] for key in CALLS if older.get(key)} if isinstance(older, dict) else {}
    return {"role": role} | outer | {key: value for key, value in fields.items() if key not in ("type", "role")} | calls


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("event"), str) and bool(value.keys() & _EVENT_KEYS)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    keys = set(map(plain, unwrapped(value)))
    return is_event(value) or bool(keys & (SPEAKERS - {"name", "user"}) and keys & _WORDS)


def list_key(chat: dict[str, Any]) -> str | None:
    """The key of a conversation's messages."""
    for key in LISTS:
        if isinstance(chat.get(key), list) and chat[key]:
            return key
    lists = [key for key, value in chat.items() if isinstance(value, list)]
    named = (key for key in lists if plain(key) in LISTS)
    return next((key for key in lists if any(map(is_message, chat[key][:3]))), None) or next(named, None)


def kind_of(value: Any) -> Kind | None:
    """Whether this is a conversation, a message of one, or a row that says which conversation it belongs to."""
    if isinstance(value, list):
        return "chats" if any(map(is_message, value[:3])) else None
    if not isinstance(value, dict):
        return None
    if (key := list_key(value)) and (not value[key] or kind_of(value[key])) and not is_message(value):
        return "chats"
    has_id = any(plain(key) in rank for key in value for rank in IDS[:-1])
    if is_event(value):
        return "rows" if "sender_id" in value else "messages"
    if is_message(value):
        return "rows" if has_id else "messages"
    return "rows" if has_id and is_log(list(value)) else None


class ChatFile:
    """The records of a JSON file: lines, arrays, an object that holds such an array, or an object of chats by id."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._wrapper: str | None = None
        self._kind: Kind | None = None
        self.wrapped_in = ""  # the key of the array that is being read, which may name a split
        self._keyed = False
        with open_json(source) as stream:
            self._is_json = stream.peek() in ("{", "[")
            if stream.peek() == "{":
                self._find_wrapping(stream)

    def _find_wrapping(self, stream: JsonStream) -> None:
        has_id = False
        for index, (_, key) in enumerate(stream.each_key()):
            has_id = has_id or any(plain(key) in rank for rank in IDS) and plain(key) not in LISTS
            if stream.peek() != "[":
                value = stream.value()
                self._keyed = not index and plain(key) not in ("meta", "metadata") and kind_of(value) == "chats"
            else:
                items = stream.items()
                kind = kind_of(next(items, ("", None))[1])
                # A conversation's own messages may repeat its id.
                if kind == "chats" or (kind == "rows" and not has_id):
                    self._wrapper, self._kind = key, kind
                self._keyed = kind == "messages" and not index and plain(key) not in LISTS
                if kind:
                    return
                if next(islice(items, _ITEMS_SKIPPED, None), None):
                    return
            if self._keyed or index > _KEYS_TRIED:
                return

    def first(self) -> Any:
        """The first record, or None."""
        if not self._is_json:
            return None
        with closing(self.records()) as records:
            return next(records, ("", "", None))[2]

    def records(self) -> Generator[tuple[str, str, Any], None, None]:
        """Each record as (place, its id if that is its key, record). An `END` record closes each outer array."""
        with open_json(self.source) as stream:
            while opening := stream.peek():
                if opening == "[":
                    yield from ((place, "", item) for place, item in stream.items())
                    yield stream.place, "", END
                elif opening != "{" or not (self._keyed or self._wrapper):
                    yield stream.place, "", stream.value()
                else:
                    yield from self._within(stream)

    def _within(self, stream: JsonStream) -> Iterator[tuple[str, str, Any]]:
        for _, key in stream.each_key():
            if self._keyed:
                yield stream.place, key, stream.value()
            elif stream.peek() == "[":
                # Conversations may stand under several keys, such as "train" and "test".
                self.wrapped_in, is_wanted = key, key == self._wrapper
                for index, (place, item) in enumerate(stream.items()):
                    if is_wanted := is_wanted or (not index and kind_of(item) == self._kind):
                        yield place, "", item
            else:
                stream.value()
