from dataclasses import replace

import psutil
import pytest

from tests.projects import eventually, make_project, save, toy_dialogs
from tests.tiny import COLOUR
from turnwise.engine.budget import Budget
from turnwise.engine.jobs import label_errors
from turnwise.engine.jobs.label_errors import check_labels
from turnwise.engine.runtime.supervisor import LabelCheckSupervisor
from turnwise.engine.serving.registry import LEARNERS
from turnwise.storage.errors import BadInput, Busy, NotReady
from turnwise.storage.records import Proposal

TRAIN, DEV, TEST = toy_dialogs(24), toy_dialogs(3, split="dev", seed=1), toy_dialogs(3, split="test", seed=2)
JUDGED = ("train", "dev")


def miscoloured(dialog):
    return replace(dialog, turns=tuple(replace(turn, state={**turn.state, COLOUR: "mauve"}) for turn in dialog.turns))


def actless(dialog):
    return replace(dialog, turns=(*dialog.turns[:2], replace(dialog.turns[2], acts=())))


@pytest.fixture
def project(tmp_path):
    dialogs = [miscoloured(TRAIN[0]), *TRAIN[1:], actless(DEV[0]), *DEV[1:], miscoloured(TEST[0]), *TEST[1:]]
    with make_project(tmp_path, dialogs) as project:
        yield project


def listed(project, splits=JUDGED):
    return {entry.dialog.id: entry for entry in project.store.label_errors.find(splits, 50).entries}


def test_errors_are_listed_until_they_are_changed_or_confirmed(project):
    store = project.store
    before = store.version(), list(store.dialogs.iterate())
    check_labels(project, Budget())
    assert (store.version(), list(store.dialogs.iterate())) == before
    found = store.label_errors.find((*JUDGED, "test"), 1)
    assert (len(found.entries), found.total, found.checked, found.checkable) == (1, 2, 27, 30)
    colour, bye = listed(project)[TRAIN[0].id], listed(project)[DEV[0].id]
    assert found.entries[0] == max(colour, bye, key=lambda entry: entry.suspect.confidence)
    assert (colour.suspect.turn, colour.suspect.proposed) == (0, TRAIN[0].turns[0].state[COLOUR])
    assert (bye.suspect.turn, bye.suspect.subject.act, bye.suspect.labeled) == (2, "bye", "")

    save(project, actless(miscoloured(TRAIN[0])))
    assert len(listed(project)) == 2 and store.label_errors.find(JUDGED, 0).checked == 26
    save(project, TRAIN[0])
    assert list(listed(project)) == [DEV[0].id] and store.label_errors.find(JUDGED, 0).total == 1
    store.label_errors.confirm(bye.number, "ann")
    assert listed(project) == {}

    check_labels(project, Budget(), splits=(*JUDGED, "test"))
    assert listed(project) == {} and list(listed(project, ("test",))) == [TEST[0].id]
    with pytest.raises(BadInput, match="later check"):
        store.label_errors.confirm(colour.number, "ann")


def test_a_check_that_runs_out_of_time_says_so_and_withdraws_only_what_was_changed(project):
    assert check_labels(project, Budget()) == ""
    bye = listed(project)[DEV[0].id]
    save(project, TRAIN[0])
    save(project, actless(DEV[0]))
    assert "Time ran out" in check_labels(project, Budget.of(0))
    store = project.store
    store.label_errors.put(99, store.label_errors.to_check(JUDGED, 99), {DEV[0].id: [bye.suspect]}, thorough=False)
    assert [entry.number for entry in store.label_errors.find(JUDGED, 10**30).entries] == [bye.number]
    store.label_errors.put(100, store.label_errors.to_check(JUDGED, 99), {}, thorough=True)
    assert listed(project) == {}


def test_no_model_sees_what_it_checks_or_a_held_out_dialog_and_checks_take_turns(project, monkeypatch):
    checked = []

    class Spy:
        @classmethod
        def fit(cls, dialogs, ontology, **_):
            assert dialogs and {dialog.split for dialog in dialogs} == {"train"}
            spy = cls()
            spy.texts = [[turn.user + turn.system for turn in dialog.turns] for dialog in dialogs]
            return spy

        def propose(self, dialog, ontology, **_):
            assert [turn.user + turn.system for turn in dialog.turns] not in self.texts
            checked.append(dialog.id)
            return [Proposal(turn.state, turn.acts, "", 1.0) for turn in dialog.turns]

    monkeypatch.setitem(LEARNERS, "sdm", replace(LEARNERS["sdm"], fit=Spy.fit))
    monkeypatch.setattr(label_errors, "MOST_CHECKED", 10)
    for _ in range(3):
        check_labels(project, Budget(), splits=(*JUDGED, "test"))
    assert len(set(checked)) == len(checked) == 30
    save(project, TRAIN[0])
    assert project.store.label_errors.to_check(JUDGED, 1)[0].dialog.id == TRAIN[0].id


def test_one_labeled_dialog_is_too_few(tmp_path):
    with make_project(tmp_path, toy_dialogs(1, 3)) as project, pytest.raises(NotReady, match="at least two"):
        check_labels(project, Budget())


def test_the_pages_check_runs_one_at_a_time_and_says_how_it_ended(project):
    checker = LabelCheckSupervisor(project)
    checker.start()
    with pytest.raises(Busy):
        checker.start()
    psutil.Process(checker._worker.pid).kill()
    eventually(lambda: checker.status().state == "failed")
    assert "killed by signal 9" in checker.status().message
    checker.start()
    worker = psutil.Process(checker._worker.pid)
    checker.close()
    assert checker.status().state == "cancelled" and not worker.is_running()
