"""Readers of help desks' exports: Intercom, Zendesk, Amazon Connect, Chatwoot and LiveChat."""

from collections.abc import Iterator
from itertools import islice

from turnwise.storage.formats.logs.chats import roles_by_id
from turnwise.storage.formats.logs.columns import SURE_SPEAKERS, YES, has_any
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason, html_text
from turnwise.storage.formats.logs.records import (
    Log,
    Record,
    RecordReader,
    json_entries,
    kind_at,
    list_at,
    text_at,
    value_at,
)
from turnwise.storage.formats.logs.speakers import plain
from turnwise.storage.jsontext import as_optional_list

# Every help desk's own words for the two sides. Chatwoot's are its types of message.
_SIDES: dict[str, Side] = {
    **dict.fromkeys(("user", "lead", "contact", "enduser", "customer", "incoming"), "user"),
    **dict.fromkeys(
        ("admin", "bot", "team", "agent", "system", "custombot", "supervisor", "outgoing", "template"), "agent"
    ),
}
_CHATWOOT_TYPES = {"0": "incoming", "1": "outgoing", "2": "activity", "3": "template"}


def _is_intercom(record: Record) -> bool:
    has_opening = record.get("type") == "conversation" and value_at(record, "source.author") is not None
    return has_opening or "conversation_parts" in record


def _intercom(log: Log) -> Iterator[Excerpt]:
    """The opening message is the conversation's `source`. Any part may have a body, such as the one that closes it."""

    def message(part: Record) -> Message:
        author, body, reason = kind_at(part, "author.type"), text_at(part, "body"), None
        if not (text := html_text(body)):
            reason = Reason.ATTACHMENT if part.get("attachments") or "<img" in body else Reason.EVENT
        elif "note" in kind_at(part, "part_type"):
            reason = Reason.NOTE
        elif part.get("redacted"):
            reason = Reason.UNSEEN
        return Message(author, text, _SIDES.get(author), text_at(part, "created_at"), reason)

    openings = ("source", "conversation_message")
    for record in log:
        parts = list_at(record, "conversation_parts", "conversation_parts.conversation_parts")
        parts.sort(key=lambda part: text_at(part, "created_at"))
        parts[:0] = [record[key] for key in openings if isinstance(record.get(key), dict)]
        yield log.conversation(record, map(message, parts), *openings, "conversation_parts")


def _is_zendesk(record: Record) -> bool:
    if isinstance(comment := value_at(record, "comments.0"), dict):
        return "author_id" in comment and not has_any(comment, SURE_SPEAKERS - {"authorid", "authorname"})
    return (record.get("comments") == [] and "requester_id" in record) or _is_audit(record)


def _is_audit(record: Record) -> bool:
    return record.keys() >= {"ticket_id", "author_id", "events"} or record.keys() >= {"ticket_id", "child_events"}


def _zendesk(log: Log) -> Iterator[Excerpt]:
    """Comments have only their author's id. The requester and those in copy are customers, and the rest are agents."""

    def message(comment: Record, roles: dict[str, str], other_role: str, time: str = "") -> Message:
        author = text_at(comment, "author_id")
        side = _SIDES.get(plain(roles.get(author) or listed.get(author, other_role)))
        text = html_text(text_at(comment, "html_body")) or text_at(comment, "body", "plain_body")
        reason = Reason.NOTE if kind_at(comment, "public") == "false" else None
        return Message(author, text, side, text_at(comment, "created_at") or time, reason)

    # A page of the API lists its users beside its tickets, and often after them.
    is_page = any(entry.key for entry in islice(log.entries(), 1)) and log.source.is_json
    users = json_entries(log.source, "{[", lambda user: "role" in user) if is_page else ()
    listed = {text_at(user.record, "id"): text_at(user.record, "role") for user in users if user.record}
    for record in log:
        if _is_audit(record):
            # One change to a ticket, which has a comment at most.
            comment = next((event for event in list_at(record, "events", "child_events") if "body" in event), None)
            said = message(comment, {}, "", text_at(record, "created_at")) if comment else None
            event = Message("", "", None, text_at(record, "created_at"), Reason.EVENT)
            yield log.row(text_at(record, "ticket_id"), said or event)
            continue
        ticket = record["ticket"] | record if isinstance(record.get("ticket"), dict) else record
        people = [ticket.get("submitter"), *list_at(ticket, "users"), *list_at(ticket, "collaborator")]
        copied = (
            each for key in ("collaborator_ids", "email_cc_ids") for each in as_optional_list(ticket.get(key), key)
        )
        roles = dict.fromkeys(map(str, copied), "end-user") | roles_by_id({"users": people})
        if requester := text_at(ticket, "requester_id", "requester.id"):
            roles[requester] = "end-user"
        messages = (message(comment, roles, "agent" if requester else "") for comment in list_at(ticket, "comments"))
        yield log.conversation(ticket, messages, "comments", "ticket")


