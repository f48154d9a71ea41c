"""A source that is added in this one file takes part in everything, beside the real SDM."""

import json
import random

import pytest

from tests.engine.jobs.world import serving
from tests.projects import make_project
from tests.tiny import COLOUR
from turnwise.engine.runtime.deletion import delete
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.engine.runtime.proposing import Proposer
from turnwise.engine.runtime.sdm_worker import SdmWorker
from turnwise.engine.runtime.supervisor import Supervisor
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.registry import LEARNERS, source_learner
from turnwise.storage.names import Name
from turnwise.storage.records import Dialog, Slot, Turn, TurnHypotheses
from turnwise.studio.services import training
from turnwise.studio.services.access import Actor
from turnwise.studio.web.tabs import train as train_tab

ADMIN = Actor("ann", "admin")
COLOURS = ["red", "blue", "green", "black"]


class Habits:
    """Remembers what each customer last chose. Only a dialog's `meta` names them, and SDM does not read that."""

    field = "customer"

    def __init__(self, choices):
        self.choices = choices

    @classmethod
    def fit(cls, dialogs, ontology, *, seconds, seed):
        return cls({dialog.meta[cls.field]: dialog.turns[0].state[COLOUR] for dialog in dialogs})

    def hypotheses(self, dialogs, ontology):
        colours = (self.choices.get(dialog.meta[self.field]) for dialog in dialogs)
        return [
            [TurnHypotheses({COLOUR: c}, (), {COLOUR: 0.95}, {COLOUR: {c: 0.95}}, {})] if c else [] for c in colours
        ]

    def save(self, folder):
        folder.mkdir()
        (folder / "choices.json").write_text(json.dumps(self.choices))

    @classmethod
    def load(cls, folder):
        return cls(json.loads((folder / "choices.json").read_text()))


class Weekdays(Habits):
    """The same by the day of the week, which says nothing about the colour."""

    field = "day"


def orders(count, split):
    rng, dialogs = random.Random(split), []
    for number in range(count):
        customer = rng.randrange(8)
        turn = Turn("The usual, please", "Certainly.", {COLOUR: COLOURS[customer % 4]})
        meta = {"customer": f"c{customer}", "day": f"d{rng.randrange(7)}"}
        dialogs.append(Dialog(f"{split}-{number}", (turn,), meta=meta, split=split))
    return dialogs


*LABELED, NEXT = orders(151, "train")


@pytest.fixture
def project(tmp_path, monkeypatch):
    for model in (Habits, Weekdays):
        name, title = model.__name__.lower(), model.__name__
        monkeypatch.setitem(LEARNERS, name, source_learner(name, title, model.__doc__, f"{__name__}:{title}"))
    with make_project(tmp_path, [*LABELED, NEXT.without_labels(), *orders(40, "dev")]) as project:
        training.train(ADMIN, project.path, model="sdm")
        yield project


def train(project, model):
    return training.train(ADMIN, project.path, model=model)


def proposal(project):
    [only] = ModelRuntime(project, train=False).propose(NEXT.without_labels())
    return only


def test_a_source_is_promoted_only_if_it_helps_and_is_then_weighed_in_the_pages_proposals(project):
    useless = train(project, "weekdays")
    assert (useless["promoted"], serving(project).sources) == ([], {})
    assert "Did not promote Weekdays" in useless["weekdays"]["verdict"]

    useful = train(project, "habits")
    assert (useful["promoted"], useful["habits"]["edits_saved"]) == (["sdm", "habits"], 1.0)
    assert (proposal(project).state, proposal(project).model) == (NEXT.turns[0].state, "habits-3+sdm-3")
    assert Proposer(project, "best").name == "habits-3+sdm-3"

    # A later candidate must add to the sources that serve, and takes none of them out of use.
    assert (train(project, "weekdays")["promoted"], serving(project).sources) == ([], {"habits": "habits-3"})
    assert (train(project, "sdm")["promoted"], proposal(project).state) == (["sdm"], NEXT.turns[0].state)


def test_a_source_is_shown_rolled_back_and_removed_by_a_deletion(project):
    train(project, "habits")
    assert training.status(ADMIN, project)["models"]["habits"] == {"name": "habits-2", "labeled": 150}
    overview = training.TrainingService(project, ModelRuntime(project, train=False)).overview(ADMIN)
    assert "Habits in use: habits-2" in json.dumps(train_tab.learners(overview.status, overview.schedules))
    assert "Promoted Habits with its SDM" in json.dumps(train_tab.run_table(overview.runs, overview.status))

    training.roll_back(ADMIN, project, 1)
    assert (serving(project).sources, proposal(project).model) == ({}, "sdm-1")
    training.roll_back(ADMIN, project, 2)
    assert proposal(project).model == "habits-2+sdm-2"

    assert "habits-2" in delete(project, project.store.deletions.targets([LABELED[0].id])).removed
    assert (serving(project).sources, list(project.checkpoints.glob("habits-*"))) == ({}, [])
    assert project.store.hypotheses.get("habits-2") == {}


def test_a_studio_schedules_a_source_and_decodes_with_it_in_todays_names(project):
    class Idle:
        exit_code = None

    started = []
    Supervisor(project, train=True, spawn=lambda job, *_: started.append(job) or Idle()).tick()
    assert started == ["sdm", "encoder", "vls", "habits", "weekdays"]

    train(project, "habits")
    project.store.hypotheses.drop()
    project.store.schema.rename(Name.of(COLOUR), Name("bike", None, "paint"), author="ann")
    SdmWorker(project, train=False).step()
    assert proposal(project).state == {Slot("bike", "paint"): NEXT.turns[0].state[COLOUR]}


def test_the_tracker_is_refitted_when_it_was_fitted_to_other_sources_than_those_served(project):
    checkpoints, refused = Checkpoints.of(project), train(project, "weekdays")["weekdays"]["checkpoint"]
    checkpoints.update(lambda before: before.with_models(weekdays=refused))
    SdmWorker(project, train=True).step()
    assert checkpoints.manifest(serving(project).tracker).sources == {"weekdays": refused}
