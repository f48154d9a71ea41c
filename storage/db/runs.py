"""Training runs, the figures measured along them, and the models that a deletion has retired."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from peewee import fn

from turnwise.storage.db.connection import Database, compact, now
from turnwise.storage.db.tables import GuessRow, JudgedRow, PointRow, RunRow
from turnwise.storage.errors import TurnwiseError

_IS_LOSS = fn.SUBSTR(PointRow.name, 1, 5) == "loss/"
_POINT = (PointRow.run, PointRow.name, PointRow.value, PointRow.step, PointRow.labeled, PointRow.dialogs, PointRow.time)


@dataclass(frozen=True)
class Run:
    """One training run, or one check of the labels."""

    id: int
    kind: str
    state: str  # "running", or the word that `Runs.finish` was given
    message: str
    progress: float
    details: Mapping[str, Any]
    started: str
    finished: str | None


@dataclass(frozen=True)
class MetricPoint:
    """One figure, measured at one step of a run."""

    run: int
    name: str
    value: float
    step: int
    labeled: int  # how many labeled dialogs there were to learn from
    dialogs: int  # how many dialogs the figure rests on
    time: str


@dataclass(frozen=True)
class TrainingChoices:
    """What people chose about periodic training, which a restart must not undo."""

    periodic: bool = True
    # The data's version and the labeled dialogs when the last run was cancelled. Both are 0 once another starts.
    cancelled_version: int = 0
    cancelled_labeled: int = 0


class Runs:
    """Records runs and their figures."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def training_choices(self) -> TrainingChoices:
        return TrainingChoices(**self._database.document("training", "choices") or {})

    def choose_training(self, **changes: Any) -> None:
        """Change these fields of the `TrainingChoices`."""
        with self._database.writing():
            self._database.put_document("training", "choices", asdict(replace(self.training_choices(), **changes)))

    def start(self, kind: str, *, message: str = "", details: Mapping[str, Any] | None = None) -> int:
        row = RunRow.insert(
            kind=kind, state="running", message=message, progress=0.0, details=compact(details or {}), started=now()
        )
        with self._database.writing():
            return self._database.insert(row)

    def update(
        self,
        run: int,
        *,
        progress: float | None = None,
        message: str | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        """Change what is given. `details`, which is any JSON, is merged into the run's own, key by key."""
        with self._database.writing():
            known = json.loads(self._database.value(RunRow.select(RunRow.details).where(RunRow.id == run)))
            given = {"progress": progress, "message": message, "details": compact({**known, **(details or {})})}
            changes = {name: value for name, value in given.items() if value is not None}
            self._database.change(RunRow.update(**changes).where(RunRow.id == run))

    def finish(
        self, run: int, state: str, *, message: str | None = None, details: Mapping[str, Any] | None = None
    ) -> None:
        with self._database.writing():
            self.update(run, message=message, details=details)
            self._database.change(RunRow.update(state=state, finished=now()).where(RunRow.id == run))

    def find(
        self,
        *,
        kind: str | None = None,
        state: str | None = None,
        limit: int | None = None,
        ids: Collection[int] | None = None,
    ) -> list[Run]:
        """Newest first."""
        query = RunRow.select().order_by(RunRow.id.desc()).limit(limit)
        if kind is not None:
            query = query.where(RunRow.kind == kind)
        if ids is not None:
            query = query.where(RunRow.id.in_(list(ids)))
        if state is not None:
            query = query.where(RunRow.state == state)
        return [
            Run(number, its_kind, its_state, message, progress, json.loads(details), started, finished)
            for number, its_kind, its_state, message, progress, details, started, finished in self._database.rows(query)
        ]

    def add_points(
        self, run: int, values: Mapping[str, float | None], *, step: int = 0, labeled: int = 0, dialogs: int = 0
    ) -> None:
        """Record figures by name. One that is None or not finite cannot be plotted, and is left out."""
        rows = [
            (run, name, float(value), step, labeled, dialogs, now())
            for name, value in values.items()
            if value is not None and math.isfinite(value)
        ]
        with self._database.writing():
            self._database.insert_all(_POINT, rows)

    def points(
        self, *, run: int | None = None, names: Collection[str] | None = None, limit: int | None = None
    ) -> list[MetricPoint]:
        """Oldest first. `limit` keeps the latest."""
        query = PointRow.select(*_POINT).order_by(PointRow.id.desc()).limit(limit)
        if run is not None:
            query = query.where(PointRow.run == run)
        if names is not None:
            query = query.where(PointRow.name.in_(list(names)))
        return [MetricPoint(*row) for row in reversed(self._database.rows(query))]

    def run_points(self, runs: Collection[int], names: Collection[str]) -> dict[tuple[int, str], MetricPoint]:
        """These figures of these runs, by run and name."""
        # The names are compared here, or SQLite may choose their index and read every run's.
        rows = self._database.rows(PointRow.select(*_POINT).where(PointRow.run.in_(list(runs)), ~_IS_LOSS))
        return {(point.run, point.name): point for point in (MetricPoint(*row) for row in rows) if point.name in names}

    def curve(self, name: str, *, most: int) -> list[MetricPoint]:
        """A figure against labels, in about `most` points: the first, and the latest in each stretch of labels."""
        row, database = PointRow, self._database
        named = row.select(row.labeled).where(row.name == name)
        with database.reading():
            least = database.value(named.order_by(row.labeled))
            if least is None:
                return []
            width = (database.value(named.order_by(row.labeled.desc())) - least) // most + 1
            latest = named.select(fn.MAX(row.id)).group_by((row.labeled - least + width - 1) / width)
            return [MetricPoint(*each) for each in database.rows(row.select(*_POINT).where(row.id.in_(latest)))]

    def losses(self, run: int, *, most: int) -> list[MetricPoint]:
        """A run's losses, each averaged down to about `most` points."""
        row, database = PointRow, self._database
        query = row.select(fn.MAX(row.step)).where(row.run == run, _IS_LOSS)
        with database.reading():
            width = (database.value(query) or 0) // most + 1
            query = query.select(row.run, row.name, fn.AVG(row.value), fn.MAX(row.step), *_POINT[4:])
            return [MetricPoint(*each) for each in database.rows(query.group_by(row.name, row.step / width))]


class Superseded(TurnwiseError):
    """Dialogs that a run had read were deleted, so it must keep nothing."""


@dataclass(frozen=True)
class Retired:
    """The models that learned from deleted dialogs. A process may still have one loaded, so its output is refused."""

    version: int = 0  # of the data, when a training dialog was last deleted
    models: frozenset[str] = frozenset()  # by checkpoint name

    def includes(self, model: str) -> bool:
        """`model` may be several names joined by "+"."""
        return not self.models.isdisjoint(model.split("+"))


def read_retired(database: Database) -> Retired:
    version, models = database.document("deletion", "retired") or (0, ())
    return Retired(version, frozenset(models))


def retire(database: Database, models: Collection[str]) -> None:
    """Record that training dialogs were deleted, and drop the output of models, which can be made again.

    The caller holds the write lock.
    """
    retired = sorted(read_retired(database).models.union(models))
    database.put_document("deletion", "retired", [database.count("data"), retired])
    for table in (GuessRow, JudgedRow):
        database.change(table.delete())
