"""Readers of help desks' exports: Intercom, Zendesk, Amazon Connect, Chatwoot and LiveChat."""

from collections.abc import Iterator

from turnwise.storage.formats.logs.chats import roles_by_id
from turnwise.storage.formats.logs.columns import YES
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason, html_text
from turnwise.storage.formats.logs.records import Log, Record, RecordReader, list_at, text_at, value_at


def _side(is_customer: bool) -> Side:
    return "user" if is_customer else "agent"


def _is_intercom(record: Record) -> bool:
    return "conversation_parts" in record or (
        record.get("type") == "conversation" and bool(text_at(record, "source.author.type"))
    )


def _intercom(log: Log) -> Iterator[Excerpt]:
    """The opening message is the conversation's `source`. Any part may have a body, such as the one that closes it."""

    def message(part: Record) -> Message:
        author, text = text_at(part, "author.type"), html_text(text_at(part, "body"))
        reason = (
            Reason.NOTE if "note" in text_at(part, "part_type") else Reason.UNSEEN if part.get("redacted") else None
        )
        if not text:
            reason = Reason.ATTACHMENT if part.get("attachments") or "<img" in text_at(part, "body") else Reason.EVENT
        side = _side(author in ("user", "lead", "contact")) if author else None
        return Message(author, text, side, text_at(part, "created_at"), reason)

    for record in log:
        opening = [record[key] for key in ("source", "conversation_message") if isinstance(record.get(key), dict)]
        parts = list_at(record, "conversation_parts", "conversation_parts.conversation_parts")
        parts = sorted(parts, key=lambda part: text_at(part, "created_at"))
        yield log.conversation(
            record, map(message, opening + parts), "source", "conversation_message", "conversation_parts"
        )


def _is_zendesk(record: Record) -> bool:
    return value_at(record, "comments.0.author_id") is not None


def _zendesk(log: Log) -> Iterator[Excerpt]:
    """Comments have only their author's id. The requester and those in copy are customers, and the rest are agents."""
    for record in log:
        ticket = record["ticket"] | record if isinstance(record.get("ticket"), dict) else record
        people = [ticket.get(key) for key in ("requester", "submitter", "assignee")] + list_at(ticket, "users")
        roles = roles_by_id({"users": people + list_at(ticket, "collaborator")})
        requester = text_at(ticket, "requester_id", "requester.id")
        copied = [
            each
            for key in ("collaborator_ids", "email_cc_ids")
            if isinstance(ticket.get(key), list)
            for each in ticket[key]
        ]
        messages = []
        for comment in list_at(ticket, "comments"):
            author = text_at(comment, "author_id")
            side = _side(author == requester or author in map(str, copied)) if requester else None
            if author != requester and roles.get(author) in ("end-user", "agent", "admin"):
                side = _side(roles[author] == "end-user")
            text = html_text(text_at(comment, "html_body")) or text_at(comment, "body", "plain_body")
            reason = Reason.NOTE if comment.get("public") is False else None
            messages.append(Message(author, text, side, text_at(comment, "created_at"), reason))
        yield log.conversation(ticket, messages, "comments", "ticket")


def _is_connect(record: Record) -> bool:
    firsts = ("Transcript.0.ParticipantId", "Transcript.0.ContentType", "Transcript.0.ParticipantRole")
    return bool(text_at(record, *firsts, "Segments.0.Transcript.ParticipantRole"))


