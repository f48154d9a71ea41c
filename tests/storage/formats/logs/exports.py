"""Invented exports in each maker's shape. A writer takes entries of (kind, text), and returns a file's content.

The kinds "user" and "agent" are speech. Each writer lists the other kinds that it can write, with the reason that the
report should give for them.
"""

import csv
import io
import json

import pyarrow
import pyarrow.parquet

from turnwise.storage.formats.logs.messages import Reason

WRITERS = {}


def writer(reader, suffix, **reasons):
    def register(write):
        WRITERS[write.__name__] = reader, suffix, reasons, write
        return write

    return register


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def iso(number):
    return f"2026-03-14T09:{number:02}:00Z"


def epoch(number):
    return 1773478800 + 60 * number


@writer("Intercom", "json", note=Reason.NOTE, assignment=Reason.EVENT)
def intercom(entries):
    def part(number, kind, text):
        author = {"type": "lead" if kind == "user" else "admin", "id": "1"}
        part_type = {"user": "open", "agent": "close"}.get(kind, kind)
        body = None if kind == "assignment" else f"<p>{text}</p>"
        return {"part_type": part_type, "body": body, "created_at": epoch(number), "author": author}

    first, *parts = (part(number, *entry) for number, entry in enumerate(entries))
    listed = {"type": "conversation_part.list", "conversation_parts": parts}
    chat = {"type": "conversation", "id": "7", "source": first, "conversation_parts": listed}
    return json.dumps({"type": "conversation.list", "pages": {"page": 1}, "conversations": [chat]})


@writer("Zendesk", "jsonl", note=Reason.NOTE)
def zendesk(entries):
    comments = [
        {"author_id": 5 if kind == "user" else 8 + number, "body": f"**{text}**", "public": kind != "note"}
        | {"html_body": f'<div class="zd-comment"><b>{text}</b></div>', "created_at": iso(number)}
        for number, (kind, text) in enumerate(entries)
    ]
    return lines({"id": 7, "requester": {"id": 5, "role": "end-user"}, "comments": comments})


@writer("Amazon Connect", "json", EVENT=Reason.EVENT, ATTACHMENT=Reason.ATTACHMENT)
def connect(entries):
    def item(number, kind, text):
        role = "CUSTOMER" if kind == "user" else ("SYSTEM", "AGENT", "CUSTOM_BOT")[number % 3]
        said = {"Type": kind} if kind.isupper() else {"Type": "MESSAGE", "Content": text, "ContentType": "text/plain"}
        return {"AbsoluteTime": iso(number), "ParticipantRole": role, **said}

    return json.dumps({"ContactId": "k", "Transcript": [item(n, *entry) for n, entry in enumerate(entries)][::-1]})


@writer("Amazon Connect", "json")
def contact_lens(entries):
    roles = [{"ParticipantId": "u", "ParticipantRole": "CUSTOMER"}, {"ParticipantId": "a", "ParticipantRole": "AGENT"}]
    said = [
        {"ParticipantId": kind[0], "Content": text, "BeginOffsetMillis": n} for n, (kind, text) in enumerate(entries)
    ]
    return json.dumps({"Participants": roles, "Transcript": said})


@writer("Chatwoot", "json", note=Reason.NOTE, activity=Reason.EVENT)
def chatwoot(entries):
    payload = [
        {"id": number, "content": text, "inbox_id": 1, "conversation_id": 7, "created_at": epoch(number)}
        | {"message_type": {"user": 0, "activity": 2}.get(kind, 1), "private": kind == "note"}
        | {"sender": {"type": "contact" if kind == "user" else "user"}}
        for number, (kind, text) in enumerate(entries)
    ]
    return json.dumps({"meta": [], "payload": payload})


@writer("LiveChat", "json", note=Reason.NOTE, system_message=Reason.EVENT, file=Reason.ATTACHMENT)
def livechat(entries):
    events = [
        {"type": kind if kind in ("system_message", "file") else "message", "text": text, "created_at": iso(number)}
        | {"author_id": "c" if kind == "user" else "a@example.com", "visibility": "agents" if kind == "note" else "all"}
        for number, (kind, text) in enumerate(entries)
    ]
    users = [{"id": "c", "type": "customer"}, {"id": "a@example.com", "type": "agent"}]
    return json.dumps({"chats": [{"id": "P", "users": users, "thread": {"id": "7", "events": events}}]})


