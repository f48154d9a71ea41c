"""Labeled files, divided for a simulation into what the queue may offer and what is scored."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from turnwise.engine.active_learning.ranking import text_of
from turnwise.engine.research.simulation.annotator import Corpus
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Turn
from turnwise.storage.schema import Ontology, Schema
from turnwise.storage.scratch import scratch_folder

# Where nothing is set aside for scoring, one dialog in this many is.
SCORED_EVERY = 5
MOST_SCORED = 150
# Fewer test dialogs than this are topped up.
FEW_SCORED = 20


def load_corpus(
    files: Sequence[Path],
    notes: list[str],
    *,
    on: Path | None = None,
    schema: Path | None = None,
    tables: Path | None = None,
    base: Ontology | None = None,
) -> Corpus:
    """`base` is what a project already knows. `notes` is told what was left out."""
    read = [dialog for file in files for dialog in read_dialogs(file)]
    names = ", ".join(map(str, files))
    dialogs = _labeled(read)
    if not dialogs:
        raise BadInput(f"{names}: no dialog has labels, and a simulation plays its annotator from them.")
    if unlabeled := sum(not dialog.has_labels for dialog in read):
        notes.append(f"Left out {unlabeled:,} of {len(read):,} dialogs, which have no labels.")
    marked = [dialog for dialog in dialogs if dialog.split == "test"]
    if len(marked) == len(dialogs):
        marked = []
    dialogs = [dialog for dialog in dialogs if not marked or dialog.split != "test"]
    if on is None:
        rng, fifth = random.Random(0), max((len(dialogs) + len(marked)) // SCORED_EVERY, 1)
        wanted = min(fifth, FEW_SCORED) - len(marked) if marked else min(fifth, MOST_SCORED)
        scored = rng.sample(marked, min(len(marked), MOST_SCORED)) + rng.sample(dialogs, max(wanted, 0))
    elif not (scored := _labeled(list(read_dialogs(on)))):
        raise BadInput(f"{on} has no labels to score against.")
    texts = set(map(text_of, scored))
    pool = [dialog for dialog in dialogs if text_of(dialog) not in texts]
    if not pool:
        raise BadInput(f"{names}: too few labeled dialogs. None is left to label beside those that are scored.")
    if on is not None and len(pool) < len(dialogs):
        notes.append(f"Left out {len(dialogs) - len(pool):,} dialogs whose text is also in {on}.")
    if len(scored) < FEW_SCORED:
        notes.append(f"The curves are rough: the number of dialogs scored is only {len(scored)}.")
    return Corpus(tuple(pool), tuple(scored), *_ontologies(files, schema, tables, base or Ontology()))


def _ontologies(
    files: Sequence[Path], schema: Path | None, tables: Path | None, base: Ontology
) -> tuple[Ontology, Schema]:
    """What a project knows after importing the files: first without their labels, and then with them."""
    with scratch_folder() as folder, Project.create(folder) as project:
        with project.store.imports.batch(["project"]) as batch:
            batch.finish(base)
        import_files(project, files, labeled=0, split="train", schema=schema, tables=tables)
        declared = project.store.model_ontology()
        import_files(project, files, split="train")
        return declared, project.store.model_ontology().schema


def _labeled(dialogs: Sequence[Dialog]) -> list[Dialog]:
    """The labeled dialogs, each once. Their other annotations are dropped, or every process would copy them."""
    return list({dialog.id: _bare(dialog) for dialog in dialogs if dialog.has_labels}.values())


def _bare(dialog: Dialog) -> Dialog:
    turns = tuple(Turn(turn.user, turn.system, turn.state, turn.acts, turn.nbest) for turn in dialog.turns)
    return replace(dialog, turns=turns, meta=None, extra={})
