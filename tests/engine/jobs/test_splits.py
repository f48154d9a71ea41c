from dataclasses import replace

import pytest

from tests.projects import make_project, toy_dialogs
from turnwise.engine.jobs.splits import Snapshot, is_holdout, require_labels
from turnwise.storage.errors import NotReady
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology


def snapshot(train, dev=()):
    return Snapshot(1, 0, Ontology(), tuple(train), tuple(dev))


def test_the_holdout_set_is_fixed_for_ever():
    held = [number for number in range(4000) if is_holdout(Dialog(f"d{number}", ()))]
    assert held[:6] == [0, 9, 22, 26, 34, 42]
    assert len(held) == pytest.approx(600, abs=60)


def test_a_chat_never_judges():
    chats = [replace(dialog, origin="chat") for dialog in toy_dialogs(40)]
    assert snapshot(chats).validation() == []


def test_the_holdout_set_judges_only_while_dev_is_tiny():
    train, dev = toy_dialogs(40), toy_dialogs(30, split="dev", seed=1)
    held = {dialog.id for dialog in train if is_holdout(dialog)}
    assert held
    assert {dialog.id for dialog in snapshot(train, dev[:29]).validation()} == held | {dialog.id for dialog in dev[:29]}
    assert {dialog.split for dialog in snapshot(train, dev).validation()} == {"dev"}


def test_vls_borrows_the_holdout_set_only_when_it_has_nothing_else_and_then_is_not_judged_on_it():
    dialogs = toy_dialogs(40)
    held, other = [d for d in dialogs if is_holdout(d)], next(d for d in dialogs if not is_holdout(d))
    assert snapshot([*held, other]).for_sources() == [other]
    assert snapshot(held[:1]).for_sources() == held[:1]
    assert snapshot(held[:2]).validation(trained_on={held[0].id}) == [held[1]]


def test_labels_that_only_judge_are_explained(tmp_path):
    dialogs = toy_dialogs(0, 2) + toy_dialogs(1, split="test", seed=1)
    with make_project(tmp_path, dialogs) as project, pytest.raises(NotReady, match="dev or test split"):
        require_labels(project)
