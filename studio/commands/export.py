"""`turnwise export`."""

import argparse
import io
import sys
from pathlib import Path

HELP = "Write the project's dialogs with their labels, in import order."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("jsonl", "convlab", "multiwoz", "csv"),
        default="jsonl",
        help="what to write (default: jsonl, which holds everything)",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="where to write (default: standard output)")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from turnwise.storage.exporting import export
    from turnwise.storage.project import Project

    if args.output is None and isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes as in a file, whatever the locale and platform.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    with Project.find(args.project) as project:
        hidden = True if args.output is None and sys.stdout.isatty() else None
        total = project.store.totals().dialogs
        with tqdm(desc="Exporting", total=total, unit=" dialogs", disable=hidden, leave=False, delay=0.5) as bar:
            report = export(project, args.format, args.output or sys.stdout, progress=bar.update)
    for note in report.notes:
        print(note, file=sys.stderr)
    if args.output:
        print(f"Wrote {report.dialogs:,} dialog{'' if report.dialogs == 1 else 's'} to {args.output}.", file=sys.stderr)
