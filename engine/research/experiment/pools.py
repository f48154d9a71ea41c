"""An experiment's files: a pool to train on, of which the first dialogs keep their labels, and dialogs to test on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from turnwise.engine.active_learning.ranking import text_of
from turnwise.engine.research.experiment.grid import Material
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import Findings, drop_labels, read_dialogs, read_placed
from turnwise.storage.formats.entity_tables import read_tables
from turnwise.storage.formats.registry import read_any_schema
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema
from turnwise.storage.scratch import scratch_folder


class Pool:
    """The dialogs to train on and to test on, with no test dialog among the first."""

    def __init__(
        self, files: Sequence[Path], on: Path, notes: list[str], *, schema: Path | None, tables: Path | None
    ) -> None:
        """`notes` is told what was left out."""
        self._names, self._found = ", ".join(map(str, files)), Findings(notes)
        self._declared = Ontology(
            Schema() if schema is None else read_any_schema(schema, notes),
            {} if tables is None else read_tables(tables, notes),
        )
        labeled = [dialog for dialog in read_dialogs(on) if dialog.has_labels]
        self.test = _distinct([dialog for dialog in labeled if dialog.split == "test"] or labeled, str(on))
        if not self.test:
            raise BadInput(f"{on} has no labels to score against.")

        read = _distinct([dialog for file in files for _, dialog in read_placed(file, self._found)], self._names)
        tested = set(map(text_of, self.test))
        self.dialogs = [each for each in read if each.split not in ("dev", "test") and text_of(each) not in tested]
        if not self.dialogs:
            raise BadInput(f"{self._names}: no dialog to train on. All are marked dev or test, or are also in {on}.")
        if left_out := len(read) - len(self.dialogs):
            notes.append(f"Left out {left_out:,} dialogs of the pool that are marked dev or test, or are also in {on}.")

    def material(self, labeled: int) -> Material:
        if labeled > len(self.dialogs):
            raise BadInput(
                f"The experiment asks for {labeled:,} labeled dialogs, and the pool has {len(self.dialogs):,}. "
                f"{Remedy.CHANGE_LABELED}"
            )
        kept, rest = self.dialogs[:labeled], [drop_labels(dialog) for dialog in self.dialogs[labeled:]]
        if bare := next((dialog for dialog in kept if not dialog.has_labels), None):
            raise BadInput(f"{self._names}: dialog {bare.id} is among the first {labeled:,}, and has no labels.")
        return Material(kept, rest, self.ontology([*kept, *rest]))

    def ontology(self, dialogs: Sequence[Dialog]) -> Ontology:
        """What a new project would know after importing these dialogs with the schema and the tables."""
        with scratch_folder() as folder, Project.create(folder) as project:
            with project.store.imports.batch(["experiment"]) as batch:
                for dialog in dialogs:
                    batch.add(replace(dialog, split="train"), f"dialog {dialog.id}")
                batch.finish(self._declared, list(self._found.implied.values()), self._found.bundled)
            return project.store.model_ontology()


def _distinct(dialogs: Sequence[Dialog], place: str) -> list[Dialog]:
    by_id: dict[str, Dialog] = {}
    for dialog in dialogs:
        if by_id.setdefault(dialog.id, dialog) != dialog:
            raise BadInput(f"{place}: two different dialogs have the id {dialog.id}.")
    return list(by_id.values())
