"""Reading chats in JSON: `messages` with roles, `conversations` with from and value, and Rasa's tracker events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import dropwhile, islice, pairwise, takewhile
from typing import Any, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.json_values import at, check_nesting, first_turn
from turnwise.storage.formats.io.rows import Row, Sheet, Table
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.formats.logs.chat_files import (
    CALLS,
    END,
    ChatFile,
    is_event,
    is_message,
    kind_of,
    list_key,
    unwrapped,
)
from turnwise.storage.formats.logs.columns import (
    IDS,
    PRIVATE_NOTE,
    SPEAKERS,
    STAMPS,
    SURE_SPEAKERS,
    TEXTS,
    aside,
    marking_fields,
    marks,
    notes_among,
)
from turnwise.storage.formats.logs.layout import NO_COLUMN, LogJob
from turnwise.storage.formats.logs.ordering import Scale
from turnwise.storage.formats.logs.speakers import (
    MOST_SPEAKERS,
    SpeakerSides,
    dialog_of,
    is_system,
    note_ignored,
    plain,
    turns_of,
    unknown_speakers,
)
from turnwise.storage.formats.logs.tables import read_table
from turnwise.storage.formats.logs.transcripts import holds_transcript
from turnwise.storage.jsontext import as_object, as_text, wrong
from turnwise.storage.plurals import count
from turnwise.storage.records import Dialog

_SPEECH = (None, "text", "input_text", "output_text")
_RASA_SPEAKERS = ("user", "bot", "agent")
_ANSWERS = ("completion", "chosen")
_RASA_STATE = ("latest_message", "latest_action", "latest_action_name", "latest_event_time", "followup_action")
_SPEAKER_KEYS = frozenset({"role", "sender", "author", "from", "speaker"})
_MOST_MESSAGES = 100 * limits.TURNS


def _speaker(value: Any, key: str) -> str:
    if isinstance(value, dict):
        value = value.get("role") or value.get("type") or value.get("name")
    return as_text(value, f'"{key}"').strip()


def _unboxed(value: Any) -> Any:
    """An id or a time without its wrapper, such as MongoDB's {"$oid": …} and {"$date": …}, or {"id": …}."""
    while isinstance(value, dict) and len(value) == 1 and ((key := next(iter(value))) == "id" or key[:1] == "$"):
        value = value[key]
    return value


def _words(content: Any) -> tuple[str, bool]:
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


def _event_text(event: dict[str, Any]) -> str:
    """The spoken text of a Rasa event. Actions and slots are the bot's predictions, so they are not read as labels."""
    text = as_text(event.get("text"), '"text"') if event.get("event") in _RASA_SPEAKERS else ""
    return "" if text == "/session_start" else text


def _is_newest_first(messages: Sequence[Any]) -> bool:
    """Whether every message has a time and the times fall, day-first or month-first, as in help desks' APIs."""
    if len(messages) < 2 or not isinstance(messages[0], dict) or not (key := _time_key(tuple(messages[0]))):
        return False
    scale, times = Scale(key, None), []
    try:
        for message in messages:
            if not isinstance(message, dict) or not (time := scale.read(as_text(_unboxed(message.get(key)), key))):
                return False
            times.append(time)
    except BadInput:
        return False
    readings = (scale.values(times, way) for way in scale.readings)
    return all(each[0] > each[-1] and all(one >= other for one, other in pairwise(each)) for each in readings)


@lru_cache(256)
def _time_key(keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if plain(key) in STAMPS or plain(key) == "time"), None)


class _Message(NamedTuple):
    who: str
    text: str
    whole: Any = None  # the message itself, if it holds more than words
    is_marked: bool = False  # as private


def recognises(source: Source, job: LogJob, lenient: bool) -> bool:
    first = ChatFile(source).first()
    if kind_of(first):
        return True
    return lenient and isinstance(first, dict) and (bool(job.layout.columns) or _has_transcript(first, job))


def _has_transcript(record: Any, job: LogJob) -> bool:
    texts = (value for value in record.values() if isinstance(value, str)) if isinstance(record, dict) else ()
    return any(holds_transcript(text, SpeakerSides(job)) for text in texts)


def has_messages_as_turns(source: Source) -> bool:
    """Whether the file's "turns" are single messages, and not the pairs of the native format."""
    turn = first_turn(source)
    return is_message(turn) and not turn.keys() & {"user", "system"}


