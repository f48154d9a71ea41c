"""What every dialog and label must satisfy, whether it comes from a file, the page or the chat tester."""

from collections.abc import Collection
from typing import Literal

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Act, Dialog, State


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


def check_room(kind: Literal["slots", "acts"], number: int) -> None:
    limit = limits.SLOTS if kind == "slots" else limits.ACTS
    if number > limit:
        raise BadInput(f"a project may have {limit:,} {kind}, and this makes at least {number:,}")


def check_labels(state: State | None, acts: Collection[Act] | None) -> None:
    check_room("slots", len(state or ()))
    check_room("acts", len(acts or ()))
    # One test passes nearly all labels. Only the others are looked at part by part.
    for (domain, name), value in (state or {}).items():
        whole = f"{domain}{name}{value}"
        if len(whole) > limits.NAME_CHARACTERS or not (whole.isascii() and domain.strip() and name.strip()):
            check_name(domain, "a domain's name")
            check_name(name, "a slot's name")
            check_text(value, "a slot's value", limits.VALUE_CHARACTERS)
    for act in acts or ():
        whole = f"{act.domain}{act.act}{act.slot}{act.value}"
        if len(whole) > limits.NAME_CHARACTERS or not whole.isascii() or not act.act.strip():
            check_name(act.act, "an act's name")
            check_text(act.domain, "an act's domain", limits.NAME_CHARACTERS)
            check_text(act.slot, "an act's slot", limits.NAME_CHARACTERS)
            check_text(act.value, "an act's value", limits.VALUE_CHARACTERS)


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
