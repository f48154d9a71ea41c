"""Readers of what bots and models write: Bot Framework, Rasa, ChatGPT's export, preferences and Whisper."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.logs import chats, transcripts
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.records import (
    Entry,
    Log,
    Record,
    RecordReader,
    by_plain_keys,
    decoded,
    kind_at,
    list_at,
    text_at,
    value_at,
)
from turnwise.storage.jsontext import as_object

# Copilot Studio numbers the roles.
_ROLES: dict[str, Side] = {"user": "user", "1": "user", "bot": "agent", "skill": "agent", "0": "agent"}
_VOICES = ("speaker", "speaker_label", "speaker_id", "speaker_name", "role", "words.0.speaker")
_RASA_SIDES: dict[str, Side] = {"user": "user", "bot": "agent", "agent": "agent"}
_RASA_KEYS = {"user": "text", "bot": "text", "action": "name", "slot": "name", "sessionstarted": "timestamp"}
_RASA_STATE = ("latest_message", "latest_action", "latest_action_name", "latest_event_time", "followup_action")


def _is_activity(record: Record) -> bool:
    has_channel = isinstance(record.get("conversation"), dict) or bool(record.keys() & {"channelId", "recipient"})
    return has_channel and "type" in record and isinstance(record.get("from"), dict)


def _bot_framework(log: Log) -> Iterator[Excerpt]:
    """A transcript is a list of activities, of which only those of the type "message" were said."""
    for record in log:
        role, text = kind_at(record, "from.role"), text_at(record, "text")
        reason = Reason.EVENT if kind_at(record, "type") != "message" else None if text else Reason.ATTACHMENT
        whole = record if reason != Reason.EVENT and (record.get("attachments") or record.get("value")) else None
        speaker = role or text_at(record, "from.name", "from.id")
        message = Message(speaker, text, _ROLES.get(role), text_at(record, "timestamp"), reason, whole=whole)
        yield log.row(text_at(record, "conversation.id"), message, {"channelId": record.get("channelId")})


def _rasa_event(record: Record) -> Any:
    """The event in a row of the tracker store's table. A broker's record is the event itself."""
    return decoded(row.get("data")) if "typename" in (row := by_plain_keys(record)) else record


def _is_rasa(record: Record) -> bool:
    def fits(event: Any) -> bool:
        own_key = _RASA_KEYS.get(kind_at(event, "event"))
        return bool(own_key and own_key in event and event.keys().isdisjoint(("role", "sender", "author", "from")))

    return any(map(fits, events[:20] if isinstance(events := record.get("events"), list) else [_rasa_event(record)]))


def _rasa(log: Log) -> Iterator[Excerpt]:
    """A tracker, a broker's events, or the tracker store's table. Intents and slots are predictions, not labels."""

    def message(event: Record) -> Message:
        kind = kind_at(event, "event")
        text = text_at(event, "text") if kind in _RASA_SIDES and event.get("text") != "/session_start" else ""
        return Message(kind, text, _RASA_SIDES.get(kind), text_at(event, "timestamp"), None if text else Reason.EVENT)

    for record in log:
        if "events" in record:
            yield log.conversation(record, map(message, list_at(record, "events")), "events", *_RASA_STATE)
        elif "event" not in record and chats.list_paths(record):
            yield chats.excerpt_of(record, log)
        else:
            event = as_object(_rasa_event(record), "an event")
            yield log.row(text_at(by_plain_keys(record), "senderid"), message(event))


def _is_chatgpt(record: Record) -> bool:
    return isinstance(record.get("mapping"), dict) and "current_node" in record


def _chatgpt(log: Log) -> Iterator[Excerpt]:
    """conversations.json keeps each chat as a tree of nodes, by their ids."""

    def chat(record: Record) -> Record:
        nodes = {
            name: as_object(node, "a node") for name, node in as_object(record.get("mapping"), '"mapping"').items()
        }
        name, path = text_at(record, "current_node"), []
        while name in nodes:
            path.append(node := nodes.pop(name))
            name = text_at(node, "parent")
        for node in (node for node in nodes.values() if node.get("message")):
            log.job.survey.leave_out(Reason.BRANCH, log.entry.place, text_at(node, "message.content.parts"))
        said = [as_object(node["message"], "a message") for node in reversed(path) if node.get("message")]
        # What the model sends to a tool has that tool as its recipient.
        said = [each | {"role": "tool_call"} if each.get("recipient", "all") != "all" else each for each in said]
        return {key: value for key, value in record.items() if key != "mapping"} | {"messages": said}

    return chats.read(replace(log, entries=lambda: (Entry(log.entry.place, chat(record)) for record in log)))


def _is_preference(record: Record) -> bool:
    return all(isinstance(decoded(record.get(key)), str) for key in ("chosen", "rejected")) and (
        not chats.list_paths(record)
    )


def _preferences(log: Log) -> Iterator[Excerpt]:
    """A prompt with a chosen and a rejected answer, all as text. The text may be a transcript of earlier turns."""
    for record in log:
        asked = chats.question_of(record)
        messages = [Message("user", asked), Message("assistant", chosen := text_at(record, "chosen"))]
        if (asked or chosen).lstrip().startswith(("Human:", "Assistant:")):
            lines, sides = transcripts.cell_lines(asked + chosen), {"Human": None, "Assistant": None}
            messages = transcripts.conversation(lines, sides, log.entry.place, log.job).messages
        if record.get("rejected"):
            log.job.survey.leave_out(Reason.OTHER_FIELD, log.entry.place, "rejected")
        yield log.conversation(record, messages, "chosen", *chats.QUESTIONS)


def _is_whisper(record: Record) -> bool:
    return all(value_at(record, f"segments.0.{key}") is not None for key in ("start", "end", "text"))


def _whisper(log: Log) -> Iterator[Excerpt]:
    """A recording's segments. WhisperX and other diarizers add their speakers."""
    for record in log:
        segments = list_at(record, "segments")
        messages = [Message(text_at(each, *_VOICES), text_at(each, "text").strip()) for each in segments]
        if messages and not any(message.speaker for message in messages):
            raise BadInput("its segments name no speakers, so the sides cannot be told apart. Diarize the recording.")
        yield log.conversation(record, messages, "segments", "word_segments", "text")


READERS = (
    RecordReader("Bot Framework", _is_activity, _bot_framework, spans_files=True),
    RecordReader("Rasa", _is_rasa, _rasa),
    RecordReader("ChatGPT", _is_chatgpt, _chatgpt),
    RecordReader("preference pairs", _is_preference, _preferences),
    RecordReader("Whisper", _is_whisper, _whisper),
)