def read(source: Source, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    file = ChatFile(source)
    kind = kind_of(first := file.first())
    is_flat = kind != "chats" and not (isinstance(first, dict) and list_key(first))
    if kind == "rows" or (is_flat and job.layout.columns) or (kind == "messages" and _shares_ids(file)):
        return read_table(_rasa_table(file), job) if is_event(first) else _flat_dialogs(file, job)
    if not kind and _has_transcript(first, job):
        return _flat_dialogs(file, job)
    return _dialogs(_gathered(file, job) if kind == "messages" else file.records(), file, job)


def _shares_ids(file: ChatFile) -> bool:
    """Whether bare messages repeat their "id", which then names their conversation."""
    with closing(file.records()) as records:
        first = takewhile(lambda record: isinstance(record, dict), (record for _, _, record in records))
        ids = [_cell(unwrapped(record).get("id")) for record in islice(first, 200)]
    return all(ids) and len(set(ids)) < len(ids)


def _gathered(file: ChatFile, job: LogJob) -> Iterator[tuple[str, str, Any]]:
    """Group bare messages into conversations: one for each array, or one for a whole file of lines."""
    start = ""
    messages: list[Any] = []
    for place, _, record in file.records():
        if record is not END:
            start = start if messages else place
            messages.append(record)
            if len(messages) > _MOST_MESSAGES:
                break
        elif messages:
            yield start, "", messages
            messages = []
    if messages:
        job.notes.append(f"{file.source.name} was read as one conversation. {Remedy.CHOOSE_ID_KEY}")
        yield start, "", messages


def _dialogs(records: Iterator[tuple[str, str, Any]], chats: ChatFile, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    file, speakers, silent, number, reversed_count = chats.source.name, SpeakerSides(job), 0, 0, 0
    ignored: Counter[str] = Counter()
    unknown: dict[str, str] = {}
    for line, key, record in records:
        if record is END:
            continue
        number += 1
        with at(f"{line}, dialog {number}"):
            name, messages, meta = _chat(record, job)
            name = name or key
        place = f"{line}, dialog {repr(name[:60]) if name else number}"
        with at(place):
            said = _messages(messages, speakers, job)
            if job.layout.columns.get("order") != NO_COLUMN and _is_newest_first(messages):
                said.reverse()
                reversed_count += 1
            names = [each.who for each in said]
            # If there is no other agent, a "system" that answers the user is the agent.
            answers = any(map(is_system, dropwhile(is_system, names)))
            sides = speakers.of(dict.fromkeys(names), system_answers=answers)
            speakers.record(Counter(names), sides)
            for who in sides:
                if not sides[who]:
                    unknown.setdefault(who, place)
            # Reading goes on, so that the error can list every unknown speaker.
            if unknown:
                if len(unknown) > MOST_SPEAKERS or (job.most_rows and number > job.most_rows):
                    break
                continue
            others, spoken = [], []
            notes = notes_among([sides[who] for who in names], [each.is_marked for each in said])
            for (who, text, rest, _), is_note in zip(said, notes, strict=True):
                if is_note or sides[who] == "ignore":
                    others.append(rest or aside(who, text, is_note))
                    ignored[PRIVATE_NOTE if is_note else who] += 1
                else:
                    others += [rest] if rest else []
                    spoken += [(sides[who], text)] if text.strip() else []
            if others:
                meta["other_messages"] = others
            check_nesting(meta)
            turns = turns_of(spoken)
            dialog = dialog_of(name, turns, meta, chats.wrapped_in) if turns else None
        if dialog:
            yield place, dialog
        silent += not dialog
    if unknown:
        raise unknown_speakers(next(iter(unknown.values())), list(unknown))
    if silent == number:
        raise BadInput(f"{file} has no conversation in which either side speaks.")
    note_ignored(job, file, ignored, silent)
    if reversed_count:
        job.notes.append(
            f"{file}: reversed {count(reversed_count, 'conversation')} with the newest message first. "
            f"{Remedy.KEEP_FILE_ORDER}"
        )


def _chat(record: Any, job: LogJob) -> tuple[str, list[Any], dict[str, Any]]:
    """A conversation's id, its messages, and all else as its meta."""
    if isinstance(record, list):
        return "", record, {}
    chat = dict(as_object(record, "a conversation"))
    if not (key := list_key(chat)):
        raise BadInput('the conversation has no list of "messages"')
    messages = chat.pop(key)
    # Fine-tuning sets give the last answer apart, or the whole of the preferred conversation again.
    if key == "prompt" and (answer := next((each for each in _ANSWERS if isinstance(chat.get(each), list)), None)):
        rest = chat.pop(answer)
        messages = rest if rest[: len(messages)] == messages else messages + rest
    given = job.layout.columns.get("id")
    named = given if given in chat else _id_key(tuple(chat))
    name = as_text(_unboxed(chat.pop(named)), f'"{named}"') if named else ""
    if key == "events":
        chat = {key: value for key, value in chat.items() if key not in _RASA_STATE}
    own = chat.pop("meta") if isinstance(chat.get("meta"), dict) else {}
    return name if name.strip() else "", messages, chat | own


@lru_cache(256)
def _id_key(keys: tuple[str, ...]) -> str | None:
    ranks = (IDS[0] - {"chat", "conversation", "dialog", "dialogue"}, {"id", "uuid", "senderid"}, *IDS[1:3])
    return next((key for rank in ranks for key in keys if plain(key) in rank and plain(key)[-2:] == "id"), None)


@lru_cache(256)
def _message_keys(keys: tuple[str, ...], speaker: str | None, text: str | None) -> tuple[list[str], str | None]:
    speakers = sorted((key for key in keys if plain(key) in SPEAKERS), key=lambda key: plain(key) != "role")
    texts = (key for rank in ({"content"}, TEXTS[0], {"parts"}, *TEXTS[1:]) for key in keys if plain(key) in rank)
    return [speaker] if speaker and speaker in keys else speakers, text if text in keys else next(texts, None)


def _messages(messages: Sequence[Any], speakers: SpeakerSides, job: LogJob) -> list[_Message]:
    said = []
    given = job.layout.columns
    if len(messages) > _MOST_MESSAGES:
        raise BadInput(f"the conversation has more messages than the limit of {_MOST_MESSAGES:,}")
    for number, value in enumerate(messages, 1):
        try:
            message = unwrapped(as_object(value, "a message"))
            if "event" in message and _SPEAKER_KEYS.isdisjoint(message):
                if text := _event_text(message):
                    said.append(_Message(message["event"], text))
                continue
            speaker_keys, text_key = _message_keys(tuple(message), given.get("speaker"), given.get("text"))
            is_step = "role" not in message and ("call_id" in message or message.get("type") == "reasoning")
            has_call = is_step or any(map(message.get, CALLS)) or "call_id" in message
            if not speaker_keys:
                raise BadInput(f'it has no "role" or "from". {Remedy.CHOOSE_SPEAKER_COLUMN}')
            if not text_key and not has_call:
                raise BadInput(f'it has no "content" or "value". {Remedy.CHOOSE_TEXT_COLUMN}')
            names = [_speaker(message[key], key) for key in speaker_keys]
            who = (
                names[0]
                if len(names) == 1 or speaker_keys[0] == "role"
                else next(filter(speakers.knows, names), names[0])
            )
            text, has_more = _words(message[text_key]) if text_key else ("", False)
            if not text and isinstance(message.get("text"), str) and "text" not in given:
                text = message["text"]
            who = "tool" if is_step else who
            whole = value if has_call or has_more or "tool_call_id" in message else None
            is_marked = any(marks(field, message[field]) for field in marking_fields(tuple(message)))
            said.append(_Message(who, text, whole, is_marked))
        except BadInput as error:
            raise BadInput(f"message {number}: {error}") from None
    return said


def _flat(file: ChatFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its number, for a file whose records are rows of a table."""
    records = (record for _, _, record in file.records() if record is not END)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise wrong(f"{file.source.name}, row {number}: a record", "an object", record)
        # A table of chat histories has each message as an object beside its session's id.
        if isinstance(inner := record.get("message"), dict) and "text" not in inner and is_message(inner):
            outer = {key: value for key, value in record.items() if key != "message"}
            record = unwrapped(inner) | outer if SURE_SPEAKERS.isdisjoint(map(plain, outer)) else record
        yield number, unwrapped(record)


def _cell(value: Any) -> str:
    if isinstance(value, dict | list) and isinstance(value := _unboxed(value), dict | list):
        return _words(value)[0] or (_speaker(value, "a name") if isinstance(value, dict) else "")
    return str(value).lower() if isinstance(value, bool) else as_text(value, "a field")


class _LateField(Exception):
    """A key that marks private notes has appeared after the records from which the headers were taken."""


def _flat_dialogs(file: ChatFile, job: LogJob) -> Iterator[tuple[str, Dialog]]:
    headers = list(dict.fromkeys(key for _, record in islice(_flat(file), 200) for key in record))
    # A table yields no dialog before its last row is read, so starting again repeats none.
    while True:
        try:
            yield from read_table(_table(file, headers), job)
            return
        except _LateField as late:
            headers = [*headers, *late.args]


def _table(file: ChatFile, headers: list[str]) -> Table:
    known = frozenset(headers)

    def rows() -> Iterator[Row]:
        for number, record in _flat(file):
            if not known.issuperset(record) and (late := marking_fields(tuple(record.keys() - known))):
                raise _LateField(*late)
            with at(f"{file.source.name}, row {number}"):
                cells = [_cell(record.get(key)) for key in headers]
            yield Row(number, cells)

    return Table(Sheet(file.source.name, rows), Row(0, headers))


def _rasa_table(file: ChatFile) -> Table:
    """A table of Rasa's events as a broker streams them, each with its sender."""

    def rows() -> Iterator[Row]:
        for number, event in _flat(file):
            with at(f"{file.source.name}, row {number}"):
                text = _event_text(event)
                cells = [_cell(event.get(key)) for key in ("sender_id", "timestamp", "event")] if text else []
            if text:
                yield Row(number, [*cells, text])

    return Table(Sheet(file.source.name, rows), Row(0, ["conversation", "timestamp", "speaker", "text"]))
