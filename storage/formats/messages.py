"""What the formats with one speaker a message share: pairing their messages into turns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.json_values import at, open_json
from turnwise.storage.formats.io.sources import Source
from turnwise.storage.jsontext import as_list, as_object, as_text
from turnwise.storage.records import Act, Dialog, Provenance, State, Turn, check_length


@dataclass(frozen=True)
class Message:
    from_user: bool
    text: str
    state: State | None = None
    acts: tuple[Act, ...] | None = None
    stamp: Provenance | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)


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
    """Each run of the user's messages with the system's next.

    Nothing is believed before the user speaks, and a system that is silent has no acts. Unless `exact`, a dialog with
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
    return tuple(replace(turn, stamp=None) if turn.state is None and turn.acts is None else turn for turn in turns)


def _turn(said: Sequence[Message], answered: Sequence[Message]) -> Turn:
    states = [message.state for message in (*said, *answered) if message.state is not None]
    acts = [message.acts for message in answered if message.acts is not None]
    return Turn(
        "\n".join(message.text for message in said),
        "\n".join(message.text for message in answered),
        states[-1] if states else None,
        tuple(act for each in acts for act in each) if acts else None,
        stamp=answered[-1].stamp,
        extra=said[-1].extra,
    )
