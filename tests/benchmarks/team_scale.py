"""What a team's work costs as a project grows, with every dialog labeled twice.

    python tests/benchmarks/team_scale.py

The dialogs are synthetic, with seven turns. Two simulated labelers take turns, and differ on half of the dialogs.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from turnwise.storage.importing import import_files
from turnwise.storage.project import Project
from turnwise.storage.records import Act, Labels, Slot
from turnwise.storage.settings import TeamSettings
from turnwise.studio.services.access import Actor
from turnwise.studio.services.review import ReviewService
from turnwise.studio.web.tabs import review
from turnwise.studio.web.ui.views import ViewRequest


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return result, 1000 * (time.process_time() - started)


def label(store, saves):
    """Gives the CPU milliseconds of each handout."""
    for number in range(saves):
        who = "ab"[number % 2]
        task, spent = timed(lambda who=who: store.queue.lease_next(who).task)
        state = {Slot("inn", f"slot{slot}"): who if number % 4 == 0 and slot == 0 else "x" for slot in range(5)}
        turns = [Labels(state, (Act("inn", "inform", "area"), Act("inn", "request", "day")))] * 7
        store.revisions.save(task.stored.dialog.id, turns, author=who, base_revision=0, second=task.second)
        yield spent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 100_000])
    parser.add_argument("--pairs", type=int, default=1000)
    args = parser.parse_args()
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
            file, store = Path(folder) / "dialogs.jsonl", project.store
            with file.open("w", encoding="utf-8") as lines:
                for number in range(size):
                    turns = [{"user": f"A room for {number}", "system": "Where?"}] * 7
                    print(json.dumps({"id": str(number), "turns": turns}), file=lines)
            import_files(project, [file])
            store.overlap.choose(TeamSettings(twice=1.0))
            handouts = list(label(store, 2 * args.pairs))
            figures = {"handout_cpu_ms": statistics.mean(handouts)}
            for part in ("differences", "agreement"):
                figures[f"{part}_cpu_ms"] = timed(
                    review.show, ReviewService(project), ViewRequest(Actor.local(), {"part": part})
                )[1]
            counts = {
                "dialogs": size,
                "pairs": store.adjudication.pair_count(),
                "disputes": store.adjudication.dispute_count(),
            }
            print(json.dumps(counts | {name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
