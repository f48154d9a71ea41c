"""Reading records that hold a conversation as a list of messages, and bare lists of messages."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby, islice
from typing import Any

from msgspec.structs import replace

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.logs.chat_messages import is_message, message_of, unwrapped
from turnwise.storage.formats.logs.columns import WRAPPERS, is_log
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.records import Log, Record, decoded, fields, text_at, value_at
from turnwise.storage.formats.logs.speakers import is_system, plain, usual_side
from turnwise.storage.jsontext import as_object

# Where a conversation keeps its messages, the likelier names first. In a table of messages, the later ones are context.
LISTS = (
    *("messages", "conversations", "conversation", "turns", "dialog", "dialogue", "chat", "utterances", "transcript"),
    *("events", "history", "contents", "log", "original", "segments", "prompt", "input", "chosen", "rejected"),
)
_RANKS = {name: rank for rank, name in enumerate(LISTS)}
_CONTEXT = _RANKS["events"]
# Where a conversation keeps its first message or its last answer apart from the others.
_OPENINGS = ("source", "root", "opening", "opening_message", "first_message", "initial_message", "description_text")
QUESTIONS = ("prompt", "question", "query", "instruction", "input")
_ANSWERS = ("completion", "chosen", "preferred_output", "response", "output", "answer", "reply")
_APART = frozenset(_OPENINGS + QUESTIONS + _ANSWERS)
_PARENTS = ("parent_message_uuid", "parentMessageId", "parent_message_id", "parentId", "parent_id", "parent")
_MOST_MESSAGES = 100 * limits.TURNS


def as_messages(value: Any) -> list[Any] | None:
    """A list as its entries, which may be written as [speaker, text] pairs or as one list for each key."""
    value = decoded(value)
    if isinstance(value, dict) and is_message(value):
        columns = {key: cells for key, cells in value.items() if isinstance(cells, list)}
        if is_message(columns) and len(set(map(len, columns.values()))) == 1:
            return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    if not isinstance(value, list):
        return None
    if (
        value
        and isinstance(value[0], list)
        and all(isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in value)
    ):
        # ABCD lists what the agent's tools did under "action".
        return [{"role": "tool" if role == "action" else role, "content": text} for role, text in value]
    return value


def are_messages(turns: Any) -> bool:
    """Whether a record's "turns" are single messages, and not the pairs of the native format."""
    return any(
        is_message(each) and each.keys().isdisjoint(("user", "system")) for each in (as_messages(turns) or ())[:1]
    )


def list_paths(record: Record, prefix: str = "") -> list[str]:
    """The paths at which a record has its messages. There are several only where no usual name settles it."""
    if isinstance(usual := record.get(LISTS[0]), list) and usual and is_message(usual[0]):
        return [prefix + LISTS[0]]
    if is_message(record) and not any(isinstance(record.get(key), list) for key in LISTS[:_CONTEXT]):
        return [prefix[:-1]] if as_messages(record) else []
    found, unsure = [], []
    for key in sorted(record, key=lambda key: _RANKS.get(plain(key), len(LISTS))):
        if isinstance(record[key], str) and plain(key) not in LISTS[:_CONTEXT] and is_log(record):
            continue
        items, inner = as_messages(value := decoded(record[key])), f"{prefix}{key}."
        if items is None:
            found += list_paths(value, inner) if isinstance(value, dict) and inner.count(".") < 3 else []
        elif not (items and isinstance(items[0], dict) and list_paths(items[0])):
            # Any list of pairs could pass for messages, so it needs a usual name.
            if any(map(is_message, items[:20])) and (plain(key) in LISTS or items is value or isinstance(value, dict)):
                found.append(prefix + key)
            elif plain(key) in LISTS and all(isinstance(item, dict) for item in items):
                unsure.append(prefix + key)
        if found and plain(key) in LISTS:
            break
    # A logged request has the conversation, and its response only the last answer.
    return [path for path in found if not path.startswith("response.")] or found or unsure[:1]


def read(log: Log) -> Iterator[Excerpt]:
    return (excerpt_of(record, log) for record in log)


