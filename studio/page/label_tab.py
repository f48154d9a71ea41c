"""The Label tab. The editor runs in the browser (assets/page/session.js) and calls the desk through here."""

import gradio as gr

from turnwise.studio.page import static, wire
from turnwise.studio.page.calls import Function, server_functions
from turnwise.studio.page.context import Frame, Studio
from turnwise.studio.page.desk import Desk
from turnwise.studio.page.wire import Json

TITLE = "Label"
ROLE = "annotator"


def build(studio: Studio, frame: Frame) -> None:
    desk = Desk(studio.project, studio.workbench, studio.is_admin)

    def scoped(function: Function) -> Function:
        def checked(who: str, sent: object) -> Json:
            desk.check_scope(who, wire.Scoped.model_validate(sent).scope)
            return function(who, sent)

        return checked

    work: dict[str, Function] = {
        "vocabulary": lambda who, _: desk.vocabulary(who),
        "open_next": lambda who, sent: desk.open_next(who, wire.Advancing.model_validate(sent)),
        "open_dialog": lambda who, sent: desk.open_dialog(who, wire.Opening.model_validate(sent)),
        "propose": lambda who, sent: desk.propose(who, wire.Correction.model_validate(sent)),
        "look_ahead": lambda who, sent: desk.look_ahead(who, wire.LookingAhead.model_validate(sent)),
        "follow": lambda who, sent: desk.follow(who, wire.Following.model_validate(sent)),
        "meanings": lambda _, sent: desk.meanings(wire.Naming.model_validate(sent)),
        "keep_drafts": lambda who, sent: desk.keep_drafts(who, wire.Drafting.model_validate(sent)),
        "flag": lambda who, sent: desk.flag(who, wire.Flagging.model_validate(sent)),
        "resolve": lambda who, sent: desk.resolve(who, wire.Resolving.model_validate(sent)),
        "give_back": lambda who, sent: desk.give_back(who, wire.Opening.model_validate(sent)),
        "save": lambda who, sent: desk.save(who, wire.Save.model_validate(sent)),
    }
    functions: dict[str, Function] = {name: scoped(function) for name, function in work.items()}
    functions["greet"] = lambda who, _: desk.greet(who)
    gr.HTML(
        html_template=(static.FOLDER / "editor.html").read_text(encoding="utf-8"),
        js_on_load=static.script("session.js"),
        server_functions=server_functions(functions),
        apply_default_css=False,
    )
