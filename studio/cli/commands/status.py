"""`turnwise status`."""

import argparse
from collections.abc import Mapping
from typing import Any

from turnwise.studio import api
from turnwise.studio.cli.output import print_json, print_table, results

HELP = "Show a project's counts, models and running jobs."
MODELS = {"sdm": "SDM (proposals)", "q": "q_φ (proposals)", "p": "p_θ (chat)"}
JOBS = {"sdm": "SDM training", "vls": "VLS-GPT training"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the status as JSON")


def run(args: argparse.Namespace) -> None:
    with results() as out:
        status = api.status(args.project)
        if args.json:
            print_json(status, out)
        else:
            print_table(_rows(status), out)


def _rows(status: Mapping[str, Any]) -> dict[str, str]:
    rows = {
        "Dialogs": "{dialogs:,} with {turns:,} turns: {labeled:,} labeled, {unlabeled:,} unlabeled".format(**status)
    }
    for split, dialogs in status["by_split"].items():
        rows[f"  {split}"] = f"{dialogs:,}, of which {status['labeled_by_split'][split]:,} labeled"
    for name, model in status["models"].items():
        rows[MODELS[name]] = f"{model['name']}, made at {model['labeled']:,} labeled dialogs" if model else "none"
    for name, job in status["jobs"].items():
        rows[JOBS[name]] = _job(job)
    if run := status.get("rolled_back_to"):
        rows["Paused"] = f"The models were rolled back to run {run}. 'turnwise rollback --resume' lets training go on."
    if status["problem"]:
        rows["Problem"] = status["problem"]
    return rows


def _job(job: Mapping[str, Any]) -> str:
    if job["state"] == "idle":
        return "has not run yet"
    if job["state"] == "running":
        left = "" if job["seconds_left"] is None else f", about {job['seconds_left'] / 60:.1f} minutes left"
        return f"running: {job['stage']}, {job['fraction']:.0%}{left}"
    when = f" at {job['finished']}" if job["finished"] else ""
    return f"{job['state']}{when}. {job['message']}"