def _connect(log: Log) -> Iterator[Excerpt]:
    """Every role but CUSTOMER answers the customer, SYSTEM being the bot. Contact Lens lists the roles apart."""
    for record in log:
        roles, messages = roles_by_id(record), []
        for segment in list_at(record, "Transcript", "Segments"):
            item = segment["Transcript"] if isinstance(segment.get("Transcript"), dict) else segment
            participant, kind = text_at(item, "ParticipantId"), text_at(item, "Type") or "MESSAGE"
            role = text_at(item, "ParticipantRole") or roles.get(participant)
            # An interactive message is JSON, whose title is the question.
            paths = (
                ("Content.data.content.title", "Content.action")
                if "interactive" in text_at(item, "ContentType")
                else ()
            )
            reason = {"MESSAGE": None, "ATTACHMENT": Reason.ATTACHMENT}.get(kind, Reason.EVENT)
            side = _side(role == "CUSTOMER") if role else None
            text, time = text_at(item, *paths, "Content"), text_at(item, "AbsoluteTime", "BeginOffsetMillis")
            messages.append(Message(role or participant, text, side, time, reason))
        yield log.conversation(record, messages, "Transcript", "Segments")


def _is_chatwoot(record: Record) -> bool:
    first = value_at(record, "messages.0") or record
    keys = set(first) if isinstance(first, dict) else set[str]()
    return {"message_type", "content"} <= keys and not keys.isdisjoint(("inbox_id", "inbox", "content_attributes"))


def _chatwoot(log: Log) -> Iterator[Excerpt]:
    """A message's type gives its side. Its sender's does not, since an agent is a "user" there."""
    kinds = {"0": "incoming", "1": "outgoing", "2": "activity", "3": "template"}

    def message(entry: Record) -> Message:
        kind, text = kinds.get(kind := text_at(entry, "message_type"), kind), text_at(entry, "content")
        reason = Reason.ATTACHMENT if entry.get("attachments") and not text else None
        if kind == "activity" or entry.get("event", "message_created") != "message_created":
            reason = Reason.EVENT
        elif YES.get(text_at(entry, "private").lower()):
            reason = Reason.NOTE
        elif value_at(entry, "content_attributes.deleted") or entry.get("status") == "failed":
            reason = Reason.UNSEEN
        return Message(kind, text, _side(kind == "incoming"), text_at(entry, "created_at"), reason)

    for record in log:
        if "message_type" in record:
            name = text_at(record, "conversation_id", "conversation.id")
            yield log.row(name, message(record), {"inbox_id": text_at(record, "inbox_id", "inbox.id")})
        else:
            yield log.conversation(record, map(message, list_at(record, "messages")), "messages")


def _is_livechat(record: Record) -> bool:
    return "users" in record and any(
        value_at(record, path) is not None for path in ("thread.events", "threads.0.events")
    )


def _livechat(log: Log) -> Iterator[Excerpt]:
    """A chat is all that a customer ever wrote, and each of its threads is one conversation."""
    kinds = {"message": None, "rich_message": None, "file": Reason.ATTACHMENT}
    for record in log:
        roles = roles_by_id(record)
        for thread in list_at(record, "threads") or [record.get("thread", {})]:
            messages = []
            for event in list_at(thread, "events"):
                role = roles.get(author := text_at(event, "author_id"))
                cards = (text_at(card, key) for card in list_at(event, "elements") for key in ("title", "subtitle"))
                text = text_at(event, "text", "name") or "\n".join(filter(None, cards))
                is_whisper = text_at(event, "visibility", "recipients") == "agents"
                reason = kinds.get(text_at(event, "type"), Reason.EVENT) or (Reason.NOTE if is_whisper else None)
                side = _side(role == "customer") if role else None
                whole = event if event.get("type") == "filled_form" else None
                messages.append(Message(role or author, text, side, text_at(event, "created_at"), reason, whole=whole))
            meta = {"chat_id": record.get("id"), "users": record.get("users"), "tags": value_at(thread, "tags")}
            yield Excerpt(log.entry.place, text_at(thread, "id") or text_at(record, "id"), messages, meta)


READERS = (
    RecordReader("Intercom", _is_intercom, _intercom),
    RecordReader("Zendesk", _is_zendesk, _zendesk),
    RecordReader("Amazon Connect", _is_connect, _connect),
    RecordReader("Chatwoot", _is_chatwoot, _chatwoot),
    RecordReader("LiveChat", _is_livechat, _livechat),
)
