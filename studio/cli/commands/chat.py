"""`turnwise chat`."""

import argparse
import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from turnwise.storage.errors import BadInput, Busy
from turnwise.studio.cli.output import results

if TYPE_CHECKING:
    from turnwise.engine.serving.chat import Answer, SlotReading

HELP = "Talk to the trained dialog model, and see its belief, SDM's probabilities, the database matches and the acts."
GREETING = "Type a message. /label queues this chat for labeling; /new starts another; /quit or Ctrl-D leaves."

# Replies hold words from tables and logs, which must not drive the terminal.
CONTROL_CODE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
ENTITIES_SHOWN = 3
ENTITY_CHARACTERS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(args: argparse.Namespace) -> None:
    from turnwise.engine.serving.chat import ServedBot, as_dialog, use_served_bot
    from turnwise.engine.serving.checkpoints import Checkpoints
    from turnwise.engine.serving.model_cache import Models
    from turnwise.storage.limits import MESSAGE_CHARACTERS
    from turnwise.storage.project import Project
    from turnwise.storage.records import check_text

    with results() as out, Project.find(args.project) as project:
        checkpoints = Checkpoints(project.checkpoints)
        models = Models(checkpoints, project.settings.vls.precision)
        # A missing or damaged bot is reported before anyone has typed.
        use_served_bot(checkpoints, models.p.get)
        bot = ServedBot(project, models)
        history: list[Answer] = []
        for message in _messages():
            try:
                match message.strip():
                    case "/new":
                        history = []
                    case "/label" if history:
                        print(f"Queued for labeling as {project.store.add_chat(as_dialog(history))}.", file=sys.stderr)
                    case "/label":
                        print("There is no conversation to queue yet.", file=sys.stderr)
                    case _:
                        check_text(message, "The message", MESSAGE_CHARACTERS)
                        history.append(_print_reply(bot.reply(history, message), out))
                        for name, text in _workings(history[-1]):
                            print(f"  {name:<9} {_inert(text)}", file=out, flush=True)
            except (BadInput, Busy) as error:
                print(f"{str(error).removesuffix('.')}.", file=sys.stderr)


def _messages() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    interactive = sys.stdin.isatty()
    if interactive:
        print(GREETING, file=sys.stderr)
    with suppress(EOFError, KeyboardInterrupt):
        while (message := input("you> " if interactive else "").rstrip("\r")).strip() != "/quit":
            if message.strip():
                yield message


def _print_reply(growing: Iterable["Answer"], out: TextIO) -> "Answer":
    """What is printed stays, so half a character is held back, and a reply that rewrites its start is printed anew."""
    print("bot> ", end="", file=out, flush=True)
    printed = rest = ""
    try:
        for answer in growing:
            reply = _inert(answer.exchange.reply)
            if (whole := reply.rstrip("\N{REPLACEMENT CHARACTER}")).startswith(printed):
                print(whole.removeprefix(printed), end="", file=out, flush=True)
                printed = whole
        rest = reply.removeprefix(printed) if reply.startswith(printed) else f"\n     {reply}"
    finally:
        print(rest, file=out)
    return answer


def _workings(answer: "Answer") -> Iterator[tuple[str, str]]:
    exchange = answer.exchange
    yield "belief:", "; ".join(f"{' '.join(slot)} = {value}" for slot, value in exchange.state.items()) or "empty"
    yield "sdm:", answer.trouble or "; ".join(map(_odds, answer.readings())) or "empty"
    yield "database:", "no table" if exchange.matches is None else f"{exchange.matches} in {exchange.domain}"
    for entity in exchange.entities[:ENTITIES_SHOWN]:
        cells = ", ".join(f"{column}: {cell}" for column, cell in entity.items())
        yield "", cells if len(cells) <= ENTITY_CHARACTERS else f"{cells[:ENTITY_CHARACTERS]}…"
    yield "acts:", "; ".join(" ".join(filter(None, act)) for act in exchange.acts) or "none"


def _odds(reading: "SlotReading") -> str:
    values = [f"{value or 'not set'} {odds:.0%}" for value, odds in reading.odds]
    listed = ", ".join(values if reading.tracked else ["not set", *values])
    return f"{' '.join(reading.slot)} = {listed}{' (differs)' if reading.differs else ''}"


def _inert(text: str) -> str:
    return CONTROL_CODE.sub(lambda code: repr(code[0])[1:-1], text)