def sms(entries):
    for number, (kind, text) in reversed(list(enumerate(entries))):
        numbers = ["+12025550111", "+12025550100"][:: 1 if kind == "user" else -1]
        sent = f"Sat, 14 Mar 2026 09:{number:02}:00 +0000"
        yield (
            *numbers,
            text,
            kind if kind == "failed" else "sent",
            sent,
            "inbound" if kind == "user" else "outbound-api",
        )


@writer("Twilio", "csv", failed=Reason.UNSEEN)
def twilio_console(entries):
    return table(("From", "To", "Body", "Status", "SentDate", "Direction"), *sms(entries))


@writer("Twilio", "json", failed=Reason.UNSEEN)
def twilio_api(entries):
    keys = ("from", "to", "body", "status", "date_sent", "direction")
    return json.dumps({"page": 0, "messages": [dict(zip(keys, row, strict=True)) for row in sms(entries)]})


@writer("Slack", "json", channel_join=Reason.EVENT)
def slack(entries):
    return json.dumps(
        [
            {"type": "message", "user": f"U{kind}", "text": text, "ts": f"{epoch(number)}.000100"}
            | ({"subtype": kind} if kind == "channel_join" else {"user_profile": {"real_name": kind}})
            for number, (kind, text) in enumerate(entries)
        ]
    )


@writer("Telegram", "json", service=Reason.EVENT, photo=Reason.ATTACHMENT)
def telegram(entries):
    def message(number, kind, text):
        if kind == "service":
            return {"type": "service", "actor": "Sam", "actor_id": "user1", "action": "pin_message", "text": ""}
        said = (
            {"text": "", "photo": "a.jpg"}
            if kind == "photo"
            else {"text": [text[:1], {"type": "bold", "text": text[1:]}]}
        )
        return {"type": "message", "date": iso(number), "from": kind, "from_id": "user2", **said}

    chat = {"type": "personal_chat", "id": 7, "messages": [message(n, *entry) for n, entry in enumerate(entries)]}
    return json.dumps({"about": "", "contacts": {"list": []}, "chats": {"about": "", "list": [chat]}})


@writer("Twitter", "csv")
def twitter(entries):
    rows = [
        (
            n + 1,
            "501" if kind == "user" else "Shop",
            kind == "user",
            f"Sat Mar 14 09:{n:02}:00 +0000 2026",
            text,
            float(n) or "",
        )
        for n, (kind, text) in enumerate(entries)
    ]
    return table(("tweet_id", "author_id", "inbound", "created_at", "text", "in_response_to_tweet_id"), *rows[::-1])


@writer("Bot Framework", "json", typing=Reason.EVENT, trace=Reason.EVENT)
def bot_framework(entries):
    return json.dumps(
        [
            {"type": "message" if kind in ("user", "agent") else kind, "text": text, "timestamp": iso(number)}
            | {
                "from": {"id": "x", "role": "user" if kind == "user" else "bot"},
                "conversation": {"id": "7", "name": "a"},
            }
            for number, (kind, text) in enumerate(entries)
        ]
    )


def rasa_events(entries):
    return [
        {
            "event": kind.replace("agent", "bot"),
            "timestamp": epoch(number),
            "name" if kind == "action" else "text": text,
        }
        for number, (kind, text) in enumerate(entries)
    ]


@writer("Rasa", "json", action=Reason.EVENT)
def rasa_tracker(entries):
    return json.dumps({"sender_id": "7", "events": rasa_events(entries)})


@writer("Rasa", "csv", action=Reason.EVENT)
def rasa_table(entries):
    rows = (("7", event["event"], json.dumps(event)) for event in rasa_events(entries))
    return table(("sender_id", "type_name", "data"), *rows)


@writer("Whisper", "json")
def whisper(entries):
    segments = [
        {"start": n, "end": n + 1, "text": f" {text}", "speaker": kind} for n, (kind, text) in enumerate(entries)
    ]
    return json.dumps({"segments": segments, "word_segments": [], "language": "en"})


@writer("ChatGPT", "json", regenerated=Reason.BRANCH, system=Reason.SPEAKER)
def chatgpt(entries):
    nodes, last = {"root": {"message": None, "parent": None}}, "root"
    for number, (kind, text) in enumerate(entries):
        role = kind if kind in ("user", "system") else "assistant"
        message = {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, "weight": 1.0}
        nodes[f"n{number}"] = {"message": message, "parent": last}
        last = last if kind == "regenerated" else f"n{number}"
    return json.dumps([{"title": "A", "mapping": nodes, "current_node": last, "conversation_id": "7"}])


