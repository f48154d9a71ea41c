"""What the server answers to each role, whatever the page shows."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from argon2 import PasswordHasher, profiles

from tests.projects import make_project, toy_dialogs
from tests.studio.web.calling import PASSWORD, call, client_for, client_of, log_in
from turnwise.studio.web import app, server
from turnwise.studio.web.ui import rpc

ANNOTATORS_WIDGETS = {"editor", "browse", "metrics", "chat", "granted"}
REFUSED = {"ok": False, "message": "Only an admin can do that."}


def trial_tab(name, **role):
    """A tab as someone might add it, with a handler that checks no role and says who called."""

    def build(studio):
        rpc.widget(name, html="<p></p>", script="ui/dom.js", calls={"who": lambda actor, _: vars(actor)})

    return SimpleNamespace(TITLE=name, build=build, **role)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    built = SimpleNamespace()

    def build_page(studio, calls, **options):
        built.calls, built.page = calls, app.build_page(studio, calls, **options)
        return built.page

    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(app, "TABS", (*app.TABS, trial_tab("granted", ROLE="annotator"), trial_tab("forgotten")))
        patch.setattr(server, "build_page", build_page)
        patch.setattr("turnwise.storage.db.admin.accounts._decoy", lambda: "not a hash")
        patch.setattr(
            "turnwise.storage.db.admin.accounts._hasher", lambda: PasswordHasher.from_parameters(profiles.CHEAPEST)
        )
        project = stack.enter_context(make_project(tmp_path_factory.mktemp("project"), toy_dialogs(1, 1)))
        project.store.accounts.add("boss", PASSWORD)
        project.store.schema.set_guidelines("Our own guidelines")
        nobody = stack.enter_context(client_of(project))

        def visit(name, role=None):
            if role:
                project.store.accounts.add(name, PASSWORD, role)
            return log_in(stack.enter_context(client_for(nobody.base_url)), name)

        people = {"nobody": nobody, "boss": visit("boss"), "member": visit("member", "annotator")}
        yield SimpleNamespace(project=project, visit=visit, **vars(built), **people)


def test_every_call_outside_the_annotators_tabs_is_refused(studio):
    refused = set()
    for path in studio.calls.handlers:
        widget = path.partition("/")[0]
        assert call(studio.nobody, path).status_code == 401
        is_refused = call(studio.member, path).json() == REFUSED
        assert is_refused == (widget not in ANNOTATORS_WIDGETS), path
        refused |= {widget} if is_refused else set()
    assert {"people", "suspects", "data", "files", "train", "forgotten"} <= refused


def test_a_call_runs_as_the_person_who_is_logged_in(studio):
    claim = {"name": "boss", "role": "admin"}
    assert call(studio.member, "granted/who", **claim).json() == {"ok": True, "name": "member", "role": "annotator"}
    assert call(studio.boss, "forgotten/who").json() == {"ok": True, **claim}


def test_a_malformed_call_is_told_what_is_wrong(studio, monkeypatch):
    monkeypatch.setattr(rpc, "LARGEST_CALL", 100)
    as_json = {"content-type": "application/json"}
    replies = [
        call(studio.member, "granted/absent"),
        studio.member.post("call/granted/who", data={"a": "form"}),
        studio.member.post("call/granted/who", content=b"{", headers=as_json),
        call(studio.member, "granted/who", text="x" * 100),
        call(studio.member, "browse/draw", params=1),
    ]
    assert [reply.status_code for reply in replies] == [404, 415, 400, 413, 200]
    assert [reply.json()["ok"] for reply in replies] == [False] * 5
    assert "bad params" in replies[-1].json()["message"]


def test_gradios_other_routes_answer_nobody(studio):
    routes = studio.page.app.openapi()["paths"]
    asked = {(method, re.sub(r"\{.*?\}", "x", path)) for path in routes for method in routes[path]}
    assert len(asked) > 50
    answered = {"nobody": set(), "member": set(), "boss": set()}
    for method, path in asked - {("get", "/logout")}:
        for name, paths in answered.items():
            if getattr(studio, name).request(method, path).status_code not in (401, 403, 404):
                paths.add(path.removeprefix("/gradio_api").strip("/"))
    public = {"", "login", "theme.css", "favicon.ico", "manifest.json", "pwa_icon", "robots.txt"}
    assert answered["nobody"] == public | {"startup-events", "app_id"}
    assert answered["member"] - answered["nobody"] == {"config", "info", "login_check"}
    assert answered["boss"] - answered["member"] == {"upload"}


def test_the_pages_frame_holds_nothing_of_the_project_and_no_event_on_the_server(studio):
    config = studio.member.get("config").json()
    assert [event["backend_fn"] for event in config["dependencies"]] == [False]
    assert not any(part["props"].get("server_fns") for part in config["components"])
    sent = "".join(studio.member.get(path).text for path in ("", "config", "gradio_api/info"))
    secrets = ("boss", "Our own guidelines", "toy-0", "bike", str(studio.project.path))
    assert [secret for secret in secrets if re.search(rf"(?<!\w){re.escape(secret)}", sent)] == []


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
    client = studio.visit("deputy", "annotator")

    def change(action, **params):
        assert call(studio.boss, "people/act", action=action, params={"name": "deputy", **params}).json()["ok"]
        return call(client, "people/draw", params={})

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
