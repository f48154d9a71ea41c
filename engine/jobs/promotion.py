"""Judge a new VLS-GPT checkpoint against what is served, and promote the parts that are better."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from statistics import fmean

from sacrebleu.metrics import CHRF

from turnwise.engine.budget import Budget
from turnwise.engine.evaluation.labels import dialog_edits
from turnwise.engine.interfaces import GenerativeModel, InferenceModel
from turnwise.engine.jobs import hypotheses as stored
from turnwise.engine.jobs import rules
from turnwise.engine.jobs.runs import Run
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.jobs.validation import HypothesesById, ValidationScore, fit_sdm, measure
from turnwise.engine.sdm.model import Sdm
from turnwise.engine.serving.chat import wording_dialogs
from turnwise.engine.serving.checkpoints import Manifest, Serving
from turnwise.engine.serving.model_cache import Models
from turnwise.storage import plurals
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog

# A stage that can be left out is, unless it would have this long.
LEAST_SECONDS = 1.5
# An SDM that had less is marked for the fast worker to fit again at leisure.
UNHURRIED_FIT_SECONDS = 30.0


@dataclass(frozen=True)
class Candidate:
    name: str
    q: InferenceModel
    p: GenerativeModel | None  # none where the dialogs have no agent's text


@dataclass(frozen=True)
class PromotionResult:
    """A figure is `None` where nothing was served, or no dialog could judge."""

    promoted: tuple[str, ...]  # of "sdm", "q" and "p"
    judged_dialogs: int
    edits_saved: float | None
    served_edits_saved: float | None
    response_loss: float | None
    served_response_loss: float | None
    reply_chrf: float | None = None
    served_reply_chrf: float | None = None
    trained_p: bool = True

    def summary(self) -> str:
        pair = _sentence(
            "q_φ with its SDM", "q" in self.promoted, "edits saved", self.edits_saved, self.served_edits_saved
        )
        bot = _sentence("p_θ", "p" in self.promoted, "chrF of its replies", self.reply_chrf, self.served_reply_chrf)
        if not self.trained_p:
            bot = "p_θ was not trained, since the labeled dialogs have no agent's text."
        basis = f"Judged on {plurals.count(self.judged_dialogs, 'held-out dialog')}."
        if self.judged_dialogs < rules.LEAST_JUDGES:
            basis += f" It takes {rules.LEAST_JUDGES} to replace a model in use."
        elif "q" not in self.promoted:
            basis += " To be promoted, a model must win by more than chance."
        return f"{pair} {bot} {basis}"


@dataclass(frozen=True)
class BotContest:
    """The candidate's p_θ against the served one. Its replies' chrF is listed by dialog."""

    wins: bool = False
    loss: float | None = None
    served_loss: float | None = None
    scores: list[float] = field(default_factory=list)
    served_scores: list[float] = field(default_factory=list)


class CandidateEvaluation:
    """One judging. Each stage takes a share of the time that is left, the necessary ones first."""

    def __init__(self, project: Project, candidate: Candidate, run: Run, *, seed: int) -> None:
        self._project, self._candidate, self._run, self._budget, self._seed = project, candidate, run, run.budget, seed
        self._checkpoints = run.checkpoints
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        # Taken anew, so that the new SDM has the labels saved while VLS-GPT trained.
        self._snapshot = Snapshot.take(project)

    def hold(self) -> PromotionResult:
        name, snapshot, run, budget = self._candidate.name, self._snapshot, self._run, self._budget
        serving = self._checkpoints.serving()
        # With no q_φ, or a damaged one, SDM serves alone, and that is what there is to beat.
        rival = serving.q if self._models.q.get_if_sound(serving.q) else ""
        taught = {id for model in (name, rival) if model for id in self._taught(model)}
        judges = snapshot.judges(taught)

        run.report("decoding held-out dialogs")
        # In turns, so that a short run has both some dialogs to judge on and some to teach SDM q_φ's weight.
        mixed = chain.from_iterable(zip_longest(judges, snapshot.held(taught)))
        unseen = list({dialog.id: dialog for dialog in mixed if dialog}.values())
        guesses = stored.decode(self._candidate.q, unseen, snapshot.ontology, budget.share(0.35))
        judges = [dialog for dialog in judges if dialog.id in guesses]

        run.report("fitting SDM")
        started, allowed = time.monotonic(), budget.share(0.4)
        hurried = allowed.left < UNHURRIED_FIT_SECONDS
        sdm = fit_sdm(snapshot, guesses, allowed, seed=self._seed)
        manifest = Manifest(len(snapshot.train), snapshot.version, snapshot.saves, time.monotonic() - started, hurried)

        run.report("judging")
        bot = self._judge_bot(serving.p, judges, budget.share(0.3))
        # Read again, since the fast worker may have refitted it meanwhile.
        served_sdm = self._models.sdm.get_if_sound(self._checkpoints.serving().sdm)
        served = self._measure_served(rival, judges, served_sdm or sdm)
        judges = [dialog for dialog in judges if dialog.id in served.by_dialog]
        measured = measure(snapshot, judges, guesses, sdm, budget.share(0.7), seed=self._seed)
        served = served.shared_with(measured.best)

        outcome = rules.compare(measured.best.gains_over(served))
        if outcome == "better" and not rival and rules.compare(measured.best.gains_over(measured.sdm)) != "better":
            outcome = "undecided"  # The gain is the new SDM's, from more labels, and owes nothing to q_φ.
        pair = outcome == "better"
        figures = {"sdm": measured.sdm}
        if pair:
            figures |= {"best": measured.best, "vls": self._measure_q(judges, budget.share(0.6))}
        elif rival:
            figures["best"] = served
        new_sdm = pair or served_sdm is None
        if pair:
            self._store_guesses(guesses)
        self._promote(sdm if new_sdm else None, manifest, outcome, bot=bot.wins, sound_q=rival)
        run.figures(figures, labeled=manifest.labeled)
        if new_sdm:
            run.keep_proposals(measured.best if pair else measured.sdm)
        return PromotionResult(
            promoted=tuple(part for part, is_new in (("sdm", new_sdm), ("q", pair), ("p", bot.wins)) if is_new),
            judged_dialogs=measured.best.dialogs,
            edits_saved=measured.best.edits.saved,
            served_edits_saved=served.edits.saved,
            response_loss=_finite(bot.loss),
            served_response_loss=_finite(bot.served_loss),
            reply_chrf=fmean(bot.scores) if bot.scores else None,
            served_reply_chrf=fmean(bot.served_scores) if bot.served_scores else None,
            trained_p=self._candidate.p is not None,
        )

    def _taught(self, name: str) -> set[str]:
        try:
            return set(self._checkpoints.manifest(name).taught)
        finally:
            self._run.check()  # A deletion may have removed the checkpoint, which is then not damage.

    def _measure_served(self, rival: str, judges: list[Dialog], whole: Sdm) -> ValidationScore:
        """The proposals that annotators get today: SDM's, with the hypotheses of the q_φ `rival` if there is one."""
        project, snapshot, budget = self._project, self._snapshot, self._budget
        if not rival:
            return measure(snapshot, judges, {}, whole, budget.share(0.3), seed=self._seed).sdm
        if lacking := stored.missing(project, rival, judges):
            decoded = stored.decode(self._models.q.get(rival), lacking, snapshot.ontology, budget.share(0.3))
            project.store.hypotheses.put(rival, decoded)
        guesses = stored.unbiased(project, rival, snapshot, self._taught(rival))
        judges = [dialog for dialog in judges if dialog.id in guesses]
        return measure(snapshot, judges, guesses, whole, budget.share(0.4), seed=self._seed).best

    def _judge_bot(self, served: str, judges: Sequence[Dialog], budget: Budget) -> BotContest:
        """Two bots are compared on the replies that they write. Their losses are over different vocabularies."""
        if (bot := self._candidate.p) is None:
            return BotContest()
        rival, ontology = self._models.p.get_if_sound(served), self._snapshot.ontology
        if rival:
            # It competes with the replies that it may give today.
            rival.mask(wording_dialogs(self._project.store), ontology)
        answered = [dialog for dialog in judges if any(turn.system.strip() for turn in dialog.turns)]
        count, loss, served_loss, scores, served_scores = 0, 0.0, 0.0, [], []
        for batch in budget.batches(answered):
            count += len(batch)
            loss += len(batch) * bot.response_loss(batch, ontology)
            if rival:
                served_loss += len(batch) * rival.response_loss(batch, ontology)
                scores += self._score_replies(bot, batch)
                served_scores += self._score_replies(rival, batch)
        if not count:
            return BotContest(wins=rival is None)
        self._run.points({"response_loss": loss / count}, labeled=len(self._snapshot.train), dialogs=count)
        gains = [new - old for new, old in zip(scores, served_scores, strict=True)]
        wins = rival is None or rules.compare(gains) == "better"
        return BotContest(wins, loss / count, served_loss / count if rival else None, scores, served_scores)

    def _score_replies(self, bot: GenerativeModel, dialogs: Sequence[Dialog]) -> list[float]:
        """For each dialog, the mean chrF (from 0 to 1) of the bot's replies against the agent's."""
        metric, chats = CHRF(), bot.converse([each.without_labels() for each in dialogs], self._snapshot.ontology)
        return [
            fmean(
                metric.sentence_score(exchange.reply, [turn.system]).score / 100
                for exchange, turn in zip(chat, dialog.turns, strict=True)
                if turn.system.strip()
            )
            for dialog, chat in zip(dialogs, chats, strict=True)
        ]

    def _measure_q(self, judges: Sequence[Dialog], budget: Budget) -> ValidationScore:
        edits = {}
        for batch in budget.batches(judges if budget.left > LEAST_SECONDS else ()):
            for dialog, proposals in zip(batch, self._candidate.q.propose(batch, self._snapshot.ontology), strict=True):
                edits[dialog.id] = dialog_edits(dialog, proposals)
        return ValidationScore(edits)

    def _store_guesses(self, guesses: HypothesesById) -> None:
        """Done before the switch, so that the next dialog opened already has the new q_φ's hypotheses."""
        self._run.report("decoding ahead")
        store, budget = self._project.store, self._budget.share(0.7)
        head = [dialog for dialog in store.queue.head(stored.AHEAD) if dialog.id not in guesses]
        head = head if budget.left > LEAST_SECONDS else []
        ahead = stored.decode(self._candidate.q, head, self._snapshot.ontology, budget)
        store.hypotheses.put(self._candidate.name, {**guesses, **ahead})

    def _promote(self, sdm: Sdm | None, manifest: Manifest, q: rules.Outcome, *, bot: bool, sound_q: str) -> None:
        checkpoints, run, sdm_name = self._checkpoints, self._run.id, ""
        if sdm is not None:
            sdm_name = checkpoints.write("sdm", run, manifest, lambda folder: sdm.save(folder / "model"), by="vls")

        def promote(serving: Serving) -> Serving:
            # Whatever the outcome, a damaged q_φ stops serving, and so does a bot that has no replies to learn from.
            serving = replace(serving, q=sound_q, p=serving.p if self._candidate.p else "")
            return rules.after_judging(serving, self._candidate.name, q=q, sdm=sdm_name, bot=bot)

        self._project.store.hypotheses.drop(keep=[checkpoints.update(promote, run=run).q])


def _finite(loss: float | None) -> float | None:
    return loss if loss is not None and math.isfinite(loss) else None


def _sentence(model: str, promoted: bool, measure: str, new: float | None, served: float | None) -> str:
    against = "" if served is None else f" against {served:.3f}"
    evidence = "" if new is None else f" ({measure} {new:.3f}{against})"
    return f"{'Promoted' if promoted else 'Did not promote'} {model}{evidence}."
