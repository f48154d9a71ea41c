"""The Chat tab. assets/page/chat.js runs it in the browser, and calls the functions here.

A reply streams by long polling: `follow` returns as soon as the transcript has changed. Gradio's own streaming would
need its queue, which can leave an event unanswered.
"""

from typing import Annotated

import gradio as gr
from pydantic import BaseModel, Field, NonNegativeInt

from turnwise.engine.jobs.chatting import as_dialog
from turnwise.engine.jobs.status import BotStatus
from turnwise.storage.checks import check_text
from turnwise.storage.errors import BadInput
from turnwise.studio.page import static
from turnwise.studio.page.calls import server_functions
from turnwise.studio.page.chat_view import view
from turnwise.studio.page.context import Frame, Studio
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
        store = studio.project.store
        dialog_id = store.add_chat(as_dialog(answered))
        return {"dialog": dialog_id, "isLabeled": store.get(dialog_id).status == "labeled"}

    def readiness(who: str, _: object) -> Json:
        bot = studio.workbench.bot_status()
        if bot.state == "ready":
            return {"problem": ""}
        may_train = studio.workbench.status().training
        return {"problem": f"{bot.reason} {advice(bot, is_admin=studio.is_admin(who), may_train=may_train)}"}

    def end(who: str, sent: object) -> Json:
        talks.end(who, Named.model_validate(sent).chat)
        return {}

    functions = {"say": say, "follow": follow, "enqueue": enqueue, "end": end, "readiness": readiness}
    gr.HTML(
        html_template=(static.FOLDER / "chat.html").read_text(encoding="utf-8"),
        js_on_load=static.script("chat.js"),
        server_functions=server_functions(functions),
        apply_default_css=False,
    )


def advice(bot: BotStatus, *, is_admin: bool, may_train: bool) -> str:
    """What this person can do to get a bot."""
    if bot.state == "training":
        return "You can go on labeling meanwhile."
    if bot.state == "no_labels":
        return "Label some dialogs in the Label tab."
    if bot.state == "no_replies":
        return f"{'In the Data tab,' if is_admin else 'Ask an admin to'} import logs that have the agent's replies."
    if not is_admin:
        return "Ask an admin to train one."
    if not may_train:
        return "This studio was started with --no-train. Run 'turnwise train', or restart it without that flag."
    return "Press Retrain now in the Train tab."
