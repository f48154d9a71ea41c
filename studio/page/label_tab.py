"""The Label tab. The editor runs in the browser (assets/page/session.js) and calls the desk through here."""

from collections.abc import Callable

import gradio as gr
from pydantic import ValidationError

from turnwise.storage.errors import TurnwiseError
from turnwise.studio.page import static, wire
from turnwise.studio.page.access import annotator
from turnwise.studio.page.context import Frame, Studio
from turnwise.studio.page.desk import Desk
from turnwise.studio.page.wire import Json

TITLE = "Label"

# Takes the annotator's name and what the browser sent.
Function = Callable[[str, object], Json]


def build(studio: Studio, frame: Frame) -> None:
    desk = Desk(studio.project, studio.workbench)

    def scoped(function: Function) -> Function:
        def checked(who: str, sent: object) -> Json:
            desk.check_scope(who, wire.Scoped.model_validate(sent).scope)
            return function(who, sent)

        return checked

    work: dict[str, Function] = {
        "vocabulary": lambda *_: desk.vocabulary(),
        "open_next": lambda who, sent: desk.open_next(who, wire.Advancing.model_validate(sent)),
        "open_dialog": lambda who, sent: desk.open_dialog(who, wire.Opening.model_validate(sent)),
        "propose": lambda who, sent: desk.propose(who, wire.Correction.model_validate(sent)),
        "save": lambda who, sent: desk.save(who, wire.Save.model_validate(sent)),
    }
    functions: dict[str, Function] = {name: scoped(function) for name, function in work.items()}
    functions["greet"] = lambda who, _: desk.greet(who)
    gr.HTML(
        html_template=(static.FOLDER / "editor.html").read_text(encoding="utf-8"),
        js_on_load=static.script("session.js"),
        server_functions=[_server_function(name, function) for name, function in functions.items()],
        apply_default_css=False,
    )


def _server_function(name: str, function: Function) -> Callable[..., Json]:
    """The browser cannot tell an exception from a lost connection, so every expected outcome is an answer."""

    def serve(sent: object, request: gr.Request) -> Json:
        try:
            return {"ok": True, **function(annotator(request), sent)}
        except TurnwiseError as error:
            return {"ok": False, "message": str(error)}
        except ValidationError as error:
            first = error.errors()[0]
            return {"ok": False, "message": f"The page sent a bad {'.'.join(map(str, first['loc']))}: {first['msg']}."}

    serve.__name__ = name
    return serve
