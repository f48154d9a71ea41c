"""`turnwise export-bot`."""

import argparse
import sys
from pathlib import Path

from turnwise.studio.bots import export_bot

HELP = "Write the trained dialog model, the schema and the entity tables to a folder that turnwise.load_bot reads."
PRIVATE = "It holds the entity tables, values from labels and replies from the training dialogs, in plain text."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write: a new or empty folder")


def run(args: argparse.Namespace) -> None:
    name = export_bot(args.project, args.folder)
    print(f"Wrote the bot {name} to {args.folder}. {PRIVATE}", file=sys.stderr)
