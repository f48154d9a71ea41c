"""`turnwise metrics`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from turnwise.storage.plurals import count
from turnwise.storage.records import Intent, LabelName, Subject
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_json, print_table, results
from turnwise.studio.formatting import duration, percent
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.studio.services.metrics import Metrics, Validation


def _metrics_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print all of them as JSON, with every plotted point")


def _metrics(args: argparse.Namespace) -> None:
    from turnwise.storage.project import Project
    from turnwise.studio.services import training
    from turnwise.studio.services.metrics import MetricsService

    with results() as out, Project.reading(args.project) as project:
        metrics = MetricsService(project).read(Actor.local())
        if not args.json:
            print_table(_rows(metrics), out)
            return
        curves, losses = (
            training.validation_curves(Actor.local(), project),
            training.latest_losses(Actor.local(), project),
        )
        plotted = {
            "validation_curves": {model: list(map(asdict, points)) for model, points in curves.items()},
            "losses": list(map(asdict, losses)),
        }
        print_json(_document(metrics) | plotted, out)


def _rows(metrics: "Metrics") -> dict[str, str]:
    rows, pace = {"Edits saved": f"not measured: run '{metrics.command}'"}, metrics.team.seconds_a_dialog
    if (latest := metrics.evaluation) and latest.edits_saved is not None and metrics.is_current:
        interval = f"{percent(latest.low)} to {percent(latest.high)}"
        rows["Edits saved"] = f"{latest.edits_saved:.1%} ({interval}) on {count(latest.dialogs, 'test dialog')}"
    if latest and latest.label_accuracy is not None and metrics.is_current:
        rows["Label accuracy"] = f"{latest.label_accuracy:.1%}"
    return rows | {
        "Labeled": f"{metrics.totals.labeled:,} of {metrics.totals.dialogs:,}",
        "Work left": "–" if metrics.seconds_of_work is None else duration(metrics.seconds_of_work),
        "Pace": "–" if pace is None else f"{duration(pace)} a dialog, over {count(metrics.team.timed, 'dialog')}",
        "Accepted unchanged": f"{percent(metrics.accepted.share)} over {count(metrics.accepted.dialogs, 'dialog')}",
    }


def _document(metrics: "Metrics") -> dict[str, Any]:
    latest = metrics.evaluation
    return {
        "evaluation": latest and {**asdict(latest), "current": metrics.is_current, "command": metrics.command},
        "evaluations": list(map(asdict, metrics.evaluations)),
        "dialogs": metrics.totals.dialogs,
        "labeled": metrics.totals.labeled,
        "second_labelings_waiting": metrics.awaiting_second,
        "seconds_of_work": metrics.seconds_of_work,
        "pace": asdict(metrics.team),
        "annotators": {name: asdict(pace) for name, pace in metrics.people.items()},
        "progress": [{"time": time, "dialogs": total} for time, total in metrics.progress],
        "accepted": asdict(metrics.accepted),
        "accepted_curve": [{"after": end, **asdict(each)} for end, each in metrics.accepted_curve.items()],
        "validation": _validation(metrics.validation),
    }


def _validation(validation: "Validation") -> dict[str, Any]:
    from turnwise.engine.evaluation.labels import mean_gap

    return {
        "run": validation.run,
        "dialogs": validation.dialogs,
        "calibration_error": mean_gap(validation.turn_bins),
        "turn_bins": list(map(asdict, validation.turn_bins)),
        "value_bins": list(map(asdict, validation.value_bins)),
        "class_bins": list(map(asdict, validation.class_bins)),
        "accuracies": [
            {**vars(each), "subject": _subject(each.subject), "share": each.share} for each in validation.accuracies
        ],
        "confusions": [
            {
                **vars(each),
                "subject": _subject(each.subject),
                "cases": [{"dialog": case.dialog.id, "turn": case.turn + 1} for case in each.cases],
            }
            for each in validation.confusions
        ],
    }


def _subject(subject: Subject) -> dict[str, str]:
    if isinstance(subject, Intent | LabelName):
        return {"intent" if isinstance(subject, Intent) else "label": subject.name}
    return subject._asdict()


COMMANDS = {
    "metrics": Command("Print the figures of the Metrics tab.", _metrics_flags, _metrics),
}
