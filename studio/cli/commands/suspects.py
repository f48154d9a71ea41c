"""`turnwise suspects`."""

import argparse
import math
import sys
from typing import TYPE_CHECKING, Any

from turnwise.storage.errors import BadInput
from turnwise.storage.plurals import count
from turnwise.storage.records import Slot
from turnwise.studio.cli.output import print_columns, print_json, progress, results
from turnwise.studio.web.ui.formatting import disagreement, percent

if TYPE_CHECKING:
    from turnwise.storage.db.label_errors import SuspectEntry

HELP = "List the labels that a model which never saw them confidently contradicts."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", type=float, metavar="M", help="check for about this long at most (default: 3)")
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="list this many at most (default: 50)")
    parser.add_argument("--stored", action="store_true", help="list what earlier checks found, and check nothing")
    parser.add_argument("--test", action="store_true", help="include the test split; fixing it flatters the models")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(args: argparse.Namespace) -> None:
    if args.minutes is not None and not 0 < args.minutes < math.inf:
        raise BadInput(f"--minutes must be a number above 0, not {args.minutes}.")
    if args.limit < 0:
        raise BadInput(f"--limit must be 0 or more, not {args.limit}.")

    from turnwise.storage.project import Project

    splits = ("train", "dev", "test") if args.test else ("train", "dev")
    with results() as out, Project.find(args.project) as project:
        if not args.stored:
            from turnwise.engine.budget import Budget
            from turnwise.engine.jobs.label_errors import check_labels
            from turnwise.engine.runtime.supervisor import CHECK_MINUTES

            with progress() as show:
                budget = Budget.of(60 * (args.minutes or CHECK_MINUTES))
                warning = check_labels(project, budget, splits=splits, listener=show)
            if warning:
                print(warning, file=sys.stderr)
        found = project.store.label_errors.find(splits, args.limit)
        if args.json:
            counts = {"checked": found.checked, "checkable": found.checkable, "total": found.total}
            print_json({**counts, "suspects": list(map(_entry_json, found.entries))}, out)
            return
        checked = f"{found.checked:,} of {count(found.checkable, 'dialog')} with labels checked"
        print(f"{count(found.total, 'suspect label')}; {checked}.", file=out)
        if rows := list(map(_row, found.entries)):
            print(file=out)
            print_columns([["dialog", "turn", "sure", "slot or act", "label", "model"], *rows], out)


def _row(entry: "SuspectEntry") -> list[str]:
    suspect = entry.suspect
    return [entry.dialog.id, str(suspect.turn + 1), percent(suspect.confidence), *disagreement(suspect)]


def _entry_json(entry: "SuspectEntry") -> dict[str, Any]:
    suspect, subject = entry.suspect, entry.suspect.subject
    place = {"dialog": entry.dialog.id, "split": entry.dialog.split, "turn": suspect.turn + 1}
    what: dict[str, Any]
    if isinstance(subject, Slot):
        what = {"kind": "state", "domain": subject.domain, "slot": subject.name}
        what |= {"labeled": suspect.labeled or None, "proposed": suspect.proposed or None}
    else:
        what = {
            "kind": "act",
            **subject._asdict(),
            "labeled": bool(suspect.labeled),
            "proposed": bool(suspect.proposed),
        }
    return {**place, **what, "confidence": suspect.confidence}
