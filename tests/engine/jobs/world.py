"""Stand-ins for both learners, whose skill a test sets."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from tests.projects import toy_dialogs
from turnwise.engine.jobs import rules, validation
from turnwise.engine.jobs import train_vls as slow
from turnwise.engine.jobs.train_vls import train_vls
from turnwise.engine.jobs.training_job import TrainingArguments, TrainingJob
from turnwise.engine.serving import model_cache
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.vls.training import resume
from turnwise.storage.records import Proposal, TurnHypotheses

TRAIN, DEV, TEST = toy_dialogs(40, 40), toy_dialogs(3, 3, split="dev", seed=1), toy_dialogs(3, 3, split="test", seed=2)
ANSWERS = {dialog.id: dialog for seed, count in enumerate((80, 30, 6)) for dialog in toy_dialogs(count, seed=seed)}


@dataclass
class World:
    skill: int = 1  # how many turns of a dialog the next q_φ gets right
    loss: float = 1.0
    courses: list = field(default_factory=list)
    fits: list = field(default_factory=list)
    decoded: list = field(default_factory=list)
    judged_on_own_training: int = 0
    stop: BaseException | None = None  # what ends the next run, after it has saved a resume point
    meanwhile: object = lambda *_: None  # called while a run trains


def stand_in(monkeypatch):
    world = World()

    @dataclass
    class Vls:
        skill: int
        loss: float
        place = SimpleNamespace(step=0, seconds_left=None)
        can_pause, point_bytes, trains_p = False, 0, True

        def guess(self, dialogs, ontology):
            assert not any(dialog.has_labels for dialog in dialogs)
            world.decoded += [dialog.id for dialog in dialogs]
            return [
                [
                    TurnHypotheses(t.state if n < self.skill else {}, (), {}, {}, {})
                    for n, t in enumerate(ANSWERS[d.id].turns)
                ]
                for d in dialogs
            ]

        def propose(self, dialogs, ontology):
            return [[Proposal({}, (), "vls", 0.5) for _ in dialog.turns] for dialog in dialogs]

        def response_loss(self, dialogs, ontology):
            return self.loss

        def converse(self, dialogs, ontology):
            """The lower its loss, the more of each answer it gives."""
            cut = 1 / (1 + self.loss)
            return [[SimpleNamespace(reply=t.system[: int(cut * len(t.system))]) for t in d.turns] for d in dialogs]

        def mask(self, dialogs, ontology):
            pass

        def seconds_to_guess(self, dialogs):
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
        def fit(cls, dialogs, ontology, *, guesses, seconds, seed):
            world.fits.append(({dialog.id for dialog in dialogs}, set(guesses)))
            return cls([dialog.id for dialog in dialogs])

        def propose(self, dialog, ontology, *, guesses=None, follow_labels=True):
            world.judged_on_own_training += dialog.id in self.seen
            return [Proposal(guesses[n].changes if guesses else {}, (), "", 0.5) for n in range(len(dialog.turns))]

        def save(self, folder):
            folder.mkdir()
            (folder / "model.json").write_text(json.dumps(self.seen))

    def trainer(course):
        for part in "qp" if course.resume else "":
            getattr(model_cache, f"_read_{part}")(course.resume / part, 0, "fp32")
        world.courses.append(course)
        vls = Vls(world.skill, world.loss)
        vls.trains_p = any(turn.system for dialog in course.labeled for turn in dialog.turns)
        if course.resume and (course.resume / "point.json").exists():
            vls.place = SimpleNamespace(step=1, seconds_left=None)
        return vls

    def read_vls(folder, *_):
        return Vls(*json.loads((folder / "model.json").read_text()))

    monkeypatch.setattr(TrainingJob, "trainer", trainer)
    # With torch loaded, a collection takes longer than all the rest of such a run.
    monkeypatch.setattr(slow, "gc", SimpleNamespace(collect=lambda: 0))
    monkeypatch.setattr(slow, "_download", lambda *_: None)
    # So that small projects can hold a contest.
    monkeypatch.setattr(rules, "LEAST_JUDGES", 3)
    monkeypatch.setattr(resume, "LEAST_SECONDS", 0)
    monkeypatch.setattr(validation, "Sdm", Sdm)
    monkeypatch.setattr(
        model_cache, "_read_sdm", lambda folder, *_: Sdm(json.loads((folder / "model.json").read_text()))
    )
    monkeypatch.setattr(model_cache, "_read_q", read_vls)
    monkeypatch.setattr(model_cache, "_read_p", read_vls)
    return world


def run(project, world, skill=1, loss=1.0):
    world.skill, world.loss = skill, loss
    return train_vls(project, TrainingArguments(project.settings.vls, steps=1))


def stop_a_run(project, world):
    world.stop = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        run(project, world)
    world.stop = None


def serving(project):
    return Checkpoints(project.checkpoints).serving()
