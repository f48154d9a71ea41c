"""`turnwise rollback`."""

import argparse
import getpass
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from turnwise.storage.errors import BadInput
from turnwise.studio.cli.output import print_columns, print_json, results

if TYPE_CHECKING:
    from turnwise.storage.project import Project

HELP = "List the runs whose models are kept, or go back to one of them."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("number", nargs="?", type=int, metavar="RUN", help="use this run's models, and pause training")
    parser.add_argument("--resume", action="store_true", help="let training replace the models again")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(args: argparse.Namespace) -> None:
    if args.resume and args.number is not None:
        raise BadInput("Give a run to go back to, or --resume, not both.")

    from turnwise.engine.serving.rollback import resume, roll_back
    from turnwise.storage.project import Project

    with results() as out, Project.find(args.project) as project:
        message = ""
        if args.resume:
            message = resume(project, by=_user())
        elif args.number is not None:
            message = roll_back(project, args.number, by=_user())
        listing = _listing(project)
        if args.json:
            print_json(listing, out)
        elif message or not listing["runs"]:
            print(message or "Nothing has been trained yet.", file=out)
        else:
            rows = [_row(each, listing) for each in listing["runs"]]
            print_columns([["run", "ended", "labels", "edits saved", "SDM", "q_φ", "p_θ", ""], *rows], out)


def _listing(project: "Project") -> dict[str, Any]:
    from turnwise.engine.runtime.status import engine_status, past_runs

    status, runs = engine_status(project), []
    for past in past_runs(project, latest=0):
        if past.model_set:
            names = {part: name or None for part, name in asdict(past.model_set).items()}
            score = past.edits_saved
            figures = {"edits_saved": score and score.value, "judged_dialogs": score.dialogs if score else 0}
            runs.append({**names, "finished": past.run.finished, "labeled": past.labeled, **figures})
    return {"in_use": status.run or None, "paused": status.pinned, "runs": runs}


def _row(run: dict[str, Any], listing: dict[str, Any]) -> list[str]:
    saved = "" if run["edits_saved"] is None else f"{run['edits_saved']:.0%} on {run['judged_dialogs']}"
    use = "" if run["run"] != listing["in_use"] else "in use, training paused" if listing["paused"] else "in use"
    cells = (run["run"], run["finished"], run["labeled"], saved, run["sdm"], run["q"], run["p"])
    return [*(str(cell or "-") for cell in cells), use]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "Someone"
