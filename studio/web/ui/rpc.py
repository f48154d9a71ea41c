"""Widgets, and the route `call/WIDGET/NAME` by which their scripts call the server. The other end is ui/rpc.js.

A handler takes the actor, read afresh from the login, and the JSON that was sent. Its answer gets `"ok": true`. An
expected failure is answered as `{"ok": false, "message": …}`.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import gradio as gr
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from turnwise.storage.errors import TurnwiseError
from turnwise.studio.remedies import PAGE, reword
from turnwise.studio.services.access import Actor
from turnwise.studio.web import static
from turnwise.studio.web.ui.nodes import Node

Json = dict[str, Any]
Handler = Callable[[Actor, object], Json]

PREFIX = "/call/"
LARGEST_CALL = 64 << 20

# The handlers of the tab that is being built. Like Gradio's components, a widget joins whatever is open around it.
_collected: ContextVar[dict[str, Handler]] = ContextVar("handlers")


def panel(name: str, nodes: Sequence[Node]) -> None:
    """Add fixed content to the page. It is part of the frame, which every role is sent."""
    gr.HTML(
        list(nodes),
        html_template='<div class="tw-panel"></div>',
        js_on_load=static.module_call("ui/panel.js", "mount({ element, props })"),
        apply_default_css=False,
        elem_id=f"tw-{name}",
    )


def widget(name: str, *, html: str, script: str, calls: Mapping[str, Handler]) -> None:
    """Add a part of the page that `script` runs. Every role is sent `html`, so it must hold nothing of the project."""
    _collected.get().update({f"{name}/{call}": handler for call, handler in calls.items()})
    mount = static.module_call(script, "mount({ element })")
    gr.HTML(html_template=html, js_on_load=mount, apply_default_css=False, elem_id=f"tw-{name}")


class Calls:
    """The handlers of a page's widgets, by path."""

    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        self._for_annotators: set[str] = set()

    @contextmanager
    def collecting(self, *, for_annotators: bool) -> Iterator[None]:
        """Take the handlers of the widgets that are made meanwhile."""
        added: dict[str, Handler] = {}
        token = _collected.set(added)
        try:
            yield
        finally:
            _collected.reset(token)
        if taken := added.keys() & self.handlers.keys():
            raise ValueError(f"Two widgets have the handler {min(taken)}.")
        self.handlers |= added
        self._for_annotators.update(added if for_annotators else ())

    def route(self) -> Route:
        return Route(PREFIX + "{path:path}", self._serve, methods=["POST"])

    async def _serve(self, request: Request) -> Response:
        path = request.path_params["path"]
        if path not in self.handlers:
            return _failure(404, "The studio has no such call. Reload the page.")
        # No form on another site can send this type.
        if not request.headers.get("content-type", "").startswith("application/json"):
            return _failure(415, "A call's body must be JSON.")
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_CALL:
                    return _failure(413, "The request is too large.")
        except ClientDisconnect:
            return _failure(400, "The request was cut short.")
        return await run_in_threadpool(self._answer, path, request.state.visitor.actor, body)

    def _answer(self, path: str, actor: Actor, body: bytearray) -> Response:
        try:
            sent = json.loads(body)
        except (ValueError, RecursionError):
            return _failure(400, "A call's body must be JSON.")
        try:
            # The services check roles. This also covers a handler of an admins' tab that calls none.
            if path not in self._for_annotators:
                actor.require_admin()
            answer = {"ok": True, **self.handlers[path](actor, sent)}
        except TurnwiseError as error:
            answer = {"ok": False, "message": reword(error, PAGE)}
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            answer = {"ok": False, "message": f"The page sent a bad {field}: {first['msg']}."}
        return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")


def _failure(status: int, message: str) -> Response:
    return JSONResponse({"ok": False, "message": message}, status)
