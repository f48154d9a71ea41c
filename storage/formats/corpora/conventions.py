"""What several corpora have in common: one speaker a message, how slots are described, and a folder a split."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any, get_args

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import native
from turnwise.storage.formats.io.json_values import at, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_optional_object, as_text, wrong
from turnwise.storage.layers import LABELS
from turnwise.storage.records import (
    DONTCARE,
    Act,
    Dialog,
    Provenance,
    Slot,
    Split,
    State,
    Turn,
    check_length,
    check_name,
    check_text,
)
from turnwise.storage.schema import SlotSpec

# Schema-Guided and ConvLab end a slot's name with the kind of value that it takes.
_KINDS = {"time": "time", "date": "date", "city": "city"}
SPLITS: dict[str, Split] = {"train": "train", "validation": "dev", "val": "dev", "dev": "dev", "test": "test"}


@dataclass(frozen=True)
class Message:
    """One speaker's message with its labels, before it is paired into a turn."""

    from_user: bool
    text: str
    state: State | None = None
    acts: tuple[Act, ...] | None = None
    stamp: Provenance | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    intents: tuple[str, ...] | None = None


def each_dialog(
    sources: Sequence[Source], convert: Callable[[Mapping[str, Any]], Dialog]
) -> Iterator[tuple[str, Dialog]]:
    """The dialogs of files that list objects with a "dialogue_id", each with its place."""
    for source in sources:
        with open_json(source) as stream:
            for number, (line, value) in enumerate(stream.values(), 1):
                name = value.get("dialogue_id") if isinstance(value, dict) else None
                place = f"{line}, dialog {repr(name[:60]) if isinstance(name, str) else number}"
                with at(place):
                    dialog = convert(as_object(value, "a dialog"))
                yield place, dialog


def each_message(
    dialog: Mapping[str, Any],
    key: str,
    speaker_key: str,
    speakers: tuple[str, str],
    convert: Callable[[Mapping[str, Any], bool], Message],
) -> list[Message]:
    """The messages under `key`. `speakers` are the user's name and the system's, and `convert` is told which spoke."""
    messages = []
    for number, value in enumerate(as_list(dialog.get(key), f'"{key}"'), 1):
        with at(f"message {number}"):
            record = as_object(value, "a message")
            speaker = as_text(record.get(speaker_key), f'"{speaker_key}"')
            if speaker.strip().lower() not in map(str.lower, speakers):
                raise BadInput(f'"{speaker_key}" must be {speakers[0]!r} or {speakers[1]!r}, not {speaker[:60]!r}')
            messages.append(convert(record, speaker.strip().lower() == speakers[0].lower()))
    return messages


