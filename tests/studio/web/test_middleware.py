"""What the server answers to each role, whatever the page shows."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import gradio as gr
import pytest
from argon2 import PasswordHasher, profiles

from tests.studio.web.calling import PASSWORD, call, client_for, client_of, component_with, log_in
from turnwise.storage.project import Project
from turnwise.studio.web import app, server
from turnwise.studio.web.auth.access import ADMINS_ONLY, annotator

ANNOTATORS_TABS = ["Label", "Browse", "Metrics", "Chat", "Granted"]
REFUSED = {"ok": False, "message": ADMINS_ONLY}


def trial_tab(title, events, **role):
    """A tab as someone might add it, with one event that says who called."""

    def build(studio, frame):
        def who(request: gr.Request):
            return annotator(request)

        box = gr.Textbox(f"the first value in {title}</script>")
        events[title] = gr.Button().click(who, outputs=box, queue=False, api_visibility="private")["id"]

    return SimpleNamespace(TITLE=title, build=build, **role)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    pages, events = [], {}
    tabs = (*app.TABS, trial_tab("Granted", events, ROLE="annotator"), trial_tab("Forgotten", events))
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(app, "TABS", tabs)
        patch.setattr(server, "build_page", lambda *a, **k: pages.append(app.build_page(*a, **k)) or pages[0])
        patch.setattr("turnwise.storage.db.accounts._decoy", lambda: "not a hash")
        patch.setattr("turnwise.storage.db.accounts._hasher", lambda: PasswordHasher.from_parameters(profiles.CHEAPEST))
        project = stack.enter_context(Project.create(tmp_path_factory.mktemp("project")))
        project.store.accounts.add("boss", PASSWORD)
        nobody = stack.enter_context(client_of(project))

        def visit(name, role=None):
            if role:
                project.store.accounts.add(name, PASSWORD, role)
            return log_in(stack.enter_context(client_for(nobody.base_url)), name)

        people = {"nobody": nobody, "boss": visit("boss"), "member": visit("member", "annotator")}
        yield SimpleNamespace(project=project, page=pages[0], events=events, visit=visit, **people)


def tab_of(block):
    while block is not None and not (isinstance(block, gr.Tab) and block.parent.elem_id == "tw-tabs"):
        block = block.parent
    return block and block.label


def test_every_server_function_outside_the_annotators_tabs_is_refused(studio):
    refused = set()
    for number, block in studio.page.blocks.items():
        for function in getattr(block, "server_fns", ()):
            assert call(studio.nobody, number, function.__name__).status_code == 401
            is_refused = call(studio.member, number, function.__name__).json() == REFUSED
            assert is_refused == (tab_of(block) not in ANNOTATORS_TABS), (tab_of(block), function.__name__)
            refused |= {tab_of(block)} if is_refused else set()
    assert {"People", "Suspects", "Data"} <= refused


def test_every_event_outside_the_annotators_tabs_is_refused_by_every_route(studio):
    blocks, refused = studio.page.blocks, set()
    for number, event in studio.page.fns.items():
        touched = [*event.inputs, *event.outputs, *(blocks[target] for target, _ in event.targets if target in blocks)]
        if tabs := set(map(tab_of, touched)) - {None, *ANNOTATORS_TABS}:
            refused |= tabs
            request = {"data": [], "fn_index": number, "session_hash": "s"}
            for route in ("run/predict", "queue/join", "api/predict", f"call/{event.api_name}"):
                assert studio.member.post(f"gradio_api/{route}", json=request).status_code == 403, (tabs, route)
    assert "Forgotten" in refused


def test_a_granted_event_runs_under_the_callers_name_but_only_if_it_is_named_plainly(studio):
    def run(client, number):
        return client.post("gradio_api/run/predict", json={"data": [], "fn_index": number})

    assert run(studio.member, studio.events["Granted"]).json()["data"] == ["member"]
    assert run(studio.boss, studio.events["Forgotten"]).json()["data"] == ["boss"]
    assert run(studio.nobody, studio.events["Granted"]).status_code == 401
    for number in (None, str(studio.events["Forgotten"]), [1], True):
        assert run(studio.member, number).status_code == 403
    form = {"component_id": component_with(studio.boss, elem_id="tw-people"), "fn_name": "draw", "session_hash": "s"}
    assert studio.member.post("gradio_api/component_server/", data=form, files={"f": b""}).status_code == 403


def test_none_of_gradios_other_routes_answers_without_the_role(studio):
    routes = studio.page.app.openapi()["paths"]
    asked = {(method, re.sub(r"\{.*?\}", "x", path)) for path in routes for method in routes[path]}
    assert len(asked) > 50
    answered = {"nobody": set(), "member": set()}
    for method, path in asked - {("get", "/logout"), ("get", "/gradio_api/heartbeat/x")}:
        for name, paths in answered.items():
            if getattr(studio, name).request(method, path).status_code not in (401, 403, 404):
                paths.add(path.removeprefix("/gradio_api"))
    assert {path.strip("/") for path in answered["nobody"]} == {
        *("", "login", "theme.css", "favicon.ico", "manifest.json", "pwa_icon", "robots.txt"),
        *("startup-events", "app_id", "user"),
    }
    assert studio.nobody.get("gradio_api/user").json() is None
    assert answered["member"] - answered["nobody"] == {"/config", "/info", "/login_check", "/queue/data"}


def test_an_annotator_is_sent_nothing_of_the_other_tabs(studio):
    parts = studio.member.get("config").json()["components"]
    assert [part["props"]["label"] for part in parts if part["type"] == "tabitem"] == ANNOTATORS_TABS
    for path in ("", "config", "?page=&deep_link=x"):
        text = studio.member.get(path).text
        assert "value in Granted" in text and "value in Forgotten" not in text
        assert "value in Forgotten" in studio.boss.get(path).text
    assert "Granted</script>" not in studio.member.get("").text
    assert "value in" not in studio.member.get("gradio_api/info?all_endpoints=1").text + studio.nobody.get("").text


def test_only_admins_upload_and_download_and_nobody_gets_the_projects_files(studio):
    files = {"files": ("logs.jsonl", b"{}")}
    assert studio.member.post("gradio_api/upload", files=files).status_code == 403
    [upload] = studio.boss.post("gradio_api/upload", files=files).json()
    clients = (studio.boss, studio.member, studio.nobody)
    assert [client.get(f"gradio_api/file={upload}").status_code for client in clients] == [200, 403, 401]
    (link := Path(upload).with_name("link")).symlink_to(studio.project.path / "turnwise.db")
    for path in (link, *(path for path in studio.project.path.rglob("*") if path.is_file())):
        assert [client.get(f"gradio_api/file={path}").status_code for client in clients] == [403, 403, 401]


def test_the_server_fetches_no_web_address_for_anyone(studio, monkeypatch):
    fetched = []

    async def fetch(address, request):
        fetched.append(address)

    monkeypatch.setattr("gradio.routes.secure_url_stream_response", fetch)
    assert studio.boss.get(f"gradio_api/file={studio.boss.base_url.join('theme.css')}").status_code == 403
    assert fetched == []


def test_a_promotion_a_demotion_and_a_removal_hold_from_the_next_call(studio):
    client, people = studio.visit("deputy", "annotator"), component_with(studio.boss, elem_id="tw-people")

    def change(action, **params):
        assert call(studio.boss, people, "act", action=action, params={"name": "deputy", **params}).json()["ok"]
        return call(client, people, "draw", params={})

    assert change("role", role="admin").json()["ok"]
    assert change("role", role="annotator").json() == REFUSED
    assert change("remove").status_code == 401


def test_another_sites_page_is_refused_but_may_link_here(studio):
    own = str(studio.nobody.base_url).rstrip("/")
    for headers, status in [
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://elsewhere.invalid"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": own}, 303),
        ({"origin": "https://studio.invalid", "x-forwarded-host": "studio.invalid"}, 303),
    ]:
        assert studio.nobody.post("logout", headers=headers).status_code == status, headers
    linked = studio.boss.get("", headers={"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"})
    assert (linked.status_code, linked.headers["x-frame-options"]) == (200, "SAMEORIGIN")


def test_a_token_is_hidden_from_scripts_and_dead_after_logging_out(studio):
    client = studio.visit("boss")
    cookie = client.post("login", data={"username": "boss", "password": PASSWORD}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    kept = {"cookie": cookie.split(";")[0]}
    assert studio.nobody.get("me", headers=kept).json() == {"name": "boss", "role": "admin", "way": "accounts"}
    client.post("logout")
    assert studio.nobody.get("me", headers=kept).status_code == 401
    assert studio.boss.get("me").status_code == 200


def test_guesses_are_slowed_and_a_huge_form_is_refused(studio):
    def guess(password):
        return studio.nobody.post("login", data={"username": "stranger", "password": password})

    assert "too large" in guess("x" * 100_000).json()["detail"]
    assert [guess("a guess").status_code for _ in range(5)] == [400] * 5
    # A slow machine may sit out the first waits, but they double.
    slowed = next(reply for reply in (guess("a guess") for _ in range(6)) if reply.status_code != 400)
    assert slowed.status_code == 429 and int(slowed.headers["retry-after"]) > 0