def openai_messages(entries):
    shapes = {
        "agent": lambda text: {"role": "assistant", "content": [{"type": "text", "text": text}]},
        "call": lambda text: {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": text}}]},
        "untrained": lambda text: {"role": "assistant", "content": text, "weight": 0},
        "image": lambda text: {"role": "user", "content": [{"type": "image_url", "image_url": {"url": text}}]},
    }
    return [shapes[kind](text) if kind in shapes else {"role": kind, "content": text} for kind, text in entries]


@writer(
    "OpenAI's messages",
    "jsonl",
    call=Reason.TOOL,
    tool=Reason.TOOL,
    untrained=Reason.UNTRAINED,
    image=Reason.ATTACHMENT,
)
def openai(entries):
    return lines({"messages": openai_messages(entries)})


@writer("ShareGPT", "json", function_call=Reason.TOOL, observation=Reason.TOOL)
def sharegpt(entries):
    said = [{"from": {"user": "human", "agent": "gpt"}.get(kind, kind), "value": text} for kind, text in entries]
    return json.dumps([{"id": "7", "conversations": said}])


@writer("Label Studio", "json", developer=Reason.SPEAKER)
def label_studio(entries):
    said = [{"author": kind, "text": text} for kind, text in entries]
    return json.dumps([{"id": 7, "annotations": [{"result": []}], "data": {"paragraphs": said}}])


@writer("Argilla", "json", tool=Reason.TOOL)
def argilla(entries):
    return json.dumps([{"id": "7", "fields": {"chat": openai_messages(entries)}, "responses": {}, "metadata": {}}])


def typed(entries):
    return "".join(f"{kind.title()}: {text}\n" for kind, text in entries)


@writer("Prodigy", "jsonl", developer=Reason.SPEAKER)
def prodigy(entries):
    return lines({"text": typed(entries), "_input_hash": 1, "_session_id": "set-a", "answer": "accept"})


@writer("WhatsApp", "txt", notice=Reason.EVENT)
def whatsapp_android(entries):
    return "".join(
        f"14/3/26, 9:{number:02}\u202fa.\xa0m. - {'' if kind == 'notice' else f'{kind}: '}{text}\n"
        for number, (kind, text) in enumerate(entries)
    )


@writer("WhatsApp", "txt", notice=Reason.EVENT)
def whatsapp_iphone(entries):
    mark = "\u200e"
    return "".join(
        f"{mark * (number % 2)}[14.03.26, 09:{number:02}:00] {kind}: {mark * (kind == 'notice')}{text}\n"
        for number, (kind, text) in enumerate(entries)
    )


@writer("WebVTT", "vtt")
def webvtt(entries):
    cues = (
        f"id-{n}\n00:{n:02}.000 --> 00:{n:02}.900\n<v.loud {kind}>{text}</v>\n"
        for n, (kind, text) in enumerate(entries)
    )
    return "\n".join(["WEBVTT\n", "NOTE made by\nthe recorder\n", *cues])


@writer("SRT", "srt")
def srt(entries):
    return "\n".join(
        f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n:02},900\n[{kind}]: {text}\n" for n, (kind, text) in enumerate(entries)
    )


@writer("transcript", "txt", developer=Reason.SPEAKER)
def transcript(entries):
    return typed(entries)


@writer("transcript", "txt")
def meeting_notes(entries):
    return "\n".join(f"{kind.title()}  0:{number:02}\n{text}\n" for number, (kind, text) in enumerate(entries))


def rows(entries):
    for number, (kind, text) in enumerate(entries):
        role = "agent" if kind in ("note", "blank") else kind
        yield {
            "chat_id": "7",
            "sent_at": iso(number),
            "role": role,
            "private": kind == "note",
            "text": text * (kind != "blank"),
        }


@writer("a message in each row", "csv", note=Reason.NOTE, blank=Reason.BLANK, system=Reason.SPEAKER)
def messages_table(entries):
    return table(("chat_id", "sent_at", "role", "private", "text"), *(row.values() for row in rows(entries)))


@writer("a message in each row", "parquet", note=Reason.NOTE, blank=Reason.BLANK)
def messages_parquet(entries):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows(entries))), saved := io.BytesIO())
    return saved.getvalue()


@writer("a message in each row", "jsonl", blank=Reason.BLANK)
def nested_rows(entries):
    return lines(
        *(
            {
                "conversation": {"id": "7", "open": True},
                "message": {"author": {"role": row["role"]}, "text": row["text"]},
            }
            for row in rows(entries)
        )
    )


@writer("preference pairs", "jsonl")
def preferences(entries):
    chosen = "".join(f"\n\n{'Human' if kind == 'user' else 'Assistant'}: {text}" for kind, text in entries)
    return lines({"chosen": chosen, "rejected": ""})
