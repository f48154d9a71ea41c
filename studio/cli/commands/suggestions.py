"""`turnwise suggestions`: the sources of guesses made outside the project."""

import argparse
from dataclasses import asdict

from turnwise.storage.errors import BadInput
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_columns, print_json, progress_bar, results
from turnwise.studio.services.access import Actor


def _flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=("list", "remove", "ask"),
        help="what to do (default: list); ask gets the guesses of the project's LLM now",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="for remove: the source's name")
    parser.add_argument(
        "--split", choices=("train", "dev", "test"), help="for ask: this split's labeled dialogs, and not the queue's"
    )
    parser.add_argument("--json", action="store_true", help="print the sources, as they then are, as JSON")


def _suggestions(args: argparse.Namespace) -> None:
    if (args.name is None) == (args.action == "remove"):
        raise BadInput("Only remove takes a name, and it needs one: suggestions remove NAME")
    if args.split and args.action != "ask":
        raise BadInput(f"--split goes with ask, not with {args.action}.")

    from turnwise.storage.project import Project
    from turnwise.studio.services.suggestions import SuggestionService

    with results() as out, Project.find(args.project) as project:
        actor, service = Actor.local(), SuggestionService(project)
        if args.action == "remove":
            service.remove(actor, args.name)
        elif args.action == "ask":
            with progress_bar() as show:
                service.ask_llm(actor, args.split, show)
        sources, llm = service.sources(actor), service.llm_status(actor)
        if args.json:
            usage = {"on": llm.settings.is_on, **asdict(llm.usage), "tokens_left": llm.tokens_left}
            print_json({"sources": [asdict(each) for each in sources], "llm": usage}, out)
        else:
            rows = [(each.name, f"{each.dialogs:,}", f"{each.labeled:,}", ", ".join(each.layers)) for each in sources]
            print_columns([("Source", "Dialogs", "Labeled", "Guesses"), *rows], out)
            if llm.settings.is_on:
                used = f"The LLM has used {llm.usage.tokens:,} tokens, and has {llm.tokens_left:,} left."
                print(f"{used} {llm.usage.problem}".strip(), file=out)


COMMANDS = {
    "suggestions": Command("List or remove the sources of outside guesses, or ask the LLM.", _flags, _suggestions)
}
