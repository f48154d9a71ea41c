"""`turnwise compare`: the comparison of trackers in SDM's paper."""

import argparse
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turnwise.engine.evaluation.scored_turns import is_spoken, scheduled
from turnwise.storage.errors import BadInput
from turnwise.storage.records import Dialog
from turnwise.storage.schema import Ontology, Schema
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_columns, print_json, print_notes, progress, results

if TYPE_CHECKING:
    from turnwise.storage.formats import Findings

FILES = ("comparison.json", "nbest.png", "roc.png")


def _compare_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, metavar="TRAIN", help="labeled dialogs with N-best lists, to train on")
    parser.add_argument("test", type=Path, metavar="TEST", help="others, to score on")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("comparison"),
        metavar="DIR",
        help="the folder for the figures and plots (default: comparison)",
    )
    parser.add_argument("--schema", type=Path, metavar="FILE", help="a JSON file of domains, slots and acts")
    parser.add_argument("--tables", type=Path, metavar="PATH", help="a table of entities, or a folder of them")
    parser.add_argument(
        "--mismatch",
        action="append",
        metavar="KEY",
        help="train and test on different values of this key of meta (default: the first two keys that allow it)",
    )
    parser.add_argument("--quick", action="store_true", help="skip the ablations and the default mismatch runs")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _compare(args: argparse.Namespace) -> None:
    from turnwise.engine.research.speech_comparison import comparison
    from turnwise.storage.formats import Findings
    from turnwise.studio.cli.reports.comparison import depth_plot, document, roc_plot, tables

    started = time.monotonic()
    _check_output(args.output)
    with results() as out:
        with progress() as show:
            show("reading", 0.0)
            found = Findings()
            train, test = _spoken(args.train, found), _spoken(args.test, Findings(found.notes))
            ontology = _ontology(found, args.schema, args.tables)
            keys = _keys(args, train)
            _note_overlap(args, train, test, found.notes)
            print_notes(found.notes)
            compared = comparison.compare(train, test, ontology, keys=keys, ablate=not args.quick, progress=show)
        counts = {"train_dialogs": len(train), "test_dialogs": len(test)}
        report = counts | document(compared) | {"seconds": round(time.monotonic() - started, 1)}
        pictures = depth_plot(compared), roc_plot(compared)
        args.output.mkdir(parents=True, exist_ok=True)
        with (args.output / FILES[0]).open("w", encoding="utf-8") as file:
            print_json(report, file)
        for name, picture in zip(FILES[1:], pictures, strict=True):
            (args.output / name).write_bytes(picture)
        if args.json:
            print_json(report, out)
            return
        print(f"Trained on {len(train):,} dialogs. Scored on {report['turns']:,} turns of {len(test):,}.", file=out)
        print("SDM and DM have the paper's features, with and without its relations. SDM+ adds Turnwise's.", file=out)
        for title, rows in tables(report):
            print(f"\n{title}\n", file=out)
            print_columns(rows, out)
        print(f"\nWrote {', '.join(FILES)} in {args.output}.", file=out)


def _check_output(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK) or any((folder / name).is_dir() for name in FILES):
        raise BadInput(f"--output {folder}: files cannot be written there.")


def _spoken(path: Path, found: "Findings") -> list[Dialog]:
    from turnwise.storage.formats import read_placed

    dialogs = [dialog for _, dialog in read_placed(path, found)]
    if not (spoken := [dialog for dialog in dialogs if is_spoken(dialog)]):
        raise BadInput(f"{path}: no turn has `nbest`, and these trackers work from a recognizer's N-best lists.")
    if not (labeled := [dialog for dialog in spoken if any(turn.state is not None for turn in dialog.turns)]):
        raise BadInput(f"{path}: no dialog with `nbest` has a labeled state, so there is nothing to learn or score.")
    if not any(map(any, scheduled(labeled))):
        raise BadInput(f"{path}: no N-best list or system act mentions a slot that a labeled state holds.")
    if len(labeled) < len(dialogs):
        found.notes.append(f"{path}: left out {len(dialogs) - len(labeled):,} dialogs with no `nbest` or no states.")
    return labeled


def _ontology(found: "Findings", schema: Path | None, tables: Path | None) -> Ontology:
    """What the training file brings along, under what the flags give."""
    from turnwise.storage.formats.entity_tables import read_tables
    from turnwise.storage.formats.registry import read_any_schema

    schemas = [*found.implied.values(), *(each.schema for each in found.bundled)]
    schemas += [read_any_schema(schema, found.notes)] if schema else []
    merged = Schema(
        slots={slot: spec for each in schemas for slot, spec in each.slots.items()},
        roles={act: role for each in schemas for act, role in each.roles.items() if role},
        relations=tuple(relation for each in schemas for relation in each.relations),
    )
    bundled = {domain: rows for each in found.bundled for domain, rows in each.tables.items()}
    return Ontology(merged, bundled | (read_tables(tables, found.notes) if tables else {}))


def _keys(args: argparse.Namespace, train: Sequence[Dialog]) -> list[str]:
    from turnwise.engine.research.speech_comparison.comparison import (
        FEWEST_DIALOGS,
        MOST_VALUES,
        conditions,
        default_keys,
    )

    if args.mismatch is None:
        return [] if args.quick else default_keys(train)
    for key in args.mismatch:
        if not conditions(train, key):
            raise BadInput(
                f"--mismatch {key}: in {args.train}, that key of meta must have {MOST_VALUES} values at most, and two "
                f"with {FEWEST_DIALOGS} dialogs or more. Keys that do: {', '.join(default_keys(train)) or 'none'}."
            )
    return list(dict.fromkeys(args.mismatch))


def _note_overlap(args: argparse.Namespace, train: Sequence[Dialog], test: Sequence[Dialog], notes: list[str]) -> None:
    def heard(dialog: Dialog) -> tuple[object, ...]:
        return tuple((turn.user, turn.nbest) for turn in dialog.turns)

    trained = set(map(heard, train))
    if shared := sum(heard(dialog) in trained for dialog in test):
        notes.append(
            f"{shared:,} dialogs of {args.test} are also in {args.train}, which flatters the learned trackers."
        )


COMMANDS = {
    "compare": Command(
        "Compare SDM with other trackers on spoken dialogs, as its paper does.", _compare_flags, _compare
    ),
}
