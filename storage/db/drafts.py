"""Annotators' unsaved edits. A draft is never a label: only its author reads it, and it is deleted with its dialog."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from turnwise.storage.db.connection import Database
from turnwise.storage.people import fold

_VISIBLE = "dialog.batch IN (SELECT id FROM batch WHERE complete)"


@dataclass(frozen=True)
class Draft:
    dialog_id: str
    name: str  # each opening of a dialog has its own, so that two browser tabs never overwrite each other
    time: float
    body: dict[str, Any] | None  # the editor's own document; None discards the draft


class Drafts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, annotator: str, drafts: Iterable[Draft]) -> None:
        """Keep or discard each. A body that is older than the one kept, or whose dialog is gone, is ignored."""
        database = self._database
        with database.writing():
            for draft in drafts:
                key = (fold(annotator), draft.name, math.inf if draft.body is None else draft.time)
                database.execute("DELETE FROM draft WHERE annotator = ? AND name = ? AND time <= ?", key)
                if draft.body is not None:
                    database.execute(
                        f"""INSERT OR IGNORE INTO draft (annotator, name, time, body, dialog)
                        SELECT ?, ?, ?, ?, id FROM dialog WHERE name = ? AND {_VISIBLE}""",
                        (*key, json.dumps(draft.body), draft.dialog_id),
                    )

    def of_annotator(self, annotator: str, dialog_id: str) -> list[Draft]:
        rows = self._draft_rows("draft.name, time, body", annotator, "AND dialog.name = ?", dialog_id)
        return [Draft(dialog_id, name, time, json.loads(body)) for name, time, body in rows]

    def names(self, annotator: str) -> list[str]:
        """Of all this person's drafts, oldest first."""
        return [name for (name,) in self._draft_rows("draft.name", annotator)]

    def _draft_rows(self, columns: str, annotator: str, condition: str = "", *values: str) -> list[Any]:
        return self._database.execute(
            f"""SELECT {columns} FROM draft CROSS JOIN dialog ON id = draft.dialog
            WHERE annotator = ? {condition} AND {_VISIBLE} ORDER BY time""",
            (fold(annotator), *values),
        )
