"""Read another system's outputs: JSON, perhaps zipped, that maps each dialog id to one response and state a turn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnwise.engine.evaluation.multiwoz_spelling import Belief, belief, response_text
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.sources import unpacked
from turnwise.storage.records import Dialog

TURN_SHAPE = '{"response": TEXT, "state": {DOMAIN: {SLOT: VALUE}}}'


@dataclass(frozen=True)
class Output:
    """One turn of a system's, in normalised spelling."""

    response: str
    state: Belief


def read_outputs(path: Path, dialogs: Sequence[Dialog]) -> list[list[Output]]:
    """The outputs for each dialog, which may stop short of its last turn. Those for other dialogs are ignored."""
    document = _read_json(path)
    if not isinstance(document, dict):
        raise BadInput(f"{path}: expected an object that maps each dialog id to a list of {TURN_SHAPE}")
    entries = {_key(dialog_id): turns for dialog_id, turns in document.items()}
    if missing := [dialog.id for dialog in dialogs if _key(dialog.id) not in entries]:
        raise BadInput(f"{path}: no outputs for {len(missing)} of the {len(dialogs)} dialogs, such as {missing[0]}")
    return [_dialog_outputs(entries[_key(dialog.id)], dialog, f"{path}: dialog {dialog.id}") for dialog in dialogs]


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
            entries = ((domain, slot, value) for domain, slots in state.items() for slot, value in slots.items())
            return Output(response_text(response), belief(entries))
    raise BadInput(f"{place}: expected {TURN_SHAPE}")


def _holds_text(slots: Any) -> bool:
    return isinstance(slots, dict) and all(isinstance(value, str) for value in slots.values())
