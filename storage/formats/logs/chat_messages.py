"""Reading one message by its usual keys, as OpenAI, Anthropic, Gemini, LangChain and most chat programs write it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from turnwise.storage import jsontext
from turnwise.storage.formats.logs.columns import (
    DAYS,
    KINDS,
    SPEAKERS,
    STAMPS,
    SURE_SPEAKERS,
    TEXTS,
    YES,
    YES_MEANS,
    has_any,
    name_of,
)
from turnwise.storage.formats.logs.messages import Message, Reason, html_text
from turnwise.storage.formats.logs.records import Record, decoded, text_at, text_of, value_at
from turnwise.storage.formats.logs.speakers import SpeakerSides, plain, usual_side

_WORDS = frozenset({"parts", "toolcalls", "functioncall", "value", "refusal"}).union(*TEXTS[:2])
_TEXT_PARTS = (None, "text", "input_text", "output_text", "refusal")
_PART_TEXTS = ("text", "text.value", "value", "content", "body", "refusal")
_CALLS = ("tool_calls", "function_call", "additional_kwargs.tool_calls", "additional_kwargs.function_call")
# Fields that can mark a message as a private note, with the values that do.
_NOTES = {"note", "privatenote", "internalnote", "whisper"}
_TRUE, _FALSE = ({plain(word) for word in YES if YES[word] == answer} for answer in (True, False))
MARKS = {
    **dict.fromkeys(("private", "isprivate", "privatenote", "internal", "isinternal", "internalnote"), _TRUE),
    **dict.fromkeys(("public", "ispublic"), _FALSE),
    **dict.fromkeys(("type", "kind", "messagetype", "parttype"), _NOTES),
    "visibility": _NOTES | {"private", "internal"},
}
_EVENTS = {"join", "joined", "leave", "left", "typing", "notice", "systemmessage", "systemevent"}


class _Keys(NamedTuple):
    """Which of a message's keys hold what."""

    speakers: list[str]
    texts: list[str]
    time: str
    marks: list[str]
    has_more: bool  # tool calls or a weight
    is_simple: bool  # one speaker, one text, and neither marks nor more


@lru_cache(256)
def _keys(keys: tuple[str, ...], speaker: str | None, text: str | None) -> _Keys:
    def among(given: str | None, *ranks: Any) -> list[str]:
        if given and (given in keys or given.partition(".")[0] in keys):
            return [given]
        return list(dict.fromkeys(key for rank in ranks for key in keys if name_of(key) in rank))

    speakers = among(speaker, {"role"}) or among(None, SURE_SPEAKERS, YES_MEANS, KINDS, SPEAKERS, {"userid"})
    texts = among(text, {"content"}, TEXTS[0], {"parts"}) or among(None, *TEXTS[1:])[:1]
    texts += among(None, {"refusal"})
    has_more = has_any(keys, {"toolcalls", "functioncall", "additionalkwargs", "toolcallid", "weight"})
    time, marks = "".join(among(None, STAMPS, DAYS, {"time", "received"})[:1]), among(None, MARKS)
    is_simple = len(speakers) == len(texts) == 1 and not (marks or has_more or has_any(speakers, YES_MEANS))
    return _Keys(speakers, texts, time, marks, has_more, is_simple)


def unwrapped(message: Record) -> Record:
    """A message with the fields that it keeps one level down, as LangChain's do, brought up beside its own."""
    for key in () if "content" in message or "text" in message else ("data", "kwargs", "message", "payload"):
        if isinstance(inner := message.get(key), dict) and has_any(inner, _WORDS):
            outer = {name: value for name, value in message.items() if name != key}
            # LangChain's dumpd has the class's path, such as [..., "HumanMessage"], where others have an id.
            kind = text_at(message, "id.3", "id.2").removesuffix("Message").lower()
            return inner | {"type": kind} if "lc" in message else outer | inner
    return message


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and _are_message_keys(tuple(unwrapped(value)))


@lru_cache(256)
def _are_message_keys(keys: tuple[str, ...]) -> bool:
    return has_any(keys, SPEAKERS - {"name", "user"}, YES_MEANS) and has_any(keys, _WORDS)


