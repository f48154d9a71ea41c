"""The part of the upgrade from release 0.2 that SQL cannot do: its unknown keys "intents" and "labels" become labels.

Each such dialog gets one new revision, with its current labels and those. Earlier revisions stay as they are. Keys of
another shape, or past a limit, stay unknown.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from turnwise.storage.content import digest_and_body
from turnwise.storage.db.connection import Database, checksum
from turnwise.storage.db.dialogs import Dialogs
from turnwise.storage.db.layer_policy import note_used
from turnwise.storage.db.revisions import Revisions
from turnwise.storage.errors import BadInput
from turnwise.storage.layers import INTENTS, LABELS, LabelLayer, check_dialog
from turnwise.storage.records import Dialog

_CANDIDATES = """SELECT id FROM dialog JOIN content ON content.dialog = id
    WHERE batch IN (SELECT id FROM batch WHERE complete) AND (instr(body, '"intents":') OR instr(body, '"labels":'))
    ORDER BY head, id"""


def promote_unknown_keys(database: Database, dialogs: Dialogs, revisions: Revisions) -> None:
    """Do it all in one transaction, if the migration has asked for it."""
    if database.document("upgrade", "unknown keys") is None:
        return
    with database.writing():
        # Another process may have done it while this one waited for the lock.
        if database.document("upgrade", "unknown keys") is None:
            return
        for page in dialogs.pages([number for (number,) in database.execute(_CANDIDATES)]):
            pairs = zip(page, (stored.dialog for stored in dialogs.load(page)), strict=True)
            changed = {number: new for number, old in pairs if (new := _promoted(old)) != old}
            try:
                _store(database, revisions, changed)
            except BadInput:
                for number, dialog in changed.items():
                    with suppress(BadInput):
                        _store(database, revisions, {number: dialog})
        database.execute("DELETE FROM document WHERE kind = 'upgrade'")


def _promoted(dialog: Dialog) -> Dialog:
    turns = tuple(replace(turn, **_taken(INTENTS, turn.extra)) for turn in dialog.turns)
    return replace(dialog, turns=turns, **_taken(LABELS, dialog.extra))


def _taken(layer: LabelLayer[Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that change when the layer's key, if it has the layer's shape, leaves the unknown ones."""
    if not layer.claims(extra.get(layer.name)):
        return {}
    rest = {key: value for key, value in extra.items() if key != layer.name}
    return {layer.name: layer.from_json(extra[layer.name]), "extra": rest}


def _store(database: Database, revisions: Revisions, changed: Mapping[int, Dialog]) -> None:
    """Store all the dialogs or, if one passes a limit, none."""
    with database.writing():
        for number, dialog in changed.items():
            check_dialog(dialog)
            _, body = digest_and_body(dialog)
            database.execute(
                "UPDATE content SET body = ?, checksum = ? WHERE dialog = ?", (body, checksum(body), number)
            )
            note_used(database, (layer.name for layer in (INTENTS, LABELS) if layer.is_used(dialog)))
        if changed:
            revisions.append_many({number: dialog.labeling for number, dialog in changed.items()}, "upgrade", "", None)
