"""The figures of the Metrics tab: what proposals save, how the work is going, and where proposals go wrong."""

import threading
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

from turnwise.engine.evaluation import error_analysis
from turnwise.engine.evaluation.labels import Bin, Edits, dialog_edits, reliability, turn_claims
from turnwise.engine.runtime.test_scoring import MOST_SCORED, is_current
from turnwise.engine.serving.checkpoints import Checkpoints, Serving
from turnwise.storage.db.dialogs import Totals
from turnwise.storage.db.metrics import Evaluation, SaveEvent
from turnwise.storage.db.revisions import Revision
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.layers import LABELS
from turnwise.storage.people import fold, same_person
from turnwise.storage.project import Project
from turnwise.storage.records import Intent, Labeling, LabelName, Slot, Subject, count_with_labels
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.engine.runtime.model_runtime import ModelRuntime
    from turnwise.engine.runtime.status import EngineStatus

HOUR = 3600.0
# "Accepted unchanged" and a pace rest on this many of the latest dialogs, so that they follow improvements.
ACCEPTANCE_WINDOW = 20
PACE_WINDOW = 50
SAVES_PLOTTED = 300
POINTS_A_LINE = 40


@dataclass(frozen=True)
class Acceptance:
    """The share of edits that annotators did not have to make, over some dialogs."""

    share: float | None
    dialogs: int


def edits_made(saves: Sequence[Revision]) -> list[Edits]:
    """What was changed in each dialog labeled from proposals. A later fix starts from labels, so it is left out."""
    edits = []
    for save in saves:
        proposals = [proposal for proposal in save.proposals if proposal]
        is_whole = save.is_first and len(proposals) == len(save.turns)
        on_turns = dialog_edits(Labeling(save.turns), proposals) if is_whole else Edits()
        # Only a dialog label that had no value is proposed.
        proposed = proposals[-1].labels if proposals else {}
        wrong = LABELS.edits(proposed, {name: value for name, value in save.checked_labels.items() if name in proposed})
        if is_whole or proposed:
            edits.append(on_turns + Edits(wrong_labels=wrong, labels=len(proposed)))
    return edits


def accepted_unchanged(edits: Sequence[Edits]) -> Acceptance:
    """Edits saved, but against what was saved in the page: someone who accepts everything unread scores 100%.

    Here a dialog label counts too, as one edit.
    """
    recent = edits[-ACCEPTANCE_WINDOW:]
    total = sum(recent, Edits())
    blank = total.blank_total + total.labels
    return Acceptance(1 - total.cost / blank if blank else None, len(recent))


