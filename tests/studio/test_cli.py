import json
import os
import subprocess
import sys

import pytest

from tests.projects import make_project, toy_dialogs, write_dialogs
from turnwise.storage.errors import NotReady
from turnwise.studio import api, cli

LIGHT_COMMANDS = """
import sys
from turnwise.studio.cli import main

assert main(["--help"]) == 0 and not {"numpy", "matplotlib"} & sys.modules.keys()
for command in ("import ../dialogs.jsonl", "export", "status", "train --model sdm"):
    assert main(command.split()) == 0, command
    assert not {"torch", "gradio", "transformers"} & sys.modules.keys(), command
"""


@pytest.fixture(scope="module")
def labeled(tmp_path_factory):
    with make_project(tmp_path_factory.mktemp("labeled"), toy_dialogs(8, 4)) as project:
        return project.path


@pytest.fixture(scope="module")
def unlabeled(tmp_path_factory):
    with make_project(tmp_path_factory.mktemp("unlabeled"), toy_dialogs(0, 4)) as project:
        return project.path


def test_light_commands_load_neither_torch_nor_gradio(tmp_path):
    with make_project(tmp_path, toy_dialogs(3)) as project:
        done = subprocess.run([sys.executable, "-c", LIGHT_COMMANDS], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("words", [[], ["--port", "7001"], ["--no-train", "--project", "status"]])
def test_serve_is_the_default_command(words):
    assert cli.parse(words).command == "serve"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "invalid choice"),
        (["--port", "7001", "status"], "flags go after the command"),
        (["train", "--min", "1"], "unrecognized"),
        (["train", "--minutes", "1", "--steps", "5"], "not allowed with"),
        (["train", "--minutes", "nan"], "minutes must be"),
        (["train", "--steps", "0"], "steps must be"),
        (["train", "--processes", "0"], "processes must be"),
        (["train", "--seed", "-1"], "seed must be"),
        (["train", "--set", "vls.layer=3"], "Did you mean vls.layers"),
        (["status", "--project", "nowhere"], "not a Turnwise project"),
        (["propose", "absent.jsonl"], "absent.jsonl"),
        (["evaluate", "--on", "turnwise.toml"], "turnwise.toml"),
    ],
)
def test_bad_usage_exits_2_and_changes_nothing(labeled, monkeypatch, capsys, words, message):
    monkeypatch.chdir(labeled)
    assert cli.main(words) == 2
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True), err
    assert api.status(labeled)["jobs"]["sdm"]["state"] == "idle"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "--json"], "no labels to train on"),
        (["chat"], "Chat needs a trained"),
        (["evaluate", "--json"], "test split has no labels"),
        (["propose", "../dialogs.jsonl"], "no labels and no schema"),
        (["propose", "../dialogs.jsonl", "--model", "vls"], "no trained VLS-GPT"),
    ],
)
def test_a_project_with_no_labels_gets_a_clear_message(unlabeled, monkeypatch, capsys, words, message):
    monkeypatch.chdir(unlabeled)
    assert cli.main(words) == 1
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True), err


def test_an_error_names_the_flag_in_a_command_and_the_keyword_in_python(unlabeled, capsys):
    assert cli.main(["evaluate", "--project", str(unlabeled)]) == 1
    assert "with --on" in capsys.readouterr().err
    with pytest.raises(NotReady, match="as on="):
        api.evaluate(unlabeled)


def test_a_file_that_goes_bad_midway_prints_no_proposals(labeled, tmp_path, capsys):
    file = write_dialogs(tmp_path / "raw.jsonl", toy_dialogs(0, 2))
    file.write_text(file.read_text() + '{"turns": 3}\n')
    assert cli.main(["propose", str(file), "--project", str(labeled)]) == 2
    out, err = capsys.readouterr()
    assert (out, "line 3" in err) == ("", True), err


def test_json_is_alone_on_stdout_whatever_a_library_prints(labeled, monkeypatch, capsys):
    monkeypatch.setattr("turnwise.studio.services.training.status", lambda *_: print("chatter") or {"dialogs": 1})
    assert cli.main(["status", "--json", "--project", str(labeled)]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out), err) == ({"dialogs": 1}, "chatter\n")


def test_ctrl_c_ends_a_run_cleanly(tmp_path, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("turnwise.engine.jobs.train_sdm.fit_tracker", interrupt)
    with make_project(tmp_path, toy_dialogs(3)) as project:
        assert cli.main(["train", "--project", str(project.path)]) == 1
    assert capsys.readouterr().err.endswith("turnwise: interrupted\n")
    assert api.status(project.path)["jobs"]["sdm"]["state"] == "cancelled"


def test_a_closed_pipe_is_not_a_failure(labeled):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "turnwise", "export", "--project", labeled]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_training_goes_on_when_nobody_reads_its_progress(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with make_project(tmp_path, toy_dialogs(3)) as project:
        command = [sys.executable, "-m", "turnwise", "train", "--model", "sdm", "--json", "--project", project.path]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert (done.returncode, api.status(project.path)["jobs"]["sdm"]["state"]) == (0, "done")
    assert json.loads(done.stdout)["promoted"] == ["sdm"]
