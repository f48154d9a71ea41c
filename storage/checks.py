"""What every dialog and label must satisfy, whether it comes from a file, the page or the chat tester."""

from collections.abc import Iterable
from functools import lru_cache

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Act, Dialog, Slot, State


def check_text(text: str, what: str, limit: int) -> None:
    if len(text) > limit:
        raise BadInput(f"{what} has {len(text):,} characters, and the limit is {limit:,}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadInput(f"{what} holds half a character (the lone surrogate {text[error.start]!a})") from None


def check_name(name: str, what: str) -> None:
    if not name.strip():
        raise BadInput(f"{what} is empty")
    check_text(name, what, limits.NAME_CHARACTERS)


def check_labels(state: State | None, acts: Iterable[Act] | None) -> None:
    for slot, value in (state or {}).items():
        _check_value(slot, value)
    for act in acts or ():
        _check_act(act.domain, act.act, act.slot, act.value)


# A state repeats its values turn after turn, and a corpus its acts. What is refused is not remembered.
@lru_cache(maxsize=1024)
def _check_value(slot: Slot, value: str) -> None:
    check_name(slot.domain, "a domain's name")
    check_name(slot.name, "a slot's name")
    check_text(value, "a slot's value", limits.VALUE_CHARACTERS)


@lru_cache(maxsize=1024)
def _check_act(domain: str, act: str, slot: str, value: str) -> None:
    check_name(act, "an act's name")
    check_text(domain, "an act's domain", limits.NAME_CHARACTERS)
    check_text(slot, "an act's slot", limits.NAME_CHARACTERS)
    check_text(value, "an act's value", limits.VALUE_CHARACTERS)


def check_length(turns: int) -> None:
    if not turns:
        raise BadInput("the dialog has no turns")
    if turns > limits.TURNS:
        raise BadInput(f"the dialog has {turns:,} turns, and the limit is {limits.TURNS:,}")


def check_dialog(dialog: Dialog) -> None:
    check_name(dialog.id, "the dialog's id")
    check_length(len(dialog.turns))
    longest = limits.MESSAGE_CHARACTERS
    for number, turn in enumerate(dialog.turns, 1):
        try:
            said = turn.user + turn.system
            if len(said) > longest or not said.isascii():
                check_text(turn.user, "the user's message", longest)
                check_text(turn.system, "the system's message", longest)
            if turn.state or turn.acts:
                check_labels(turn.state, turn.acts)
        except BadInput as error:
            raise BadInput(f"turn {number}: {error}") from None
