"""q_φ's hypotheses, kept by model and dialog so that no dialog is decoded twice. They can always be made again."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from peewee import chunked

from turnwise.storage.db.connection import PAGE, Database
from turnwise.storage.db.label_codec import compact
from turnwise.storage.db.ontology import read_names
from turnwise.storage.db.retired_models import read_retired
from turnwise.storage.db.tables import DialogRow, GuessRow
from turnwise.storage.records import ActKey, Slot, TurnHypotheses
from turnwise.storage.translation import translate_hypotheses


class Hypotheses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, model_id: str, guesses: Mapping[str, Sequence[TurnHypotheses]]) -> None:
        for page in chunked(guesses.items(), PAGE):
            bodies = {name: compact([_write(guess) for guess in turns]) for name, turns in page}
            query = DialogRow.select(DialogRow.name, DialogRow.id, DialogRow.head).where(DialogRow.name.in_([*bodies]))
            with self._database.writing():
                if read_retired(self._database).includes(model_id):
                    return
                for name, number, head in self._database.rows(query):
                    row = GuessRow.replace(model=model_id, dialog=number, before_labels=not head, body=bodies[name])
                    self._database.insert(row)

    def get(
        self, model_id: str, ids: Iterable[str] | None = None, *, before_labels: bool = False
    ) -> dict[str, list[TurnHypotheses]]:
        """The stored hypotheses for those of `ids` that have any, or for all, in today's names.

        `before_labels` keeps those stored while the dialog had no labels, which the model cannot have learned.
        """
        query = GuessRow.select(DialogRow.name, GuessRow.body).join(DialogRow, on=DialogRow.id == GuessRow.dialog)
        query = query.where(GuessRow.model == model_id)
        if before_labels:
            query = query.where(GuessRow.before_labels)
        pages = [query] if ids is None else [query.where(DialogRow.name.in_(page)) for page in chunked(ids, PAGE)]
        rows = (row for page in pages for row in self._database.rows(page))
        found = {name: [_read(guess) for guess in json.loads(body)] for name, body in rows}
        if found and (kept := read_names(self._database).kept):
            return {name: [translate_hypotheses(guess, kept) for guess in turns] for name, turns in found.items()}
        return found

    def drop(self, *, keep: Collection[str] = ()) -> None:
        """Forget the hypotheses of every model but those in `keep`."""
        models = [keep] if isinstance(keep, str) else list(keep)
        with self._database.writing():
            self._database.change(GuessRow.delete().where(GuessRow.model.not_in(models)))


def _write(guess: TurnHypotheses) -> dict[str, Any]:
    return {
        "changes": list(guess.changes.items()),
        "acts": guess.acts,
        "slot_odds": [(slot, float(p)) for slot, p in guess.slot_odds.items()],
        "value_odds": [
            (slot, {value: float(p) for value, p in odds.items()}) for slot, odds in guess.value_odds.items()
        ],
        "act_odds": [(act, float(p)) for act, p in guess.act_odds.items()],
    }


def _read(stored: dict[str, Any]) -> TurnHypotheses:
    return TurnHypotheses(
        changes={Slot(*slot): value for slot, value in stored["changes"]},
        acts=tuple(ActKey(*act) for act in stored["acts"]),
        slot_odds={Slot(*slot): p for slot, p in stored["slot_odds"]},
        value_odds={Slot(*slot): odds for slot, odds in stored["value_odds"]},
        act_odds={ActKey(*act): p for act, p in stored["act_odds"]},
    )
