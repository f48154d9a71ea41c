"""The page on loopback, called over HTTP as its own scripts call it."""

from contextlib import contextmanager

import httpx

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.studio.web.server import serving
from turnwise.studio.web.startup import free_port

PASSWORD = "open sesame"


def client_for(url):
    """With cookies of its own. It speaks plain HTTP, so it is spared loading the certificates."""
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


@contextmanager
def client_of(project, *, login=None, share=False):
    options = {"host": "127.0.0.1", "port": free_port("127.0.0.1", 0), "share": share, "login": login}
    with (
        serving(project, ModelRuntime(project, train=False), **options, is_demo=False) as addresses,
        client_for(addresses.local) as client,
    ):
        yield client


def log_in(client, name, password=PASSWORD):
    client.post("login", data={"username": name, "password": password}).raise_for_status()
    return client


def admits(launch, name, password):
    """Whether a studio whose page was launched with these options lets this person log in."""
    return launch["auth"](name, password)


def needs_login(launch):
    return launch["auth"] is not None


def component_with(client, function=None, *, elem_id=None):
    parts = client.get("config").json()["components"]
    [found] = [
        part["id"]
        for part in parts
        if (part["props"].get("elem_id") == elem_id if elem_id else function in (part["props"].get("server_fns") or ()))
    ]
    return found


def call(client, component, function, /, **data):
    request = {"data": data, "component_id": component, "fn_name": function, "session_hash": "s"}
    return client.post("gradio_api/component_server/", json=request)