def paired(messages: Sequence[Message], *, exact: bool = False) -> tuple[Turn, ...]:
    """Pair each run of the user's messages with the system's next run, as a turn.

    The state is empty before the user speaks, and a silent system has no acts. Unless `exact`, a dialog with
    no acts on any turn is unlabeled for acts.
    """
    runs = [list(run) for _, run in groupby(messages, lambda message: message.from_user)]
    has_states = any(message.state is not None for message in messages)
    has_acts = any(message.acts is not None if exact else message.acts for message in messages)
    if runs and not runs[0][0].from_user:
        runs.insert(0, [Message(True, "", {} if has_states and runs[0][-1].state is None else None)])
    if len(runs) % 2:
        runs.append([Message(False, "", acts=())])
    check_length(len(runs) // 2)
    turns = [_turn(said, answered) for said, answered in zip(runs[::2], runs[1::2], strict=True)]
    turns = [turn if has_acts else replace(turn, acts=None) for turn in turns]
    return tuple(turn if turn.has_labels else replace(turn, stamp=None) for turn in turns)


def _turn(said: Sequence[Message], answered: Sequence[Message]) -> Turn:
    states = [message.state for message in (*said, *answered) if message.state is not None]
    acts = [message.acts for message in answered if message.acts is not None]
    intents = [message.intents for message in said if message.intents is not None]
    return Turn(
        "\n".join(message.text for message in said),
        "\n".join(message.text for message in answered),
        states[-1] if states else None,
        tuple(act for each in acts for act in each) if acts else None,
        intents=tuple(dict.fromkeys(chain(*intents))) if intents else None,
        stamp=answered[-1].stamp,
        extra=said[-1].extra,
    )


def active_intents(names: Iterable[Any]) -> tuple[str, ...]:
    """The user's intents, from each service's "active_intent". Schema-Guided writes NONE for a service with none."""
    texts = (as_text(name, '"active_intent"') for name in names)
    return tuple(dict.fromkeys(text for text in texts if text.strip() and text != "NONE"))


def reserved_with_labels(dialog: Dialog) -> dict[str, Any]:
    """A dialog's reserved key in a corpus's format. It holds the dialog's labels, for which those have no place."""
    labels = {} if dialog.labels is None else {"labels": LABELS.to_json(dialog.labels)}
    return native.reserved_to_json(dialog) | labels | native.stamp_to_json(dialog).get(native.RESERVED, {})


def with_reserved_labels(dialog: Dialog, record: Mapping[str, Any]) -> Dialog:
    """The dialog with the labels that `reserved_with_labels` wrote."""
    if (given := as_optional_object(record.get(native.RESERVED), f'"{native.RESERVED}"').get("labels")) is None:
        return dialog
    labels = LABELS.from_json(given)
    return replace(dialog, labels=labels, stamp=native.read_stamp(record, labels))


def checked_slot(domain: str, name: str) -> Slot:
    check_name(domain, "a domain's name")
    check_name(name, "a slot's name")
    return Slot(domain, name)


def declared_values(given: Any, what: str) -> tuple[str, ...]:
    """A slot's listed values, without blanks, repeats and dontcare."""
    texts = [as_text(value, f"each of {what}") for value in ([] if given is None else as_list(given, what))]
    for text in texts:
        check_text(text, "a slot's value", limits.VALUE_CHARACTERS)
    return tuple(dict.fromkeys(text for text in texts if text.strip() and text != DONTCARE))


def slot_spec(name: str, record: Mapping[str, Any]) -> SlotSpec:
    """A slot as Schema-Guided and ConvLab describe it: its values, whether those are all, and a description."""
    categorical = record.get("is_categorical")
    if not isinstance(categorical, bool | None):
        raise wrong('"is_categorical"', "true or false", categorical)
    values = declared_values(record.get("possible_values"), '"possible_values"')
    return SlotSpec(
        kind=_kind(name, values),
        values=values,
        open=None if categorical is None else not (categorical and values),
        description=as_text(record.get("description"), '"description"'),
    )


def _kind(name: str, values: tuple[str, ...]) -> str:
    if values and all(map(str.isdecimal, values)):
        return "number"
    if {value.lower() for value in values} in ({"true", "false"}, {"yes", "no"}):
        return "boolean"
    return _KINDS.get(re.split(r"[\s_-]", name.lower())[-1], "")


def read_split_folders(
    sources: Sequence[Source], convert: Callable[[Mapping[str, Any]], Dialog]
) -> Iterator[tuple[str, Dialog]]:
    """The dialogs of a corpus with a folder for each split, with the training dialogs first.

    Only folders inside the given archive or folder count. An id that an earlier split used becomes `dev/ID` or
    `test/ID`.
    """
    earlier: set[str] = set()
    for split in (None, *get_args(Split)):
        names: set[str] = set()
        own = [source for source in sources if SPLITS.get(source.folder.lower()) == split]
        for place, dialog in each_dialog(own, convert):
            if split:
                names.add(dialog.id)
                dialog = replace(dialog, id=f"{split}/{dialog.id}" if dialog.id in earlier else dialog.id, split=split)
            yield place, dialog
        earlier |= names
