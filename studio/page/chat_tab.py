"""The Chat tab: talk to p_θ, and see the belief, database result and acts behind its last reply."""

from collections.abc import Iterator, Sequence
from typing import Any

import gradio as gr

from turnwise.engine.vls.exchange import Exchange
from turnwise.storage.errors import TurnwiseError
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, card, empty, node, note, notice, panel
from turnwise.studio.page.wording import count

TITLE = "Chat"

LONGEST_MESSAGE = 2000
ENTITIES_SHOWN = 3

History = tuple[Exchange, ...]


def build(studio: Studio, frame: Frame) -> None:
    history = gr.State(())
    with gr.Row():
        with gr.Column(scale=3):
            log = panel("chat", conversation(()))
            with gr.Row(equal_height=True):
                message = gr.Textbox(
                    label="Message",
                    placeholder="Write as a customer would…",
                    container=False,
                    max_lines=1,
                    max_length=LONGEST_MESSAGE,
                    scale=1,
                )
                send = gr.Button("Send", variant="primary", scale=0, min_width=80)
                reset = gr.Button("Reset", scale=0, min_width=80)
        with gr.Column(scale=2):
            inside = panel("inside", workings(None))

    def answer(text: str, past: History) -> Iterator[dict[Any, object]]:
        if not text.strip():
            yield {message: ""}
            return
        yield {message: "", log: conversation(past, _says("user", text), note("The bot is writing…"))}
        try:
            past = (*past, studio.workbench.reply(past, text))
        except TurnwiseError as error:
            yield {message: text, log: conversation(past, notice(str(error), "error"))}
        else:
            yield {history: past, log: conversation(past), inside: workings(past[-1])}

    outputs = [history, log, inside, message]
    sent = gr.on([message.submit, send.click], answer, [message, history], outputs, **QUIETLY)
    reset.click(lambda: ((), conversation(()), workings(None), ""), outputs=outputs, cancels=sent, **QUIETLY)


def conversation(history: Sequence[Exchange], *after: Node) -> list[Node]:
    said = [line for exchange in history for line in (_says("user", exchange.user), _says("bot", exchange.reply))]
    lines = [*said, *after] or [
        empty("Try the bot", "It is p_θ, the generative half of VLS-GPT, trained on your labels.")
    ]
    return [node("div", *lines, style="chat", role="log", aria_label="Conversation")]


def workings(exchange: Exchange | None) -> list[Node]:
    if exchange is None:
        return [
            card("Belief", note("What the bot thinks the user wants.")),
            card("Database result", note("The entities that fit that belief.")),
            card("Acts", note("What the bot decided to do.")),
        ]
    belief = [_chip("change", f"{slot.domain} {slot.name}", value) for slot, value in exchange.state.items()]
    acts = [_chip("act", act.domain, act.act, act.slot) for act in exchange.acts]
    return [
        card("Belief", node("div", *belief, style="chips") if belief else note("Empty.")),
        card("Database result", *_database(exchange)),
        card("Acts", node("div", *acts, style="chips") if acts else note("None.")),
    ]


def _database(exchange: Exchange) -> list[Node]:
    if exchange.matches is None:
        return [note("No table was looked up.")]
    rows = [" · ".join(f"{k}: {v}" for k, v in entity.items()) for entity in exchange.entities[:ENTITIES_SHOWN]]
    return [node("p", f"{count(exchange.matches, 'row')} of the {exchange.domain} table"), *map(note, rows)]


def _says(side: str, text: str) -> Node:
    bubble = node("p", text or "…", style="bubble", dir="auto")
    return node("div", node("span", side, style="side"), bubble, style=f"says {side}")


def _chip(kind: str, before: str, main: str, after: str = "") -> Node:
    return node("span", f"{before} ", node("b", main), after and f" {after}", style=f"chip {kind}")
