"""End-to-end evaluation: a bot answers the users' messages from its own beliefs, and the dialogs choose the scorer."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from turnwise.engine.evaluation.end_to_end.multiwoz import MultiwozScorer, is_multiwoz
from turnwise.engine.evaluation.end_to_end.outputs import Output, read_outputs
from turnwise.engine.evaluation.end_to_end.tallies import Scorer, Tally, figures, total
from turnwise.engine.evaluation.end_to_end.turns import (
    AnswerScorer,
    TurnScorer,
    crosswoz_scorer,
    informative,
    is_crosswoz,
    naming_columns,
)
from turnwise.engine.interfaces import GenerativeModel
from turnwise.engine.text.entities import Entities
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats import drop_labels
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology

log = logging.getLogger("turnwise")

# Dialogs decoded between two reports of progress. Decoding slows at the end of each batch, as it empties.
BATCH = 192


def score_outputs(dialogs: Sequence[Dialog], ontology: Ontology, path: Path) -> Mapping[str, float]:
    """Score a file of outputs. Here nothing else is scored, so MultiWOZ without its goals or tables is refused."""
    if not dialogs:
        raise BadInput("there are no dialogs to score the outputs against")
    scorer = MultiwozScorer(dialogs, ontology) if is_multiwoz(dialogs) else choose_scorer(dialogs, ontology)
    counts = total(scorer.tally(read_outputs(path, dialogs)))
    return figures(counts) | {"missing_turns": counts["missing_turns"]}


def choose_scorer(dialogs: Sequence[Dialog], ontology: Ontology) -> Scorer:
    """The scorer that gives the most figures. A warning names any that missing goals or tables cost."""
    if is_multiwoz(dialogs):
        try:
            return MultiwozScorer(dialogs, ontology)
        except BadInput as error:
            log.warning("Inform, Success and Combined are left out, and BLEU is of the filled replies: %s", error)
            return AnswerScorer(dialogs)
    valued = sum(any(act for turn in dialog.turns for act in informative(turn)) for dialog in dialogs)
    if 2 * valued <= len(dialogs):
        return AnswerScorer(dialogs)
    if not ontology.tables:
        log.warning("Match and Combined are left out: they need entity tables. %s", Remedy.ADD_TABLES)
    if is_crosswoz(dialogs):
        return crosswoz_scorer(dialogs, ontology)
    entities = Entities(ontology)
    return TurnScorer(dialogs, entities, naming_columns(dialogs, entities))


def generate(
    bot: GenerativeModel,
    dialogs: Sequence[Dialog],
    ontology: Ontology,
    *,
    templates: bool,
    progress: Callable[[float], None],
) -> list[list[Output]]:
    """The bot's states, with its templates or else its filled replies."""
    outputs: list[list[Output]] = []
    for first in range(0, len(dialogs), BATCH):
        progress(first / len(dialogs))
        for exchanges in bot.converse([drop_labels(dialog) for dialog in dialogs[first : first + BATCH]], ontology):
            outputs.append([Output(each.template if templates else each.reply, each.state) for each in exchanges])
    return outputs


def bot_figures(counts: Tally) -> dict[str, float]:
    """`figures`, under names that can stand beside a proposer's."""
    return {f"bot_{name}" if name == "joint_goal_accuracy" else name: value for name, value in figures(counts).items()}
