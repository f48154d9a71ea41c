"""What a process makes of a launcher's environment."""

import pytest
import torch

from tests.engine.vls.ranked import command
from turnwise.engine.vls.training.distributed import check_processes
from turnwise.engine.vls.training.launcher import launched_precision
from turnwise.storage.errors import BadInput


def test_a_launcher_that_started_one_process_of_several_is_pointed_out(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    command("train", "--project", tmp_path)
    assert caplog.text == ""
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    command("train", "--project", tmp_path)
    assert "each trains alone" in caplog.text


def test_an_environment_that_names_no_rank_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("WORLD_SIZE", "2")
    code, _, said = command("train", "--project", tmp_path)
    assert (code, "WORLD_SIZE=2" in said) == (2, True)


def test_the_launchers_precision_stands_in_for_auto(monkeypatch):
    assert launched_precision("auto") == "auto"
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    assert (launched_precision("auto"), launched_precision("fp32")) == ("fp16", "fp32")
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp8")
    with pytest.raises(BadInput, match="not 'fp8'"):
        launched_precision("auto")


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    check_processes(2)
    with pytest.raises(BadInput, match="needs a GPU for each"):
        check_processes(3)
