"""What ranking the queue and handing out a dialog cost as a project grows.

    python -m tests.benchmarks.queue_scale pool.json.zip --tables db/

The first 50 dialogs keep their labels. The unlabeled ones are seven of the corpus's turns each, drawn at random.
"""

import argparse
import json
import random
import tempfile
import time
from itertools import islice
from pathlib import Path

from tests.storage.samples import sql
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.sdm_worker import Ranker
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.model_cache import Models
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.native import dialog_to_line
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project


def timed(work):
    started = time.process_time()
    work()
    return round(time.process_time() - started, 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000])
    args = parser.parse_args()
    dialogs, rng = list(read_dialogs(args.file)), random.Random(0)
    turns = [{"user": turn.user, "system": turn.system} for dialog in dialogs for turn in dialog.turns]
    with tempfile.TemporaryDirectory() as folder, Project.create(folder) as project:
        file, checkpoints = Path(folder) / "dialogs.jsonl", Checkpoints(project.checkpoints)
        file.write_text("\n".join(map(dialog_to_line, islice(dialogs, 50))), encoding="utf-8")
        import_files(project, [file], split="train", tables=args.tables)
        refit_sdm(project, Budget(), warm_up=True)
        ranker = Ranker(project, Models(project).tracker)
        for size in args.sizes:
            with file.open("w", encoding="utf-8") as lines:
                for number in range(project.store.dialogs.totals().dialogs, size):
                    print(json.dumps({"id": str(number), "turns": rng.choices(turns, k=7)}), file=lines)
            import_files(project, [file])
            ranking = timed(lambda: ranker.step(checkpoints.serving()))
            handout = timed(lambda: project.store.queue.lease_next("bench"))
            sql(project.path, "DELETE FROM lease")
            print(json.dumps({"dialogs": size, "ranking_cpu_seconds": ranking, "handout_cpu_seconds": handout}))


if __name__ == "__main__":
    main()
