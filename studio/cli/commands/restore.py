"""`turnwise restore`."""

import argparse
from pathlib import Path

from turnwise.storage.errors import BadInput, Busy
from turnwise.studio.cli.output import confirm, print_json, results

HELP = "Put a backup in the project's place, and keep what it replaces as another backup."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backup", type=Path, metavar="BACKUP", help="a backup's folder, or a file that an upgrade left")
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    from turnwise.engine.runtime.backups import check_restorable, opened_backup, restore_folder, restore_question
    from turnwise.storage.project import SETTINGS, Project, make_folder
    from turnwise.studio.web.startup import StudioRunning, sole_studio

    folder = (args.project or Path.cwd()).absolute()
    if args.project is None and not (Project.exists(folder) or (folder / SETTINGS).exists()):
        raise BadInput("The current folder is not a Turnwise project. Name one with --project DIR.")
    check_restorable(args.backup, folder)
    with results() as out, opened_backup(args.backup) as backup:
        if not args.yes:
            confirm(restore_question(backup.path, backup.store.dialogs.totals()), otherwise="restored")
        make_folder(folder)
        try:
            with sole_studio(folder):
                restoration = restore_folder(folder, backup)
        except StudioRunning:
            raise Busy(f"A studio is serving {folder}. Restore in its Data tab, or stop it first.") from None
        if args.json:
            print_json(restoration.document(), out)
        else:
            print(restoration.summary(), file=out)
