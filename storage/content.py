"""What never changes about a dialog: its text, as stored, hashed and searched, and its split."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from turnwise.storage import jsontext
from turnwise.storage.records import Act, Dialog, Origin, Reading, Split, Turn
from turnwise.storage.vocabulary import Labels


def digest(turns: Sequence[Turn]) -> str:
    """A hash of the words alone. It is stored, and stands in for missing ids, so it must never change."""
    return hashlib.sha256(json.dumps([(turn.user, turn.system) for turn in turns]).encode()).hexdigest()[:32]


def split_of(dialog: Dialog) -> Split:
    """The dialog's own split, or else one from a hash of its id: 80% train, 10% dev, 10% test."""
    if dialog.origin == "chat":
        return "train"
    if dialog.split:
        return dialog.split
    tenth = int.from_bytes(hashlib.sha256(dialog.id.encode()).digest()[:8]) % 10
    return "train" if tenth < 8 else "dev" if tenth == 8 else "test"


def folded(dialog: Dialog) -> str:
    return "\n".join([dialog.id, *(f"{turn.user}\n{turn.system}" for turn in dialog.turns)]).casefold()


def write_body(dialog: Dialog) -> str:
    turns = []
    for turn in dialog.turns:
        stored: dict[str, Any] = {"user": turn.user, "system": turn.system}
        if turn.nbest is not None:
            stored["nbest"] = [(reading.score, [astuple(act) for act in reading.acts]) for reading in turn.nbest]
        if turn.extra:
            stored["extra"] = dict(turn.extra)
        turns.append(stored)
    meta = None if dialog.meta is None else dict(dialog.meta)
    return jsontext.dumps({"turns": turns, "meta": meta, "extra": dict(dialog.extra)})


def read_body(name: str, split: Split, origin: Origin, body: str, labels: Sequence[Labels] | None) -> Dialog:
    stored = jsontext.loads(body)
    turns = tuple(
        Turn(turn["user"], turn["system"], label.state, label.acts, _nbest(turn), label.stamp, turn.get("extra", {}))
        for turn, label in zip(stored["turns"], labels or [Labels()] * len(stored["turns"]), strict=True)
    )
    return Dialog(name, turns, split, origin, stored["meta"], stored["extra"])


def _nbest(turn: dict[str, Any]) -> tuple[Reading, ...] | None:
    if "nbest" not in turn:
        return None
    return tuple(Reading(score, tuple(Act(*act) for act in acts)) for score, acts in turn["nbest"])
