"""Which dialogs train the models, and which validate them.

Test dialogs are never read, and dev dialogs only validate. The holdout set is a fixed share of the training dialogs
that never reaches a source, not even as text. A source is overconfident on what it has seen, so the tracker learns the
sources' weights there.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from turnwise.engine.serving.checkpoints import Manifest
from turnwise.storage.errors import NotReady, Remedy
from turnwise.storage.layers import ACTS, STATE
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

# Released checkpoints rely on these two: changing either would validate a model on dialogs that it trained on.
HOLDOUT_SHARE = 0.15
HASH_KEY = b"held"

# Below this many labeled dev dialogs, the holdout set validates beside them.
ENOUGH_DEV = 30
# These bound the cost of validation, and of decoding the holdout set, in a project of any size.
MOST_VALIDATED = 100
MOST_HOLDOUT = 150
# An accept in bulk may label a whole project. Models learn from a random sample of those dialogs.
MOST_IN_BULK = 2_000
# The page asks every few seconds whether there are replies, so the search cannot read a whole project.
SEARCHED_FOR_REPLIES = 500


def rank(dialog: Dialog) -> float:
    """A place in [0, 1) that depends on the id alone, and not on the hash that chose the split."""
    digest = hashlib.blake2b(dialog.id.encode(errors="surrogatepass"), key=HASH_KEY, digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def is_holdout(dialog: Dialog) -> bool:
    # A dialog from the chat tester may never validate, and the holdout set can stand in for dev.
    return dialog.origin != "chat" and rank(dialog) < HOLDOUT_SHARE


@dataclass(frozen=True)
class Snapshot:
    """The labels at one moment, without those of removed names."""

    version: int
    saves: int
    ontology: Ontology
    train: tuple[Dialog, ...]  # those with some labels, the holdout set included, and then those with only bulk labels
    dev: tuple[Dialog, ...]

    @classmethod
    def take(cls, project: Project) -> "Snapshot":
        store = project.store
        with store.snapshot():
            ontology = store.model_ontology()
            train, in_bulk, dev = (
                tuple(map(ontology.names.kept.dialog, dialogs))
                for dialogs in (
                    store.dialogs.iterate(splits=("train",), checked=True),
                    store.dialogs.iterate(
                        splits=("train",), has_labels=True, checked=False, limit=MOST_IN_BULK, newest_first=True
                    ),
                    store.dialogs.iterate(splits=("dev",), checked=True),
                )
            )
            return cls(store.version(), store.revisions.save_count(), ontology, train + in_bulk, dev)

    def for_sources(self) -> list[Dialog]:
        """The labeled dialogs that a source trains on. It borrows the holdout set only if there is nothing else."""
        checked = [dialog for dialog in self.train if dialog.has_checked_labels] or list(self.train)
        return [dialog for dialog in checked if not is_holdout(dialog)] or checked

    def holdout(self, trained_on: Collection[str] = ()) -> list[Dialog]:
        """The labeled holdout set, less what a source once borrowed, in an order that new labels barely disturb."""
        share = (dialog for dialog in self.train if is_holdout(dialog) and dialog.id not in trained_on)
        return sorted((dialog for dialog in share if dialog.has_checked_labels), key=rank)[:MOST_HOLDOUT]

    def validation(self, trained_on: Collection[str] = ()) -> list[Dialog]:
        """The dialogs that models are compared on."""
        stand_ins = self.holdout(trained_on) if len(self.dev) < ENOUGH_DEV else []
        return [*sorted(self.dev, key=rank), *stand_ins][:MOST_VALIDATED]

    def manifest(self, **details: Any) -> Manifest:
        """The manifest of a checkpoint that learned from these labels."""
        return Manifest(len(self.train), self.version, self.saves, **details)


def unlabeled_text(project: Project) -> Iterable[Dialog]:
    """The dialogs that a source may train on as text: the unlabeled ones, and those labeled only in bulk."""
    return (
        dialog if dialog.labels is None else dialog.without_labels()
        for dialog in project.store.dialogs.iterate(splits=("train",), checked=False)
        if not is_holdout(dialog)
    )


def has_training_labels(project: Project) -> bool:
    return bool(list(project.store.dialogs.iterate(splits=("train",), has_labels=True, limit=1)))


def has_names_or_guesses(project: Project) -> bool:
    """Whether there is anything to propose with no labels: names in the schema, or outside guesses."""
    schema = project.store.model_ontology().schema
    return bool(schema.slots or schema.intents or any(schema.labels.values()) or project.store.suggestions.layers())


def has_states_or_acts(project: Project) -> bool:
    """Whether any training dialog has a state or acts. The search is skipped where the project has begun neither."""
    store = project.store
    if store.layers.main() is STATE and store.dialogs.totals().labeled_by_split["train"]:
        return True
    if store.layers.begun().isdisjoint((STATE.name, ACTS.name)):
        return False
    dialogs = store.dialogs.iterate(splits=("train",), checked=True)
    return any(STATE.is_used(dialog) or ACTS.is_used(dialog) for dialog in dialogs)


def has_agent_text(project: Project) -> bool:
    """Whether a recently labeled training dialog has a reply for a bot to learn from."""
    recent = project.store.dialogs.iterate(
        splits=("train",), has_labels=True, limit=SEARCHED_FOR_REPLIES, newest_first=True
    )
    return any(turn.system.strip() for dialog in recent if dialog.origin != "chat" for turn in dialog.turns)


def require_labels(project: Project) -> None:
    """Raise `NotReady`, with the reason, unless some training dialog has labels."""
    if has_training_labels(project):
        return
    if list(project.store.dialogs.iterate(has_labels=True, limit=1)):
        raise NotReady(
            "There are no labels to train on: every labeled dialog is in the dev or test split, which only judge "
            f"models. {Remedy.IMPORT_TRAINING_LABELS}"
        )
    raise NotReady("There are no labels to train on yet. Label a few dialogs in the studio, or import labeled ones.")
