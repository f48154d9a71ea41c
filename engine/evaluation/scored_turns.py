"""Which turns a tracker is scored on.

A call's opening turns, before anyone has mentioned a slot, are right for every tracker. DSTC2 leaves them out, in
what it calls schedule 2, and so do we for spoken dialogs.
"""

from collections.abc import Collection, Iterator, Sequence

from turnwise.storage.records import Dialog


def is_spoken(dialog: Dialog) -> bool:
    """Empty lists alone do not make it so: a logger may write them for typed chats."""
    return any(turn.nbest for turn in dialog.turns)


def scheduled(dialogs: Sequence[Dialog]) -> list[list[bool]]:
    """Whether each turn counts. The slots that matter are those that any of these dialogs' states hold."""
    names = {slot.name for dialog in dialogs for turn in dialog.turns for slot in turn.state or ()}
    return [list(_counted(dialog, names)) for dialog in dialogs]


def _counted(dialog: Dialog, names: Collection[str]) -> Iterator[bool]:
    mentioned = not is_spoken(dialog)
    for turn in dialog.turns:
        if turn.nbest is None:
            mentioned = mentioned or bool(turn.state)
        else:
            mentioned = mentioned or any(act.slot in names and act.value for each in turn.nbest for act in each.acts)
        yield mentioned and turn.state is not None
        mentioned = mentioned or any(act.slot in names for act in turn.acts or ())
