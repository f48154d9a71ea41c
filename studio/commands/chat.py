"""`turnwise chat`."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from turnwise.storage.errors import BadInput, NotReady
from turnwise.studio.commands.output import results

if TYPE_CHECKING:
    from turnwise.engine.vls.exchange import Exchange

HELP = "Talk to the trained dialog model, and see its belief, database result and acts."
GREETING = "Type a message. /new starts a new chat; /quit or Ctrl-D leaves."


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(args: argparse.Namespace) -> None:
    from turnwise.engine.jobs.checkpoints import Checkpoints
    from turnwise.engine.jobs.models import Models
    from turnwise.storage.checks import check_text
    from turnwise.storage.limits import MESSAGE_CHARACTERS
    from turnwise.storage.project import Project

    with results() as out, Project.find(args.project) as project:
        checkpoints = Checkpoints(project.checkpoints)
        if not (name := checkpoints.serving().p):
            raise NotReady(
                "Chat needs a trained VLS-GPT model, and this project has none yet. "
                "Label or import some dialogs, then run 'turnwise train'."
            )
        bot = Models(checkpoints, project.settings.vls.precision).p.get(name)
        history: list[Exchange] = []
        for message in _messages():
            if message.strip() == "/new":
                history = []
                continue
            try:
                check_text(message, "The message", MESSAGE_CHARACTERS)
            except BadInput as error:
                print(f"{error}.", file=sys.stderr)
                continue
            history.append(bot.reply(history, message, project.store.model_ontology()))
            print(_shown(history[-1]), file=out, flush=True)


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


def _shown(exchange: "Exchange") -> str:
    belief = "; ".join(f"{slot.domain} {slot.name} = {value}" for slot, value in exchange.state.items())
    database = "no table" if exchange.matches is None else f"{exchange.matches} in {exchange.domain}"
    acts = "; ".join(" ".join(filter(None, act)) for act in exchange.acts)
    return (
        f"bot> {exchange.reply}\n  belief:   {belief or 'empty'}\n  database: {database}\n  acts:     {acts or 'none'}"
    )
