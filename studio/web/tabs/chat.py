"""The Chat tab. assets/page/chat.js runs it in the browser, and calls the functions here.

A reply streams by long polling: `follow` returns as soon as the transcript has changed. Gradio's own streaming would
need its queue, which can leave an event unanswered.
"""

from typing import Annotated

import gradio as gr
from pydantic import BaseModel, Field, NonNegativeInt

from turnwise.engine.interfaces import Exchange
from turnwise.engine.runtime.status import BotStatus
from turnwise.engine.serving.chat import Answer, SlotReading, as_dialog
from turnwise.engine.text.templates import PLACEHOLDER
from turnwise.storage.errors import BadInput
from turnwise.storage.plurals import count
from turnwise.storage.records import check_text
from turnwise.studio.services.chat import ChatSessions, Transcript
from turnwise.studio.services.editor_messages import Json
from turnwise.studio.web import static
from turnwise.studio.web.context import Frame, Studio
from turnwise.studio.web.ui.formatting import percent
from turnwise.studio.web.ui.nodes import Node, bar, node, note, notice, row, table
from turnwise.studio.web.ui.rpc import server_functions

ENTITIES_SHOWN = 3
CELL_CHARACTERS = 40


def view(transcript: Transcript, turns_shown: int) -> Json:
    """It leaves out the turns that the browser has, so a long chat streams as cheaply as a short one."""
    return {
        "revision": transcript.revision,
        "answered": [_turn(answer) for answer in transcript.answered[turns_shown:]],
        "draft": transcript.draft and _turn(transcript.draft),
        "waiting": list(transcript.waiting),
        "problem": transcript.problem,
        "unanswered": list(transcript.unanswered),
    }


def _turn(answer: Answer) -> Json:
    exchange = answer.exchange
    acts = [
        node("span", f"{act.domain} ", node("b", act.act), act.slot and f" {act.slot}", style="chip act")
        for act in exchange.acts
    ]
    return {
        "user": exchange.user,
        "reply": exchange.reply,
        "model": answer.model,
        "workings": {
            "belief": _belief(answer),
            "database": _database(exchange),
            "acts": [node("div", *acts, style="chips") if acts else note("None.")],
        },
    }


def _belief(answer: Answer) -> list[Node]:
    rows = [
        row(
            " ".join(reading.slot),
            _believed(reading),
            _odds(reading) if answer.opinion else "–" if answer.trouble else "…",
            style="differs" if reading.differs else "",
        )
        for reading in sorted(answer.readings(), key=lambda reading: not reading.differs)
    ]
    trouble = [notice(f"SDM has no opinion. {answer.trouble}", "warning")] if answer.trouble else []
    return [table(("Slot", "Bot", "SDM"), rows) if rows else note("Empty."), *trouble]


def _believed(reading: SlotReading) -> Node:
    value = node("b", reading.believed) if reading.believed else _unset()
    return node("div", value, node("em", "differs") if reading.differs else None, style="believed")


def _odds(reading: SlotReading) -> Node:
    lines = [
        node("div", node("span", value) if value else _unset(), bar(odds), node("span", percent(odds)), style="odds")
        for value, odds in reading.odds
    ]
    if not reading.tracked:
        lines.insert(0, node("div", _unset(), style="odds"))
    return node("div", *lines)


def _unset() -> Node:
    return node("span", "not set", style="unset")


def _database(exchange: Exchange) -> list[Node]:
    left = dict.fromkeys(found[0] for found in PLACEHOLDER.finditer(exchange.template) if found[0] in exchange.reply)
    unfilled = [notice(f"No value was found for {', '.join(left)}.", "warning")] if left else []
    if exchange.matches is None:
        return [note("No table was looked up."), *unfilled]
    if not exchange.entities:
        return [note(f"No row of the {exchange.domain} table fits the belief."), *unfilled]
    shown = exchange.entities[:ENTITIES_SHOWN]
    columns = list(dict.fromkeys(column for entity in shown for column in entity))
    rows = (row(*(_cell(entity.get(column, "")) for column in columns)) for entity in shown)
    more = f" The first {len(shown)}:" if exchange.matches > len(shown) else ""
    return [
        note(f"{count(exchange.matches, 'row')} of the {exchange.domain} table.{more}"),
        *unfilled,
        node("div", table(columns, rows), style="entities", tabindex="0", role="group", aria_label="Matching rows"),
    ]


def _cell(text: str) -> str:
    return text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]}…"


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
    talks = ChatSessions(studio.runtime.reply)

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
        return {"dialog": dialog_id, "isLabeled": store.dialogs.get(dialog_id).status == "labeled"}

    def readiness(who: str, _: object) -> Json:
        bot = studio.runtime.bot_status()
        if bot.state == "ready":
            return {"problem": ""}
        may_train = studio.runtime.status().training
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
