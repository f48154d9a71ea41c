"""Proposals for many dialogs at once, and their scores. Nothing is stored."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.bootstrap import saved_interval
from turnwise.engine.evaluation.end_to_end.outputs import Output
from turnwise.engine.evaluation.end_to_end.scoring import bot_figures, choose_scorer, generate
from turnwise.engine.evaluation.end_to_end.tallies import total
from turnwise.engine.evaluation.labels import Scores, dialog_edits, score
from turnwise.engine.evaluation.scored_turns import is_spoken
from turnwise.engine.jobs.runs import Listener
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.validation import fit_sdm
from turnwise.engine.serving.chat import wording_dialogs
from turnwise.engine.serving.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.serving.model_cache import FusedProposer, Models
from turnwise.engine.serving.sdm_adapter import AdaptedSdm
from turnwise.storage.errors import NotReady
from turnwise.storage.exporting import Propose, Proposing
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal, TurnHypotheses
from turnwise.storage.schema import Ontology

log = logging.getLogger("turnwise")

STAND_IN_SECONDS = 60.0


@dataclass(frozen=True)
class Proposed:
    followed: list[Proposal]  # each turn given the labels before it
    tracked: list[Proposal]  # each turn given the model's own earlier states; empty unless asked for


@dataclass(frozen=True)
class Evaluated(Scores):
    edits_saved_interval: tuple[float, float] | None = None


class Proposer:
    """One of "best", "vls" and "sdm", as served when it is made: a later promotion does not change it midway."""

    def __init__(self, project: Project, model: str, ontology: Ontology | None = None) -> None:
        """`ontology` is that of the moment when the dialogs were read, if it was earlier."""
        checkpoints = Checkpoints(project.checkpoints)
        serving, models = checkpoints.serving(), Models(checkpoints, project.settings.vls.precision)
        # A q_φ that was not promoted can still be asked for by name.
        self._q_name = {"sdm": "", "best": serving.q, "vls": serving.q or serving.latest}[model]
        if model == "vls" and not self._q_name:
            raise NotReady("There is no trained VLS-GPT model in this project. Run 'turnwise train' first.")
        self._store, self.ontology = project.store, ontology or project.store.model_ontology()
        self._q = models.q.get(self._q_name) if self._q_name else None
        self._pair = None
        if model != "vls":
            self._pair = (
                FusedProposer(models.sdm.get(serving.sdm), serving.sdm, self._q_name)
                if serving.sdm
                else _stand_in(project)
            )

    @property
    def name(self) -> str:
        return "+".join(name for name in (self._q_name, self._pair and self._pair.sdm_name) if name)

    def propose(
        self, dialogs: Sequence[Dialog], *, track: bool = False, stored: bool = False, listener: Listener | None = None
    ) -> Iterator[Proposed]:
        """`stored` says that these are the project's own dialogs, so that hypotheses filed under their ids apply."""
        done = 0
        for batch in Budget().batches(dialogs):
            if listener:
                listener("proposing", done / len(dialogs))
            yield from self._weighed(self._pair, batch, track, stored) if self._pair else self._alone(batch, track)
            done += len(batch)

    def _weighed(self, pair: FusedProposer, dialogs: Sequence[Dialog], track: bool, stored: bool) -> Iterator[Proposed]:
        # q_φ reads its own history, so one decoding serves both passes.
        for dialog, guesses in zip(dialogs, self._guesses(dialogs, stored), strict=True):
            tracked = pair.propose(dialog, self.ontology, guesses, follow_labels=False) if track else []
            yield Proposed(pair.propose(dialog, self.ontology, guesses), tracked)

    def _guesses(self, dialogs: Sequence[Dialog], stored: bool) -> list[list[TurnHypotheses] | None]:
        if self._q is None:
            return [None] * len(dialogs)
        known = self._store.hypotheses.get(self._q_name, [dialog.id for dialog in dialogs]) if stored else {}
        lacking = [dialog.without_labels() for dialog in dialogs if dialog.id not in known]
        decoded = iter(self._q.guess(lacking, self.ontology))
        return [known[dialog.id] if dialog.id in known else next(decoded) for dialog in dialogs]

    def _alone(self, dialogs: Sequence[Dialog], track: bool) -> Iterator[Proposed]:
        """A spoken turn's answer gives its state away, so there q_φ reads the answers only to propose acts."""
        assert self._q is not None
        heard = [_without_answers(dialog) if is_spoken(dialog) else dialog for dialog in dialogs]
        followed = self._q.propose(heard, self.ontology)
        tracked = self._q.propose(heard, self.ontology, follow_labels=False) if track else [[] for _ in dialogs]
        answered = iter(self._q.propose(list(filter(is_spoken, dialogs)), self.ontology))
        for dialog, proposals, own in zip(dialogs, followed, tracked, strict=True):
            pairs = zip(proposals, next(answered) if is_spoken(dialog) else proposals, strict=True)
            yield Proposed(
                [
                    replace(proposal, acts=tagged.acts, act_confidence=tagged.act_confidence, model=self._q_name)
                    for proposal, tagged in pairs
                ],
                own,
            )


def _without_answers(dialog: Dialog) -> Dialog:
    return replace(dialog, turns=tuple(replace(turn, system="") for turn in dialog.turns))


def for_export(project: Project, model: str, min_confidence: float) -> Proposing:
    def start() -> Propose:
        proposer = Proposer(project, model)
        return lambda dialogs: (each.followed for each in proposer.propose(dialogs, stored=True))

    return Proposing(start, min_confidence)


def score_proposer(
    proposer: Proposer, dialogs: Sequence[Dialog], *, stored: bool, listener: Listener | None = None
) -> Evaluated:
    dialogs = [proposer.ontology.names.kept.dialog(dialog) for dialog in dialogs]
    proposed = list(proposer.propose(dialogs, track=True, stored=stored, listener=listener))
    followed = [each.followed for each in proposed]
    interval = saved_interval(list(map(dialog_edits, dialogs, followed)))
    scores = score(dialogs, followed, [each.tracked for each in proposed])
    return Evaluated(**vars(scores), edits_saved_interval=interval)


def _stand_in(project: Project) -> FusedProposer:
    """An SDM fitted for this command alone, as the studio fits one when it opens on an untrained project."""
    snapshot = Snapshot.take(project)
    if snapshot.train:
        log.warning("No model is trained yet, so SDM is fitted for this run alone. 'turnwise train' keeps one.")
    elif snapshot.ontology.schema.slots:
        log.warning("There are no labels to learn from, so proposals come from the schema and tables alone.")
    else:
        raise NotReady(
            "There is nothing to propose from: outside its test split, this project has no labels and no schema. "
            "Label a few dialogs or import labeled ones, then run 'turnwise train'."
        )
    return FusedProposer(
        AdaptedSdm(fit_sdm(snapshot, {}, Budget.of(STAND_IN_SECONDS), seed=0), snapshot.version), "sdm"
    )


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
