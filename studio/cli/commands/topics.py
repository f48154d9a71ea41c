"""`turnwise topics`: the dialogs, grouped by what the customer wants."""

import argparse
import os

from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_columns, print_json, print_notes, progress, results
from turnwise.studio.services.access import Actor


def _flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--afresh", action="store_true", help="forget an admin's renames, merges and splits first")
    parser.add_argument("--json", action="store_true", help="print the topics, with their dialogs' ids, as JSON")


def _topics(args: argparse.Namespace) -> None:
    # Threads that spin while they wait make the encoder many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    from turnwise.storage.project import Project
    from turnwise.studio.services import topics

    with results() as out, Project.find(args.project) as project:
        with progress() as report:
            found = topics.find(Actor.local(), project, afresh=args.afresh, progress=report)
        print_notes(filter(None, [found["note"]]))
        if args.json:
            print_json(found, out)
        elif found["topics"]:
            rows = [(each["name"], f"{each['size']:,}", ", ".join(each["words"])) for each in found["topics"]]
            print_columns([("Topic", "Dialogs", "Words"), *rows], out)
        else:
            print("This project has no dialogs yet.", file=out)


COMMANDS = {"topics": Command("Group the dialogs by what the customer wants, with no labels.", _flags, _topics)}
