"""The Chat tab: talk to p_θ, and see the belief, database result and acts behind its last reply."""

import gradio as gr

from turnwise.engine.vls.exchange import Exchange
from turnwise.studio.page.context import QUIETLY, Frame, Studio
from turnwise.studio.page.panel import Node, card, empty, node, note, notice, panel
from turnwise.studio.page.talk import Talk, Transcript
from turnwise.studio.page.wording import count

TITLE = "Chat"

LONGEST_MESSAGE = 2000
ENTITIES_SHOWN = 3
CELL_CHARACTERS = 32


def build(studio: Studio, frame: Frame) -> None:
    current = gr.State(None)
    with gr.Row():
        with gr.Column(scale=3):
            log = panel("chat", conversation(Transcript()))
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

    def take(text: str, talk: Talk | None) -> tuple[object, ...]:
        if not text.strip():
            return talk, gr.skip(), ""
        talk = talk or Talk(studio.workbench.reply)
        talk.send(text)
        return talk, conversation(talk.transcript), ""

    def answer(talk: Talk | None) -> object:
        unanswered = talk.answer() if talk else ()
        if talk is None or talk.has_ended:
            return gr.skip()
        transcript = talk.transcript
        last = transcript.answered[-1] if transcript.answered else None
        return conversation(transcript), workings(last), " ".join(unanswered) or gr.skip()

    def end(talk: Talk | None) -> tuple[object, ...]:
        if talk:
            talk.has_ended = True
        return None, conversation(Transcript()), workings(None), ""

    # Gradio drops an event's triggers while it is pending. For `take`, that makes a double click one message, and it
    # ends as the box is cleared. `answer` is slow, so it runs once more for whatever was sent meanwhile.
    taken = gr.on([message.submit, send.click], take, [message, current], [current, log, message], **QUIETLY)
    taken.then(answer, current, [log, inside, message], trigger_mode="always_last", **QUIETLY)
    reset.click(end, current, [current, log, inside, message], **QUIETLY)


def conversation(transcript: Transcript) -> list[Node]:
    said = [line for one in transcript.answered for line in (_says("user", one.user), _says("bot", one.reply))]
    if transcript.waiting:
        said += [*(_says("user", text) for text in transcript.waiting), note("The bot is writing…")]
    if transcript.problem:
        said.append(notice(transcript.problem, "error"))
    lines = said or [empty("Try the bot", "It is p_θ, the generative half of VLS-GPT, trained on your labels.")]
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
    rows = [
        " · ".join(f"{column}: {_shortened(cell)}" for column, cell in entity.items())
        for entity in exchange.entities[:ENTITIES_SHOWN]
    ]
    return [node("p", f"{count(exchange.matches, 'row')} of the {exchange.domain} table"), *map(note, rows)]


def _shortened(cell: str) -> str:
    """A table's descriptions would push the acts off the screen."""
    return cell if len(cell) <= CELL_CHARACTERS else f"{cell[:CELL_CHARACTERS]}…"


def _says(side: str, text: str) -> Node:
    bubble = node("p", text or "…", style="bubble", dir="auto")
    return node("div", node("span", side, style="side"), bubble, style=f"says {side}")


def _chip(kind: str, before: str, main: str, after: str = "") -> Node:
    return node("span", f"{before} ", node("b", main), after and f" {after}", style=f"chip {kind}")
