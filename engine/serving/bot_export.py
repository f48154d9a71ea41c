"""Exporting the served bot to a folder that appears whole or not at all."""

import logging
from collections.abc import Iterable
from pathlib import Path

from turnwise.engine.serving.chat import use_served_bot, wording_dialogs
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.registry import BOT, learner_for, roles
from turnwise.engine.serving.rename_adapter import NameMapping
from turnwise.engine.vls.export import MODEL, is_masked, write_bot
from turnwise.storage.atomic import atomic_dir
from turnwise.storage.errors import BadInput, NotReady, Remedy, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

log = logging.getLogger("turnwise")


def export_bot(project: Project, folder: Path) -> str:
    """Write the served bot to a new folder, and return the name of its checkpoint."""
    checkpoints, target, part = Checkpoints.of(project), folder.resolve(), roles()[BOT].folder

    def export(name: str) -> str:
        source, manifest = checkpoints.verify(name, part), checkpoints.manifest(name)
        # By the manifest and not by a listing, so that a checkpoint that is being pruned cannot pass for whole.
        files = [file.removeprefix(f"{part}/") for file in manifest.checksums if file.startswith(f"{part}/")]
        names = NameMapping.since(manifest.version, project.store.model_ontology())
        if names.forward:
            log.warning(
                "%s is older than a rename, so the bot keeps the former names. Train again to change them.", name
            )
        with atomic_dir(target) as draft:
            if not is_masked(source):
                dialogs = map(names.dialog_for_model, wording_dialogs(project.store))
                _write_masked(source, draft / MODEL, dialogs, names.ontology)
                files = []
            write_bot(draft, name, {file: source / file for file in files}, names.ontology)
        return name

    try:
        if not target.parent.is_dir():
            raise BadInput(f"Cannot write {folder}: there is no folder {folder.parent}.")
        if target.exists() and (not target.is_dir() or any(target.iterdir()) or target == Path.cwd()):
            raise BadInput(f"Cannot write {folder}: it already exists. Name a new folder.")
        if not checkpoints.serving().bot:
            raise NotReady(f"This project has no trained {learner_for(BOT).title} model to export. {Remedy.TRAIN}")
        return use_served_bot(checkpoints, export)
    except OSError as error:
        raise TurnwiseError(f"Cannot write {folder}: {error.strerror}.") from None


def _write_masked(source: Path, target: Path, dialogs: Iterable[Dialog], ontology: Ontology) -> None:
    """Write a bot that learned from unmasked replies, without the details that its checkpoint holds as text."""
    from turnwise.engine.vls.presets import load_bot

    bot = load_bot(source, precision="fp32")
    bot.mask(dialogs, ontology)
    bot.save(target)
