"""A stand-in for an OpenAI-compatible endpoint, on loopback, which fails in whatever way a test asks."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKENS = 100
COLORS = ("red", "blue", "green", "teal")


@dataclass(frozen=True)
class Raw:
    """An HTTP response of any shape. With `hang`, it comes only when the server closes."""

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    hang: bool = False


@dataclass(frozen=True)
class Request:
    headers: dict
    body: dict

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def data(self):
        return json.loads(self.body["messages"][1]["content"])

    @property
    def form(self):
        return self.body["response_format"]["json_schema"]["schema"]["properties"]


def finds_colors(request):
    """A model that sets bike.color to a color that the user says, and takes the first choice for everything else."""
    said = [word for word in request.data["turn"]["user"].split() if word in COLORS]
    reply = {"changes": [{"name": "bike.color", "value": word} for word in said], "acts": []}
    if "intents" in request.form:
        reply["intents"] = request.form["intents"]["items"]["enum"][:1]
    if "labels" in request.form:
        reply["labels"] = {name: form["enum"][0] for name, form in request.form["labels"]["properties"].items()}
    return {key: reply[key] for key in request.form}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Request(dict(self.headers), json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.requests.append(request)
        reply = self.server.model(request) if self.path == "/v1/chat/completions" else Raw(404)
        if not isinstance(reply, Raw):
            message = {"content": reply if isinstance(reply, str) else json.dumps(reply)}
            completion = {"choices": [{"message": message}], "usage": {"total_tokens": TOKENS}}
            reply = Raw(body=json.dumps(completion).encode())
        if reply.hang:
            self.server.closing.wait()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


@contextmanager
def llm_server(model=finds_colors):
    """`model` turns a request into the reply's JSON, its text, or a `Raw`. The server has `url` and `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model, server.requests, server.closing = model, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
