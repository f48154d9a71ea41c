"""`serve` with Gradio's launch replaced, so that nothing listens and no tunnel opens."""

import re
import signal
import socket

import gradio as gr
import pytest

from tests.studio.web.calling import admits, needs_login
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.project import Project
from turnwise.studio.cli import main
from turnwise.studio.cli.commands import serve


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """The page and the options of each launch, from within an empty project."""
    Project.create(tmp_path / "project").close()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("TURNWISE_PASSWORD", raising=False)
    seen = []

    def launch(page, **options):
        seen.append({**options, "page": page})
        return None, "http://127.0.0.1:7860/", None

    monkeypatch.setattr(gr.Blocks, "launch", launch)
    monkeypatch.setattr("turnwise.studio.web.startup.free_port", lambda host, port: 7860)
    monkeypatch.setattr(ModelRuntime, "__enter__", lambda self: self)
    monkeypatch.setattr(ModelRuntime, "__exit__", lambda *_: None)
    monkeypatch.setattr(serve, "wait_for_stop", print)
    return seen


def test_by_default_it_serves_on_loopback_with_no_login_whatever_gradios_variables_say(launches, monkeypatch):
    monkeypatch.setenv("GRADIO_SHARE", "true")
    assert main([]) == 0
    [options] = launches
    assert (options["server_name"], options["share"], needs_login(options)) == ("127.0.0.1", False, False)
    assert "synthetic" not in str(options["page"].get_config_file())


@pytest.mark.parametrize("flags", [["--share"], ["--host", "0.0.0.0"], ["--host", "::"], ["--host", "studio.invalid"]])
def test_reaching_beyond_loopback_needs_the_printed_password(launches, capsys, monkeypatch, flags):
    monkeypatch.setenv("TURNWISE_PASSWORD", "")
    assert main(flags) == 0
    password = re.search(r"this password: (\S{16})\n", capsys.readouterr().out)[1]
    assert admits(launches[0], "a", password)
    assert not admits(launches[0], "a", "")
    assert not admits(launches[0], "", password)


def test_a_password_that_is_set_is_always_asked_for_and_never_printed(launches, capsys, monkeypatch):
    monkeypatch.setenv("TURNWISE_PASSWORD", "open sesame")
    assert main([]) == 0
    assert admits(launches[0], "a", "open sesame")
    assert "sesame" not in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--share"]])
def test_accounts_overrule_the_shared_password_wherever_it_listens(launches, capsys, monkeypatch, flags):
    monkeypatch.setenv("TURNWISE_PASSWORD", "open sesame")
    with Project.find(None) as project:
        project.store.accounts.add("boss", "my own password")
    assert main(flags) == 0
    assert "TURNWISE_PASSWORD is not used" in capsys.readouterr().out
    assert admits(launches[0], "boss", "my own password")
    assert not admits(launches[0], "boss", "open sesame")


def test_with_no_project_it_serves_the_demo_under_a_banner(launches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNWISE_HOME", str(tmp_path / "home"))
    assert main([]) == 0
    assert "synthetic and model-labelled" in str(launches[0]["page"].get_config_file())


def test_a_mistyped_project_is_refused_and_not_swapped_for_the_demo(launches, tmp_path, capsys):
    assert main(["serve", "--project", str(tmp_path / "typo")]) == 2
    assert "not a Turnwise project" in capsys.readouterr().err
    assert launches == []


@pytest.mark.parametrize("flags", [["--port", "70000"], ["--host", ""]])
def test_a_bad_address_is_refused(launches, capsys, flags):
    assert main(flags) == 2
    assert flags[0] in capsys.readouterr().err


def test_a_port_in_use_gets_a_clear_message(tmp_path, capsys):
    Project.create(tmp_path).close()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "--port", str(port), "--project", str(tmp_path)]) == 1
    assert f"port {port} is already in use" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_either_signal_ends_the_wait_in_good_order(monkeypatch, number):
    before = signal.getsignal(number)
    monkeypatch.setattr(serve, "print", lambda *_, **__: signal.raise_signal(number), raising=False)
    serve.wait_for_stop("running")
    assert signal.getsignal(number) is before


@pytest.mark.parametrize(("before", "is_caught"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_a_closed_terminal_ends_the_studio_in_good_order_except_under_nohup(monkeypatch, before, is_caught):
    caught = []

    def greet(*_, **__):
        caught.append(callable(signal.getsignal(signal.SIGHUP)))
        signal.raise_signal(signal.SIGHUP if caught[0] else signal.SIGTERM)

    monkeypatch.setattr(serve, "print", greet, raising=False)
    outer = signal.signal(signal.SIGHUP, before)
    try:
        serve.wait_for_stop("running")
    finally:
        signal.signal(signal.SIGHUP, outer)
    assert caught == [is_caught]