def excerpt_of(record: Record, log: Log) -> Excerpt:
    """The conversation in a record that has a list of messages."""
    given = log.job.layout.columns
    # A path such as "masked.text" names the list too.
    chosen = [path.rpartition(".")[0] for path in (given.get("text", ""), given.get("speaker", "")) if "." in path]
    paths = [path for path in chosen if as_messages(value_at(record, path))][:1] or list_paths(record)
    if not paths:
        if broken := [key for key in LISTS if text_at(record, key).strip()]:
            raise BadInput(f"{broken[0]!r} is no list of messages in valid JSON: {text_at(record, broken[0])[:60]!r}")
        return log.conversation(record, [])
    if paths[1:]:
        log.job.survey.headers = [f"{path}.{key}" for path in paths for key in items_at(record, path)[0]]
        raise BadInput(f"its messages could be under {' or '.join(map(repr, paths))}. {Remedy.CHOOSE_TEXT_PATH}")
    # The fields beside a nested list describe its conversation too.
    *holders, key = [paths[0]] if paths[0] in record else paths[0].split(".")
    for holder in holders:
        inner = as_object(decoded(record.get(holder)), f'"{holder}"')
        record = inner | {name: value for name, value in record.items() if name not in (holder, key, *holders)}
    items, used = _with_those_apart(record, key)
    excerpt = log.conversation(record, _messages(items, record, paths[0], log), *used)
    for name, value in excerpt.meta.items():
        others = value if isinstance(value, list) else [value]
        if any(map(is_message, others[:3])):
            log.job.survey.leave_out(Reason.OTHER_FIELD, log.entry.place, name, len(others))
    return excerpt if excerpt.id or log.entry.array else replace(excerpt, id=_key_as_id(log.entry.key))


def read_bare(log: Log) -> Iterator[Excerpt]:
    """Messages that name no conversation: each array is one, and so is a file with a message a line."""
    for _, run in groupby(log, lambda _: log.entry.array):
        first = log.entry
        if not first.array:
            log.job.notes.append(f"{log.name} was read as one conversation. {Remedy.CHOOSE_ID_KEY}")
        messages = _messages(list(islice(run, _MOST_MESSAGES + 1)), {}, "", log)
        yield Excerpt(first.place, _key_as_id(first.key), messages)


def _key_as_id(key: str) -> str:
    return "" if plain(key) in LISTS + WRAPPERS else key


def items_at(record: Record, path: str) -> list[Any]:
    return as_messages(value_at(record, path) if path else record) or []


def _with_those_apart(record: Record, key: str) -> tuple[list[Any], list[str]]:
    """The list with the opening and the answer that stand outside it, and the record's keys that this used."""
    items, used = items_at(record, key), [key] if key else [name for name in record if isinstance(record[name], list)]
    if record.keys().isdisjoint(_APART):
        return items, used
    # A question follows its history, and precedes its chosen answer. Beside other lists, it may be the system's prompt.
    if asked := question_of(record) if key in ("history", "chosen") else "":
        question = {"role": "user", "content": asked}
        if key == "history" and question not in items[-2:]:
            items = [*items, question]
        elif key == "chosen" and _lacks(items, asked):
            items = [question, *items]
    for name in filter(record.get, _OPENINGS if asked else (*_OPENINGS, "question")):
        # Freshdesk's tickets have the customer's first words as their description. A source may be just a channel.
        is_text = isinstance(opening := record[name], str) and name not in ("source", "root")
        if is_text and (name == "description_text" or _lacks(items, opening)):
            opening = {"role": "user", "content": opening}
        if is_message(opening) and opening not in items[:1]:
            items, used = [opening, *items], [*used, name]
    last = usual_side(text_at(items[-1], "role", "from")) if items else "agent"
    for name in (name for name in _ANSWERS if record.get(name) and name not in used):
        answer = value_at(record[name], "choices.0.message") or decoded(record[name])
        answer = {"role": "assistant", "content": answer} if isinstance(answer, str) and last == "user" else answer
        rest = answer if isinstance(answer, list) else [answer]
        # Unpaired preferences mark a bad answer with a false label.
        if name == "completion" and record.get("label") is False:
            rest = [each | {"weight": 0} if isinstance(each, dict) else each for each in rest]
        is_repeat = rest[: len(items)] == items
        if any(map(is_message, rest)) and (is_repeat or last != "agent" or key == "prompt"):
            return rest if is_repeat else items + rest, [*used, name]
    return items, used


