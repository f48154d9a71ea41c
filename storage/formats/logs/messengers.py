"""Readers of messengers' exports: Twilio, Slack, Telegram and Twitter. WhatsApp's is a transcript."""

import html
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from turnwise.storage.formats.logs.columns import YES
from turnwise.storage.formats.logs.layout import Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.records import Log, Record, RecordReader, list_at, text_at, text_of, value_at
from turnwise.storage.formats.logs.speakers import plain

_DIRECTIONS: dict[str, Side] = {"in": "user", "re": "user", "ou": "agent", "se": "agent"}
_SLACK_SPEECH = ("", "bot_message", "me_message", "thread_broadcast", "file_share")
_SLACK_LINK = re.compile(r"<(?:[^<>|]*\|)?([^<>]*)>")
_REPLY_TO = ("in_response_to_tweet_id", "in_reply_to_status_id_str", "in_reply_to_status_id", "in_reply_to_tweet_id")
# Each tweet with the one that starts its conversation. A second customer who joins a chain starts another.
_CHAINS = """
    CREATE INDEX replies ON tweet (parent);
    CREATE TABLE start (id TEXT PRIMARY KEY, start TEXT);
    WITH RECURSIVE chain (id, start, customer) AS (
        SELECT id, id, customer FROM tweet WHERE parent NOT IN (SELECT id FROM tweet)
        UNION ALL
        SELECT reply.id, CASE
            WHEN reply.customer IS NULL OR reply.customer = chain.customer THEN chain.start
            WHEN chain.customer IS NULL AND reply.rowid = (SELECT min(rowid) FROM tweet WHERE parent = chain.id)
                THEN chain.start
            ELSE reply.id END, coalesce(reply.customer, chain.customer)
        FROM chain JOIN tweet AS reply ON reply.parent = chain.id
    ) INSERT INTO start SELECT id, start FROM chain
"""


def _is_twilio(record: Record) -> bool:
    return {"from", "to", "body", "direction"} <= set(map(plain, record))


def _twilio(log: Log) -> Iterator[Excerpt]:
    """The console's CSV and the API's JSON. A conversation is all that two numbers sent each other."""
    for record in log:
        cells = {plain(key): text_of(value) for key, value in record.items()}
        direction, time = (
            cells.get("direction", "").strip(),
            text_at(cells, "datesent", "sentdate", "datecreated", "date", "timestamp"),
        )
        side = _DIRECTIONS.get(direction[:2].lower())
        reason = Reason.UNSEEN if cells.get("status") in ("failed", "undelivered", "canceled") else None
        numbers = [cells.get(key, "").strip() for key in (("from", "to") if side == "user" else ("to", "from"))]
        message = Message(direction, cells.get("body", ""), side, time, reason)
        yield log.row("", message, {"customer": numbers[0], "number": numbers[1]}, group=" ".join(sorted(numbers)))


def _is_slack(record: Record) -> bool:
    return (
        record.get("type") == "message"
        and "ts" in record
        and not record.keys().isdisjoint(("user", "subtype", "bot_id"))
    )


def _slack(log: Log) -> Iterator[Excerpt]:
    """A thread is a conversation, and so are the other messages of a file, which is one channel's day."""
    names: dict[str, str] = {}
    for record in log:
        user = text_at(record, "user", "username", "bot_id")
        if name := text_at(record, "user_profile.real_name", "bot_profile.name"):
            names[user] = f"{name} ({user})"
        text = html.unescape(
            _SLACK_LINK.sub(r"\1", text_at(record, "text", "attachments.0.text", "attachments.0.fallback"))
        )
        reason = None if text_at(record, "subtype") in _SLACK_SPEECH else Reason.EVENT
        reason = Reason.ATTACHMENT if record.get("files") and not text else reason
        channel, thread = text_at(record, "channel") or log.source.folder, text_at(record, "thread_ts")
        message = Message(names.get(user, user), text, None, text_at(record, "ts"), reason)
        day = "" if thread else f"{log.name}, list {log.entry.array}, {channel}"
        yield log.row(thread and f"{channel}/{thread}".lstrip("/"), message, {"channel": channel}, group=day)


def _is_telegram(record: Record) -> bool:
    return value_at(record, "messages.0.type") in ("message", "service") and (
        bool(text_at(record, "messages.0.from_id", "messages.0.actor_id"))
        or text_at(record, "type").endswith(("_chat", "group"))
    )


def _telegram(log: Log) -> Iterator[Excerpt]:
    """Telegram Desktop's result.json. A styled text is a list of its spans."""

    def message(entry: Record) -> Message:
        spans = entry["text"] if isinstance(entry.get("text"), list) else [entry.get("text")]
        text = "".join(text_at(span, "text") or text_of(span) for span in spans)
        reason = Reason.ATTACHMENT if not text and not entry.keys().isdisjoint(("photo", "file")) else None
        reason = Reason.EVENT if entry.get("type") == "service" else reason
        return Message(text_at(entry, "from", "actor", "from_id"), text, None, text_at(entry, "date"), reason)

    for record in log:
        yield log.conversation(record, map(message, list_at(record, "messages")), "messages")


def _is_twitter(record: Record) -> bool:
    return not record.keys().isdisjoint(_REPLY_TO) and not record.keys().isdisjoint(("text", "full_text"))


def _twitter(log: Log) -> Iterator[Excerpt]:
    """A conversation is a chain of replies, and has the id of its first tweet."""

    def tweet(record: Record) -> tuple[str, str, Message]:
        # pandas writes an id as 2.0 in a column with gaps.
        name, parent = (
            text_at(record, *keys).strip().removesuffix(".0") for keys in (("tweet_id", "id_str", "id"), _REPLY_TO)
        )
        inbound = YES.get(text_at(record, "inbound").strip().lower())
        side: Side | None = None if inbound is None else "user" if inbound else "agent"
        text, author = (
            html.unescape(text_at(record, "full_text", "text")),
            text_at(record, "user.screen_name", "author_id"),
        )
        return name, parent, Message(author, text, side, text_at(record, "created_at"))

    tweets = (tweet(entry.record) for entry in log.entries() if entry.record)
    links = (
        (name, parent, None if (each.side or log.sides.named(each.speaker)) == "agent" else each.speaker)
        for name, parent, each in tweets
    )
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("CREATE TABLE tweet (id TEXT PRIMARY KEY, parent TEXT, customer TEXT)")
        database.executemany("INSERT OR IGNORE INTO tweet VALUES (?, ?, ?)", links)
        database.executescript(_CHAINS)
        for name, _, message in map(tweet, log):
            [start] = database.execute("SELECT start FROM start WHERE id = ?", [name]).fetchone() or [name]
            yield log.row(start, message)


READERS = (
    RecordReader("Twilio", _is_twilio, _twilio, finds_conversations=True),
    RecordReader("Slack", _is_slack, _slack, finds_conversations=True),
    RecordReader("Telegram", _is_telegram, _telegram),
    RecordReader("Twitter", _is_twitter, _twitter, finds_conversations=True),
)
