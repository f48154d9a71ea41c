"""Who may see which dialogs.

Test dialogs are never read. Dev dialogs only judge. A fixed share of the training dialogs never reaches
VLS-GPT, not even as text, because q_φ is overconfident on what it has seen: SDM learns q_φ's weight there.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from turnwise.storage.errors import NotReady
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

# Released checkpoints rely on these two: changing either would judge a model on dialogs that it trained on.
HELD_SHARE = 0.15
HASH_KEY = b"held"

# Below this many labeled dev dialogs, the held share judges beside them.
ENOUGH_DEV = 30
# These bound the cost of judging, and of decoding the held share, in a project of any size.
MOST_JUDGED = 100
MOST_HELD = 150
# The Chat tab asks every few seconds, so it cannot read a whole project.
SEARCHED_FOR_REPLIES = 500


def rank(dialog: Dialog) -> float:
    """A place in [0, 1) that depends on the id alone, and not on the hash that chose the split."""
    digest = hashlib.blake2b(dialog.id.encode(errors="surrogatepass"), key=HASH_KEY, digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def is_held(dialog: Dialog) -> bool:
    # A dialog from the chat tester may never judge, and the held share can stand in for dev.
    return dialog.origin != "chat" and rank(dialog) < HELD_SHARE


@dataclass(frozen=True)
class Snapshot:
    """The labels at one moment, without those of removed names."""

    version: int
    saves: int
    ontology: Ontology
    train: tuple[Dialog, ...]  # those with some labels, the held share included
    dev: tuple[Dialog, ...]

    @classmethod
    def take(cls, project: Project) -> "Snapshot":
        store = project.store
        with store.snapshot():
            ontology = store.model_ontology()
            train, dev = (
                tuple(map(ontology.names.kept.dialog, store.dialogs.iterate(splits=(split,), has_labels=True)))
                for split in ("train", "dev")
            )
            return cls(store.version(), store.revisions.save_count(), ontology, train, dev)

    def for_vls(self) -> list[Dialog]:
        """The labeled dialogs that VLS-GPT trains on. It borrows the held share only if there is nothing else."""
        return [dialog for dialog in self.train if not is_held(dialog)] or list(self.train)

    def held(self, taught: Collection[str] = ()) -> list[Dialog]:
        """The labeled held share, less what VLS-GPT once borrowed, in an order that new labels barely disturb."""
        share = (dialog for dialog in self.train if is_held(dialog) and dialog.id not in taught)
        return sorted(share, key=rank)[:MOST_HELD]

    def judges(self, taught: Collection[str] = ()) -> list[Dialog]:
        """The dialogs that models are compared on."""
        stand_ins = self.held(taught) if len(self.dev) < ENOUGH_DEV else []
        return [*sorted(self.dev, key=rank), *stand_ins][:MOST_JUDGED]


def unlabeled_text(project: Project) -> Iterable[Dialog]:
    return (
        dialog for dialog in project.store.dialogs.iterate(splits=("train",), has_labels=False) if not is_held(dialog)
    )


def has_training_labels(project: Project) -> bool:
    return bool(list(project.store.dialogs.iterate(splits=("train",), has_labels=True, limit=1)))


def has_agent_text(project: Project) -> bool:
    """Whether a recently labeled training dialog has a reply for a bot to learn from."""
    recent = project.store.dialogs.iterate(
        splits=("train",), has_labels=True, limit=SEARCHED_FOR_REPLIES, newest_first=True
    )
    return any(turn.system.strip() for dialog in recent if dialog.origin != "chat" for turn in dialog.turns)


def require_labels(project: Project) -> None:
    if has_training_labels(project):
        return
    if list(project.store.dialogs.iterate(has_labels=True, limit=1)):
        raise NotReady(
            "There are no labels to train on: every labeled dialog is in the dev or test split, which only judge "
            "models. Label a few more, or import labeled dialogs with --split train."
        )
    raise NotReady("There are no labels to train on yet. Label a few dialogs in the studio, or import labeled ones.")