def acceptance_curve(edits: Sequence[Edits], *, most: int) -> dict[int, Acceptance]:
    """The figure as it stood after each of at most `most` of the dialogs, counted from 1, the latest included."""
    ends = reversed(range(len(edits), 0, -(len(edits) // most + 1)))
    return {end: accepted for end in ends if (accepted := accepted_unchanged(edits[:end])).share is not None}


@dataclass(frozen=True)
class Pace:
    """How much one annotator, or the whole team, has labeled, and how quickly."""

    labeled: int  # whole labelings, first or second
    corrections: int  # every other save
    last_hour: int
    seconds_a_dialog: float | None
    timed: int  # the dialogs that `seconds_a_dialog` rests on
    seconds: float  # of all saves together
    last_save: float | None  # since the epoch


@dataclass
class _Tally:
    times: list[float] = field(default_factory=list)  # of whole labelings
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=PACE_WINDOW))
    corrections: int = 0
    seconds: float = 0.0
    last_save: float | None = None

    def add(self, save: SaveEvent) -> None:
        self.seconds += save.seconds or 0.0
        # The times stay in order even if the clock was set back.
        self.last_save = max(save.time, self.last_save or 0.0)
        if not save.completes:
            self.corrections += 1
            return
        self.times.append(self.last_save)
        if save.seconds:
            self.recent.append(save.seconds)

    def pace(self, now: float) -> Pace:
        labeled, mean = len(self.times), fmean(self.recent) if self.recent else None
        last_hour = labeled - bisect_right(self.times, now - HOUR)
        return Pace(labeled, self.corrections, last_hour, mean, len(self.recent), self.seconds, self.last_save)


class PaceCounter:
    """Keeps running totals of each person's saves, so that a refresh reads only the saves that are new."""

    def __init__(self) -> None:
        self._team = _Tally()
        self._people: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._spellings: dict[str, str] = {}
        self.last_revision = 0

    def add(self, saves: Iterable[SaveEvent]) -> None:
        for save in saves:
            self._team.add(save)
            self._people[self._spellings.setdefault(fold(save.author), save.author)].add(save)
            self.last_revision = save.revision

    def team(self, now: float) -> Pace:
        return self._team.pace(now)

    def people(self, now: float) -> dict[str, Pace]:
        """Each person's pace, in order of name, so that the list is not read as a ranking."""
        return {name: self._people[name].pace(now) for name in sorted(self._people, key=str.casefold)}

    def progress(self, most: int) -> list[tuple[float, int]]:
        """When the labelings reached each of at most `most` totals, the latest included."""
        times = self._team.times
        return [(times[total - 1], total) for total in range(len(times), 0, -(len(times) // most + 1))][::-1]


@dataclass(frozen=True)
class Validation:
    """How one run's models did on the validation dialogs: dev ones and, while those are few, held-out training ones."""

    run: int = 0
    dialogs: int = 0
    accuracies: Sequence[error_analysis.Accuracy] = ()
    confusions: Sequence[error_analysis.Confusion] = ()
    turn_bins: Sequence[Bin] = ()
    value_bins: Sequence[Bin] = ()
    class_bins: Sequence[Bin] = ()  # of intents and dialog labels
    withheld: int = 0  # dialogs left out of `confusions`, because the viewer may still have to label them


@dataclass(frozen=True)
class Metrics:
    """All the figures at one moment."""

    totals: Totals
    awaiting_second: int  # second labelings that are still to do
    overlap: float  # the share of the unlabeled dialogs that will need one too
    team: Pace
    people: Mapping[str, Pace]
    working: int  # people who labeled in the last hour
    progress: Sequence[tuple[float, int]]
    accepted: Acceptance
    accepted_curve: Mapping[int, Acceptance]  # by the number of dialogs labeled from proposals
    evaluations: Sequence[Evaluation]  # on the test split, oldest first
    evaluation: Evaluation | None  # the latest, while the test split has labels
    is_current: bool  # whether that is of the models in use and of the labels as they stand
    test_dialogs: int  # test dialogs with labels, counted up to one more than are scored
    validation: Validation

    @property
    def command(self) -> str:
        """The command that reproduces `evaluation`."""
        return "turnwise evaluate --no-responses" + (
            f" --last {MOST_SCORED}" if self.test_dialogs > MOST_SCORED else ""
        )

    @property
    def seconds_of_work(self) -> float | None:
        """The labeling that is left, at the latest pace."""
        pace = self.team.seconds_a_dialog
        return None if pace is None else pace * (self.totals.unlabeled * (1 + self.overlap) + self.awaiting_second)


class MetricsService:
    """Reads the figures once for all viewers, and each part only when it has changed. Open to every role.

    Thread-safe. Figures may be up to `cache_seconds` old.
    """

    def __init__(self, project: Project, *, cache_seconds: float = 0.0) -> None:
        self._project, self._store, self._cache_seconds = project, project.store, cache_seconds
        self._lock = threading.Lock()
        self._cached: Metrics | None = None
        self._due = 0.0
        self._paces = PaceCounter()
        self._edits: deque[Edits] = deque(maxlen=SAVES_PLOTTED)
        self._edits_until, self._history = 0, (0, 0)
        self._validated: tuple[object, Validation] | None = None

    def read(self, actor: Actor) -> Metrics:
        """The figures. An annotator gets only their own pace, and no label of a dialog that they may label again."""
        with self._lock:
            if self._cached is None or time.monotonic() >= self._due:
                self._cached = self._read()
                self._due = time.monotonic() + self._cache_seconds
            metrics = self._cached
        if actor.is_admin:
            return metrics
        own = {name: pace for name, pace in metrics.people.items() if same_person(name, actor.name)}
        return replace(metrics, people=own, validation=self._visible(metrics.validation, actor))

    def training(self, actor: Actor, runtime: "ModelRuntime") -> "EngineStatus":
        """What is training, and what has failed."""
        return runtime.status()

    def _visible(self, validation: Validation, actor: Actor) -> Validation:
        cases = [case for confusion in validation.confusions for case in confusion.cases]
        if not (hidden := self._store.overlap.hidden_among({case.dialog.id for case in cases}, actor.name)):
            return validation
        # A confusion names the label, so the confusions are grouped anew from the dialogs that remain.
        confusions = error_analysis.confusions(case for case in cases if case.dialog.id not in hidden)
        return replace(validation, confusions=confusions, withheld=len(hidden))

    def _read(self) -> Metrics:
        store, serving, now = self._store, Serving(), time.time()
        # The Train tab says what is wrong with a damaged file.
        with suppress(TurnwiseError):
            serving = Checkpoints.of(self._project).serving()
        self._catch_up()
        evaluations, test_dialogs = store.metrics.evaluations(), store.metrics.test_label_count(limit=MOST_SCORED + 1)
        latest = evaluations[-1] if evaluations and test_dialogs else None
        people, edits = self._paces.people(now), tuple(self._edits)
        return Metrics(
            totals=store.dialogs.totals(),
            awaiting_second=store.overlap.count_awaiting_second(),
            overlap=store.overlap.settings().twice,
            team=self._paces.team(now),
            people=people,
            working=sum(pace.last_hour > 0 for pace in people.values()),
            progress=self._paces.progress(POINTS_A_LINE),
            accepted=accepted_unchanged(edits),
            accepted_curve=acceptance_curve(edits, most=POINTS_A_LINE),
            evaluations=evaluations,
            evaluation=latest,
            is_current=latest is not None and is_current(latest, serving, store),
            test_dialogs=test_dialogs,
            validation=self._validation(serving),
        )

    def _catch_up(self) -> None:
        store = self._store
        # A deletion, a restored backup or a rename changes what was already counted.
        if (history := (store.epoch(), store.schema.edited_at())) != self._history:
            self._paces, self._edits_until, self._history = PaceCounter(), 0, history
            self._edits.clear()
        self._paces.add(store.metrics.save_events(after=self._paces.last_revision))
        if saves := store.revisions.saves(after=self._edits_until, limit=SAVES_PLOTTED):
            self._edits.extend(edits_made([self._from_blank(save) for save in saves]))
            self._edits_until = saves[-1].number

    def _from_blank(self, save: Revision) -> Revision:
        """The save with no parent, if that labeled no turn, as a bulk accept does not."""
        if save.parent and all(save.proposals):
            history = self._store.revisions.history(save.dialog_id)
            if not any(count_with_labels(other.turns) for other in history if other.number == save.parent):
                return replace(save, parent=0)
        return save

    def _validation(self, serving: Serving) -> Validation:
        store = self._store
        for run in _runs_describing(serving):
            if dialogs := store.metrics.validation_dialogs(run):
                key = (run, dialogs, self._history)
                if self._validated is None or self._validated[0] != key:
                    self._validated = key, self._validate(run)
                return self._validated[1]
        return Validation()

    def _validate(self, run: int) -> Validation:
        validated = self._store.metrics.validation(run)
        dialogs, proposals = [dialog for dialog, _ in validated], [proposed for _, proposed in validated]
        cases = [case for pair in zip(dialogs, proposals, strict=True) for case in error_analysis.cases(*pair)]

        def claims(kind: type[Subject]) -> list[tuple[float, bool]]:
            own = (case for case in cases if isinstance(case.subject, kind))
            return [(case.confidence, case.is_right) for case in own if case.confidence is not None]

        return Validation(
            run,
            len(dialogs),
            error_analysis.accuracies(cases),
            error_analysis.confusions(cases),
            turn_bins=reliability(turn_claims(dialogs, proposals)),
            value_bins=reliability(claims(Slot)),
            class_bins=reliability(claims(Intent) + claims(LabelName)),
        )


def _runs_describing(serving: Serving) -> list[int]:
    """The runs with the sources in use, newest first. A refit is served before it is measured, so older runs count."""
    model_sets = (serving.model_set,) if serving.pinned else serving.model_sets
    return [model_set.run for model_set in reversed(model_sets) if model_set.sources == serving.sources]
