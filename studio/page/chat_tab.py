"""The Chat tab. assets/page/chat.js runs it in the browser, and calls the functions here.

A reply streams by long polling: `follow` returns as soon as the transcript has changed. Gradio's own streaming would
need its queue, which can leave an event unanswered (see `QUIETLY`).
"""

from typing import Annotated

import gradio as gr
from pydantic import BaseModel, Field, NonNegativeInt

from turnwise.engine.jobs.chatting import as_dialog
from turnwise.storage.checks import check_text
from turnwise.storage.errors import BadInput
from turnwise.studio.page import label_tab, static
from turnwise.studio.page.calls import server_functions
from turnwise.studio.page.chat_view import view
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.talk import Talks
from turnwise.studio.page.wire import Json

TITLE = "Chat"
ROLE = "annotator"

LONGEST_MESSAGE = 2000
# A poll holds one of the server's threads, so it gives up after this long, and the browser asks again.
POLL_SECONDS = 5.0


class Named(BaseModel):
    chat: str


class Saying(BaseModel):
    chat: str | None  # none for a conversation's first message
    text: Annotated[str, Field(min_length=1)]


class Following(Named):
    """What the browser already shows."""

    revision: int
    turns: NonNegativeInt


def build(studio: Studio, frame: Frame) -> None:
    talks = Talks(studio.workbench.reply)

    def say(who: str, sent: object) -> Json:
        saying = Saying.model_validate(sent)
        check_text(saying.text, "The message", LONGEST_MESSAGE)
        key = saying.chat or talks.start(who)
        return {"chat": key, "revision": talks.get(who, key).send(saying.text)}

    def follow(who: str, sent: object) -> Json:
        shown = Following.model_validate(sent)
        return view(talks.get(who, shown.chat).after(shown.revision, POLL_SECONDS), shown.turns)

    def enqueue(who: str, sent: object) -> Json:
        if not (answered := talks.get(who, Named.model_validate(sent).chat).transcript.answered):
            raise BadInput("There is no conversation to queue yet.")
        return {"dialog": studio.project.store.add_chat(as_dialog(answered))}

    def end(who: str, sent: object) -> Json:
        talks.end(who, Named.model_validate(sent).chat)
        return {}

    tester = gr.HTML(
        html_template=(static.FOLDER / "chat.html").read_text(encoding="utf-8"),
        js_on_load=static.script("chat.js"),
        server_functions=server_functions({"say": say, "follow": follow, "enqueue": enqueue, "end": end}),
        apply_default_css=False,
    )
    tester.select(lambda: gr.Tabs(selected=label_tab.TITLE), outputs=frame.tabs, **QUIETLY)
