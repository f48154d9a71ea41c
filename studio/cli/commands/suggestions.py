"""`turnwise suggestions`: the sources of guesses made outside the project."""

import argparse
from dataclasses import asdict

from turnwise.storage.errors import BadInput
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_columns, print_json, results
from turnwise.studio.services.access import Actor


def _flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", default="list", choices=("list", "remove"), help="what to do (default: list)"
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="for remove: the source's name")
    parser.add_argument("--json", action="store_true", help="print the sources, as they then are, as JSON")


def _suggestions(args: argparse.Namespace) -> None:
    if (args.name is None) == (args.action == "remove"):
        raise BadInput("Only remove takes a name, and it needs one: suggestions remove NAME")

    from turnwise.storage.project import Project
    from turnwise.studio.services.suggestions import SuggestionService

    with results() as out, Project.find(args.project) as project:
        actor, service = Actor.local(), SuggestionService(project)
        if args.action == "remove":
            service.remove(actor, args.name)
        sources = service.sources(actor)
        if args.json:
            print_json({"sources": [asdict(each) for each in sources]}, out)
        else:
            rows = [(each.name, f"{each.dialogs:,}", f"{each.labeled:,}", ", ".join(each.layers)) for each in sources]
            print_columns([("Source", "Dialogs", "Labeled", "Guesses"), *rows], out)


COMMANDS = {"suggestions": Command("List or remove the sources of outside guesses.", _flags, _suggestions)}
