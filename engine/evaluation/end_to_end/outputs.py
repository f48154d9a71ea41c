"""A system's outputs, and their file: JSON, perhaps zipped, with one response and state a turn for each dialog id."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.archives import unpacked
from turnwise.storage.records import Dialog, Slot, State, nest

TURN_SHAPE = '{"response": TEXT, "state": {DOMAIN: {SLOT: VALUE}}}'


class Output(NamedTuple):
    """A system's response and state for one turn, in its own spelling."""

    response: str
    state: State


SILENCE = Output("", {})


def padded(outputs: Sequence[Output], dialog: Dialog) -> list[Output]:
    """The outputs, with an empty one for each turn that they stop short of."""
    return [*outputs, *[SILENCE] * (len(dialog.turns) - len(outputs))]


def outputs_text(dialogs: Sequence[Dialog], outputs: Sequence[Sequence[Output]]) -> str:
    """The text of an outputs file."""
    document = {
        dialog.id: [{"response": response, "state": nest(state)} for response, state in turns]
        for dialog, turns in zip(dialogs, outputs, strict=True)
    }
    return json.dumps(document, ensure_ascii=False, indent=1) + "\n"


def read_outputs(path: Path, dialogs: Sequence[Dialog]) -> list[list[Output]]:
    """The outputs for each dialog, which may stop short of its last turn. Those for other dialogs are ignored."""
    document = _read_json(path)
    if not isinstance(document, dict):
        raise BadInput(f"{path}: expected an object that maps each dialog id to a list of {TURN_SHAPE}")
    entries = {_key(dialog_id): turns for dialog_id, turns in document.items()}
    if missing := [dialog.id for dialog in dialogs if _key(dialog.id) not in entries]:
        raise BadInput(f"{path}: no outputs for {len(missing)} of the {len(dialogs)} dialogs, such as {missing[0]}")
    found = (document.get(dialog.id, entries[_key(dialog.id)]) for dialog in dialogs)
    return [
        _dialog_outputs(turns, each, f"{path}: dialog {each.id}") for turns, each in zip(found, dialogs, strict=True)
    ]


def _key(dialog_id: str) -> str:
    return dialog_id.lower().removesuffix(".json")


def _read_json(path: Path) -> Any:
    with unpacked(path) as sources:
        if len(sources) != 1:
            raise BadInput(f"{path}: expected one file in the zip, found {len(sources)}")
        text = sources[0].read_whole()
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise BadInput(f"{path}: nested too deeply to be outputs") from None


def _dialog_outputs(turns: Any, dialog: Dialog, place: str) -> list[Output]:
    if not isinstance(turns, list):
        raise BadInput(f"{place}: expected a list of {TURN_SHAPE}")
    if len(turns) > len(dialog.turns):
        raise BadInput(f"{place}: {len(turns)} outputs for {len(dialog.turns)} turns")
    return [_output(turn, f"{place}, turn {number}") for number, turn in enumerate(turns, start=1)]


def _output(turn: Any, place: str) -> Output:
    match turn:
        case {"response": str(response), "state": dict(state)} if all(map(_holds_text, state.values())):
            values = {Slot(domain, slot): value for domain, slots in state.items() for slot, value in slots.items()}
            return Output(response, {slot: value for slot, value in values.items() if value})
    raise BadInput(f"{place}: expected {TURN_SHAPE}")


def _holds_text(slots: Any) -> bool:
    return isinstance(slots, dict) and all(isinstance(value, str) for value in slots.values())
