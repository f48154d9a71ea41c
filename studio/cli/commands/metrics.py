"""`turnwise metrics`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from turnwise.storage.plurals import count
from turnwise.studio.cli.output import print_json, print_table, results

if TYPE_CHECKING:
    from turnwise.studio.services.metrics import Board, Examination

HELP = "Print the figures of the Metrics tab."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print all of them as JSON, with every plotted point")


def run(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.studio.services.metrics import Dashboard, latest_losses, validation_curves

    with results() as out, Project.reading(args.project) as project:
        board = Dashboard(project).read()
        if not args.json:
            print_table(_rows(board), out)
            return
        curves = {model: list(map(asdict, points)) for model, points in validation_curves(project.store).items()}
        training = {"validation_curves": curves, "losses": list(map(asdict, latest_losses(project.store)))}
        print_json(_document(board) | training, out)


def _rows(board: "Board") -> dict[str, str]:
    from turnwise.studio.web.ui.formatting import duration, percent

    rows, pace = {"Edits saved": f"not measured: run '{board.command}'"}, board.team.seconds_a_dialog
    if (latest := board.evaluation) and latest.edits_saved is not None and board.is_current:
        interval = f"{percent(latest.low)} to {percent(latest.high)}"
        rows["Edits saved"] = f"{latest.edits_saved:.1%} ({interval}) on {count(latest.dialogs, 'test dialog')}"
    return rows | {
        "Labeled": f"{board.totals.labeled:,} of {board.totals.dialogs:,}",
        "Work left": "–" if board.seconds_of_work is None else duration(board.seconds_of_work),
        "Pace": "–" if pace is None else f"{duration(pace)} a dialog, over {count(board.team.timed, 'dialog')}",
        "Accepted unchanged": f"{percent(board.accepted.share)} over {count(board.accepted.dialogs, 'dialog')}",
    }


def _document(board: "Board") -> dict[str, Any]:
    latest = board.evaluation
    return {
        "evaluation": latest and {**asdict(latest), "current": board.is_current, "command": board.command},
        "evaluations": list(map(asdict, board.evaluations)),
        "dialogs": board.totals.dialogs,
        "labeled": board.totals.labeled,
        "second_labelings_waiting": board.seconds_waiting,
        "seconds_of_work": board.seconds_of_work,
        "pace": asdict(board.team),
        "annotators": {name: asdict(pace) for name, pace in board.people.items()},
        "progress": [{"time": time, "dialogs": total} for time, total in board.progress],
        "accepted": asdict(board.accepted),
        "accepted_curve": [{"after": end, **asdict(each)} for end, each in board.acceptance.items()],
        "validation": _validation(board.examination),
    }


def _validation(examination: "Examination") -> dict[str, Any]:
    from turnwise.engine.evaluation.labels import mean_gap

    return {
        "run": examination.run,
        "dialogs": examination.dialogs,
        "calibration_error": mean_gap(examination.turn_bins),
        "turn_bins": list(map(asdict, examination.turn_bins)),
        "value_bins": list(map(asdict, examination.value_bins)),
        "accuracies": [
            {**vars(each), "subject": each.subject._asdict(), "share": each.share} for each in examination.accuracies
        ],
        "confusions": [
            {
                **vars(each),
                "subject": each.subject._asdict(),
                "cases": [{"dialog": case.dialog.id, "turn": case.turn + 1} for case in each.cases],
            }
            for each in examination.confusions
        ],
    }
