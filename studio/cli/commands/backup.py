"""`turnwise backup`."""

import argparse
from pathlib import Path

from turnwise.studio.cli.output import print_json, results

HELP = "Copy a project consistently, even while it is in use."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="a new or empty folder (default: a dated one in the project's backups/)"
    )
    parser.add_argument("--no-models", action="store_true", help="leave out the checkpoints, which training remakes")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    from turnwise.engine.runtime.backups import back_up
    from turnwise.storage.project import Project

    with results() as out, Project.find(args.project) as project:
        backup = back_up(project, args.folder, models=not args.no_models)
        if args.json:
            print_json({"path": str(backup.path), "checkpoints": list(backup.checkpoints), "bytes": backup.bytes}, out)
        else:
            print(backup.summary(), file=out)
