"""`turnwise import`."""

import argparse
import json
import sys
from pathlib import Path

from turnwise.studio.cli import log_flags

HELP = "Add dialogs, a schema or entity tables to a project, creating it if needed."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="logs (CSV, Excel, chat JSON, transcripts), native JSON Lines or a corpus: a file, an archive or a folder",
    )
    parser.add_argument("--labeled", type=int, metavar="N", help="keep only the first N dialogs' labels")
    parser.add_argument("--split", choices=("train", "dev", "test"), help="put all new dialogs in this split")
    parser.add_argument(
        "--schema",
        type=Path,
        metavar="FILE",
        help="a JSON file of domains, slots and acts, or a corpus's own schema or ontology",
    )
    parser.add_argument(
        "--tables",
        type=Path,
        metavar="PATH",
        help="a table of entities (JSON, CSV or Excel), or a folder, zip or workbook with one per domain",
    )
    parser.add_argument("--json", action="store_true", help="print the totals as JSON")
    log_flags.configure(parser)


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from turnwise.storage.errors import BadInput
    from turnwise.storage.importing import import_files
    from turnwise.storage.project import Project

    if args.project is None and not Project.exists(Path.cwd()):
        raise BadInput("The current folder is not a Turnwise project. Name one, new or old, with --project DIR.")
    shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, bar_format=shape, disable=None, leave=False, delay=0.5, miniters=0) as bar:

        def draw(stage: str, fraction: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(fraction - bar.n)

        report = import_files(
            args.project or Path.cwd(),
            args.files,
            labeled=args.labeled,
            split=args.split,
            schema=args.schema,
            tables=args.tables,
            layout=log_flags.layout(args),
            listener=draw,
        )
    for note in report.notes:
        print(note, file=sys.stderr)
    if args.json:
        print(json.dumps(report.document()))
    else:
        # A domain's name that the terminal cannot show must not fail an import that is already done.
        encoding = sys.stdout.encoding or "utf-8"
        print(report.summary().encode(encoding, "backslashreplace").decode(encoding))
