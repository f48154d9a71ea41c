"""Judge a new VLS-GPT checkpoint against what is served, and promote the parts that are no worse."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from turnwise.engine.evaluation.labels import dialog_edits
from turnwise.engine.jobs import guesses as stored
from turnwise.engine.jobs import rules
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.checkpoints import Checkpoints, Manifest
from turnwise.engine.jobs.judging import Figure, Guesses, Measurement, fit_sdm, measure
from turnwise.engine.jobs.models import Models
from turnwise.engine.jobs.runs import Run
from turnwise.engine.jobs.snapshot import Snapshot
from turnwise.engine.sdm.model import Sdm
from turnwise.engine.vls.roles import Chatting, Labeling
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
    q: Labeling
    p: Chatting


@dataclass(frozen=True)
class Verdict:
    """A figure is `None` where nothing was served, or no dialog could judge."""

    promoted: tuple[str, ...]  # of "sdm", "q" and "p"
    judged_dialogs: int
    edits_saved: float | None
    served_edits_saved: float | None
    response_loss: float | None
    served_response_loss: float | None

    def summary(self) -> str:
        pair = _sentence(
            "q_φ with its SDM", "q" in self.promoted, "edits saved", self.edits_saved, self.served_edits_saved
        )
        bot = _sentence("p_θ", "p" in self.promoted, "response loss", self.response_loss, self.served_response_loss)
        judged = self.judged_dialogs
        basis = f"Judged on {plurals.count(judged, 'dialog')}." if judged else "No held-out dialog was judged."
        return f"{pair} {bot} {basis}"


class Trial:
    """One judging. Each stage takes a share of the time that is left, the necessary ones first."""

    def __init__(self, project: Project, candidate: Candidate, run: Run, budget: Budget, *, seed: int) -> None:
        self._project, self._candidate, self._run, self._budget, self._seed = project, candidate, run, budget, seed
        self._checkpoints = Checkpoints(project.checkpoints)
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        # Taken anew, so that the new SDM has the labels saved while VLS-GPT trained.
        self._snapshot = Snapshot.take(project)

    def hold(self) -> Verdict:
        name, snapshot, run, budget = self._candidate.name, self._snapshot, self._run, self._budget
        serving = self._checkpoints.serving()
        # Empty or damaged, there is nothing to beat.
        rival = serving.q if self._models.q.get_if_sound(serving.q) else ""
        taught = {id for model in (name, rival) if model for id in self._checkpoints.manifest(model).taught}
        judges = snapshot.judges(taught)

        run.report("decoding held-out dialogs")
        # In turns, so that a short run has both some dialogs to judge on and some to teach SDM q_φ's weight.
        mixed = chain.from_iterable(zip_longest(judges, snapshot.held(taught)))
        unseen = list({dialog.id: dialog for dialog in mixed if dialog}.values())
        guesses = stored.decode(self._candidate.q, unseen, snapshot.ontology, budget.share(0.4))
        judges = [dialog for dialog in judges if dialog.id in guesses]

        run.report("fitting SDM")
        started, allowed = time.monotonic(), budget.share(0.5)
        hurried = allowed.left < UNHURRIED_FIT_SECONDS
        sdm = fit_sdm(snapshot, guesses, allowed, seed=self._seed)
        manifest = Manifest(len(snapshot.train), snapshot.version, snapshot.saves, time.monotonic() - started, hurried)

        run.report("judging")
        loss, served_loss = self._response_losses(serving.p, judges, budget.share(0.2))
        served, measured = Figure(), Measurement(Figure(), Figure())
        if rival and judges:
            served = self._measure_rival(rival, judges, sdm)
            judges = [dialog for dialog in judges if dialog.id in served.by_dialog]
        # With no rival the figures only go to the plots, which is not worth running late for.
        if rival or budget.left > manifest.fit_seconds / 2:
            measured = measure(snapshot, judges, guesses, sdm, budget.share(0.7), seed=self._seed)
        served = served.shared_with(measured.best)

        pair = rules.pair_is_no_worse(measured.best.edits, served.edits if served.dialogs else None)
        bot = rules.bot_is_no_worse(loss, served_loss)
        figures = {"sdm": measured.sdm, "best": measured.best if pair else served}
        if pair:
            figures["vls"] = self._measure_q(judges, budget.share(0.6))
        self._promote(sdm if pair else None, manifest, guesses, bot=bot)
        run.figures(figures, labeled=manifest.labeled)
        if pair:
            run.keep_proposals(measured.best)
        return Verdict(
            promoted=(("sdm", "q") if pair else ()) + (("p",) if bot else ()),
            judged_dialogs=measured.best.dialogs,
            edits_saved=measured.best.edits.saved,
            served_edits_saved=served.edits.saved,
            response_loss=_finite(loss),
            served_response_loss=_finite(served_loss),
        )

    def _measure_rival(self, rival: str, judges: list[Dialog], spare: Sdm) -> Figure:
        project, snapshot, budget = self._project, self._snapshot, self._budget
        if lacking := stored.missing(project, rival, judges):
            decoded = stored.decode(self._models.q.get(rival), lacking, snapshot.ontology, budget.share(0.3))
            project.store.put_guesses(rival, decoded)
        guesses = stored.unbiased(project, rival, snapshot, set(self._checkpoints.manifest(rival).taught))
        judges = [dialog for dialog in judges if dialog.id in guesses]
        whole = self._models.sdm.get_if_sound(self._checkpoints.serving().sdm) or spare
        return measure(snapshot, judges, guesses, whole, budget.share(0.4), seed=self._seed).best

    def _response_losses(self, served: str, judges: Sequence[Dialog], budget: Budget) -> tuple[float | None, ...]:
        """The candidate's and the served p_θ's, on the same dialogs."""
        if not judges:
            return None, None
        rival = self._models.p.get_if_sound(served)
        ontology, count, loss, served_loss = self._snapshot.ontology, 0, 0.0, 0.0
        for batch in budget.batches(judges):
            count += len(batch)
            loss += len(batch) * self._candidate.p.response_loss(batch, ontology)
            served_loss += len(batch) * rival.response_loss(batch, ontology) if rival else 0.0
        self._run.points({"response_loss": loss / count}, labeled=len(self._snapshot.train), dialogs=count)
        return loss / count, served_loss / count if rival else None

    def _measure_q(self, judges: Sequence[Dialog], budget: Budget) -> Figure:
        edits = {}
        for batch in budget.batches(judges if budget.left > LEAST_SECONDS else ()):
            for dialog, proposals in zip(batch, self._candidate.q.propose(batch, self._snapshot.ontology), strict=True):
                edits[dialog.id] = dialog_edits(dialog, proposals)
        return Figure(edits)

    def _promote(self, sdm: Sdm | None, manifest: Manifest, guesses: Guesses, *, bot: bool) -> None:
        name, store, sdm_name = self._candidate.name, self._project.store, ""
        if sdm is not None:
            # Stored before the switch, so that the next dialog opened already has the new q_φ's hypotheses.
            self._run.report("decoding ahead")
            head = [dialog for dialog in store.queue_head(stored.AHEAD) if dialog.id not in guesses]
            budget = self._budget.share(0.7)
            head = head if budget.left > LEAST_SECONDS else []
            ahead = stored.decode(self._candidate.q, head, self._snapshot.ontology, budget)
            store.put_guesses(name, {**guesses, **ahead})
            sdm_name = self._checkpoints.write(
                "sdm", self._run.id, manifest, lambda folder: sdm.save(folder / "model"), by="vls"
            )
        serving = self._checkpoints.update(
            lambda old: rules.after_judging(old, name, sdm=sdm_name, bot=bot), run=self._run.id
        )
        store.drop_guesses(keep=[serving.q])


def _finite(loss: float | None) -> float | None:
    return loss if loss is not None and math.isfinite(loss) else None


def _sentence(model: str, promoted: bool, measure: str, new: float | None, served: float | None) -> str:
    against = "" if served is None else f" against {served:.3f}"
    evidence = "" if new is None else f" ({measure} {new:.3f}{against})"
    return f"{'Promoted' if promoted else 'Did not promote'} {model}{evidence}."
