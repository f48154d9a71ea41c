"""How well the list of suspect labels finds errors that are planted in a labeled corpus.

    python tests/benchmarks/suspect_labels.py pool.json.zip --tables db/ --dialogs 400

A corpus has errors of its own, and finding one counts as a false alarm here. So precision is a lower bound.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from turnwise.engine.budget import Budget
from turnwise.engine.jobs.label_errors import check_labels
from turnwise.engine.runtime.supervisor import CHECK_MINUTES
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import apply_changes, changes_between, fold


def corrupt(dialogs, share, rng):
    """Spoil this share of the values set and of the acts. Returns the dialogs, and each error's kind by its place."""
    values, acts = defaultdict(set), [act for dialog in dialogs for turn in dialog.turns for act in turn.acts or ()]
    for slot, value in (pair for dialog in dialogs for turn in dialog.turns for pair in turn.state.items()):
        values[slot].add(value)
    planted, spoiled = {}, []
    for dialog in dialogs:
        turns, before, state = [], {}, {}
        for number, turn in enumerate(dialog.turns):
            changes = changes_between(before, turn.state)
            for slot, value in changes.items():
                if value and rng.random() < share:
                    others = sorted(other for other in values[slot] if fold(other) != fold(value))
                    wrong = others and rng.random() < 0.5
                    changes[slot] = rng.choice(others) if wrong else state.get(slot, "")
                    planted[dialog.id, number, slot] = "wrong value" if wrong else "missed value"
            before, state = turn.state, apply_changes(state, changes)
            kept = list(turn.acts or ())
            for key in dict.fromkeys(act.key for act in kept):
                if rng.random() >= share:
                    continue
                if rng.random() < 0.5:
                    kept = [act for act in kept if act.key != key]
                    planted[dialog.id, number, key] = "missed act"
                elif (extra := rng.choice(acts)).key not in {act.key for act in turn.acts}:
                    kept.append(extra)
                    planted[dialog.id, number, extra.key] = "extra act"
            turns.append(replace(turn, state=state, acts=None if turn.acts is None else tuple(kept)))
        spoiled.append(replace(dialog, turns=tuple(turns)))
    return spoiled, planted


def figures(places, planted):
    """An entry counts only if it names the very turn, and slot or act, at which an error was planted."""
    hits, kinds = [place in planted for place in places], Counter(planted.values())
    found = Counter(planted[place] for place in places if place in planted)
    return {
        "planted": len(planted),
        "listed": len(places),
        "precision": {top: round(sum(hits[:top]) / top, 2) for top in (20, 50, 100, len(hits)) if 0 < top <= len(hits)},
        "recall": round(sum(hits) / len(planted), 2),
        "recall_by_kind": {kind: round(found[kind] / kinds[kind], 2) for kind in sorted(kinds)},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--dialogs", type=int, default=400, help="how many, from the start of the file")
    parser.add_argument("--share", type=float, default=0.03)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        import_files(folder, [args.file], split="train", labeled=args.dialogs, tables=args.tables)
        with Project.open(folder) as project:
            store = project.store
            labeled = [dialog for dialog in store.dialogs.iterate(has_labels=True) if dialog.labeled]
            spoiled, planted = corrupt(labeled, args.share, random.Random(args.seed))
            for dialog in spoiled:
                store.revisions.save(
                    dialog.id, dialog.turns, author="bench", base_revision=store.dialogs.get(dialog.id).revision
                )
            started = time.monotonic()
            check_labels(project, Budget.of(60 * CHECK_MINUTES))
            seconds, found = round(time.monotonic() - started), store.label_errors.find(("train",), 10**6)
    places = [(entry.dialog.id, entry.suspect.turn, entry.suspect.subject) for entry in found.entries]
    print(json.dumps({"checked": found.checked, "seconds": seconds, **figures(places, planted)}, indent=2))


if __name__ == "__main__":
    main()
