"""Writing a project's dialogs, in import order, with their current labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TextIO, cast

from peewee import chunked

from turnwise.storage.atomic import atomic_file
from turnwise.storage.db.search import FILE as INDEX
from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.formats import native, spreadsheet
from turnwise.storage.formats.corpora import convlab_export, multiwoz
from turnwise.storage.formats.proposals import Proposed, wants_proposals
from turnwise.storage.plurals import count
from turnwise.storage.project import CHECKPOINTS, DATABASE, Project
from turnwise.storage.records import Dialog, Proposal
from turnwise.storage.schema import Schema
from turnwise.storage.settings import SETTINGS

_PARTS = {SETTINGS, CHECKPOINTS, *(name + end for name in (DATABASE, INDEX) for end in ("", "-wal", "-shm"))}
# How many dialogs are held at once while a model proposes for them.
BATCH = 32


@contextmanager
def whole_file(path: Path) -> Iterator[TextIO]:
    """`atomic_file` for a path that a user named, with clear errors. It refuses to replace a part of a project."""
    try:
        target = path.resolve()
        if target.is_dir():
            raise BadInput(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")
        if any(each.name in _PARTS and Project.exists(each.parent) for each in (target, *target.parents)):
            raise BadInput(f"Cannot write {path}: it is part of a project. Choose another name.")
        if path.exists() and not path.is_file():
            # A pipe or a device is written to, never replaced.
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            return
        with atomic_file(target) as stream:
            yield stream
    except OSError as error:
        raise TurnwiseError(f"Cannot write {path}: {error.strerror}.") from None


@dataclass(frozen=True)
class Writer:
    """An export format."""

    suffix: str  # of a download
    # Returns what the format could not hold, with the number of dialogs that had it.
    write: Callable[[Iterable[Dialog], IO[str], Schema], Counter[str]]
    # None for a format in which a model's proposal could not be told from a person's label.
    write_proposed: Callable[[Iterable[Proposed], IO[str]], Counter[str]] | None = None
    # For a file whose name ends in .zip, where the format has such a form.
    write_zip: Callable[[Iterable[Dialog], IO[bytes], Schema], Counter[str]] | None = None


FORMATS = {
    "jsonl": Writer(".jsonl", lambda dialogs, output, _: native.write(dialogs, output), native.write_proposed),
    "convlab": Writer(".zip", convlab_export.write, write_zip=convlab_export.write_zip),
    "multiwoz": Writer(".json", multiwoz.write),
    "csv": Writer(".csv", lambda dialogs, output, _: spreadsheet.write(dialogs, output), spreadsheet.write_proposed),
}


# Gives, for each of some dialogs, a proposal for every turn.
Propose = Callable[[Sequence[Dialog]], Iterable[Sequence[Proposal]]]


@dataclass(frozen=True)
class ExportReport:
    """What an export wrote, and what it left out."""

    dialogs: int
    notes: tuple[str, ...]  # what the format could not hold
    proposed: int = 0  # turns that got a proposal
    withheld: int = 0  # turns whose proposal fell below the threshold
    labels_proposed: int = 0  # the same two, for dialog labels
    labels_withheld: int = 0

    def proposals_summary(self) -> str:
        counts = {"turn": (self.proposed, self.withheld), "dialog label": (self.labels_proposed, self.labels_withheld)}
        sentences = [
            f"Of {count(made + withheld, noun)} {'lacking a label' if noun == 'turn' else 'missing'}, {made:,} got a "
            f"model's proposal and {withheld:,} fell below the confidence asked for."
            for noun, (made, withheld) in counts.items()
            if made + withheld
        ]
        return " ".join(sentences) or "Every turn is labeled, so there are no proposals."


def check_request(format: str, *, proposals: bool, min_confidence: float) -> None:
    """Raise `BadInput` unless such an export is possible."""
    if format not in FORMATS:
        raise BadInput(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
    if proposals and not FORMATS[format].write_proposed:
        able = " or ".join(name for name, each in FORMATS.items() if each.write_proposed)
        raise BadInput(f"{format} cannot mark a label as a model's, so it takes no proposals. Use {able}.")
    if proposals and not 0 <= min_confidence <= 1:
        raise BadInput(f"The least confidence must be from 0 to 1, not {min_confidence}.")


def export(
    project: Project,
    format: str,
    output: Path | str | IO[str],
    *,
    progress: Callable[[], object] | None = None,
    propose: Propose | None = None,
    min_confidence: float = 0.0,
) -> ExportReport:
    """Write to an open stream, or to a file, which appears whole or not at all."""
    check_request(format, proposals=propose is not None, min_confidence=min_confidence)
    writer = FORMATS[format]
    store = project.store
    counts: Counter[str] = Counter()

    def dialogs() -> Iterator[Dialog]:
        for dialog in store.dialogs.iterate():
            counts["dialogs"] += 1
            if progress:
                progress()
            yield dialog

    store.verify()
    destination = whole_file(Path(output)) if isinstance(output, Path | str) else nullcontext(output)
    with store.snapshot(), destination as stream:
        disputes, unexported = store.adjudication.dispute_count(), store.adjudication.unexported()
        if propose and writer.write_proposed:
            proposed = _with_proposals(dialogs(), store.model_ontology().schema, propose, min_confidence, counts)
            lost = writer.write_proposed(proposed, stream)
        elif writer.write_zip and isinstance(output, Path | str) and Path(output).suffix.lower() == ".zip":
            lost = writer.write_zip(dialogs(), cast(TextIO, stream).buffer, store.ontology().schema)
        else:
            lost = writer.write(dialogs(), stream, store.ontology().schema)
    total = counts["dialogs"]
    notes = [f"In {n:,} of {total:,} dialogs, {format} could not hold {what}." for what, n in lost.items()]
    if disputes:
        notes.append(
            f"Review has {count(disputes, 'unsettled disagreement')}. "
            "The export has the current labels, and not the other side's."
        )
    if left := [f"{what} ({count(n, 'dialog')})" for what, n in unexported.items()]:
        notes.append(f"No export holds {' or '.join(filter(None, [', '.join(left[:-1]), left[-1]]))}. A backup does.")
    offers = (counts[name] for name in ("proposed", "withheld", "labels_proposed", "labels_withheld"))
    return ExportReport(total, tuple(notes), *offers)


def _with_proposals(
    dialogs: Iterable[Dialog], schema: Schema, propose: Propose, least: float, counts: Counter[str]
) -> Iterator[Proposed]:
    for batch in chunked(dialogs, BATCH):
        wanted = [dialog for dialog in batch if wants_proposals(dialog, schema)]
        made = {dialog.id: proposals for dialog, proposals in zip(wanted, propose(wanted), strict=True)}
        for dialog in batch:
            every = Proposed.of(dialog, made.get(dialog.id))
            kept = every.at_least(least)
            counts.update(proposed=len(kept.turns), withheld=len(every.turns) - len(kept.turns))
            counts.update(labels_proposed=len(kept.labels), labels_withheld=len(every.labels) - len(kept.labels))
            yield kept
