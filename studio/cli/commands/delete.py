"""`turnwise delete`."""

import argparse
from pathlib import Path

from turnwise.storage.errors import BadInput
from turnwise.studio.cli.output import confirm, print_json, results

HELP = "Erase dialogs for good, with the models that learned from them."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="the dialogs' ids")
    parser.add_argument("--ids-from", type=Path, metavar="FILE", help="also those in this file, one a line")
    parser.add_argument(
        "--import",
        dest="imports",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="also every dialog that this import added, as 'turnwise imports' numbers them (repeatable)",
    )
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    from turnwise.engine.runtime.deletion import delete, question
    from turnwise.storage.project import Project

    ids = [*args.ids, *(_listed(args.ids_from) if args.ids_from else ())]
    if not ids and not args.imports:
        raise BadInput(
            "Nothing to delete. Name some ids, or an import with --import N ('turnwise imports' lists them)."
        )
    with results() as out, Project.find(args.project) as project:
        dialogs = project.store.deletions.targets(ids, args.imports)
        if not args.yes:
            confirm(question(dialogs), otherwise="deleted")
        deletion = delete(project, dialogs)
        if args.json:
            print_json(deletion.document(), out)
        else:
            print(deletion.summary(), file=out)


def _listed(path: Path) -> list[str]:
    from turnwise.storage.formats.io.sources import Source

    return [id for line in Source.of_file(path).read_whole().split("\n") if (id := line.strip())]
