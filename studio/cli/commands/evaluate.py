"""`turnwise evaluate`."""

import argparse
from pathlib import Path

from turnwise.studio import api
from turnwise.studio.cli.commands.propose import MODEL_HELP
from turnwise.studio.cli.output import print_json, print_table, progress, results

HELP = "Score a model, or another system's outputs, on the test split or a labeled file."
CAVEAT = "These models read each turn's answer, as an annotator does. A tracker in a live system cannot."
SPOKEN = (
    "In spoken dialogs the state is tracked without each turn's answer, as a live system must. Their joint goal "
    "accuracy and L2 count the turns from the first mention of a slot."
)
END_TO_END = (
    "The figures from 'bot' on are p_θ's, which reads the user's messages alone and goes on from its own turns."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--on", type=Path, metavar="FILE", help="labeled dialogs (default: the test split)")
    parser.add_argument(
        "--split",
        choices=("train", "dev", "test"),
        help="score only this split: of the project (default: test), or of the --on file as it marks them",
    )
    parser.add_argument("--last", type=int, metavar="N", help="score only the N dialogs most recently labeled")
    parser.add_argument("--model", choices=api.PROPOSERS, default="best", help=MODEL_HELP)
    parser.add_argument(
        "--outputs", type=Path, metavar="FILE", help="score these responses and states instead of a model"
    )
    parser.add_argument("--no-responses", action="store_true", help="skip p_θ's end-to-end scores, which take minutes")
    parser.add_argument(
        "--save-outputs", type=Path, metavar="FILE", help="write p_θ's responses and states, as --outputs reads them"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> None:
    with results() as out:
        with progress() as show:
            figures = api.evaluate(
                args.project,
                on=args.on,
                split=args.split,
                last=args.last,
                model=args.model,
                outputs=args.outputs,
                responses=not args.no_responses,
                save_outputs=args.save_outputs,
                progress=show,
            )
        if args.json:
            print_json(figures, out)
            return
        print_table({name.replace("_", " "): _shown(value) for name, value in figures.items()}, out)
        if args.outputs is None and "joint_goal_accuracy" in figures:
            print(f"\n{SPOKEN if 'spoken_turns' in figures else CAVEAT}", file=out)
        if "bot" in figures:
            print(END_TO_END, file=out)


def _shown(value: object) -> object:
    if value is None:
        return "none to save"
    if isinstance(value, list):
        return " to ".join(f"{end:.3f}" for end in value)
    return f"{value:.3f}" if isinstance(value, float) else value
