"""Functions that the page's scripts call. assets/page/calls.js is the other end."""

from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.responses import Response

from turnwise.storage.errors import TurnwiseError
from turnwise.studio.remedies import PAGE, reword
from turnwise.studio.services.access import Actor
from turnwise.studio.web import static

Json = dict[str, Any]
# Takes the annotator's name and what the browser sent.
Function = Callable[[str, object], Json]


Handler = Callable[[Actor, object], Json]


def widget(name: str, *, html: str, script: str, calls: Mapping[str, Handler]) -> None:
    """Add a part of the page that `script` runs, inside the static markup `html`."""
    gr.HTML(
        html_template=html,
        js_on_load=static.script(script),
        server_functions=[_server_function(name, function) for name, function in calls.items()],
        apply_default_css=False,
        elem_id=f"tw-{name}",
    )


def server_functions(functions: Mapping[str, Function]) -> list[Callable[..., Response]]:
    def by_name(function: Function) -> Handler:
        return lambda actor, sent: function(actor.name, sent)

    return [_server_function(name, by_name(function)) for name, function in functions.items()]


def _server_function(name: str, function: Handler) -> Callable[..., Response]:
    """The browser cannot tell an exception from a lost connection, so every expected outcome is an answer."""

    def answer(sent: object, request: gr.Request) -> Json:
        try:
            return {"ok": True, **function(Actor(request.state.visitor.name, request.state.visitor.role), sent)}
        except TurnwiseError as error:
            return {"ok": False, "message": reword(error, PAGE)}
        except ValidationError as error:
            first = error.errors()[0]
            return {"ok": False, "message": f"The page sent a bad {'.'.join(map(str, first['loc']))}: {first['msg']}."}

    def serve(sent: object, request: gr.Request) -> Response:
        # FastAPI would walk the answer in Python, on the thread that serves everyone.
        return Response(to_json(answer(sent, request), inf_nan_mode="null"), media_type="application/json")

    serve.__name__ = name
    return serve
