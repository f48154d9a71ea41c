"""Exporting the served p_θ to a folder that appears whole or not at all."""

import logging
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from turnwise.engine.serving.chat import use_served_bot, wording_dialogs
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.rename_adapter import RenameAdapter
from turnwise.engine.vls.export import MODEL, is_masked, write_bot
from turnwise.storage.errors import BadInput, NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

log = logging.getLogger("turnwise")


def export_bot(project: Project, folder: Path) -> str:
    """Returns the name of the checkpoint."""
    checkpoints, target = Checkpoints(project.checkpoints), folder.resolve()

    def export(name: str) -> str:
        source = checkpoints.verify(name, "p")
        # By the manifest and not by a listing, so that a checkpoint that is being pruned cannot pass for whole.
        files = [file.removeprefix("p/") for file in checkpoints.manifest(name).checksums if file.startswith("p/")]
        way = RenameAdapter(checkpoints.manifest(name).version).to(project.store.model_ontology())
        if way.since:
            log.warning(
                "%s is older than a rename, so the bot keeps the former names. Train again to change them.", name
            )
        draft = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            draft.mkdir()
            if not is_masked(source):
                _write_masked(source, draft / MODEL, map(way.ask, wording_dialogs(project.store)), way.then)
                files = []
            write_bot(draft, name, {file: source / file for file in files}, way.then)
            if target.exists():
                shutil.copymode(target, draft)
                target.rmdir()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return name

    try:
        if not target.parent.is_dir():
            raise BadInput(f"Cannot write {folder}: there is no folder {folder.parent}.")
        if target.exists() and (not target.is_dir() or any(target.iterdir()) or target == Path.cwd()):
            raise BadInput(f"Cannot write {folder}: it already exists. Name a new folder.")
        if not checkpoints.serving().p:
            raise NotReady("This project has no trained VLS-GPT model to export. Run 'turnwise train' first.")
        return use_served_bot(checkpoints, export)
    except OSError as error:
        raise TurnwiseError(f"Cannot write {folder}: {error.strerror}.") from None


def _write_masked(source: Path, target: Path, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
    """Write a p_θ that learned from unmasked replies, without the details that its checkpoint holds as text."""
    from turnwise.engine.vls.presets import load_bot

    bot = load_bot(source, precision="fp32")
    bot.mask(dialogs, ontology)
    bot.save(target)