def _is_connect(record: Record) -> bool:
    firsts = (f"Transcript.0.{key}" for key in ("ParticipantId", "ParticipantRole", "ContentType", "AbsoluteTime"))
    return bool(text_at(record, *firsts, "Segments.0.Transcript.ParticipantRole"))


def _connect(log: Log) -> Iterator[Excerpt]:
    """Every role but CUSTOMER answers the customer, SYSTEM being the bot. Contact Lens lists the roles apart."""
    reasons = {"": None, "message": None, "attachment": Reason.ATTACHMENT}
    for record in log:
        roles, messages = roles_by_id(record), []
        for segment in list_at(record, "Transcript", "Segments"):
            item = segment["Transcript"] if isinstance(segment.get("Transcript"), dict) else segment
            participant, text = text_at(item, "ParticipantId"), text_at(item, "Content")
            role = text_at(item, "ParticipantRole") or roles.get(participant, participant)
            if "interactive" in text_at(item, "ContentType"):
                text = text_at(item, "Content.data.content.title", "Content.action", "Content")
            time, reason = (
                text_at(item, "AbsoluteTime", "BeginOffsetMillis"),
                reasons.get(kind_at(item, "Type"), Reason.EVENT),
            )
            messages.append(Message(role, text, _SIDES.get(plain(role)), time, reason))
        yield log.conversation(record, messages, "Transcript", "Segments")


def _is_chatwoot(record: Record) -> bool:
    first = value_at(record, "messages.0") or record
    if kind_at(first, "message_type") not in (*_CHATWOOT_TYPES, *_CHATWOOT_TYPES.values()):
        return False
    return "content" in first and not first.keys().isdisjoint(("inbox_id", "inbox", "content_attributes"))


def _chatwoot(log: Log) -> Iterator[Excerpt]:
    """A message's type gives its side. Its sender's does not, since an agent is a "user" there."""

    def message(entry: Record) -> Message:
        kind, text = _CHATWOOT_TYPES.get(kind := kind_at(entry, "message_type"), kind), text_at(entry, "content")
        reason = Reason.ATTACHMENT if entry.get("attachments") and not text else None
        if kind == "activity" or entry.get("event", "message_created") != "message_created":
            reason = Reason.EVENT
        elif YES.get(kind_at(entry, "private")):
            reason = Reason.NOTE
        elif value_at(entry, "content_attributes.deleted") or entry.get("status") == "failed":
            reason = Reason.UNSEEN
        return Message(kind, text, _SIDES.get(kind), text_at(entry, "created_at"), reason)

    for record in log:
        if "message_type" in record:
            name = text_at(record, "conversation_id", "conversation.id")
            yield log.row(name, message(record), {"inbox_id": text_at(record, "inbox_id", "inbox.id")})
        else:
            yield log.conversation(record, map(message, list_at(record, "messages")), "messages")


def _is_livechat(record: Record) -> bool:
    paths = ("thread.events", "threads.0.events", "threads.1.events")
    return "users" in record and any(value_at(record, path) is not None for path in paths)


def _livechat(log: Log) -> Iterator[Excerpt]:
    """A chat is all that a customer ever wrote, and each of its threads is one conversation."""
    kinds = {"message": None, "richmessage": None, "file": Reason.ATTACHMENT}
    for record in log:
        roles = roles_by_id(record)
        for thread in list_at(record, "threads") or [record.get("thread", {})]:
            messages = []
            for event in list_at(thread, "events"):
                role = roles.get(author := text_at(event, "author_id"), author)
                cards = (text_at(card, key) for card in list_at(event, "elements") for key in ("title", "subtitle"))
                text = text_at(event, "text", "name") or "\n".join(filter(None, cards))
                is_whisper = kind_at(event, "visibility", "recipients") == "agents"
                reason = kinds.get(kind_at(event, "type"), Reason.EVENT) or (Reason.NOTE if is_whisper else None)
                whole = event if event.get("type") == "filled_form" else None
                messages.append(
                    Message(role, text, _SIDES.get(role), text_at(event, "created_at"), reason, whole=whole)
                )
            meta = {"chat_id": record.get("id"), "users": record.get("users"), "tags": value_at(thread, "tags")}
            yield Excerpt(log.entry.place, text_at(thread, "id") or text_at(record, "id"), messages, meta)


READERS = (
    RecordReader("Intercom", _is_intercom, _intercom),
    RecordReader("Zendesk", _is_zendesk, _zendesk),
    RecordReader("Amazon Connect", _is_connect, _connect),
    RecordReader("Chatwoot", _is_chatwoot, _chatwoot, spans_files=True),
    RecordReader("LiveChat", _is_livechat, _livechat),
)
