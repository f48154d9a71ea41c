"""`turnwise export`."""

import argparse
import io
import sys
from pathlib import Path

from turnwise.storage.plurals import count
from turnwise.studio import api
from turnwise.studio.cli.commands.propose import MODEL_HELP
from turnwise.studio.cli.output import results

HELP = "Write the project's dialogs with their labels, in import order."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("jsonl", "convlab", "multiwoz", "csv"),
        default="jsonl",
        help="what to write (default: jsonl, which holds all of each dialog and its current labels)",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="where to write (default: standard output)")
    parser.add_argument(
        "--proposals", action="store_true", help="add a model's proposal, marked as one, to turns that lack a label"
    )
    parser.add_argument(
        "--min-confidence",
        type=float,
        metavar="P",
        help="with --proposals: only where the whole state is right with this probability, from 0 (the default) to 1",
    )
    parser.add_argument("--model", choices=api.PROPOSERS, help=f"with --proposals: {MODEL_HELP}")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from turnwise.storage.exporting import export
    from turnwise.storage.project import Project

    if args.output is None and isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes as in a file, whatever the locale and platform.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    with Project.reading(args.project) as project, results() as out:
        proposing = api.proposing(project, args.proposals, args.min_confidence, args.model)
        hidden = True if args.output is None and out.isatty() else None
        total = project.store.dialogs.totals().dialogs
        with tqdm(desc="Exporting", total=total, unit=" dialogs", disable=hidden, leave=False, delay=0.5) as bar:
            report = export(project, args.format, args.output or out, progress=bar.update, proposing=proposing)
    if proposing:
        print(report.proposals_summary(), file=sys.stderr)
    for note in report.notes:
        print(note, file=sys.stderr)
    if args.output:
        print(f"Wrote {count(report.dialogs, 'dialog')} to {args.output}.", file=sys.stderr)
