"""The page on loopback, asked for things over HTTP."""

import os
import re
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.studio.web.calling import PASSWORD, call, client_of, log_in
from turnwise.engine.runtime.deletion import delete
from turnwise.studio.web.auth.sessions import Login


@pytest.mark.parametrize("holds_scratch", [False, True])
def test_a_project_in_the_current_folder_is_not_served_as_files(project, monkeypatch, holds_scratch):
    monkeypatch.chdir(project.path)
    if holds_scratch:
        monkeypatch.setattr(tempfile, "tempdir", str(project.path))
    (project.checkpoints / "serving.lock").write_text("")
    with client_of(project) as client:
        for name in ("turnwise.db", "turnwise.toml", "checkpoints/serving.lock"):
            assert (project.path / name).is_file()
            assert client.get(f"gradio_api/file={name}").status_code == 403
            assert client.get(f"gradio_api/file={project.path / name}").status_code == 403
        [upload] = client.post("gradio_api/upload", files={"files": ("logs.jsonl", b"{}")}).json()
        assert client.get(f"gradio_api/file={upload}").content == b"{}"
    assert not Path(upload).exists()
    assert "GRADIO_TEMP_DIR" not in os.environ


def test_with_no_login_only_this_machines_names_are_answered_and_nothing_is_recorded(project):
    with client_of(project) as client:
        config = client.get("config", headers={"host": "localhost"}).json()
        assert (config["analytics_enabled"], config.get("run_history", False)) == (False, False)
        assert client.get("monitoring").status_code == 403
        assert client.get("config", headers={"host": "elsewhere.invalid"}).status_code == 400

        project.store.accounts.add("boss", PASSWORD)
        assert client.get("config").status_code == 401
        assert log_in(client, "boss").get("config", headers={"host": "studio.invalid"}).status_code == 200


def test_a_shared_page_gives_no_dialog_without_the_password(project, monkeypatch):
    tunnels = []
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **to: tunnels.append(to) or "https://tunnel.invalid")
    with client_of(project, login=Login("sésame", generated=False), share=True) as client:
        assert [tunnel["local_host"] for tunnel in tunnels] == ["127.0.0.1"]
        assert client.post("login", data={"username": "a", "password": "sesame"}).status_code == 400
        assert client.post("login", data={"username": " ", "password": "sésame"}).status_code == 400
        assert client.get("config").status_code == call(client, "editor/open_next").status_code == 401
        assert client.post("gradio_api/upload", files={"files": ("logs.jsonl", b"{}")}).status_code == 401
        for path in ("queue/join", "run/predict"):
            assert client.post(f"gradio_api/{path}", json={"data": [], "fn_index": 0}).status_code == 401
        assert client.get("gradio_api/file=dialogs.jsonl").status_code == 401

        for route in ("login", "login/"):
            assert client.post(route, data={"username": "a", "password": "sésame"}).json() == {"success": True}
        assert re.findall(r'<script[^>]* src="(?:https?:)?//[^"]*', client.get("").text) == []
        scope = call(client, "editor/greet").json()["scope"]
        assert call(client, "editor/open_next", scope=scope).json()["task"]["id"] == "d1"
        assert project.store.queue.lease("d1", "b") == "a"


def test_an_oversized_upload_is_refused_before_any_of_it_is_sent(project):
    headers = {"Content-Length": str(3 << 30), "Content-Type": "multipart/form-data; boundary=x"}
    with client_of(project) as client, closing(HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)) as raw:
        raw.request("POST", "/gradio_api/upload", headers=headers)
        reply = raw.getresponse()
        assert reply.status == 413
        assert b"up to 2 GB" in reply.read()


def test_gradios_check_that_the_studio_is_up_does_not_wait_for_the_page_to_render(project, monkeypatch):
    rendered = []
    monkeypatch.setattr("jinja2.Template.render", lambda *_, **__: rendered.append("page") or "")
    with client_of(project) as client:
        assert rendered == []
        assert (client.get("").status_code, rendered) == (200, ["page"])


def test_an_export_from_before_a_deletion_is_no_longer_served(project):
    with client_of(project) as client:
        path = Path(os.environ["GRADIO_TEMP_DIR"]) / f"{'a' * 48}-{project.store.epoch()}" / "dialogs.jsonl"
        path.parent.mkdir()
        path.write_text("{}")
        assert client.get(f"gradio_api/file={path}").status_code == 200
        delete(project, project.store.deletions.targets(["d1"]))
        assert client.get(f"gradio_api/file={path}").status_code == 410
