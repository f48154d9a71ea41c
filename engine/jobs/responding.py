"""Scoring the served p_θ end to end. Nothing is stored."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from turnwise.engine.evaluation.end_to_end import bot_figures, choose_scorer, generate
from turnwise.engine.evaluation.outputs import Output
from turnwise.engine.evaluation.tallies import total
from turnwise.engine.jobs.chatting import wording_dialogs
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.jobs.models import Models
from turnwise.engine.jobs.runs import Listener
from turnwise.storage.errors import NotReady
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog

log = logging.getLogger("turnwise")


@dataclass(frozen=True)
class Responses:
    bot: str
    outputs: Sequence[Sequence[Output]]
    figures: dict[str, float]


def score_bot(
    project: Project, dialogs: Sequence[Dialog], *, required: bool, listener: Listener | None = None
) -> Responses | None:
    """Unless the responses are `required`, nothing where there is no sound p_θ, or no answer to compare with."""
    checkpoints = Checkpoints(project.checkpoints)
    name = checkpoints.serving().p
    if required and not name:
        raise NotReady("There is no trained p_θ in this project, so no outputs to save. Run 'turnwise train' first.")
    if not required and not (name and any(turn.system for dialog in dialogs for turn in dialog.turns)):
        return None
    try:
        bot = Models(checkpoints, project.settings.vls.precision).p.get(name)
    except DamagedCheckpoint as error:
        if required:
            raise
        log.warning("The responses are not scored. %s", error)
        return None
    bot.mask(wording_dialogs(project.store), project.store.model_ontology())
    scorer = choose_scorer(dialogs, project.store.ontology())
    progress = partial(listener or (lambda stage, fraction: None), "responding")
    outputs = generate(
        bot, dialogs, project.store.model_ontology(), templates=scorer.reads_templates, progress=progress
    )
    return Responses(name, outputs, bot_figures(total(scorer.tally(outputs))))
