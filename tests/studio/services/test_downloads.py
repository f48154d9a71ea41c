import threading

import pytest

from turnwise.storage.errors import Busy
from turnwise.storage.exporting import Proposing
from turnwise.storage.records import Proposal
from turnwise.studio.services.downloads import prepare_download


def test_the_same_export_never_has_the_same_address(project, tmp_path):
    one, other = (prepare_download(project, "jsonl", tmp_path).path for _ in range(2))
    assert one.read_text().count("\n") == 2
    assert one.read_bytes() == other.read_bytes()
    assert one != other


def test_an_export_is_deleted_when_its_time_is_up(project, tmp_path):
    before = set(threading.enumerate())
    path = prepare_download(project, "jsonl", tmp_path, seconds=0).path
    for timer in set(threading.enumerate()) - before:
        timer.join(60)
    assert not path.parent.exists()


def test_exports_with_proposals_take_turns(project, tmp_path):
    def start():
        with pytest.raises(Busy, match="Another export"):
            prepare_download(project, "jsonl", tmp_path, proposing=Proposing(start))
        assert prepare_download(project, "jsonl", tmp_path).path.exists()
        return lambda dialogs: [[Proposal({}, (), "sdm", 0.0)] * len(dialog.turns) for dialog in dialogs]

    for _ in range(2):
        summary = prepare_download(project, "jsonl", tmp_path, proposing=Proposing(start, 0.5)).summary
        assert ", 0 got a model's proposal" in summary