def question_of(record: Record) -> str:
    """What a record for fine-tuning asks, where it has that as plain text."""
    return "\n".join(text for name in QUESTIONS if isinstance(text := record.get(name), str) and text)


def _lacks(items: Sequence[Any], question: str) -> bool:
    """Whether the messages start with an answer, and so leave room for this question before them."""
    first = items[0] if items else None
    is_answer = usual_side(text_at(first, "role", "from", "sender", "author", "speaker")) == "agent"
    return is_answer and question != text_at(first, "content", "value", "text", "body")


def _messages(items: Sequence[Any], chat: Record, path: str, log: Log) -> list[Message]:
    if len(items) > _MOST_MESSAGES:
        raise BadInput(f"the conversation has more messages than the limit of {_MOST_MESSAGES:,}")
    sides, survey = log.sides, log.job.survey
    speaker, text = (log.job.layout.columns.get(part, "").removeprefix(f"{path}.") for part in ("speaker", "text"))
    entries = [unwrapped(item if isinstance(item, dict) else as_object(item or {}, "a message")) for item in items]
    if not survey.headers and entries:
        survey.headers = [key for key in chat if key != path] + [key for key, _ in fields(entries[0])]
    roles = {name: role for name, role in roles_by_id(chat).items() if not sides.knows(name)}
    messages = [message_of(entry, sides, speaker, text, roles) for entry in entries]
    abandoned = _abandoned(entries, messages, chat)
    names = [message.speaker for message in messages]
    # If there is no other agent, a "system" that answers the user is the agent.
    systems = set(filter(is_system, set(names)))
    answering = sides.of(names) if systems and systems & {*dropwhile(systems.__contains__, names)} else {}
    for index, message in enumerate(messages):
        if message.whole:
            messages[index] = message = replace(message, whole=items[index])
        if index in abandoned:
            messages[index] = replace(message, reason=Reason.BRANCH, tools=())
        elif message.speaker in systems:
            messages[index] = replace(message, side=answering.get(message.speaker, "ignore"))
    return messages


def roles_by_id(chat: Record) -> dict[str, str]:
    """The role or else the name of each participant that a conversation lists."""
    lists = (value for key, value in chat.items() if plain(key) in ("participants", "users", "members", "speakers"))
    people = [person for each in lists if isinstance(each, list) for person in each]
    ids = (text_at(person, "id", "ParticipantId", "participant_id", "user_id") for person in people)
    roles = (text_at(person, "role", "ParticipantRole", "type", "name") for person in people)
    return {name: role for name, role in zip(ids, roles, strict=True) if name and role}


def _abandoned(entries: Sequence[Record], messages: Sequence[Message], chat: Record) -> set[int]:
    """Where an answer was regenerated or a question edited, the messages that do not lead to the current last one."""
    if not entries or entries[-1].keys().isdisjoint(_PARENTS):
        return set()
    parents = [text_at(entry, *_PARENTS) for entry in entries]
    ids = {text_at(entry, "uuid", "messageId", "message_id", "id"): index for index, entry in enumerate(entries)}
    # Among people, a parent is only what a message replies to, and both sides may reply to one message.
    speakers = dict(zip(parents, (message.speaker for message in messages), strict=True))
    is_tree = all(speakers[parent] == message.speaker for parent, message in zip(parents, messages, strict=True))
    if (
        not is_tree
        or ids.keys().isdisjoint(parents)
        or {"assistant", "ai", "model"}.isdisjoint(map(plain, speakers.values()))
    ):
        return set()
    leaves = sorted((messages[index].time, index) for name, index in ids.items() if name not in speakers)
    current = text_at(chat, "current_node", "current_leaf_message_uuid")
    index, abandoned = ids.get(current, leaves[-1][1] if leaves else None), set(range(len(entries)))
    while index in abandoned:
        abandoned.remove(index)
        index = ids.get(parents[index])
    return abandoned
