"""The Label tab. The editor runs in the browser (assets/page/session.js) and calls the desk through here."""

import gradio as gr

from turnwise.studio.services import editor_messages
from turnwise.studio.services.annotation import AnnotationService
from turnwise.studio.services.editor_messages import Json
from turnwise.studio.web import static
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.ui.rpc import Function, server_functions

TITLE = "Label"
ROLE = "annotator"


def build(studio: Studio, frame: Frame) -> None:
    desk = AnnotationService(studio.project, studio.runtime, studio.is_admin)

    def scoped(function: Function) -> Function:
        def checked(who: str, sent: object) -> Json:
            desk.check_scope(who, editor_messages.Scoped.model_validate(sent).scope)
            return function(who, sent)

        return checked

    work: dict[str, Function] = {
        "vocabulary": lambda who, _: desk.vocabulary(who),
        "open_next": lambda who, sent: desk.open_next(who, editor_messages.NextRequest.model_validate(sent)),
        "open_dialog": lambda who, sent: desk.open_dialog(who, editor_messages.OpenRequest.model_validate(sent)),
        "propose": lambda who, sent: desk.propose(who, editor_messages.ProposeRequest.model_validate(sent)),
        "look_ahead": lambda who, sent: desk.look_ahead(who, editor_messages.PrefetchRequest.model_validate(sent)),
        "follow": lambda who, sent: desk.follow(who, editor_messages.Following.model_validate(sent)),
        "meanings": lambda _, sent: desk.meanings(editor_messages.Naming.model_validate(sent)),
        "keep_drafts": lambda who, sent: desk.keep_drafts(who, editor_messages.Drafting.model_validate(sent)),
        "flag": lambda who, sent: desk.flag(who, editor_messages.FlagRequest.model_validate(sent)),
        "resolve": lambda who, sent: desk.resolve(who, editor_messages.ResolveRequest.model_validate(sent)),
        "give_back": lambda who, sent: desk.give_back(who, editor_messages.OpenRequest.model_validate(sent)),
        "save": lambda who, sent: desk.save(who, editor_messages.SaveRequest.model_validate(sent)),
    }
    functions: dict[str, Function] = {name: scoped(function) for name, function in work.items()}
    functions["greet"] = lambda who, _: desk.greet(who)
    gr.HTML(
        html_template=(static.FOLDER / "editor.html").read_text(encoding="utf-8"),
        js_on_load=static.script("session.js"),
        server_functions=server_functions(functions),
        apply_default_css=False,
    )