def message_of(
    record: Record, sides: SpeakerSides, speaker: str | None, text: str | None, roles: Mapping[str, str] = {}
) -> Message:
    """The message in a record. `speaker` and `text` are the paths to use if it has them. `roles` are speakers by id."""
    keys = _keys(tuple(record), speaker, text)
    time = text_at(record, keys.time) if keys.time else ""
    if keys.is_simple and not roles:
        who, words = record.get(keys.speakers[0]), record.get(keys.texts[0])
        if isinstance(who, str) and isinstance(words, str) and words[:1] != "<" and usual_side(who) != "ignore":
            return Message(who.strip(), words, None, time)
    names = [name for key in keys.speakers if (name := _speaker(record, key, roles))] or [""]
    # A "type" is the speaker only if it is a known one, or there is no other.
    who = next(filter(sides.knows, names), names[-1] if has_any(keys.speakers[:1], KINDS) else names[0])
    words, others = _content(record, keys.texts)
    marks = [(name_of(key), plain(text_of(record[key]))) for key in keys.marks]
    tools = [tool for part in others if (tool := _tool(part))] + (_calls(record) if keys.has_more else [])
    # OpenAI's Responses API lists its steps among the messages.
    is_step = "role" not in record and (("type", "reasoning") in marks or ("call_id" in record and bool(_tool(record))))
    reason = None
    if is_step:
        tools = [tool] if (tool := _tool(record)) else []
        reason = Reason.TOOL if tools else Reason.REASONING
    elif usual_side(who) == "ignore" and plain(who) != "developer" and not sides.given(who):
        kind = "tool call" if plain(who).endswith("call") else "tool result"
        reason, tools = Reason.TOOL, tools or [(kind, words or jsontext.dumps(others))]
    elif any(mark in _EVENTS or (mark in ("event", "activity") and not sides.knows(who)) for _, mark in marks):
        reason = Reason.EVENT
    elif record.get("weight") == 0 and sides.named(who) == "agent":
        reason = Reason.UNTRAINED
    elif not words.strip() and (tools or others):
        reason = Reason.TOOL if tools else Reason.ATTACHMENT
    is_private = any(mark in MARKS[name] for name, mark in marks)
    whole = record if is_step or others or (keys.has_more and (tools or reason)) else None
    return Message(who, words, None, time, reason, is_private, whole, tools)


def _content(record: Record, keys: Sequence[str]) -> tuple[str, list[Any]]:
    """The words under the first of the keys that has any, and the parts that are no words."""
    others: list[Any] = []
    for key in keys:
        words, more = _parts(value_at(record, key))
        others += more
        if words:
            is_html = words[0] == "<" and words.rstrip()[-1] == ">" and "body" in key.lower()
            return html_text(words) if is_html else words, others
    return "", others


def _calls(record: Record) -> list[tuple[str, str]]:
    for path in _CALLS:
        if isinstance(calls := decoded(value_at(record, path)), list | dict) and calls:
            return [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    return []


def _speaker(record: Record, key: str, roles: Mapping[str, str]) -> str:
    if not isinstance(name := record.get(key), str):
        value = value_at(record, key)
        name = text_at(value, "role", "type", "name", "id") if isinstance(value, dict) else text_of(value)
    name = name.strip()
    if (yes_means := YES_MEANS.get(name_of(key))) and name.lower() in YES:
        return "user" if YES[name.lower()] == (yes_means == "user") else "agent"
    return roles.get(name, name)


def _parts(content: Any) -> tuple[str, list[Any]]:
    """The words of a content, and its other parts, such as images and tools' results."""
    if not isinstance(content, list | dict):
        return text_of(content), []
    parts = content.get("parts") or [content] if isinstance(content, dict) else content
    texts, others, glue = [], [], "\n"
    for part in parts if isinstance(parts, list) else [parts]:
        kind = text_at(part, "type") or None
        if not isinstance(part, dict):
            texts.append(text_of(part))
        elif part.get("thought") or any(word in (kind or "") for word in ("reason", "think", "tool", "function")):
            others.append(part)
        elif kind in _TEXT_PARTS and (words := text_at(part, *_PART_TEXTS)):
            texts.append(words)
        elif words := text_at(part, "text"):
            # A styled span, such as {"type": "bold"}, lies within a sentence.
            texts.append(words)
            glue = ""
        elif kind != "text":
            others.append(part)
    return glue.join(filter(None, texts)), others


def _tool(part: Record) -> tuple[str, str] | None:
    """A part or a step as a tool's call or result, if it is one."""
    kind = plain(text_at(part, "type") or next((key for key in part if key.startswith("function")), ""))
    part = next((part[key] for key in part if plain(key) == kind and isinstance(part[key], dict)), part)
    if "tool" not in kind and "function" not in kind:
        return None
    if kind.endswith(("call", "use")):
        return _call(part)
    return "tool result", _shown(part, ("content", "output", "result", "response"))


def _call(call: Record) -> tuple[str, str]:
    arguments = _shown(call, ("function.arguments", "arguments", "input", "args"))
    return "tool call", f"{text_at(call, 'function.name', 'name', 'toolName')}({arguments})"


def _shown(record: Record, paths: Sequence[str]) -> str:
    value = next((value for path in paths if (value := value_at(record, path)) is not None), "")
    return value if isinstance(value, str) else jsontext.dumps(value)
