"""`turnwise simulate`: the learning curve of each queue order."""

import argparse
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from turnwise.storage.errors import BadInput
from turnwise.storage.settings import ORDERS, QueueSettings
from turnwise.studio.cli.commands import Command
from turnwise.studio.cli.output import print_columns, print_json, print_notes, progress, results
from turnwise.studio.services.access import Actor

if TYPE_CHECKING:
    from turnwise.engine.research.simulation.curves import Point
    from turnwise.storage.schema import Ontology

SIZES = (20, 50, 90, 140, 200)
PICTURES = (".png", ".svg", ".pdf")
MOST_SEEDS = 100


def _simulate_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labeled dialogs, as `import` reads them")
    parser.add_argument("--on", type=Path, metavar="FILE", help="score on these (default: some of FILE, set aside)")
    parser.add_argument("--schema", type=Path, metavar="FILE", help="a JSON file of domains, slots and acts")
    parser.add_argument("--tables", type=Path, metavar="PATH", help="a table of entities, or a folder of them")
    parser.add_argument("--orders", metavar="LIST", help=f"the orders to compare (default: {','.join(ORDERS)})")
    parser.add_argument(
        "--sizes", metavar="LIST", help=f"refit at these numbers of labels (default: {','.join(map(str, SIZES))})"
    )
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="average over this many runs (default: 1)")
    parser.add_argument("--processes", type=int, metavar="N", help="how many run at once (default: one a core)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help=f"draw the curves, as {', '.join(PICTURES)}")
    parser.add_argument("--json", action="store_true", help="print the curves as JSON")


def _simulate(args: argparse.Namespace) -> None:
    started = time.monotonic()
    orders, asked = _orders(args.orders), _sizes(args.sizes)
    _check(args)

    from turnwise.engine.research.simulation.corpora import load_corpus
    from turnwise.engine.research.simulation.curves import common_target, curves
    from turnwise.engine.research.simulation.runner import simulate

    with results() as out:
        notes: list[str] = []
        base, order = _from_project(args.project, notes)
        corpus = load_corpus(args.files, notes, on=args.on, schema=args.schema, tables=args.tables, base=base)
        sizes = fit_sizes(asked, len(corpus.pool))
        if asked and sizes != asked:
            notes.append(f"There are only {len(corpus.pool):,} dialogs to label, so the curves end there.")
        print_notes(notes)
        with progress() as show:
            processes = args.processes or _cores()
            lines = curves(simulate(corpus, orders, sizes, seeds=args.seeds, processes=processes, listener=show))
        target = lines["random"][-1].edits_saved if "random" in lines else None
        common = common_target(lines.values())
        report = {
            "pool": len(corpus.pool),
            "scored": len(corpus.scored),
            "seeds": args.seeds,
            "queue_order": order,
            "target": target,
            "common_target": common,
            "orders": {name: _order_json(curve, target, common) for name, curve in lines.items()},
            "seconds": round(time.monotonic() - started, 1),
        }
        if args.json:
            print_json(report, out)
        else:
            _print(report, out)
        if args.plot:
            from turnwise.studio.cli.reports.simulation import learning_curves

            args.plot.write_bytes(
                learning_curves(lines, scored=len(corpus.scored), format=args.plot.suffix[1:].lower())
            )


def fit_sizes(asked: Sequence[int], pool: int) -> list[int]:
    """The default sizes shrink together to fit a small pool. Those that were asked for are only cut off."""
    scale = min(pool / SIZES[-1], 1)
    return sorted({min(size, pool) for size in asked or [max(round(size * scale), 1) for size in SIZES]})


def _orders(text: str | None) -> list[str]:
    orders = ORDERS if text is None else [name.strip() for name in text.split(",")]
    if not set(orders) <= set(ORDERS):
        raise BadInput(f"--orders takes some of {','.join(ORDERS)}, not {text!r}.")
    return list(dict.fromkeys(orders))


def _sizes(text: str | None) -> list[int]:
    parts = [] if text is None else [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and len(part) < 10 and int(part) for part in parts):
        raise BadInput(f"--sizes takes whole numbers above 0, as in 20,50,100, not {text!r}.")
    return sorted(set(map(int, parts)))


def _check(args: argparse.Namespace) -> None:
    if not 1 <= args.seeds <= MOST_SEEDS:
        raise BadInput(f"--seeds must be from 1 to {MOST_SEEDS}, not {args.seeds}.")
    if args.processes is not None and args.processes < 1:
        raise BadInput(f"--processes must be 1 or more, not {args.processes}.")
    if args.plot and args.plot.suffix.lower() not in PICTURES:
        raise BadInput(f"--plot {args.plot}: the name must end in one of {', '.join(PICTURES)}.")
    if args.plot and (args.plot.is_dir() or not args.plot.parent.is_dir() or not os.access(args.plot.parent, os.W_OK)):
        raise BadInput(f"--plot {args.plot}: a file cannot be written there.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _from_project(folder: Path | None, notes: list[str]) -> tuple["Ontology | None", str]:
    """The project's schema and tables, and the order of its queue."""
    from turnwise.storage.project import Project
    from turnwise.studio.services.datasets import schema_and_order

    if Project.exists(folder or Path.cwd()):
        with Project.find(folder) as project:
            notes.append(f"Starting from the schema and tables of {project.path}.")
            return schema_and_order(Actor.local(), project)
    if folder:
        notes.append(f"{folder} is not a Turnwise project, so it supplies no schema or tables.")
    return None, QueueSettings.order


def _order_json(curve: Sequence["Point"], target: float | None, common: float | None) -> dict[str, Any]:
    from turnwise.engine.research.simulation.curves import cost_to_reach

    match, reach = cost_to_reach(curve, target), cost_to_reach(curve, common)
    points = [{**document.pop("cost"), **document} for document in map(asdict, curve)]
    return {"curve": points, "to_match_random": match and asdict(match), "to_reach_common": reach and asdict(reach)}


def _print(report: Mapping[str, Any], out: TextIO) -> None:
    def work(cost: Mapping[str, float]) -> list[str]:
        return [f"{cost[key]:,.0f}" for key in ("labeled", "turns", "edits", "work")]

    def saved(point: Mapping[str, float | None]) -> list[str]:
        shares = (point[f"{kind}edits_saved"] for kind in ("", "state_", "act_"))
        return ["-" if share is None else f"{share:.3f}" for share in shares]

    print("Dialogs to label: {pool:,}. Scored: {scored:,}. Seeds: {seeds}.\n".format(**report), file=out)
    orders, head = report["orders"], ["order", "labeled", "turns read", "edits made", "work"]
    rows = [[name, *work(point), *saved(point)] for name in orders for point in orders[name]["curve"]]
    print_columns([[*head, "edits saved", "state", "acts"], *rows], out)
    if report["common_target"] is not None:
        print(f"\nTo save {report['common_target']:.3f} of the edits, which every order reaches:\n", file=out)
        print_columns([head, *([name, *work(orders[name]["to_reach_common"])] for name in orders)], out)


COMMANDS = {
    "simulate": Command(
        "Play an annotator from a corpus's labels, and report the learning curve of each queue order.",
        _simulate_flags,
        _simulate,
    ),
}
