"""Past runs, with what each scored and whether its models can be rolled back to."""

from contextlib import suppress
from dataclasses import dataclass

from turnwise.engine.jobs import rollback
from turnwise.engine.jobs.checkpoints import Checkpoints, Serving
from turnwise.engine.jobs.lineups import Lineup
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.runs import Point, Run

KINDS = ("sdm", "vls", rollback.KIND)
# SDM runs after every few saves, and would crowd the other runs off the list.
LATEST_REFITS = 3


@dataclass(frozen=True)
class PastRun:
    run: Run
    lineup: Lineup | None  # the models that it left serving, while they are kept
    labeled: int | None  # the training dialogs that it had to learn from
    edits_saved: Point | None  # of the proposals that annotators got after it


def past_runs(project: Project, *, latest: int) -> list[PastRun]:
    """Newest first: every run whose models are kept, and up to `latest` others of each kind that have ended."""
    store, checkpoints, serving = project.store, Checkpoints(project.checkpoints), Serving()
    with suppress(TurnwiseError):
        serving = checkpoints.serving()
    lineups = {lineup.run: lineup for lineup in serving.lineups}
    runs = {run.id: run for run in store.runs(ids=list(lineups))}
    for kind in KINDS:
        limit = min(latest, LATEST_REFITS) if kind == "sdm" else latest
        runs |= {run.id: run for run in store.runs(kind=kind, limit=limit) if run.finished}
    points = store.run_points(list(runs), ("edits_saved/best", "edits_saved/sdm"))
    past = []
    for number in sorted(runs.keys() | lineups.keys(), reverse=True):
        score = points.get((number, "edits_saved/best")) or points.get((number, "edits_saved/sdm"))
        lineup, labeled = lineups.get(number), score.labeled if score else None
        if lineup and lineup.sdm and labeled is None:
            with suppress(TurnwiseError):
                labeled = checkpoints.manifest(lineup.sdm).labeled
        # Checkpoints that were copied in, or outlived their database, have no run on record.
        run = runs.get(number) or Run(number, "sdm", "done", "", 1.0, {}, "", None)
        past.append(PastRun(run, lineup, labeled, score))
    return past
