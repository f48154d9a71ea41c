"""`turnwise imports`."""

import argparse
from dataclasses import asdict

from turnwise.studio.cli.output import print_columns, print_json, results

HELP = "List a project's imports, with the numbers that 'delete --import' takes."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project

    with results() as out, Project.find(args.project) as project:
        imports = project.store.deletions.imports()
        if args.json:
            print_json({"imports": [asdict(each) for each in imports]}, out)
        else:
            rows = [(str(each.number), each.time, f"{each.dialogs:,}", ", ".join(each.files)) for each in imports]
            print_columns([("Import", "Time", "Dialogs", "Files"), *rows], out)
