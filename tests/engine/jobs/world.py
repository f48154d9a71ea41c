"""Stand-ins for SDM and VLS-GPT, whose skill a test sets. They take the real ones' places in the registry."""

import json
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from tests.projects import toy_dialogs
from turnwise.engine.jobs import rules, train_vls
from turnwise.engine.jobs.runs import TrainingArguments
from turnwise.engine.jobs.train import run_learner
from turnwise.engine.jobs.training_job import TrainingJob
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.registry import LEARNERS
from turnwise.engine.vls.training import resume
from turnwise.storage.errors import TurnwiseError
from turnwise.storage.records import Proposal, TurnHypotheses

TRAIN, DEV, TEST = toy_dialogs(40, 40), toy_dialogs(3, 3, split="dev", seed=1), toy_dialogs(3, 3, split="test", seed=2)
ANSWERS = {dialog.id: dialog for seed, count in enumerate((80, 30, 6)) for dialog in toy_dialogs(count, seed=seed)}


@dataclass
class World:
    skill: int = 1  # how many turns of a dialog the next q_φ gets right
    loss: float = 1.0
    jobs: list = field(default_factory=list)
    fits: list = field(default_factory=list)
    decoded: list = field(default_factory=list)
    scored_on_own_training: int = 0
    stop: BaseException | None = None  # what ends the next run, after it has saved a resume point
    meanwhile: object = lambda *_: None  # called while a run trains
    while_fitting: object = lambda: None  # called as each tracker is fitted
    unloadable: str = ""  # a role whose models will not load
    reports_loss_negated: bool = False


def stand_in(monkeypatch):
    world = World()

    @dataclass
    class Vls:
        skill: int
        loss: float
        place = SimpleNamespace(step=0, seconds_left=None)
        can_pause, point_bytes, trains_p = False, 0, True

        def hypotheses(self, dialogs, ontology):
            assert not any(dialog.has_labels for dialog in dialogs)
            world.decoded += [dialog.id for dialog in dialogs]
            return [
                [
                    TurnHypotheses(t.state if n < self.skill else {}, (), {}, {}, {})
                    for n, t in enumerate(ANSWERS[d.id].turns)
                ]
                for d in dialogs
            ]

        def propose(self, dialogs, ontology, *, follow_labels=True):
            return [[Proposal({}, (), "vls", 0.5) for _ in dialog.turns] for dialog in dialogs]

        def response_loss(self, dialogs, ontology):
            return -self.loss if world.reports_loss_negated else self.loss

        def converse(self, dialogs, ontology):
            """The lower its loss, the more of each answer it gives."""
            cut = 1 / (1 + self.loss)
            return [[SimpleNamespace(reply=t.system[: int(cut * len(t.system))]) for t in d.turns] for d in dialogs]

        def mask(self, dialogs, ontology):
            pass

        def seconds_to_decode(self, dialogs):
            return 0.0

        def run(self, seconds, steps):
            self.can_pause = world.stop is not None
            yield SimpleNamespace(
                stage="supervised", step=1, fraction=1.0, losses={"q": self.loss}, labeled_seen=1, unlabeled_seen=0
            )
            world.meanwhile()
            if world.stop:
                raise world.stop

        def save(self, folder):
            for part in "qp":
                (folder / part).mkdir()
                (folder / part / "model.json").write_text(json.dumps([self.skill, self.loss]))

        def inference(self):
            return self

        bot, save_point = inference, save

    @dataclass
    class Sdm:
        seen: list

        @classmethod
        def fit(cls, dialogs, ontology, *, hypotheses, seconds, seed):
            world.while_fitting()
            world.fits.append(({dialog.id for dialog in dialogs}, set(hypotheses.get("q", ()))))
            return cls([dialog.id for dialog in dialogs])

        def propose(self, dialog, ontology, *, hypotheses=None, follow_labels=True):
            """For each turn, all that the sources offer."""
            world.scored_on_own_training += dialog.id in self.seen
            states = [{} for _ in dialog.turns]
            for turns in (hypotheses or {}).values():
                states = [state | turn.changes for state, turn in zip(states, turns, strict=False)]
            return [Proposal(state, (), "", 0.5) for state in states]

        def save(self, folder):
            folder.mkdir()
            (folder / "model.json").write_text(json.dumps(self.seen))

    def trainer(job):
        for part in "qp" if job.resume else "":
            load(job.resume / part, None)
        world.jobs.append(job)
        vls = Vls(world.skill, world.loss)
        vls.trains_p = any(turn.system for dialog in job.labeled for turn in dialog.turns)
        if job.resume and (job.resume / "point.json").exists():
            vls.place = SimpleNamespace(step=1, seconds_left=None)
        return vls

    def load(folder, settings):
        if folder.name == {"sdm": "model"}.get(world.unloadable, world.unloadable):
            raise TurnwiseError(f"{folder} has weights of another shape")
        saved = json.loads((folder / "model.json").read_text())
        return Sdm(saved) if folder.name == "model" else Vls(*saved)

    for name, fit in (("sdm", Sdm.fit), ("vls", None)):
        roles = tuple(replace(role, load=load) for role in LEARNERS[name].roles)
        monkeypatch.setitem(LEARNERS, name, replace(LEARNERS[name], roles=roles, fit=fit))
    monkeypatch.setattr(TrainingJob, "trainer", trainer)
    monkeypatch.setattr(train_vls, "download_backbone", lambda *_: None)
    # With torch loaded, a collection takes longer than all the rest of such a run.
    monkeypatch.setattr(train_vls, "gc", SimpleNamespace(collect=lambda: 0))
    # So that small projects can compare models.
    monkeypatch.setattr(rules, "LEAST_VALIDATED", 3)
    monkeypatch.setattr(resume, "LEAST_SECONDS", 0)
    return world


def run(project, world, skill=1, loss=1.0):
    world.skill, world.loss = skill, loss
    return run_learner(project, LEARNERS["vls"], TrainingArguments(steps=1))


def served(project, role):
    return serving(project).models.get(role, "")


def stop_a_run(project, world):
    world.stop = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        run(project, world)
    world.stop = None


def serving(project):
    return Checkpoints.of(project).serving()
