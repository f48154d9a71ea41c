"""`turnwise imports`, `delete`, `backup` and `restore`."""

import argparse
from dataclasses import asdict
from functools import partial
from pathlib import Path

from turnwise.storage.errors import BadInput, Busy
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import confirm, print_columns, print_json, results
from turnwise.studio.remedies import COMMAND_LINE, reword
from turnwise.studio.services.access import Actor


def _imports_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def _imports(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.studio.services import maintenance

    with results() as out, Project.find(args.project) as project:
        imports = maintenance.imports(Actor.local(), project)
        if args.json:
            print_json({"imports": [asdict(each) for each in imports]}, out)
        else:
            rows = [
                (str(each.number), each.time, f"{each.dialogs:,}", f"{each.relabeled:,}", ", ".join(each.files))
                for each in imports
            ]
            print_columns([("Import", "Time", "Dialogs", "Relabeled", "Files"), *rows], out)


def _delete_flags(parser: argparse.ArgumentParser) -> None:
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


def _delete(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.studio.services import maintenance

    ids = [*args.ids, *(_read_ids(args.ids_from) if args.ids_from else ())]
    if not ids and not args.imports:
        raise BadInput(
            "Nothing to delete. Name some ids, or an import with --import N ('turnwise imports' lists them)."
        )
    with results() as out, Project.find(args.project) as project:
        dialogs = maintenance.deletion_targets(Actor.local(), project, ids, args.imports)
        if not args.yes:
            confirm(maintenance.deletion_question(dialogs), otherwise="deleted")
        deletion = maintenance.delete(Actor.local(), project, dialogs)
        if args.json:
            print_json(deletion.document(), out)
        else:
            print(reword(maintenance.deletion_summary(deletion), COMMAND_LINE), file=out)


def _read_ids(path: Path) -> list[str]:
    from turnwise.storage.formats.io.sources import Source

    return [id for line in Source.of_file(path).read_whole().split("\n") if (id := line.strip())]


def _backup_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="a new or empty folder (default: a dated one in the project's backups/)"
    )
    parser.add_argument("--no-models", action="store_true", help="leave out the checkpoints, which training remakes")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _backup(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.studio.services import maintenance

    with results() as out, Project.find(args.project) as project:
        backup = maintenance.back_up(Actor.local(), project, args.folder, models=not args.no_models)
        if args.json:
            print_json({"path": str(backup.path), "checkpoints": list(backup.checkpoints), "bytes": backup.bytes}, out)
        else:
            print(reword(maintenance.backup_summary(backup), COMMAND_LINE), file=out)


def _restore_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backup", type=Path, metavar="BACKUP", help="a backup's folder, or a file that an upgrade left")
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _restore(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.storage.settings import SETTINGS
    from turnwise.studio.services import maintenance

    folder = (args.project or Path.cwd()).absolute()
    if args.project is None and not (Project.exists(folder) or (folder / SETTINGS).exists()):
        raise BadInput("The current folder is not a Turnwise project. Name one with --project DIR.")
    ask = None if args.yes else partial(confirm, otherwise="restored")
    with results() as out:
        try:
            restoration = maintenance.restore_folder(Actor.local(), folder, args.backup, confirm=ask)
        except maintenance.StudioRunning:
            raise Busy(f"A studio is serving {folder}. Restore in its Data tab, or stop it first.") from None
        if args.json:
            print_json(restoration.document(), out)
        else:
            print(maintenance.restore_summary(restoration), file=out)


COMMANDS = {
    "imports": Command(
        "List a project's imports, with the numbers that 'delete --import' takes.", _imports_flags, _imports
    ),
    "delete": Command("Erase dialogs for good, with the models that learned from them.", _delete_flags, _delete),
    "backup": Command("Copy a project consistently, even while it is in use.", _backup_flags, _backup),
    "restore": Command(
        "Put a backup in the project's place, and keep what it replaces as another backup.", _restore_flags, _restore
    ),
}
