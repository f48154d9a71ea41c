"""Proxies in front of the studio, and the one that HTTP_PROXY names."""

import os
import socket
from http.client import HTTPConnection
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.nginx import SET_UPS, nginx
from tests.studio.web.calling import PASSWORD, client_for, client_of
from turnwise.storage.project import Project
from turnwise.studio.web.auth.sessions import Login

BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en", "Connection": "keep-alive"}
CURL = {"User-Agent": "curl/8.5.0", "Accept": "*/*"}


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    with Project.create(tmp_path_factory.mktemp("project")) as project, client_of(project) as client:
        yield client


@pytest.fixture(scope="module")
def ports(direct, tmp_path_factory):
    with nginx(str(direct.base_url), tmp_path_factory.mktemp("nginx")) as ports:
        yield ports


def get(port, path, headers):
    """With just these headers, and Host."""
    connection = HTTPConnection("127.0.0.1", port)
    connection.putrequest("GET", path, skip_accept_encoding=True)
    for header in headers.items():
        connection.putheader(*header)
    connection.endheaders()
    try:
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


@pytest.mark.parametrize("set_up", SET_UPS)
@pytest.mark.parametrize("headers", [BROWSER, CURL, {}], ids=["browser", "curl", "bare"])
def test_with_no_login_whatever_comes_through_nginx_is_refused_with_advice(ports, set_up, headers):
    if set_up == "keep-alive" and headers is not BROWSER and os.getuid():
        pytest.skip("only root can have nginx's workers run as another user, as an installed nginx's do")
    for path in ("/", "/config", "/me"):
        status, text = get(ports[set_up], path, headers)
        assert status == 403
        assert "through a proxy" in text and "turnwise users add" in text


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Forwarded-Host", "Forwarded", "Via", "X-Real-IP"])
def test_with_no_login_a_forwarding_header_is_refused(direct, header):
    assert direct.get("config", headers={header: "127.0.0.1"}).status_code == 403


def test_this_machines_own_clients_are_answered(direct):
    for headers in (BROWSER, CURL, {**CURL, "Connection": "close"}, {}):
        assert get(direct.base_url.port, "/me", headers)[0] == 200
    assert direct.get("me").json()["way"] == "open"
    with build_opener(ProxyHandler({})).open(f"{direct.base_url}me") as reply:
        assert reply.status == 200


def test_behind_a_proxy_that_hides_its_address_a_login_is_tied_to_the_page_that_made_it(project, tmp_path):
    own, other = {"origin": "https://studio.invalid"}, {"origin": "https://elsewhere.invalid"}
    with (
        client_of(project, login=Login(PASSWORD, generated=False)) as direct,
        nginx(str(direct.base_url), tmp_path) as ports,
        client_for(f"http://127.0.0.1:{ports['default']}") as client,
    ):
        cookie = client.post("login", data={"username": "a", "password": PASSWORD}, headers=own).headers["set-cookie"]
        assert "Secure" in cookie
        client.headers["cookie"] = cookie.split(";")[0]
        assert client.get("config").json()["root"] == "https://studio.invalid"
        assert client.get("logout", headers={"referer": "https://elsewhere.invalid/page"}).status_code == 403
        assert client.post("logout", headers=other).status_code == 403
        assert client.post("logout", headers=own).status_code == 303


@pytest.mark.parametrize("exempt", ["no_proxy", "NO_PROXY"])
def test_the_studio_starts_with_http_proxy_set_and_sends_it_nothing(project, monkeypatch, exempt):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # A port that is taken and does not listen: a call to this proxy would be refused, and fail the start.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv(exempt, "localhost")
        with client_of(project) as client:
            assert client.get("me").status_code == 200
    assert os.environ[exempt] == "localhost"
