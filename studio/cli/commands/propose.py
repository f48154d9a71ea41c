"""`turnwise propose`."""

import argparse
from pathlib import Path

from turnwise.studio import api
from turnwise.studio.cli import log_flags
from turnwise.studio.cli.output import progress, results

HELP = "Print a file's dialogs as JSON Lines, with a proposal on each unlabeled turn."
MODEL_HELP = "best is what the page shows (the default), vls is q_phi alone, and sdm is without q_phi"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="dialogs, in any format that import reads")
    parser.add_argument("--model", choices=api.PROPOSERS, default="best", help=MODEL_HELP)
    log_flags.configure(parser)


def run(args: argparse.Namespace) -> None:
    from turnwise.storage.formats.native import dialog_to_line

    with results() as out, progress() as show:
        # On a terminal the lines themselves show the progress, and a bar would tear them.
        listener = None if out.isatty() else show
        layout = log_flags.layout(args)
        for dialog, proposals in api.proposals(
            args.project, args.file, model=args.model, progress=listener, layout=layout
        ):
            print(dialog_to_line(dialog, proposals), file=out)
