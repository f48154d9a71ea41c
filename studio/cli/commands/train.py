"""`turnwise train`."""

import argparse
from collections.abc import Mapping
from typing import Any

from turnwise.engine.vls.training.launcher import Launch
from turnwise.storage.plurals import count
from turnwise.storage.settings import METHODS
from turnwise.studio import api
from turnwise.studio.cli.output import print_json, print_table, progress, results

HELP = "Train the models now, in the foreground."
PARTS = {"sdm": "SDM", "q": "q_φ", "p": "p_θ"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", choices=api.LEARNERS, default="all", help="what to train (default: all)")
    parser.add_argument("--method", choices=METHODS, help="how VLS-GPT uses unlabeled dialogs (default: vls.method)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--minutes", type=float, metavar="M", help="a limit on the whole command (default: retrain.vls_minutes)"
    )
    length.add_argument("--steps", type=int, metavar="N", help="VLS-GPT's steps, with no time limit; repeatable")
    parser.add_argument("--processes", type=int, default=1, metavar="N", help="train VLS-GPT in N processes")
    parser.add_argument("--seed", type=int, metavar="S", help="the seed (default: a new one for each run)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting, as in vls.layers=3"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    if Launch.read().rank:  # a launcher's other processes take their orders from the first, and print nothing
        api.train(args.project)
        return
    with results() as out:
        with progress() as show:
            report = api.train(
                args.project,
                model=args.model,
                minutes=args.minutes,
                steps=args.steps,
                processes=args.processes,
                seed=args.seed,
                settings=[*args.set, *([f"vls.method={args.method}"] if args.method else [])],
                progress=show,
            )
        if args.json:
            print_json(report, out)
        else:
            print_table(_rows(report), out)


def _rows(report: Mapping[str, Any]) -> dict[str, str]:
    rows = {}
    if sdm := report["sdm"]:
        rows["SDM"] = f"{sdm['checkpoint']}, fitted on {sdm['labeled_dialogs']} labeled dialogs"
        if sdm["edits_saved"] is not None:
            rows["Edits saved"] = f"{sdm['edits_saved']:.3f}, on {count(sdm['judged_dialogs'], 'held-out dialog')}"
    if vls := report["vls"]:
        rows["VLS-GPT"] = f"{vls['checkpoint']}, from {vls['resumed_from'] or 'the pretrained model'}"
        if (step := vls["resumed_at_step"]) is not None:
            rows["Resumed"] = f"a stopped run, at step {step:,}" if step else "a stopped run's weights, from step 0"
        if vls["processes"] > 1:
            rows["Processes"] = str(vls["processes"])
        rows["Stages"] = ", then ".join(f"{stage} ({steps:,} steps)" for stage, steps in vls["stages"].items())
        rows["Dialogs seen"] = (
            f"{vls['labeled_seen']:,} labeled and {vls['unlabeled_seen']:,} unlabeled; "
            f"{vls['held_out']:,} more labeled, held out for SDM"
        )
        rows["Verdict"] = vls["verdict"]
    rows["Promoted"] = ", ".join(PARTS[part] for part in report["promoted"]) or "nothing"
    rows["Time"] = f"{report['seconds']:,.0f} s"
    rows["Peak memory"] = f"{report['peak_memory_gb']:.2f} GB"
    return rows
