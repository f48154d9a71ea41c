"""What the Metrics tab costs the server while twenty people watch it and others save.

python tests/benchmarks/metrics_refresh.py [DIALOGS ...]

Four fifths of the dialogs were saved in the page, and there was a refit for every three saves. That history is copied
from a few real saves. Each viewer makes the browser's own requests, at the browser's intervals.
"""

import argparse
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import httpx

from tests.browser.hosting import hosted
from tests.projects import make_project
from turnwise.assets.demo.corpus import demo_dialogs
from turnwise.engine.budget import Budget
from turnwise.engine.jobs.train_sdm import refit_sdm
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.studio.web.tabs.metrics import REFRESH_SECONDS

VIEWERS = 20
ROUNDS = 9
GOLD = [dialog for dialog in demo_dialogs() if dialog.labeled]


def build(folder, size):
    validation = [replace(dialog, split="dev") for dialog in GOLD[:100]]
    raw = [replace(GOLD[0].without_labels(), id=f"raw-{n}", split="train") for n in range(size - len(GOLD))]
    project = make_project(folder, [*validation, *(replace(dialog, split="train") for dialog in GOLD[100:]), *raw])
    refit_sdm(project, Budget())
    proposals = ModelRuntime(project, train=False).propose(GOLD[0])

    def save(number):
        project.store.revisions.save(
            f"raw-{number}", GOLD[0].turns, author="annotator", base_revision=0, proposals=proposals, seconds=40
        )

    save(0)
    saved = 4 * size // 5
    with closing(sqlite3.connect(project.path / "turnwise.db")) as db, db:
        db.execute(
            """INSERT INTO revision (dialog, parent, kind, author, time, seconds, blind, status, labels, proposals,
            checksum)
            SELECT d.id, 0, 'save', 'person-' || (d.id % 20), time, seconds, d.id % 10 = 0, r.status, labels, proposals,
            checksum
            FROM dialog d, revision r WHERE r.kind = 'save' AND d.head = 0 ORDER BY d.id LIMIT ?""",
            (saved,),
        )
        db.execute("UPDATE dialog SET split = 'test' WHERE head = 0 AND id % 10 = 0")
        db.execute(
            """UPDATE dialog SET head = r.id, status = r.status, saved = 1
            FROM revision r WHERE r.dialog = dialog.id AND head = 0"""
        )
        for labeled in range(0, saved, 3):
            run = db.execute("INSERT INTO run VALUES (NULL, 'sdm', 'done', '', 1, '{}', '2000-01-01', NULL)").lastrowid
            points = [(run, f"edits_saved/{model}", labeled) for model in ("sdm", "best")]
            db.executemany("INSERT INTO point VALUES (NULL, ?, ?, 0.8, 0, ?, 100, '')", points)
    return project, save, saved + 1


def watch(project, url, save, unsaved):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:

        def draw():
            started = time.perf_counter()
            answer = client.post("call/metrics/draw", json={"params": {}}).raise_for_status()
            assert '"ok":false' not in answer.text
            return 1000 * (time.perf_counter() - started)

        first, *_ = [draw() for _ in range(VIEWERS)]
        times, cpu = [], 0.0
        for lap in range(ROUNDS):
            due = time.monotonic() + REFRESH_SECONDS
            save(unsaved + lap)
            started = time.process_time()
            times += [draw() for _ in range(VIEWERS)]
            cpu += time.process_time() - started
            time.sleep(max(due - time.monotonic(), 0))
    return {
        "first_ms": round(first),
        "median_ms": round(statistics.median(times), 1),
        "slowest_ms": round(max(times)),
        "share_of_a_core": round(cpu / (ROUNDS * REFRESH_SECONDS), 3),  # the clients' own work included
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dialogs", nargs="*", type=int, default=[1_000, 100_000])
    for size in parser.parse_args().dialogs:
        with tempfile.TemporaryDirectory() as folder:
            project, save, unsaved = build(Path(folder), size)
            with project, hosted(project) as url:
                print(json.dumps({"dialogs": size, **watch(project, url, save, unsaved)}), flush=True)
