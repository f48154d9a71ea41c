"""Getting dialogs into a project and out of it: imports, exports and the demo. For admins only."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from turnwise.engine.serving.registry import BEST
from turnwise.storage import exporting, importing
from turnwise.storage.errors import BadInput
from turnwise.storage.exporting import ExportReport
from turnwise.storage.formats import Findings
from turnwise.storage.formats.logs.layout import Layout
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.importing import ImportReport
from turnwise.storage.project import Project
from turnwise.storage.records import Split
from turnwise.storage.schema import Ontology
from turnwise.studio.services.access import Actor

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class ExportRequest:
    """What an export should hold. With `proposals`, turns that lack a label get those that reach `min_confidence`."""

    format: str = "jsonl"
    proposals: bool = False
    min_confidence: float | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if not self.proposals and (self.min_confidence is not None or self.model is not None):
            raise BadInput("a least confidence and a model only go with proposals.")
        exporting.check_request(self.format, proposals=self.proposals, min_confidence=self.min_confidence or 0.0)


def import_files(
    actor: Actor,
    project: Project | Path | str,
    files: Iterable[Path | str],
    *,
    labeled: int | None = None,
    split: Split | None = None,
    schema: Path | str | None = None,
    tables: Path | str | None = None,
    suggestions: str | None = None,
    layout: Layout | None = None,
    progress: Progress | None = None,
    found: Findings | None = None,
) -> ImportReport:
    """Add dialogs, a schema and entity tables, all or none. A folder that is no project yet becomes one.

    `found` keeps what the readers saw, even after a refusal.
    """
    actor.require_admin()
    return importing.import_files(
        project,
        files,
        labeled=labeled,
        split=split,
        schema=schema,
        tables=tables,
        suggestions=suggestions,
        layout=layout,
        listener=progress,
        found=found,
    )


def export(
    actor: Actor,
    project: Project,
    output: Path | str | IO[str],
    request: ExportRequest,
    *,
    progress: Progress | None = None,
) -> ExportReport:
    """Write the dialogs with their labels to an open stream, or to a file that appears whole or not at all."""
    actor.require_admin()
    total, done = max(project.store.dialogs.totals().dialogs, 1), count(1)
    advance = (lambda: progress("Exporting", min(next(done) / total, 1.0))) if progress else None
    if not request.proposals:
        return exporting.export(project, request.format, output, progress=advance)

    # Only an export with proposals loads the models' code.
    from turnwise.studio.services.predictions import load_proposer

    # The file is opened first, so that a path which cannot be written costs no model's loading.
    destination = exporting.whole_file(Path(output)) if isinstance(output, Path | str) else nullcontext(output)
    with destination as stream, project.store.snapshot():
        proposer = load_proposer(actor, project, request.model or BEST)
        return exporting.export(
            project,
            request.format,
            stream,
            progress=advance,
            propose=lambda dialogs: (each.followed for each in proposer.propose(dialogs, stored=True)),
            min_confidence=request.min_confidence or 0.0,
        )


def schema_and_order(actor: Actor, project: Project) -> tuple[Ontology, str]:
    """The schema and tables as the models see them, and the queue's order: what a simulation starts from."""
    actor.require_admin()
    return project.store.model_ontology(), project.store.queue.order()


def open_demo(actor: Actor) -> Project:
    """Open the demo, an ordinary project in the user's data folder. Only the first call creates it."""
    actor.require_admin()

    from platformdirs import user_data_path

    from turnwise.assets.demo.corpus import demo_dialogs
    from turnwise.assets.demo.domain import SCHEMA, TABLES

    home = os.environ.get("TURNWISE_HOME") or user_data_path("turnwise", appauthor=False)
    folder = Path(home).expanduser() / "demo"
    if not Project.exists(folder):
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch) / "demo.jsonl"
            corpus.write_text("\n".join(map(dialog_to_line, demo_dialogs())), encoding="utf-8")
            importing.import_files(folder, [corpus], schema=SCHEMA, tables=TABLES)
    return Project.open(folder)
